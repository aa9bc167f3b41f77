"""Sends one httpx.Request once: no resend, no redirect and no cookie jar.

Whatever goes wrong is raised as a SendFailed whose message names no address.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any
from urllib.request import getproxies_environment

import certifi
import httpcore
import httpx

from relay.connectors.failures import Health, MaybeApplied, NotApplied, Refused, SendFailed, silent_if
from relay.connectors.network.addresses import Origin, origin_of, proxy_for, refuse_link_local
from relay.connectors.network.answer import LARGEST_BODY, Answer
from relay.connectors.network.sockets import Backend
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind

# One connection, direct or by way of a proxy. httpcore's pool slows down as it grows, so it is not used.
Lane = httpcore.AsyncHTTPConnection | httpcore.AsyncHTTPProxy
# Servers hang up on idle connections, some after two seconds. A write that crossed with that would have
# an unknown outcome, so a connection is given up well before.
KEEP_ALIVE_SECONDS = 1.0
_CONNECT_SECONDS = 15
_WIRE_ERRORS = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError, httpcore.ProxyError)


@lru_cache(maxsize=16)
def tls_context(authority: str = "") -> ssl.SSLContext:
    """Trusts the public authorities, the system's or SSL_CERT_FILE's, and this one. The first call blocks."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    if authority:
        try:
            context.load_verify_locations(cadata=authority)
        except (ssl.SSLError, TypeError, ValueError):
            raise Refused(
                ErrorKind.CONFIGURATION, "The credential's ca_certificate is not PEM text."
            ) from None
    return context


class _Body:
    """httpcore asks for the body once it has written the headers. Until then nothing has left."""

    def __init__(self, stream: Any) -> None:
        self.asked_for = False
        self._stream: AsyncIterable[bytes] = stream

    def __aiter__(self) -> AsyncIterator[bytes]:
        self.asked_for = True
        return aiter(self._stream)


class Network:
    def __init__(self) -> None:
        # The node's setting, as the latest action brought it.
        self.allow_link_local = False
        self.proxies = getproxies_environment()
        self._idle: dict[tuple[Origin, str, bool], list[tuple[float, Lane]]] = {}
        self._sweeper: asyncio.Task[None] | None = None

    async def fetch(
        self, request: httpx.Request, *, timeout: float = 60, authority: str = "", limit: int = LARGEST_BODY
    ) -> Answer:
        """The answer, whatever its status, with its `content` read."""
        async with self.open(request, timeout=timeout, authority=authority, total=True) as answer:
            await answer.read(limit)
        return answer

    @asynccontextmanager
    async def open(
        self, request: httpx.Request, *, timeout: float = 60, authority: str = "", total: bool = False
    ) -> AsyncIterator[Answer]:
        """The answer, once its headers are in. `timeout` limits each silence or, with `total`, all of it."""
        url = request.url
        key = (origin_of(url), authority, self.allow_link_local)
        lane = await self._reuse(key) or await self._new_lane(url, authority)
        headers = request.headers.raw
        if "user-agent" not in request.headers:
            headers.append((b"User-Agent", b"Relay"))
        body = _Body(request.stream)
        silence = None if total else timeout
        limits = {"connect": min(timeout, _CONNECT_SECONDS), "read": silence, "write": silence}
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        outgoing = httpcore.Request(
            request.method, target, headers=headers, content=body, extensions={"timeout": limits}
        )
        response, reusable = None, False
        try:
            async with asyncio.timeout(timeout if total else None):
                response = await lane.handle_async_request(outgoing)
                assert isinstance(response.stream, AsyncIterable)
                yield Answer(response.status, httpx.Headers(response.headers), response.stream)
            await response.aclose()
            reusable = True
        except (*_WIRE_ERRORS, TimeoutError) as error:
            raise _sorted(error, timeout, sent=body.asked_for, answered=response is not None) from None
        finally:
            if reusable:
                self._idle.setdefault(key, []).append((time.monotonic(), lane))
                self._sweeper = self._sweeper or asyncio.create_task(self._sweep())
            else:
                await lane.aclose()

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        await self._close_idle(float("inf"))

    async def _reuse(self, key: tuple[Origin, str, bool]) -> Lane | None:
        while idle := self._idle.get(key):
            _, lane = idle.pop()
            if isinstance(lane, httpcore.AsyncHTTPProxy) or (lane.is_available() and not lane.has_expired()):
                return lane
            await lane.aclose()
        return None

    async def _new_lane(self, url: httpx.URL, authority: str) -> Lane:
        origin = origin_of(url)
        if url.scheme not in ("http", "https") or not url.host or not 0 < origin[2] < 65536:
            raise Refused(ErrorKind.CONFIGURATION, "The address must be http:// or https:// and a host.")
        if not self.allow_link_local:
            refuse_link_local(url.host)
        proxy = proxy_for(origin, self.proxies)
        secure_proxy = proxy is not None and proxy.url.scheme == "https"
        secure = url.scheme == "https" or secure_proxy
        context = await asyncio.to_thread(tls_context, authority) if secure else None
        common: dict[str, Any] = {
            "ssl_context": context,
            "keepalive_expiry": KEEP_ALIVE_SECONDS,
            "network_backend": Backend(self.allow_link_local),
        }
        if proxy is None:
            return httpcore.AsyncHTTPConnection(
                httpcore.Origin(url.raw_scheme, url.raw_host, origin[2]), **common
            )
        return httpcore.AsyncHTTPProxy(
            str(proxy.url), proxy.raw_auth, proxy_ssl_context=context if secure_proxy else None, **common
        )

    async def _sweep(self) -> None:
        try:
            while self._idle:
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                await self._close_idle(time.monotonic() - KEEP_ALIVE_SECONDS)
        finally:
            self._sweeper = None

    async def _close_idle(self, before: float) -> None:
        old = [lane for idle in self._idle.values() for since, lane in idle if since < before]
        self._idle = {
            key: kept
            for key, idle in self._idle.items()
            if (kept := [(since, lane) for since, lane in idle if since >= before])
        }
        for lane in old:
            await lane.aclose()


def _sorted(error: Exception, timeout: float, sent: bool, answered: bool) -> SendFailed:
    if isinstance(error, httpcore.ProxyError):
        status = str(error)[:3]
        sort = NotApplied if status.startswith("5") or status in ("408", "429") else Refused
        return sort(ErrorKind.TRANSPORT, f"The proxy would not connect to the server (status {status}).")
    timed_out = isinstance(error, httpcore.TimeoutException | TimeoutError)
    if not sent:
        if isinstance(error, httpcore.LocalProtocolError):
            return Refused(ErrorKind.CONFIGURATION, "A header holds something that HTTP does not allow.")
        return NotApplied(
            ErrorKind.TRANSPORT, "The server could not be reached.", health=silent_if(timed_out)
        )
    if timed_out:
        what = "The answer was not complete" if answered else "No answer came"
        return MaybeApplied(
            ErrorKind.TIMEOUT, f"{what} within {describe_duration(timeout)}.", health=Health.SILENT
        )
    if answered:
        return MaybeApplied(ErrorKind.TRANSPORT, "The answer was cut short.")
    return MaybeApplied(ErrorKind.TRANSPORT, "The connection ended with no answer that Relay could read.")
