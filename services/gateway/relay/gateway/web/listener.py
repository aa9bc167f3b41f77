"""An HTTP listener that lives on the node's event loop."""

import asyncio
import errno
import socket
import ssl
from contextlib import suppress
from typing import Any

import structlog
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.server import ServerState

from relay.gateway.web import connection
from relay.gateway.web.connection import Connection
from relay.shared.config import Config
from relay.shared.errors import NotNow
from relay.shared.listening import connection_cap

log = structlog.get_logger()
_BACKLOG = 2048
# Longer than proxies and clients keep an idle connection, so that it is they who close it.
_IDLE_SECONDS = 95
_TICK_SECONDS = 0.25
# At the cap, a caller has this long before it may be dropped for another.
_LEAST_STAY_SECONDS = 1
_QUIET_SECONDS = 300
_ACCEPTS_AT_ONCE = 64


def tls_context(config: Config) -> ssl.SSLContext | None:
    if not config.tls_certificate:
        if config.tls_key:
            raise NotNow("RELAY_TLS_KEY is set, but RELAY_TLS_CERTIFICATE is not. Set both, or neither.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = f"{config.tls_certificate} and {config.tls_key or 'the key in it'}"
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(config.tls_certificate, config.tls_key, password="")
    except ssl.SSLError:
        raise NotNow(f"{files} are not a PEM certificate and its unencrypted private key.") from None
    except OSError as error:
        raise NotNow(f"Relay cannot read {files}: {error.strerror}.") from None
    return context


def bind(address: str, setting: str) -> tuple[socket.socket, str]:
    """Binds HOST:PORT, where port 0 picks a free one. Also returns the address that it got."""
    advice = f"--{setting} or RELAY_{setting.upper()}"
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise NotNow(f"'{address}' is not an address. Give {advice} as HOST:PORT, such as 127.0.0.1:8787.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
    except OSError as error:
        causes = {errno.EADDRINUSE: "the port is in use", errno.EACCES: "this user may not use that port"}
        cause = causes.get(error.errno or 0, "the address is not this machine's")
        raise NotNow(f"Relay cannot listen on {address}: {cause}. Choose another with {advice}.") from None
    return bound, f"{host}:{bound.getsockname()[1]}"


class Listener:
    """Accepts connections up to the cap, and gives each to uvicorn's HTTP protocol.

    uvicorn's own server accepts without limit, and does not count a connection before its TLS handshake. Here
    callers beyond the cap wait in the system's backlog, and the slowest connection makes room for them.
    """

    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None, grace_seconds: float) -> None:
        self.stopping = asyncio.Event()
        self._app, self._tls, self._grace_seconds = app, tls, max(grace_seconds, 1)
        self._config = uvicorn.Config(
            self._answer,
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        self._config.load()
        self._state = ServerState()
        self._loop = asyncio.get_running_loop()
        self._cap = connection_cap()
        self._connections: set[Connection] = set()
        # Counted in ticks, so that the time for which Relay itself was held up counts against no caller.
        self._now = 0.0
        self._ticker: asyncio.TimerHandle | None = None
        self._accepting = False
        self._warned_at = -float(_QUIET_SECONDS)

    async def serve(self, bound: socket.socket) -> None:
        """Until `stopping` is set, and the requests under way have had their answers."""
        self._socket = bound
        bound.setblocking(False)
        # Linux then drops a caller who takes no more of an answer. Connections inherit it.
        with suppress(AttributeError, OSError):
            bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, connection.SILENCE_SECONDS * 1000)
        try:
            self._resume()
            await self.stopping.wait()
            self._pause()
            bound.close()
            await self._drain()
        finally:
            self.stopping.set()
            self._pause()
            bound.close()
            for each in list(self._connections):
                each.abort()
            for task in self._state.tasks:
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        finally:
            scope["state"]["connection"].answered()

    def _accept(self) -> None:
        """Called when a caller is waiting."""
        if len(self._connections) >= self._cap and not self._make_room():
            self._pause()
            return
        for _ in range(min(self._cap - len(self._connections), _ACCEPTS_AT_ONCE)):
            try:
                accepted, _ = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                break
            except OSError as error:
                self._warn(f"Relay cannot accept a connection: {error.strerror}.")
                self._pause()
                break
            new = Connection(self._new_protocol, lambda: self._now, self._ended)
            self._connections.add(new)
            new.open(self._loop.create_task(self._open(new, accepted)))
        self._keep_ticking()

    def _new_protocol(self, owner: Connection) -> Any:
        protocol: Any = self._config.http_protocol_class
        return protocol(config=self._config, server_state=self._state, app_state={"connection": owner})

    async def _open(self, new: Connection, accepted: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: new, accepted, ssl=self._tls)
        except OSError as error:
            log.debug("A caller left before its first request", cause=str(error))

    def _make_room(self) -> bool:
        self._warn(f"A listener has {self._cap:,} connections, its limit. The slowest make room for others.")
        slow = [each for each in self._connections if each.waits_for_caller]
        slowest = min(slow, key=lambda each: each.since, default=None)
        if slowest and self._now - slowest.since > _LEAST_STAY_SECONDS:
            slowest.abort("listener_full")
            return True
        # Or busy callers would keep their connections for ever.
        for each in self._connections.difference(slow):
            each.finish()
        return False

    def _ended(self, ended: Connection) -> None:
        self._connections.discard(ended)
        self._resume()

    def _resume(self) -> None:
        if not self._accepting and not self.stopping.is_set():
            self._accepting = True
            self._loop.add_reader(self._socket.fileno(), self._accept)

    def _pause(self) -> None:
        if self._accepting:
            self._accepting = False
            self._loop.remove_reader(self._socket.fileno())

    def _keep_ticking(self) -> None:
        self._ticker = self._ticker or self._loop.call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._now += _TICK_SECONDS
        self._ticker = None
        if self._connections:
            self._keep_ticking()
        for each in list(self._connections):
            each.check()
        self._resume()

    async def _drain(self) -> None:
        began = self._now
        for each in list(self._connections):
            each.finish()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._grace_seconds):
                while self._connections or self._state.tasks:
                    await asyncio.sleep(0.01)
                    for each in [each for each in self._connections if each.waits_for_caller]:
                        if self._now - max(each.since, began) > connection.PARTING_SECONDS:
                            each.abort()

    def _warn(self, sentence: str) -> None:
        if self._loop.time() - self._warned_at >= _QUIET_SECONDS:
            self._warned_at = self._loop.time()
            log.warning(sentence, port=self._socket.getsockname()[1])
