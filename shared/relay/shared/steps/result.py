"""How one run of a step ended. It is plain data, so that it can cross gRPC and rest in a job's state."""

import re
from dataclasses import dataclass, field
from typing import Any

from relay.shared import clock, jsontext
from relay.shared.errors import ErrorKind, StepFailed, StepWaits

_UPGRADE_SECONDS = 2
# How connectors of job format 1, which cannot set `unreadable`, refuse a setting or a step type.
_FIRST_RELEASE_REFUSAL = re.compile(
    r": Extra inputs are not permitted|^This version of connectors cannot run "
)


class InvalidSettings(StepFailed):
    """The step's settings do not fit its declaration, so nothing has been done."""


@dataclass(slots=True)
class Done:
    outputs: dict[str, Any] = field(default_factory=dict)
    outcome: str = "success"
    # The file to carry onward, if it is another.
    item: dict[str, Any] | None = None
    # Set by a rehearsal: what the step would have done.
    would: str | None = None


@dataclass(slots=True)
class Failed:
    kind: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)
    maybe_applied: bool = False
    # The service did not know the step's type, or refused its settings. A newer replica may not.
    unreadable: bool = False

    @classmethod
    def of(cls, error: StepFailed) -> "Failed":
        unreadable = isinstance(error, InvalidSettings)
        return cls(error.kind, error.message, error.details, error.maybe_applied, unreadable)

    @classmethod
    def internal(cls, error: BaseException) -> "Failed":
        # The error's own text could hold a secret.
        message = f"Relay met an unexpected {type(error).__name__}. Its log has the details."
        return cls(ErrorKind.INTERNAL, message, maybe_applied=True)


@dataclass(slots=True)
class Waiting:
    reason: str
    message: str
    until: float | None = None
    line: str | None = None

    @classmethod
    def of(cls, wait: StepWaits) -> "Waiting":
        return cls(wait.reason, wait.message, wait.until, wait.line)


@dataclass(slots=True)
class Cancelled:
    message: str = "The step was cancelled."


@dataclass(slots=True)
class Stale:
    """The job has another owner now."""


Result = Done | Failed | Waiting | Cancelled | Stale
_BY_NAME: dict[str, type[Result]] = {
    kind.__name__: kind for kind in (Done, Failed, Waiting, Cancelled, Stale)
}


def encode_result(result: Result) -> str:
    fields = {name: getattr(result, name) for name in result.__slots__}
    return jsontext.dumps([type(result).__name__, fields])


def decode_result(text: str) -> Result:
    name, fields = jsontext.loads(text)
    if (kind := _BY_NAME.get(name)) is None:
        return awaiting_upgrade("an executor")
    # A newer replica may know more fields.
    result = kind(**{key: value for key, value in fields.items() if key in kind.__slots__})
    if isinstance(result, Failed) and "unreadable" not in fields and result.kind == ErrorKind.CONFIGURATION:
        result.unreadable = bool(_FIRST_RELEASE_REFUSAL.search(result.message))
    return result


def awaiting_upgrade(service: str) -> Waiting:
    """The step is run again soon, perhaps by another replica. The send ledger makes that safe."""
    message = f"Waiting for {service} of a newer release. Finish upgrading Relay."
    return Waiting("upgrade", message, clock.now() + _UPGRADE_SECONDS)
