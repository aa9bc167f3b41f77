"""An ASGI app on a loopback port, with a request log and faults that tests switch on.

with LoopbackServer(app) as server:
    server.fail("PUT", "/clips/*", Drop(after=True))       # applied, but the answer is lost
    server.fail("GET", "*", Reply(503), times=2)
    ...
    assert len(server.received("PUT", "/clips/*")) == 1
"""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import Response

LOGGED_BODY_BYTES = 1 << 20


class Clock:
    """Real time plus an offset that tests move."""

    def __init__(self):
        self._offset = 0.0

    def now(self):
        return time.time() + self._offset

    def advance(self, seconds):
        self._offset += seconds


@dataclass
class Received:
    """One request, logged when its headers arrive. The app finds it in `scope["received"]`."""

    method: str
    path: str
    query: str
    headers: Headers
    at: float
    body: bytes = b""  # the first MiB
    reached_app: bool = False
    status: int | None = None  # what the client was sent, if anything
    notes: dict = field(default_factory=dict)  # for the app's own remarks
    private: bool = False  # its query and body are left out

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    """Answers in the app's place. With `after`, the app runs first and its answer is thrown away."""

    status: int = 200
    body: bytes | str | dict | list = b""
    headers: dict = field(default_factory=dict)
    after: bool = False

    async def apply(self, exchange):
        await exchange.take(run_app=self.after)
        body, media_type = self.body, None
        if isinstance(body, dict | list):
            body, media_type = json.dumps(body), "application/json"
        response = Response(body, self.status, self.headers, media_type)
        await response(exchange.scope, exchange.receive, exchange.send)


@dataclass
class Drop:
    """Closes the connection with no answer: once the request is read, or `mid_request`."""

    after: bool = False
    mid_request: bool = False

    async def apply(self, exchange):
        if not self.mid_request:
            await exchange.take(run_app=self.after)
        await exchange.drop()


@dataclass
class Hang:
    """Keeps the client waiting until `release()`; the request then goes on as usual."""

    after: bool = False
    reached: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self._released.set()

    async def apply(self, exchange):
        answer = await exchange.take(run_app=self.after)
        self.reached.set()
        while not self._released.is_set():
            await asyncio.sleep(0.02)
        if self.after:
            for message in answer:
                await exchange.send(message)
        else:
            await exchange.run_app(exchange.send)


@dataclass
class CutBody:
    """Runs the app, sends its headers and `keep` bytes (default: half the first chunk), then closes."""

    keep: int | None = None

    async def apply(self, exchange):
        left, cut = self.keep, False

        async def send(message):
            nonlocal left, cut
            if cut:
                return
            if message["type"] != "http.response.body":
                await exchange.send(message)
                return
            chunk = message.get("body", b"")
            left = len(chunk) // 2 if left is None else left
            await exchange.send({**message, "body": chunk[:left], "more_body": True})
            left -= len(chunk)
            if left <= 0 or not message.get("more_body"):
                cut = True
                await exchange.drop()

        await exchange.run_app(send)


@dataclass
class Call:
    """Calls `action(received)` in the server's thread, before the app runs or `after` it has."""

    action: Callable[[Received], object]
    after: bool = False

    async def apply(self, exchange):
        answer = await exchange.take(run_app=self.after)
        self.action(exchange.received)
        if self.after:
            for message in answer:
                await exchange.send(message)
        else:
            await exchange.run_app(exchange.send)


@dataclass
class Rule:
    method: str
    path: str
    fault: object
    times: int | None
    skip: int
    when: Callable[[Received], bool] | None
    hits: int = 0

    def claims(self, received):
        if self.hits == self.times or not _matches(received, self.method, self.path):
            return False
        if self.when and not self.when(received):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True


class Exchange:
    """One request in flight, as a fault sees it. A fault is any object with `async apply(exchange)`."""

    def __init__(self, app, scope, receive, send, transport):
        self.scope = scope
        self.received = scope["received"]
        self._app, self._receive, self._send, self._transport = app, receive, send, transport
        self._unread = []

    async def receive(self):
        if self._unread:
            return self._unread.pop(0)
        message = await self._receive()
        room = 0 if self.received.private else LOGGED_BODY_BYTES - len(self.received.body)
        self.received.body += message.get("body", b"")[:room]
        return message

    async def send(self, message):
        if message["type"] == "http.response.start":
            self.received.status = message["status"]
        await self._send(message)

    async def run_app(self, send):
        self.received.reached_app = True
        await self._app(self.scope, self.receive, send)

    async def take(self, *, run_app):
        """Reads the whole request or, with `run_app`, returns the app's answer unsent."""
        messages = []

        async def keep(message):
            messages.append(message)

        if run_app:
            await self.run_app(keep)
            return messages
        while not messages or messages[-1].get("more_body"):
            messages.append(await self.receive())
        self._unread = messages
        return []

    async def drop(self):
        if self._transport is not None:
            self._transport.close()
        # uvicorn answers 500 for an app that returns before it has seen the connection go.
        while (await self._receive())["type"] != "http.disconnect":
            pass


class LoopbackServer:
    """Serves `app` from a thread. While stopped it keeps its port, and connections are refused.

    `options` go to uvicorn, for instance `ssl_certfile` and `ssl_keyfile`.
    """

    private_paths = ()  # patterns of paths whose query and body stay out of the log

    def __init__(self, app, *, port=0, clock=None, **options):
        self.app = app
        self.clock = clock or Clock()
        self.requests: list[Received] = []
        self._options = options
        self._rules: list[Rule] = []
        self._socket = _bind(port)
        self._thread = None
        self.port = self._socket.getsockname()[1]
        self.url = f"{'https' if 'ssl_certfile' in options else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def fail(self, method, path, fault, *, times=1, skip=0, when=None):
        """Applies `fault` to `times` matching requests (None: all), after letting `skip` pass.

        `method` and `path` are shell patterns. The oldest rule that is not used up wins.
        """
        rule = Rule(method, path, fault, times, skip, when)
        self._rules = [*self._rules, rule]
        return rule

    def heal(self, *rules):
        """Removes the given rules, or all of them."""
        self._rules = [rule for rule in self._rules if rules and not any(rule is gone for gone in rules)]

    def received(self, method="*", path="*"):
        return [request for request in list(self.requests) if _matches(request, method, path)]

    def start(self):
        if self._thread is None:
            self._socket.listen(1024)
            ready = threading.Event()
            self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
            self._thread.start()
            if not ready.wait(60):
                raise RuntimeError(f"The server at {self.url} did not start")
        return self

    def stop(self):
        """Cuts every open connection, as a crash would."""
        if self._thread is not None:
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self._thread = None
            self._socket = _bind(self.port)

    def close(self):
        self.stop()
        self._socket.close()

    async def _serve(self, ready):
        options = {"lifespan": "off", "ws": "none", "timeout_keep_alive": 600, **self._options}
        config = uvicorn.Config(self._handle, interface="asgi3", log_config=None, access_log=False, **options)
        config.load()
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        self._uvicorn = server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup(sockets=[self._socket])
        ready.set()
        await self._stopping.wait()
        for listener in server.servers:
            listener.close()
        await asyncio.sleep(0)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)

    async def _handle(self, scope, receive, send):
        query = scope["query_string"].decode("latin-1")
        received = Received(scope["method"], scope["path"], query, Headers(scope=scope), self.clock.now())
        if any(fnmatchcase(received.path, pattern) for pattern in self.private_paths):
            received.private, received.query = True, ""
        scope["received"] = received
        self.requests.append(received)
        connections = self._uvicorn.server_state.connections
        transport = next((c.transport for c in connections if c.client == scope["client"]), None)
        exchange = Exchange(self.app, scope, receive, send, transport)
        rule = next((rule for rule in self._rules if rule.claims(received)), None)
        try:
            await (rule.fault.apply(exchange) if rule else exchange.run_app(exchange.send))
        except asyncio.CancelledError:
            if not self._stopping.is_set():
                raise


def _matches(received, method, path):
    return fnmatchcase(received.method, method) and fnmatchcase(received.path, path)


def _bind(port):
    bound = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound
