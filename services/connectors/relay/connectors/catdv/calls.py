"""Requests that need a seat, and Relay's own words for each way in which CatDV turns one down."""

import re
from dataclasses import dataclass
from typing import Any

from relay.connectors.catdv.client import Client, Reply
from relay.connectors.catdv.sign_in import probe
from relay.connectors.failures import (
    MaybeApplied,
    Refused,
    SendFailed,
    Throttled,
    Unusable,
    describe_status,
    failure_of_status,
)
from relay.shared.errors import ErrorKind

_NOT_FOUND = re.compile(r"not[ _]found|no such|does not exist")
_FORBIDDEN = re.compile(r"permi(ssion|tted)|denied|forbidden|not allowed|authori[sz]ed|read.?only|privilege")


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    # Completes "CatDV would not …", as in "update clip 4102".
    deed: str
    # What is missing if CatDV finds nothing, as in "clip 4102".
    target: str | None = None
    params: dict[str, Any] | None = None
    body: Any = None

    @property
    def what(self) -> str:
        return self.deed[0].upper() + self.deed[1:]

    def not_found(self) -> Refused:
        return Refused(ErrorKind.NOT_FOUND, f"CatDV has no {self.target}.")

    def forbidden(self) -> Refused:
        return Refused(ErrorKind.PERMISSION, f"Relay's CatDV account has no permission to {self.deed}.")

    def unreadable(self) -> SendFailed:
        sort = Refused if self.method == "GET" else MaybeApplied
        return sort(ErrorKind.TRANSPORT, f"Relay cannot read the answer to its request to {self.deed}.")


async def send(client: Client, call: Call) -> Reply:
    """Returns a reply that says OK, AUTH or BUSY. Anything else raises SendFailed."""
    try:
        reply = await client.send(call.method, call.path, params=call.params, body=call.body)
    except Unusable as failure:
        raise call.unreadable() from failure
    except SendFailed as failure:
        kind = failure.kind if failure.kind is ErrorKind.CONFIGURATION else ErrorKind.TRANSPORT
        message = f"The connection to CatDV failed. {failure.message}"
        raise type(failure)(kind, message, health=failure.health) from failure
    if reply.word == "ERROR":
        raise _refusal(call, reply.text)
    if reply.word == "MODIFIED":
        message = f"CatDV would not {call.deed}, because someone else was changing it."
        raise Refused(ErrorKind.UNAVAILABLE, message)
    if reply.word is None:
        raise await _without_envelope(client, call, reply)
    return reply


def _refusal(call: Call, text: str) -> Refused:
    if _FORBIDDEN.search(text):
        return call.forbidden()
    if call.target and _NOT_FOUND.search(text) and "field" not in text:
        return call.not_found()
    message = f"CatDV called the request to {call.deed} invalid. Check its fields and values."
    return Refused(ErrorKind.CONFIGURATION, message)


async def _without_envelope(client: Client, call: Call, reply: Reply) -> SendFailed:
    status = reply.http_status
    message = f"The request to {call.deed} got HTTP {describe_status(status)} in place of CatDV's answer."
    if status < 400:
        return call.unreadable()
    if status in (401, 403):
        return call.forbidden()
    if status == 404:
        # A server that is restarting says 404 to everything.
        if call.target and await probe(client) == "OK":
            return call.not_found()
        return Throttled(ErrorKind.UNAVAILABLE, message)
    failure = failure_of_status(status, reply.headers, message)
    if status != 429:
        invalid = status < 500 and isinstance(failure, Refused)
        failure.kind = ErrorKind.CONFIGURATION if invalid else ErrorKind.UNAVAILABLE
    return failure
