"""Makes a busy call over a stream that stays open, which spares each request the set-up of an RPC."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

import grpc

from relay.shared.config import ServiceName
from relay.shared.errors import Unavailable
from relay.shared.peers import unreachable

Request = TypeVar("Request")
Response = TypeVar("Response")


class KeptOpen(Generic[Request, Response]):
    """One request at a time; `call` takes those that come meanwhile.

    It is for a peer in the same process: among replicas, a stream would stay with one of them.
    """

    def __init__(
        self,
        peer: ServiceName,
        open_stream: Callable[[], "grpc.aio.StreamStreamCall[Request, Response]"],
        call: Callable[[Request], Awaitable[Response]],
        seconds: float,
    ) -> None:
        self._peer = peer
        self._open_stream = open_stream
        self._call = call
        self._seconds = seconds
        self._stream: grpc.aio.StreamStreamCall[Request, Response] | None = None
        self._in_use = False

    async def __call__(self, request: Request) -> Response:
        if self._in_use:
            return await self._call(request)
        if self._stream is None or self._stream.done():
            self._stream = self._open_stream()
        stream, self._in_use = self._stream, True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds):
                    # If the stream has just ended, reading raises the cause.
                    with suppress(asyncio.InvalidStateError):
                        await stream.write(request)
                    if (response := await stream.read()) is not grpc.aio.EOF:
                        return response  # type: ignore[return-value]
            raise Unavailable(unreachable(self._peer))
        except BaseException:
            # Or a late answer would pass for the next request's.
            stream.cancel()
            raise
        finally:
            self._in_use = False
