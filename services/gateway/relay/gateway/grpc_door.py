"""The gateway's gRPC listener, for automation and the command line."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError

from relay.gateway.access.callers import Callers, Visit, bearer_token
from relay.gateway.api import CALLS, Api
from relay.gateway.methods import Method, public_methods
from relay.shared import listening, rpc
from relay.shared.errors import Invalid, RelayError, Unauthenticated


def add_public_services(server: grpc.aio.Server, api: Api) -> list[str]:
    handlers: dict[str, dict[str, Any]] = {}
    for method in public_methods().values():
        # The same on the wire as a unary call, but Relay sees who calls before it waits for the request.
        handler: Any = grpc.stream_unary_rpc_method_handler(partial(_serve, api, method))
        handlers.setdefault(method.service, {})[method.name] = handler
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service, each) for service, each in handlers.items()]
    )
    return list(handlers)


async def _serve(api: Api, method: Method, requests: object, context: rpc.Context) -> bytes:
    metadata: Any = context.invocation_metadata() or ()
    forwarded_for = [value for key, value in metadata if key == "x-forwarded-for"]
    # gRPC names the peer as in ipv6:%5B::1%5D:50000.
    peer = unquote(context.peer().partition(":")[2])
    visit = Visit(_token(metadata), source=api.proxies.source(peer, forwarded_for))
    try:
        await api.admit(method, visit)
        seconds = listening.BODY_SECONDS if visit.caller else listening.HEADER_SECONDS
        request = await rpc.only_request(context, seconds)
        try:
            message = method.request.FromString(request)
        except DecodeError:
            raise Invalid(f"The request is not a {method.request.DESCRIPTOR.name} message.") from None
        answer = await api.call(method, message, visit)
    except Exception as error:
        code, sentence = rpc.explain(error)
        CALLS.labels(method.name, code.name.lower()).inc()
        await context.abort(code, sentence)
    CALLS.labels(method.name, "ok").inc()
    return answer.SerializeToString()


class ReflectionGuard(grpc.aio.ServerInterceptor):
    """Reflection, like everything but health, needs a token."""

    def __init__(self, callers: Callers) -> None:
        self._callers = callers

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler = await continuation(details)
        if handler is None or not details.method.startswith("/grpc.reflection."):
            return handler
        try:
            if await self._callers.identify(Visit(_token(details.invocation_metadata))) is None:
                raise Unauthenticated("Send an API token as 'authorization: Bearer <token>'.")
        except RelayError as error:
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        return handler


async def _refuse(error: RelayError, requests: object, context: rpc.Context) -> None:
    await context.abort(*rpc.explain(error))


def _token(metadata: Any) -> str:
    return bearer_token(next((value for key, value in metadata or () if key == "authorization"), ""))
