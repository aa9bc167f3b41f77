"""Passes a call to the service that answers it, and sits out a replica that is restarting."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health_pb2, health_pb2_grpc

from relay.gateway.methods import Method
from relay.shared import rpc
from relay.shared.errors import Unavailable
from relay.shared.service import Host

T = TypeVar("T")
PATIENCE_SECONDS = 5.0
_LONGEST_CALL_SECONDS = 300
# With a wrong service token too: during a change of token, the next replica may have the right one.
_WORTH_REPEATING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class Forwarder:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._calls: dict[str, Any] = {}

    async def forward(self, method: Method, request: Message, caller: str) -> Message:
        if method.path not in self._calls:
            self._calls[method.path] = self._host.channel(method.home).unary_unary(
                method.path, method.request.SerializeToString, method.response.FromString
            )

        send: Callable[[], Awaitable[Message]] = partial(
            self._calls[method.path], request, metadata=rpc.as_caller(caller), timeout=_LONGEST_CALL_SECONDS
        )
        if method.only_reads or getattr(request, "request_id", None):
            return await self.repeating(send)
        if self._host.separate:
            # A change is sent only once, so the waiting is done before it leaves.
            health: Any = health_pb2_grpc.HealthStub(self._host.channel(method.home))
            await self.repeating(lambda: health.Check(health_pb2.HealthCheckRequest()))
        return await _once(send)

    async def repeating(self, send: Callable[[], Awaitable[T]]) -> T:
        """For calls that are safe to repeat."""
        give_up_at, pause = None, 0.02
        while True:
            try:
                return await _once(send)
            except Unavailable:
                # Counted from the first failure, since noticing a frozen replica takes a while itself.
                give_up_at = give_up_at or time.monotonic() + PATIENCE_SECONDS
                # In one process there is no other replica to wait for.
                if not self._host.separate or time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)


async def _once(send: Callable[[], Awaitable[T]]) -> T:
    try:
        return await send()
    except grpc.aio.AioRpcError as error:
        if error.code() not in _WORTH_REPEATING:
            raise
        raise Unavailable(error.details()) from None
