"""Which addresses a request may go to, and by way of which proxy."""

import asyncio
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from relay.connectors.failures import NotApplied, Refused, silent_if
from relay.shared.errors import ErrorKind
from relay.shared.threads import start_thread

Origin = tuple[str, str, int]
Address = ipaddress.IPv4Address | ipaddress.IPv6Address
MOST_LOOK_UPS = 256
_LOOK_UP_SECONDS = 30
_look_ups: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Future[Any]] = {}


def origin_of(url: httpx.URL) -> Origin:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def literal_address(host: str) -> Address | None:
    """The address that a host spells out, in any form that the system would accept."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    with suppress(OSError, ValueError):
        return ipaddress.IPv4Address(socket.inet_aton(host))
    return None


def refuse_link_local(host: str) -> None:
    """Clouds serve a machine's own keys from such an address."""
    if (address := literal_address(host)) and address.is_link_local:
        raise Refused(
            ErrorKind.PERMISSION,
            "The address is link-local, which is refused unless the node setting allow_link_local is on.",
        )


async def look_up(host: str, port: int) -> list[str]:
    """Each name has a thread of its own: the event loop's pool has room for only a few that get no answer."""
    key = (asyncio.get_running_loop(), host)
    if key not in _look_ups:
        if len(_look_ups) >= MOST_LOOK_UPS:
            raise NotApplied(
                ErrorKind.TRANSPORT, f"Relay is already waiting for {MOST_LOOK_UPS} names to be looked up."
            )
        _look_ups[key] = start_thread(lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        _look_ups[key].add_done_callback(lambda _: _look_ups.pop(key))
    async with asyncio.timeout(_LOOK_UP_SECONDS):
        found = await asyncio.shield(_look_ups[key])
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def resolve(host: str, port: int, allow_link_local: bool) -> list[str]:
    """The addresses to connect to. They are checked after the look-up, so no name can get round that."""
    try:
        literal = literal_address(host)
        addresses = [str(literal)] if literal else await look_up(host, port)
    except (OSError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            raise Refused(ErrorKind.TRANSPORT, "The host does not exist. Check its spelling.") from None
        message = "The host's name could not be looked up just now."
        raise NotApplied(
            ErrorKind.TRANSPORT, message, health=silent_if(isinstance(error, TimeoutError))
        ) from None
    if not allow_link_local:
        for address in addresses:
            refuse_link_local(address)
    return addresses


def proxy_for(origin: Origin, proxies: Mapping[str, str]) -> httpx.Proxy | None:
    """`proxies` is what urllib reads from HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""
    scheme, host, port = origin
    named = proxies.get(scheme) or proxies.get("all")
    if not named or proxy_bypass_environment(f"{host}:{port}", proxies) or _in_exempt_range(host, proxies):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(named if "://" in named else f"http://{named}")
        if proxy.url.scheme in ("http", "https"):
            return proxy
    raise Refused(ErrorKind.CONFIGURATION, "The proxy variable must hold an http:// or https:// address.")


def _in_exempt_range(host: str, proxies: Mapping[str, str]) -> bool:
    if address := literal_address(host):
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return False
