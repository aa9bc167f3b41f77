"""An HTTP listener that lives on the node's event loop."""

import asyncio
import errno
import math
import socket
import ssl
from contextlib import AbstractContextManager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from relay.shared.config import Config
from relay.shared.errors import NotNow

_BACKLOG = 2048
# Longer than proxies and clients keep an idle connection, so that it is they who close it.
_IDLE_SECONDS = 95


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


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None, grace_seconds: float) -> None:
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=max(math.ceil(grace_seconds), 1),
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        super().__init__(config)
        self.stopping = asyncio.Event()

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals are the node's: it stops its services in order."""
        return nullcontext()

    async def main_loop(self) -> None:
        # uvicorn's own wakes ten times a second to look at a flag.
        await self.stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        # With nothing to drain, uvicorn's pauses would only delay the stop.
        for server in self.servers:
            server.close()
