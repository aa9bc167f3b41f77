"""A job in memory: its state, the values that it can read, and what has yet to be committed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from relay.executor.interpreter.plan import Plan, PlannedStep
from relay.executor.interpreter.state import SEVERITY, TRIGGER_VISIT, Entry, JobState, Json, Phase, Position
from relay.shared.steps.types.basics import WORKFLOW_START


@dataclass
class Job:
    # By block id; the job's own workflow is under "".
    plans: dict[str, Plan]
    state: JobState
    # The history rows that the state refers to.
    entries: dict[int, Entry]
    # What expressions see as `job`, and the storages that the path filter knows.
    facts: Json
    storages: list[Json] = field(default_factory=list)
    rehearsal: bool = False

    changed: dict[int, Entry] = field(default_factory=dict)
    # Steps that have let go of their slots, approvals and children.
    untied: list[int] = field(default_factory=list)

    @property
    def given(self) -> Json:
        """What came with the trigger beside its values: `item`, `files` and a rehearsal's `forced`."""
        return self.entries[TRIGGER_VISIT].settings or {}

    @cached_property
    def may_remove(self) -> bool:
        """Whether it has a step that removes files, or starts a job that might."""
        types = (step.type for plan in self.plans.values() for step in plan.steps.values())
        return any(each is WORKFLOW_START or each.removes for each in types)

    def gaps_of(self, position: Position) -> list[Json]:
        """The `gaps` of the step that it is at, and of the entries whose values it has added."""
        visits = {position.visit, *position.steps.values(), *(visit for visit, _ in position.vars.values())}
        return [entry.gaps for visit in visits if visit and (entry := self.entries.get(visit)) and entry.gaps]

    def step_at(self, position: Position) -> PlannedStep:
        return self.plans[position.block].steps[position.at]

    def entry_at(self, position: Position) -> Entry:
        assert position.visit is not None
        return self.entries[position.visit]

    def under_way(self, position: Position) -> bool:
        """Whether it is at a step that has begun and not ended."""
        begun = position.visit is not None and position.phase != Phase.FAILED
        return begun and self.entry_at(position).ended_at is None

    def touch(self, entry: Entry) -> Entry:
        self.changed[entry.visit] = entry
        return entry

    def new_entry(self, slug: str, type_name: str, path: str, now: float) -> Entry:
        self.state.last_visit += 1
        entry = self.entries[self.state.last_visit] = Entry(self.state.last_visit, slug, type_name, path, now)
        return self.touch(entry)

    def untie(self, entry: Entry) -> None:
        if entry.tied:
            entry.tied = False
            self.untied.append(entry.visit)

    def worsen(self, status: str, reason: str, message: str) -> None:
        """A milder result never replaces a worse one."""
        if status == "warning":
            self.state.warning = self.state.warning or [status, reason, message]
        if SEVERITY.index(status) > SEVERITY.index(self.state.verdict[0]):
            self.state.verdict = [status, reason, message]

    def warn(self, position: Position, reason: str, message: str) -> None:
        position.warned = True
        self.worsen("warning", reason, message)

    def forget_unneeded(self) -> None:
        self.entries = {
            visit: self.entries[visit] for visit in self.state.visits_needed() & self.entries.keys()
        }

    def scope(self, position: Position) -> Json:
        chain = position.frame()
        steps: Json = {}
        variables: Json = {}
        scope: Json = {"steps": steps, "vars": variables, "job": self.facts, "_storages": self.storages}
        for each in chain:
            if each.trigger is not None:
                scope["trigger"] = self._outputs(each.trigger)
            for slug, visit in each.steps.items():
                steps[slug] = self._outputs(visit)
            for name, (visit, key) in each.vars.items():
                variables[name] = self._outputs(visit) if key is None else self._outputs(visit)[key]
            if each.index is not None and each.parent:
                settings = self.entry_at(each.parent).settings or {}
                scope["loop"] = {"value": settings["items"][each.index], "index": each.index}
        if position.item:
            scope["item"] = position.item
        if position.error:
            scope["error"] = position.error
        return scope

    def _outputs(self, visit: int) -> Any:
        return self.entries[visit].outputs or {}


def first_state(trigger: Entry) -> JobState:
    """A job that has not begun is at its trigger."""
    given = trigger.settings or {}
    root = Position(trigger.slug, trigger=TRIGGER_VISIT, item=given.get("item"))
    return JobState(root, source_checked=not given.get("files"))
