"""The sockets under httpcore.

Its own backend connects by name, which leaves no place to check the address, and it reports a wrong
certificate, an unknown host and a refused connection as one error, though only the last is worth a retry.
"""

import asyncio
import select
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpcore

from relay.connectors.failures import NotApplied, Refused, silent_if
from relay.connectors.network import addresses
from relay.shared.errors import ErrorKind

T = TypeVar("T")
_CHUNK = 64 << 10
_NEXT_ADDRESS_AFTER_SECONDS = 3


class Backend(httpcore.AsyncNetworkBackend):
    def __init__(self, allow_link_local: bool) -> None:
        self._allow_link_local = allow_link_local

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: object = None,
    ) -> httpcore.AsyncNetworkStream:
        loop = asyncio.get_running_loop()
        found = await addresses.resolve(host, port, self._allow_link_local)
        try:
            return (
                await _first_to_answer(found, timeout, lambda at: loop.create_connection(Stream, at, port))
            )[1]
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError)
            problem = "The server refused the connection." if refused else "The server could not be reached."
            raise NotApplied(
                ErrorKind.TRANSPORT, problem, health=silent_if(isinstance(error, TimeoutError))
            ) from None


async def open_socket(host: str, port: int, allow_link_local: bool, timeout: float) -> socket.socket:
    """For libraries that would look the name up again, unchecked and in the event loop's pool.

    Raises SendFailed if the name is of no use, and OSError if no connection can be made.
    """

    async def connect(address: str) -> socket.socket:
        opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            opened.setblocking(False)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(opened, (address, port))
        except BaseException:
            opened.close()
            raise
        return opened

    return await _first_to_answer(await addresses.resolve(host, port, allow_link_local), timeout, connect)


async def _first_to_answer(
    found: list[str], timeout: float | None, connect: Callable[[str], Awaitable[T]]
) -> T:
    errors = []
    for address in found:
        try:
            async with asyncio.timeout(timeout if address == found[-1] else _NEXT_ADDRESS_AFTER_SECONDS):
                return await connect(address)
        except OSError as error:
            errors.append(error)
    # An address of a family that this machine has no route for says the least.
    raise max(
        errors, key=lambda error: (isinstance(error, ConnectionRefusedError), isinstance(error, TimeoutError))
    )


class Stream(asyncio.Protocol, httpcore.AsyncNetworkStream):
    def __init__(self) -> None:
        self._transport: Any = None
        self._received = bytearray()
        self._unsent = b""
        self._ended = False
        self._broken = False
        self._congested = False
        self._paused = False
        self._waiter: asyncio.Future[bool] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > 4 * _CHUNK and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        self._wake(True)

    def connection_lost(self, error: Exception | None) -> None:
        self._ended = True
        self._broken = error is not None
        self._wake(True)

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake(True)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Small pieces are held until the next read, so that a short request leaves as one packet."""
        while self._congested and not self._ended:
            if not await self._wait(timeout):
                raise httpcore.WriteTimeout
        if self._ended or self._transport.is_closing():
            raise httpcore.WriteError
        self._unsent += buffer
        if len(self._unsent) >= _CHUNK:
            self._flush()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._flush()
        if len(self._received) > max_bytes:
            # A server that is faster than the parser must not keep the event loop.
            await asyncio.sleep(0)
        while not self._received and not self._ended:
            if not await self._wait(timeout):
                raise httpcore.ReadTimeout
        if not self._received and self._broken:
            raise httpcore.ReadError
        data = bytes(self._received[:max_bytes])
        del self._received[:max_bytes]
        if self._paused and not self._received and not self._ended:
            self._paused = False
            self._transport.resume_reading()
        return data

    async def aclose(self) -> None:
        self._transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        plain = self._transport
        try:
            self._transport = await asyncio.get_running_loop().start_tls(
                plain, self, ssl_context, server_hostname=server_hostname, ssl_handshake_timeout=timeout
            )
        except ssl.SSLCertVerificationError as error:
            # The text for a mismatch quotes the host, which some connectors never show.
            cause = "it is for another host" if "mismatch" in error.verify_message else error.verify_message
            raise Refused(
                ErrorKind.TRANSPORT,
                f"The server's certificate cannot be trusted: {cause}. For a private authority, set the "
                "credential's ca_certificate or the node's SSL_CERT_FILE.",
            ) from None
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                message = f"No TLS connection could be agreed with the server ({error.reason})."
                raise Refused(ErrorKind.TRANSPORT, message) from None
            # This is how the event loop ends a handshake that has run out of time.
            health = silent_if(isinstance(error, ConnectionAbortedError))
            raise NotApplied(
                ErrorKind.TRANSPORT, "The connection broke while TLS was being set up.", health=health
            ) from None
        finally:
            if self._transport is plain:
                plain.abort()
        return self

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":
            return self._transport.get_extra_info(info)
        if self._received or self._ended or self._transport.is_closing():
            return True
        # The server may have hung up since the event loop last looked.
        poll = select.poll()
        poll.register(self._transport.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def _flush(self) -> None:
        if self._unsent and not self._transport.is_closing():
            self._transport.write(self._unsent)
        self._unsent = b""

    async def _wait(self, timeout: float | None) -> bool:
        """False if the time ran out."""
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(timeout, self._wake, False) if timeout else None
        try:
            return await self._waiter
        finally:
            if timer:
                timer.cancel()

    def _wake(self, in_time: bool) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(in_time)
