"""Reads a request that the gateway passed on."""

import codecs
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qs

from relay.api.v1 import hooks_pb2
from relay.shared import heavy, jsontext
from relay.shared.errors import Invalid
from relay.shared.hook_answers import LARGEST_BODY

T = TypeVar("T")
TOO_LARGE = f"The body is larger than {LARGEST_BODY >> 20} MiB."
_LARGEST_ON_THE_LOOP = 32 << 10


class Refused(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status
        self.cause = cause


def headers_of(request: hooks_pb2.HookRequest) -> dict[str, bytes]:
    """By lower-case name, as the gateway gives them."""
    return {header.name: header.value for header in request.headers}


def require_post(request: hooks_pb2.HookRequest) -> None:
    if request.method != "POST":
        raise Refused(405, f"This address takes POST, not {request.method}.")


def payload_of(request: hooks_pb2.HookRequest) -> Any:
    """The body as JSON, whatever its content type claims."""
    body = request.body
    if not body.removeprefix(codecs.BOM_UTF8).strip():
        return {}
    try:
        return jsontext.parse(body, "The body")
    except Invalid as error:
        raise Refused(400, str(error)) from None


def query_of(request: hooks_pb2.HookRequest) -> dict[str, str | list[str]]:
    if not request.query:
        return {}
    fields = parse_qs(request.query.decode(errors="replace"), keep_blank_values=True)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


async def reading(request: hooks_pb2.HookRequest, read: Callable[[], T]) -> T:
    """A large body is read in a thread; for a small one the thread would cost more than the reading."""
    return read() if len(request.body) < _LARGEST_ON_THE_LOOP else await heavy.VALUES.run(read, request.path)
