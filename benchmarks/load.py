"""The callers and the sink. They speak bare HTTP, so that they take little from what is being measured."""

import asyncio
import itertools
import json
import statistics
import time
from collections import Counter
from contextlib import asynccontextmanager

import httptools

CALLERS = 16
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
_numbers = itertools.count(1)


class _Reader(asyncio.Protocol):
    parser_type = None

    def connection_made(self, transport):
        self.transport, self.parser, self.body = transport, self.parser_type(self), b""

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body += body


class Sink:
    def __init__(self):
        self.seen = Counter()
        self.last_at = 0.0
        self.delay = 0.0
        self._news = asyncio.Event()

    @asynccontextmanager
    async def serving(self):
        sink, loop = self, asyncio.get_running_loop()

        class Connection(_Reader):
            parser_type = httptools.HttpRequestParser

            def on_message_complete(self):
                sink.seen[json.loads(self.body)["id"]] += 1
                sink.last_at, self.body = time.perf_counter(), b""
                sink._news.set()
                if sink.delay:
                    loop.call_later(sink.delay, self.answer)
                else:
                    self.answer()

            def answer(self):
                if not self.transport.is_closing():
                    self.transport.write(_ANSWER)

        server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=4096)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/sink"
        try:
            yield self
        finally:
            server.close()

    async def sees(self, numbers, patience=60):
        """False once nothing has come for `patience` seconds."""
        missing = list(numbers)
        while missing:
            if missing[-1] in self.seen:
                missing.pop()
                continue
            self._news.clear()
            try:
                await asyncio.wait_for(self._news.wait(), patience)
            except TimeoutError:
                return False
        return True


class Caller(_Reader):
    parser_type = httptools.HttpResponseParser
    answered = None

    @classmethod
    async def connect(cls, port, path):
        _, caller = await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port)
        caller.head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
        return caller

    async def post(self):
        """The job's number, or None if it was not accepted."""
        number = next(_numbers)
        body = f'{{"id": {number}, "kind": "video"}}'
        self.answered = asyncio.get_running_loop().create_future()
        self.transport.write(f"{self.head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        return number if await self.answered else None

    def on_message_complete(self):
        # n8n answers 200 while it is still starting.
        self.answered.set_result(self.parser.get_status_code() < 300 and b"starting up" not in self.body)
        self.body = b""

    def connection_lost(self, error):
        if self.answered and not self.answered.done():
            self.answered.set_result(False)


async def first_accepted(port, path, seconds=180):
    async with asyncio.timeout(seconds):
        while True:
            try:
                caller = await Caller.connect(port, path)
            except ConnectionError:
                pass
            else:
                number = await caller.post()
                caller.transport.close()
                if number:
                    return number
            await asyncio.sleep(0.01)


async def post_many(port, path, count):
    turns = iter(range(count))

    async def call():
        caller = await Caller.connect(port, path)
        numbers = [await caller.post() for _ in turns]
        caller.transport.close()
        return numbers

    numbers = [number for each in await asyncio.gather(*(call() for _ in range(CALLERS))) for number in each]
    assert all(numbers), "A webhook was refused."
    return numbers


async def jobs_per_second(port, path, sink, count):
    """From the first POST to the last job's arrival at the sink."""
    began = time.perf_counter()
    assert await sink.sees(await post_many(port, path, count)), "Some jobs never reached the sink."
    return count / (sink.last_at - began)


async def idle_latency(port, path, sink, count=100):
    """The median, in seconds, from a POST to its arrival at the sink, with a pause before each."""
    caller, spans = await Caller.connect(port, path), []
    for _ in range(count):
        await asyncio.sleep(0.1)
        began = time.perf_counter()
        assert await sink.sees([await caller.post()])
        spans.append(sink.last_at - began)
    caller.transport.close()
    return statistics.median(spans)
