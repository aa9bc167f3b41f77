"""A stream that stands in for a call gives each request its own answer, or the call's error."""

import asyncio

import grpc
import pytest

from relay.shared import rpc
from relay.shared.errors import Invalid, Unavailable
from relay.shared.kept_open import KeptOpen


class Echo:
    def __init__(self):
        self.streams = 0
        self.holding, self.release = asyncio.Event(), asyncio.Event()

    async def once(self, request, context):
        return b"once " + request

    async def keep(self, requests, context):
        self.streams += 1
        async for request in requests:
            if request == b"bad":
                raise Invalid("That is bad.")
            if request == b"last":
                return
            if request == b"slow":
                self.holding.set()
                await self.release.wait()
            yield request

    def caller(self, seconds=60):
        keep, once = self.channel.stream_stream("/Echo/Keep"), self.channel.unary_unary("/Echo/Once")
        return KeptOpen("trigger", keep, once, seconds)


@pytest.fixture
async def echo():
    echo, server = Echo(), rpc.new_server([rpc.ServiceGuard("token")], replicated=False)
    handlers = {
        "Once": grpc.unary_unary_rpc_method_handler(echo.once),
        "Keep": grpc.stream_stream_rpc_method_handler(echo.keep),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", handlers)])
    echo.channel = rpc.Channel(rpc.listen(server, "127.0.0.1:0", tls=None), "token", tls=None)
    await server.start()
    yield echo
    await echo.channel.close()
    await server.stop(0)


async def test_requests_share_one_stream_and_none_waits_behind_a_slow_one(echo):
    send = echo.caller()
    assert await send(b"first") == b"first"
    slow = asyncio.create_task(send(b"slow"))
    await echo.holding.wait()
    assert await send(b"meanwhile") == b"once meanwhile"
    echo.release.set()
    assert (await slow, await send(b"next"), echo.streams) == (b"slow", b"next", 1)


async def test_an_error_or_an_end_of_the_stream_fails_only_its_own_request(echo):
    send = echo.caller()
    with pytest.raises(grpc.aio.AioRpcError, match="That is bad"):
        await send(b"bad")
    with pytest.raises(Unavailable):
        await send(b"last")
    assert await send(b"next") == b"next"


async def test_the_answer_to_a_cancelled_request_is_not_given_to_the_next(echo):
    send = echo.caller()
    slow = asyncio.create_task(send(b"slow"))
    await echo.holding.wait()
    slow.cancel()
    await asyncio.wait([slow])
    echo.release.set()
    assert await send(b"next") == b"next"


async def test_a_peer_that_does_not_answer_is_unavailable(echo):
    with pytest.raises(Unavailable, match="trigger service cannot be reached"):
        await echo.caller(seconds=0.05)(b"slow")
