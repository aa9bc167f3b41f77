"""gRPC set-up: servers that check tokens and translate errors, and channels that balance and reconnect."""

import asyncio
import hmac
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import quote, unquote

import grpc
import structlog
from google.protobuf.timestamp_pb2 import Timestamp

from relay.shared import errors, listening
from relay.shared.config import Config, ServiceName
from relay.shared.jsontext import printable
from relay.shared.peers import QUIET_SECONDS, Peer, PeerError, WatchedStream

Context = grpc.aio.ServicerContext[Any, Any]
Metadata = tuple[tuple[str, str], ...]
log = structlog.get_logger()

STATUS_CODES: dict[type[errors.RelayError], grpc.StatusCode] = {
    errors.Invalid: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.NotNow: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Full: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
}
MESSAGE_LIMITS = [("grpc.max_receive_message_length", 256 << 20), ("grpc.max_send_message_length", -1)]
# What a call to the database or a peer raises. `is_outage` tells which are outages, and `report` says why.
AWAY = (errors.Unavailable, grpc.aio.AioRpcError)
_CALLER = "relay-caller"
# Details travel in a header, and gRPC drops headers beyond 8 KiB.
_LONGEST_DETAILS = 2000
# For a connection with no call. gRPC cannot make room at its cap, so idle ones must not stay long.
IDLE_SECONDS = 15
_logged_at: dict[object, float] = {}
_SERVER_OPTIONS = [
    *MESSAGE_LIMITS,
    # Otherwise a second node could bind the same port and take half its calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
]
# Clients look the name up again when a connection ends, which is how they find new replicas.
_REPLICA_OPTIONS = [("grpc.max_connection_age_ms", 30_000)]
_CHANNEL_OPTIONS = [
    *MESSAGE_LIMITS,
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel inherits the back-off of any other in the process that found its port closed.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # Pings find a frozen replica, whose connection stays open.
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 8000),
    ("grpc.http2.ping_timeout_ms", 8000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]


def explain(error: BaseException) -> tuple[grpc.StatusCode, str]:
    """The status and sentence that a caller gets for an error."""
    if isinstance(error, grpc.aio.AioRpcError):
        code, details = error.code(), error.details() or ""
    elif isinstance(error, errors.RelayError):
        codes = (code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
        code, details = next(codes, grpc.StatusCode.FAILED_PRECONDITION), str(error)
    else:
        _log_unexpected(error)
        code, details = grpc.StatusCode.INTERNAL, "Relay met an unexpected error. Its log has the details."
    return code, printable(details)[:_LONGEST_DETAILS]


def _log_unexpected(error: BaseException) -> None:
    """Once in a while for each place that raises, since its caller may try again every second."""
    place = (type(error), *((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)))
    now = time.monotonic()
    if place not in _logged_at or now - _logged_at[place] > QUIET_SECONDS:
        _logged_at[place] = now
        log.error("A call failed unexpectedly", exc_info=error)


def is_outage(error: BaseException) -> bool:
    """Whether the database or a peer is away, so that waiting is all there is to do."""
    return error.is_outage if isinstance(error, PeerError) else isinstance(error, errors.Unavailable)


def report(error: BaseException) -> str:
    """Says why a call failed that will be made again. What is no outage is logged, and shown in health."""
    return printable(error.report())[:_LONGEST_DETAILS] if isinstance(error, PeerError) else explain(error)[1]


class ServiceGuard(grpc.aio.ServerInterceptor):
    """Lets in only the service token (health checks apart), and turns errors into statuses."""

    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()
        self._handlers: dict[tuple[str, bool], Any] = {}

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        shown = next((value for key, value in details.invocation_metadata if key == "authorization"), "")
        allowed = details.method.startswith("/grpc.health.") or hmac.compare_digest(
            shown.encode(), self._expected
        )
        if (details.method, allowed) not in self._handlers:
            if (handler := await continuation(details)) is None:
                return None
            self._handlers[details.method, allowed] = _guarded(handler) if allowed else _REFUSING
        return self._handlers[details.method, allowed]


async def _refuse(requests: object, context: Context) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "This service accepts only Relay's service token.")


# As a stream it answers at once. A unary handler runs only when the whole request has come.
_REFUSING: Any = grpc.stream_stream_rpc_method_handler(_refuse)


def _guarded(handler: Any) -> Any:
    shape = "_".join(
        "stream" if streams else "unary"
        for streams in (handler.request_streaming, handler.response_streaming)
    )
    serve = getattr(handler, shape)

    async def guarded(request: Any, context: Context) -> Any:
        try:
            answer = serve(request, context)
            if not isinstance(answer, AsyncIterator):
                return await answer
            async for message in answer:
                await context.write(message)
        except grpc.aio.AbortError:
            raise
        except Exception as error:
            if not context.done():
                await context.abort(*explain(error))
        return None

    return handler._replace(**{shape: guarded})


async def only_request(context: Context, seconds: float) -> Any:
    """For a unary call that is served as a stream, since gRPC itself would wait for the request for ever."""
    try:
        async with asyncio.timeout(seconds):
            request = await context.read()
    except TimeoutError:
        raise errors.Invalid(f"The request did not arrive within {seconds:g} seconds.") from None
    if request is grpc.aio.EOF:
        raise errors.Invalid("The call has no request.")
    return request


def new_server(interceptors: Sequence[grpc.aio.ServerInterceptor], replicated: bool) -> grpc.aio.Server:
    options = [
        *_SERVER_OPTIONS,
        *(_REPLICA_OPTIONS if replicated else ()),
        ("grpc.max_allowed_incoming_connections", listening.connection_cap()),
        ("grpc.server_handshake_timeout_ms", int(listening.HEADER_SECONDS * 1000)),
        ("grpc.max_connection_idle_ms", int(IDLE_SECONDS * 1000)),
    ]
    return grpc.aio.server(interceptors=interceptors, options=options)


def listen(server: grpc.aio.Server, address: str, tls: Config | None) -> str:
    """Binds HOST:PORT, where port 0 picks a free one, and returns the address that it got."""
    try:
        if tls and tls.tls_certificate:
            pair = ((tls.tls_key or tls.tls_certificate).read_bytes(), tls.tls_certificate.read_bytes())
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
    except OSError as error:
        raise errors.NotNow(f"Relay cannot read {error.filename}: {error.strerror}.") from None
    except RuntimeError:
        raise errors.NotNow(
            f"Relay cannot listen for gRPC on {address}: the port is in use, or the address is not this "
            "machine's. Choose another with --grpc or RELAY_GRPC."
        ) from None
    return f"{address.rpartition(':')[0]}:{port}"


class Channel:
    """A channel whose calls carry the service token. Pass it to a generated stub.

    An interceptor could add the token too, at the price of a task for every call.
    With `peer`, a call that fails raises PeerError.
    """

    def __init__(self, target: str, token: str, tls: Config | None, peer: ServiceName | None = None) -> None:
        self._token: Metadata = (("authorization", f"Bearer {token}"),)
        self._peer = Peer(peer) if peer else None
        if tls and tls.tls_certificate:
            authority = tls.tls_authority.read_bytes() if tls.tls_authority else None
            credentials = grpc.ssl_channel_credentials(authority)
            self._channel = grpc.aio.secure_channel(target, credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(target, _CHANNEL_OPTIONS)

    def unary_unary(self, method: str, *coders: Any, **options: Any) -> Callable[..., Any]:
        start = self._channel.unary_unary(method, *coders, **options)

        # Without a deadline, a call to a peer that hangs would hang too.
        def call(request: Any, metadata: Metadata = (), timeout: float | None = 60, **given: Any) -> Any:
            started = start(request, metadata=(*self._token, *metadata), timeout=timeout, **given)
            return self._peer.watch(method, started) if self._peer else started

        return call

    def unary_stream(self, method: str, *coders: Any, **options: Any) -> Callable[..., Any]:
        return self._streaming(method, self._channel.unary_stream(method, *coders, **options))

    def stream_stream(self, method: str, *coders: Any, **options: Any) -> Callable[..., Any]:
        return self._streaming(method, self._channel.stream_stream(method, *coders, **options))

    async def close(self) -> None:
        await self._channel.close()
        if self._peer:
            self._peer.forget()

    def _streaming(self, method: str, start: Callable[..., Any]) -> Callable[..., Any]:
        def call(*request: Any, metadata: Metadata = (), **given: Any) -> Any:
            started = start(*request, metadata=(*self._token, *metadata), **given)
            return WatchedStream(self._peer, method, started) if self._peer else started

        return call


async def follow(
    open_stream: Callable[[], Any],
    on_message: Callable[[Any], Awaitable[None]],
    on_failure: Callable[[str], object] = lambda cause: None,
) -> None:
    """Reads a watch stream for ever. Each new stream begins with a snapshot, so nothing is missed."""
    while True:
        stream, pause = open_stream(), 0.1
        try:
            async for message in stream:
                await on_message(message)
        except grpc.aio.AioRpcError as error:
            on_failure(report(error))
            pause = 0.1 if is_outage(error) else 1
        finally:
            stream.cancel()
        await asyncio.sleep(pause)


def as_caller(name: str) -> Metadata:
    """Metadata by which the gateway tells a service who is asking."""
    return ((_CALLER, quote(name)),)


def caller(context: Context) -> str:
    metadata: Any = context.invocation_metadata() or ()
    return next((unquote(value) for key, value in metadata if key == _CALLER), "relay")


def page_size(asked: int) -> int:
    return min(asked, 1000) if asked > 0 else 50


def stamp(moment: float | None) -> Timestamp | None:
    return None if moment is None else Timestamp(seconds=int(moment), nanos=int(moment % 1 * 1e6) * 1000)


def moment_of(timestamp: Timestamp) -> float:
    return timestamp.seconds + timestamp.nanos / 1e9
