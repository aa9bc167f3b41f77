"""The errors that cross module boundaries, sorted by what happens next."""

from enum import StrEnum
from typing import Any


class RelayError(Exception):
    """Something a person can put right. The message is one plain sentence, shown with no traceback."""


class Invalid(RelayError):
    """The request itself is wrong."""


class NotFound(RelayError):
    """It names something that does not exist."""


class AlreadyExists(RelayError):
    """A name or unique value is taken."""


class NotNow(RelayError):
    """The request is sound, but things are not in a state that allows it."""


class Full(RelayError):
    """A limit has been reached; it may work later."""


class Unauthenticated(RelayError):
    """The caller is not known."""


class Forbidden(RelayError):
    """The caller's role does not allow it."""


class Unavailable(RelayError):
    """The database or another service is away; it may work later."""


class ErrorKind(StrEnum):
    """How a step failed. Each can be the name of a route, except INTERNAL."""

    CONFIGURATION = "configuration"
    MISSING_VALUE = "missing_value"
    AUTHENTICATION = "authentication"
    PERMISSION = "permission"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    INVALID_REQUEST = "invalid_request"
    RATE_LIMITED = "rate_limited"
    UNAVAILABLE = "unavailable"
    TRANSPORT = "transport"
    BAD_RESPONSE = "bad_response"
    TIMEOUT = "timeout"
    SESSION = "session"
    OUTCOME_UNKNOWN = "outcome_unknown"
    COMMAND_FAILED = "command_failed"
    VERIFICATION_FAILED = "verification_failed"
    NO_SPACE = "no_space"
    EMPTY_SOURCE = "empty_source"
    CHILD_FAILED = "child_failed"
    INTERNAL = "internal"


ROUTABLE_KINDS = tuple(kind for kind in ErrorKind if kind is not ErrorKind.INTERNAL)


class StepFailed(Exception):
    """A step's failure. `details` appear under `error`, as in {"http": {"status": 404}}."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        details: dict[str, Any] | None = None,
        *,
        maybe_applied: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.details = details or {}
        # A step's `retry` never repeats such a failure.
        self.maybe_applied = maybe_applied or kind is ErrorKind.OUTCOME_UNKNOWN


class StepWaits(Exception):
    """The step cannot go on yet. Its position is parked, and the step is run again when it is woken.

    It is woken at `until` (epoch seconds), when it is first in `line`, or by whatever it waits for.
    """

    def __init__(
        self, reason: str, message: str, *, until: float | None = None, line: str | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.until = until
        self.line = line


class Superseded(Exception):
    """The job now belongs to another executor, and this one must leave it alone."""
