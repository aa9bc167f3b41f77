"""How one run of a step ended. It is plain data, so that it can cross gRPC and rest in a job's state."""

from dataclasses import dataclass, field
from typing import Any

from relay.shared import jsontext
from relay.shared.errors import ErrorKind, StepFailed, StepWaits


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

    @classmethod
    def of(cls, error: StepFailed) -> "Failed":
        return cls(error.kind, error.message, error.details, error.maybe_applied)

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
    kind = _BY_NAME[name]
    # A newer replica may know more fields.
    return kind(**{key: value for key, value in fields.items() if key in kind.__slots__})
