"""Passes webhooks and Iconik clicks to the trigger service, which holds all the rules.

This is the busiest path of a node, so it is plain ASGI, and requests that arrive together travel together.
"""

import asyncio
from collections.abc import Sequence

from prometheus_client import Counter
from starlette.types import Receive, Scope, Send

from relay.api.v1 import hooks_pb2, hooks_pb2_grpc
from relay.gateway.forwarding import Forwarder
from relay.shared import jsontext, rpc
from relay.shared.batching import Batcher
from relay.shared.errors import Unavailable
from relay.shared.hook_answers import CLICKS, HOOKS, LARGEST_BODY, refusal
from relay.shared.ids import new_id
from relay.shared.kept_open import KeptOpen
from relay.shared.listening import BODY_SECONDS
from relay.shared.service import Host

PREFIXES = (HOOKS, CLICKS)
_ANSWERS = Counter("relay_hook_requests", "Webhooks and Iconik clicks, by their answer.", ["status"])


class HookDoor:
    def __init__(self, host: Host, forwarder: Forwarder) -> None:
        stub = hooks_pb2_grpc.HookServiceStub(host.channel("trigger"))
        self._send = (
            stub.Deliver if host.separate else KeptOpen("trigger", stub.KeepDelivering, stub.Deliver, 60)
        )
        self._forwarder = forwarder
        self._batched = Batcher(self._deliver)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = hooks_pb2.HookRequest(
            method=scope["method"], path=scope["path"], query=scope["query_string"]
        )
        for name, value in scope["headers"]:
            request.headers.add(name=name.decode("latin-1"), value=value)
            if name == b"content-length" and int(value) > LARGEST_BODY:
                request.too_large = True
        try:
            if not request.too_large and not await _read_body(request, receive):
                return
        except TimeoutError:
            answer = refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.")
        else:
            answer = await self._answer(request)
        _ANSWERS.labels(answer.status).inc()
        await send({"type": "http.response.start", "status": answer.status, "headers": _headers(answer)})
        await send({"type": "http.response.body", "body": answer.body})

    async def _answer(self, request: hooks_pb2.HookRequest) -> hooks_pb2.HookAnswer:
        # The job's id is chosen here, which makes it safe to deliver the request again.
        request.job_id = new_id()
        try:
            return await self._forwarder.repeating(lambda: self._attempt(request))
        except rpc.AWAY as error:
            # Whatever the cause, the caller should send it again.
            return refusal(503, rpc.report(error))

    async def _attempt(self, request: hooks_pb2.HookRequest) -> hooks_pb2.HookAnswer:
        # A click may wait for Iconik to name its user, which must not hold up a batch of webhooks.
        is_click = request.path.startswith(CLICKS)
        answer = (await self._deliver([request]))[0] if is_click else await self._batched(request)
        if answer.status == 503:
            raise Unavailable(jsontext.loads(answer.body)["error"])
        return answer

    async def _deliver(self, requests: list[hooks_pb2.HookRequest]) -> Sequence[hooks_pb2.HookAnswer]:
        return (await self._send(hooks_pb2.DeliverRequest(requests=requests))).answers


async def _read_body(request: hooks_pb2.HookRequest, receive: Receive) -> bool:
    """False when the caller hung up."""
    body = bytearray()
    async with asyncio.timeout(BODY_SECONDS):
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if len(body) > LARGEST_BODY:
                request.too_large = True
                return True
            if not message["more_body"]:
                request.body = bytes(body)
                return True
    return False


def _headers(answer: hooks_pb2.HookAnswer) -> list[tuple[bytes, bytes]]:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer.body))]
    if answer.retry_after_seconds:
        headers.append((b"retry-after", b"%d" % answer.retry_after_seconds))
    if answer.status == 405:
        headers.append((b"allow", b"POST"))
    if answer.status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    return headers
