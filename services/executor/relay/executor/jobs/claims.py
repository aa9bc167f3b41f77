"""What an executor holds of a job that it runs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from relay.executor.interpreter.plan import Plan
from relay.executor.interpreter.state import TRIGGER_VISIT, Entry, JobState, Json
from relay.shared import clock, jsontext
from relay.shared.database import Row

_MOST_KEPT = 1000
_LARGEST_KEPT = 4096


class Owned(NamedTuple):
    """The job's columns that stay as they are for as long as a claim lasts."""

    id: str
    workflow: str
    mode: str
    claim: int
    capped: bool
    file_name: str | None
    parent_id: str | None
    parent_visit: int | None
    depth: int
    created_at: float
    started_at: float

    @classmethod
    def of(cls, columns: Any) -> "Owned":
        return cls._make([columns[name] for name in cls._fields])


class Signals(NamedTuple):
    number: int
    cancelled: bool
    cancelled_visits: list[int]

    @classmethod
    def of(cls, row: Row) -> "Signals":
        return cls(row.signals, row.cancelled, jsontext.loads(row.cancelled_visits) or [])


@dataclass(slots=True)
class Claimed:
    row: Owned
    signals: Signals
    plans: dict[str, Plan]
    state: JobState | None
    entries: dict[int, Entry]
    # False until the first commit of a job from JustAccepted, which also makes the claim.
    on_disk: bool = True


class Unloaded(NamedTuple):
    """A claim whose values are read after its commit, so that a death while reading them leaves a trace."""

    row: Row
    plans: dict[str, Plan]


class JustAccepted:
    """New jobs that only this process can run. Starting one from here saves a commit and a read."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Json, Plan, Entry]] = {}

    def keep(self, columns: Json, plan: Plan, trigger: Entry, size: int) -> None:
        if size <= _LARGEST_KEPT and len(self._jobs) < _MOST_KEPT:
            self._jobs[columns["id"]] = (columns, plan, trigger)

    def take(self, job_id: str) -> Claimed | None:
        if (kept := self._jobs.pop(job_id, None)) is None:
            return None
        columns, plan, trigger = kept
        row = Owned.of(columns | {"claim": 1, "started_at": clock.now()})
        return Claimed(row, Signals(0, False, []), {"": plan}, None, {TRIGGER_VISIT: trigger}, on_disk=False)
