"""A job's place and values, as data that any executor can carry on from.

Positions hold no outputs, only the visits whose history rows do, so the state stays small.
"""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields
from enum import StrEnum
from functools import cache
from typing import Any

Json = dict[str, Any]
TRIGGER_VISIT = 0
# The history rows that sum up a loop's items. They are not steps.
LOOP_ITEM = "item"
# With a job's id after it, the `line` of a wait for that child.
CHILD_LINE = "child:"
SEVERITY = ("succeeded", "warning", "cancelled", "failed")


class Phase(StrEnum):
    # About to begin the step that it is at.
    READY = "ready"
    # The executor is doing something for it.
    WORKING = "working"
    WAITING = "waiting"
    # Its children are running.
    NESTED = "nested"
    # Kept so that the job can be resumed from it.
    FAILED = "failed"


class Chore(StrEnum):
    """What a working position needs done."""

    STEP = ""
    CHECK_SOURCE = "check_source"
    MEASURE_ITEMS = "measure_items"
    GATHER_RESULTS = "gather_results"
    # Too heavy for the event loop: see evaluation.py.
    EVALUATE = "evaluate"
    TEST_POLL = "test_poll"


HEAVY_CHORES = (Chore.EVALUATE, Chore.TEST_POLL)


@dataclass(eq=False, slots=True)
class Position:
    """One path being walked: the job's own, a loop item, a parallel branch or a block call."""

    at: str
    phase: str = Phase.READY
    chore: str = Chore.STEP
    # The history row of the step that it is at, once begun.
    visit: int | None = None
    round: int = 0
    # As history shows it, such as each[3]/both[left].
    path: str = ""
    # The block that it is in; empty in the job's own workflow.
    block: str = ""
    # Only for the job's own path and a block call: the visit whose outputs are `trigger`.
    trigger: int | None = None
    # Only for a loop item.
    index: int | None = None

    # What it has added to the values of the positions around it. A variable is [visit, key or None].
    steps: dict[str, int] = field(default_factory=dict)
    vars: dict[str, list[Any]] = field(default_factory=dict)
    item: Json | None = None
    error: Json | None = None
    warned: bool = False
    # The step that it failed at may have taken effect.
    maybe_applied: bool = False

    # {reason, message, until, since}. It stays while the step looks again whether it can go on.
    wait: Json | None = None
    deadline: float | None = None

    children: list["Position"] = field(default_factory=list)
    # It has had children, so beginning its step again would repeat their work.
    opened: bool = False
    items_started: int = 0
    items_total: int = 0
    # The bytes of outputs that its ended items have left for its results.
    results_size: int = 0
    # The `steps` of the branches that have ended.
    gathered: dict[str, int] = field(default_factory=dict)
    # Why no further child starts: {"leave": slug, "error": ...}, or {"error": ...} for a failure. That
    # keeps any route out under "then", for a resume.
    stop: Json | None = None
    # While on the on_error path: itself, as it was when it failed.
    failed_as: Json | None = None

    parent: "Position | None" = field(default=None, repr=False)

    @property
    def failure_inside(self) -> Json | None:
        return self.stop["error"] if self.stop and "leave" not in self.stop else None

    def walk(self) -> Iterator["Position"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def frame(self) -> list["Position"]:
        """The positions whose values it reads, from the job's own path or the block call down to itself."""
        chain = [self]
        while chain[-1].trigger is None and chain[-1].parent:
            chain.append(chain[-1].parent)
        return chain[::-1]

    def to_json(self) -> Json:
        data = _changed(self, skip=("parent", "children"))
        if self.children:
            data["children"] = [child.to_json() for child in self.children]
        return data

    @classmethod
    def from_json(cls, data: Json, parent: "Position | None" = None) -> "Position":
        position = cls(**_known(cls, data, but="children"), parent=parent)
        position.children = [cls.from_json(child, position) for child in data.get("children", ())]
        return position


@dataclass(slots=True)
class JobState:
    root: Position
    last_visit: int = TRIGGER_VISIT
    # Steps begun outside loops.
    runs: int = 0
    # Something other than a disabled action has run.
    ran: bool = False
    source_checked: bool = False
    # [status, reason, message] of the worst that has happened; and of the first warning, for a resume.
    verdict: list[str] = field(default_factory=lambda: ["succeeded", "", ""])
    warning: list[str] | None = None
    ended: bool = False
    # The visit whose settings hold the job's outputs.
    end_visit: int | None = None
    follow_up: bool = False
    follow_progress: bool = False
    used_scratch: bool = False

    @property
    def resumable(self) -> bool:
        if not (self.ended and self.verdict[0] == "failed" and self.root.phase == Phase.FAILED):
            return False
        return not any(each.opened and not each.children for each in self.root.walk())

    def failed_visits(self) -> set[int]:
        return {each.visit for each in self.root.walk() if each.phase == Phase.FAILED and each.visit}

    def visits_needed(self) -> set[int]:
        """The history rows without which the job cannot go on."""
        needed = {TRIGGER_VISIT, self.end_visit}
        for position in self.root.walk():
            needed.update(
                (position.visit, position.trigger), position.steps.values(), position.gathered.values()
            )
            needed.update(visit for visit, _ in position.vars.values())
        return {visit for visit in needed if visit is not None}

    def resume(self) -> None:
        """Sets each failed step to be tried again, under the visit that it had."""
        for position in self.root.walk():
            position.stop, position.maybe_applied = (position.stop or {}).get("then"), False
            position.phase = Phase.NESTED if position.children else Phase.READY
            position.round += 1
        self.verdict = self.warning or ["succeeded", "", ""]
        self.ended, self.end_visit = False, None

    def to_json(self) -> Json:
        return _changed(self, skip=("root",)) | {"root": self.root.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> "JobState":
        return cls(Position.from_json(data["root"]), **_known(cls, data, but="root"))


@dataclass(eq=False, slots=True)
class Entry:
    """One run of one step, as history has it."""

    visit: int
    slug: str
    type: str
    position: str
    started_at: float
    status: str = "running"
    ended_at: float | None = None
    settings: Json | None = None
    outputs: Json | None = None

    outcome: str = ""
    next: str = ""
    message: str = ""
    error: Json | None = None
    attempts: list[Json] = field(default_factory=list)
    logs: list[Json] = field(default_factory=list)
    progress: Json | None = None
    queued: float = 0
    retry_wait: float = 0
    # Waiting for a time, a person or a child.
    idle: float = 0
    # When `retry` or `poll` first had to try again.
    trying_since: float | None = None
    # Sends that have no answer, by name.
    doubts: Json = field(default_factory=dict)
    # The hidden files and folders that it has made, until it ends.
    staged: list[str] = field(default_factory=list)
    # A slot, an approval or a child job hangs on it.
    tied: bool = False
    # The texts that it made or read in which a blank value left out a part of a path: expressions/gaps.py.
    gaps: Json = field(default_factory=dict)
    # The bytes that count towards the job's limit: see holdings.py.
    settings_size: int = 0
    outputs_size: int = 0
    # The rest of the result whose outputs await the test of the step's `poll`.
    polled: Json | None = None

    def count_wait(self, reason: str, seconds: float) -> None:
        if reason in ("retry", "poll", "backoff"):
            self.retry_wait += seconds
        elif reason in ("time", "approval", "child"):
            self.idle += seconds
        else:
            self.queued += seconds

    def notes(self) -> Json:
        """All that has no column of its own."""
        return _changed(self, skip=ENTRY_COLUMNS)

    @classmethod
    def from_row(cls, columns: Json, notes: Json) -> "Entry":
        return cls(**columns, **_known(cls, notes))


ENTRY_COLUMNS = (
    "visit",
    "slug",
    "type",
    "position",
    "started_at",
    "status",
    "ended_at",
    "settings",
    "outputs",
)


@cache
def _defaults(kind: Any, skip: tuple[str, ...] = ()) -> Json:
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(kind)
        if each.name not in skip
    }


def _changed(value: Any, skip: tuple[str, ...]) -> Json:
    kind: Any = type(value)
    return {
        name: got for name, usual in _defaults(kind, skip).items() if (got := getattr(value, name)) != usual
    }


def _known(kind: Any, data: Json, but: str = "") -> Json:
    """During an upgrade, a newer executor may have written fields that this one lacks."""
    return {name: value for name, value in data.items() if name in _defaults(kind) and name != but}
