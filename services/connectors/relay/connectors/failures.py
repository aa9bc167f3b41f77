"""How one attempt can fail, sorted by what may happen next. Each connector translates into these once."""

from collections.abc import Collection, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import StrEnum
from http import HTTPStatus
from typing import Any

from relay.shared import clock, ledger
from relay.shared.errors import ErrorKind

_WORTH_ANOTHER_TRY = (408, 500, 502, 503, 504)
_KINDS = {
    401: ErrorKind.AUTHENTICATION,
    403: ErrorKind.PERMISSION,
    404: ErrorKind.NOT_FOUND,
    407: ErrorKind.AUTHENTICATION,
    408: ErrorKind.TIMEOUT,
    409: ErrorKind.CONFLICT,
    410: ErrorKind.NOT_FOUND,
    412: ErrorKind.CONFLICT,
    429: ErrorKind.RATE_LIMITED,
}
_KINDS_BY_CLASS = {4: ErrorKind.INVALID_REQUEST, 5: ErrorKind.UNAVAILABLE}
_FAULTS = (ErrorKind.TRANSPORT, ErrorKind.TIMEOUT, ErrorKind.UNAVAILABLE, ErrorKind.RATE_LIMITED)


class Health(StrEnum):
    """What a try shows of the other side. These are the states of a `service` report."""

    ANSWERING = "answering"
    FAILING = "failing"
    SILENT = "silent"


class SendFailed(Exception):
    """`kind`, `message` and `details` become the step's error if recovery ends here."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        details: dict[str, Any] | None = None,
        *,
        retry_after: float | None = None,
        counted: bool = True,
        health: Health | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.details = details or {}
        self.retry_after = retry_after
        # False for a try that is limited by the window alone, and uses none of the step's resends.
        self.counted = counted
        # None if it shows nothing of the other side, as with a local file or an expired token.
        self.health = health or (
            Health.FAILING if kind in _FAULTS and not isinstance(self, Refused) else None
        )


class NotApplied(SendFailed, ledger.NotApplied):
    """The other side is known to have done nothing, so even a write can go again."""


class MaybeApplied(SendFailed):
    """It may have arrived. That leaves a write's outcome unknown, unless repeating it is harmless."""


class Throttled(SendFailed):
    """A 429 that promises nothing. A read or a repeatable write is sent again; any other write fails."""


class Refused(SendFailed):
    """A final no: another try would get the same answer."""


class Unclassified(Refused):
    """A server error that says nothing about its effect, so a step's `retry` does not repeat a write."""


class Unusable(Refused):
    """The server accepted it, but its answer is of no use. Such a write is never sent again."""


def failure_of_status(
    status: int,
    headers: Mapping[str, str],
    message: str = "",
    details: dict[str, Any] | None = None,
    *,
    refusals: Collection[int] = (),
) -> SendFailed:
    """`refusals` are the statuses by which this service says that it did nothing and to come back."""
    sort: type[SendFailed]
    if status in refusals:
        sort = NotApplied
    elif status in _WORTH_ANOTHER_TRY:
        sort = MaybeApplied
    elif status == 429:
        sort = Throttled
    else:
        sort = Refused if 400 <= status < 500 else Unclassified
    kind = _KINDS.get(status) or _KINDS_BY_CLASS.get(status // 100, ErrorKind.BAD_RESPONSE)
    message = message or f"The server answered {describe_status(status)}."
    health = Health.FAILING if kind in _FAULTS or status in refusals else Health.ANSWERING
    wait = seconds_to_wait(headers.get("retry-after"))
    return sort(kind, message, details, retry_after=wait, health=health)


def silent_if(timed_out: bool) -> Health:
    return Health.SILENT if timed_out else Health.FAILING


def describe_status(status: int) -> str:
    try:
        return f"{status} {HTTPStatus(status).phrase}"
    except ValueError:
        return str(status)


def seconds_to_wait(retry_after: str | None) -> float | None:
    """Reads a Retry-After header: whole seconds, or a date that is still to come."""
    text = (retry_after or "").strip()
    if text.isascii() and text.isdigit():
        return min(float(text), 1e9)
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - clock.now()
    return seconds if seconds > 0 else None
