"""The API over HTTP, in the JSON form of the Connect protocol."""

import asyncio
from urllib.parse import urlsplit

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from relay.gateway.access.accounts import SESSION_SECONDS
from relay.gateway.access.callers import Visit, bearer_token
from relay.gateway.api import CALLS, Api
from relay.gateway.conversions import converted
from relay.gateway.methods import Method, public_methods
from relay.shared import jsontext, rpc
from relay.shared.config import Config
from relay.shared.errors import Forbidden, Full, Invalid
from relay.shared.listening import BODY_SECONDS

COOKIE = "relay_session"
_LARGEST_BODY = 32 << 20
_LARGEST_BODY_FROM_A_STRANGER = 16 << 10
_HTTP_STATUS = {
    "canceled": 499,
    "invalid_argument": 400,
    "deadline_exceeded": 504,
    "not_found": 404,
    "already_exists": 409,
    "permission_denied": 403,
    "resource_exhausted": 429,
    "failed_precondition": 400,
    "aborted": 409,
    "out_of_range": 400,
    "unimplemented": 501,
    "unavailable": 503,
    "unauthenticated": 401,
}


class ConnectDoor:
    def __init__(self, api: Api, config: Config) -> None:
        self._api = api
        self._config = config

    async def serve(self, request: Request) -> Response:
        path = "/" + request.path_params["method"]
        if not (method := public_methods().get(path)):
            return _refusal("unimplemented", f"The API has no method {path}.", 404)
        if request.method != "POST":
            return _refusal("unimplemented", "The API takes POST only.", 405, Allow="POST")
        # A form on another site cannot send this type, and a script there would have to ask first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return _refusal("invalid_argument", "Send 'Content-Type: application/json'.", 415)
        try:
            response = await self._call(method, request)
        except ClientDisconnect:
            return _refusal("canceled", "The request was cut off.")
        except Exception as error:
            code, sentence = rpc.explain(error)
            CALLS.labels(method.name, code.name.lower()).inc()
            return _refusal(code.name.lower().replace("cancelled", "canceled"), sentence)
        CALLS.labels(method.name, "ok").inc()
        return response

    async def _call(self, method: Method, request: Request) -> Response:
        proxies, peer = self._api.proxies, request.client.host if request.client else ""
        scheme = proxies.scheme(peer, request.scope["scheme"], request.headers.get("x-forwarded-proto", ""))
        self._check_origin(request, scheme)
        session = request.cookies.get(COOKIE, "")
        visit = Visit(
            token=bearer_token(request.headers.get("authorization", "")),
            session=session,
            source=proxies.source(peer, request.headers.getlist("x-forwarded-for")),
            takes_cookies=True,
        )
        await self._api.admit(method, visit)
        body = await _read(request, _LARGEST_BODY if visit.caller else _LARGEST_BODY_FROM_A_STRANGER)
        message = await converted(visit.name, len(body), lambda: _parse(method, body))
        answer = await self._api.call(method, message, visit)
        text = await converted(
            visit.name, answer.ByteSize(), lambda: jsontext.dumps(json_format.MessageToDict(answer))
        )
        response = Response(text, media_type="application/json")
        if visit.session != session:
            response.set_cookie(
                COOKIE,
                visit.session,
                max_age=SESSION_SECONDS if visit.session else 0,
                httponly=True,
                samesite="strict",
                secure="https" in (scheme, request.headers.get("origin", "").partition(":")[0]),
            )
        return response

    def _check_origin(self, request: Request, own_scheme: str) -> None:
        """SameSite alone would let in a page served from another port of the same host."""
        origin = request.headers.get("origin", "").lower()
        hosts = (request.headers.get("host", ""), urlsplit(self._config.editor_url).netloc)
        schemes = {"https", own_scheme}
        if origin and origin not in {f"{scheme}://{host.lower()}" for scheme in schemes for host in hosts}:
            raise Forbidden(
                "Relay takes calls from its own pages only. "
                "If this is one, behind a proxy, set RELAY_PUBLIC_URL to its address."
            )


async def _read(request: Request, limit: int) -> bytes:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    too_large = Full(f"The request is larger than {size}.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise Invalid(f"The request did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(body)


def _parse(method: Method, body: bytes) -> Message:
    fields = jsontext.parse(body, "The request") if body.strip() else {}
    if not isinstance(fields, dict):
        raise Invalid("The request must be a JSON object.")
    try:
        return json_format.ParseDict(fields, method.request())
    except json_format.ParseError as error:
        raise Invalid(f"The request does not fit {method.name}: {' '.join(str(error).split())}") from None
    except (SystemError, UnicodeError):
        # What protobuf raises for half a surrogate pair in a name.
        raise Invalid(f"The request does not fit {method.name}: it holds text that is not Unicode.") from None


def _refusal(code: str, message: str, status: int | None = None, **headers: str) -> Response:
    body = {"code": code, "message": jsontext.printable(message)}
    return JSONResponse(body, status or _HTTP_STATUS.get(code, 500), headers)
