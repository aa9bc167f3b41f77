"""What may, and what must, have happened by the time a job reaches each step."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relay.shared.workflow.graph import Graph, Placed

Fact = tuple[str, str]
"""("steps", slug), ("vars", name) or ON_ERROR_PATH."""

ON_ERROR_PATH: Fact = ("error", "")
SOME_VARIABLE: Fact = ("vars", "")
"""A variable has been set whose name is known only when the job runs."""


class _State(NamedTuple):
    """Sets of facts, a bit for each: true on some path, and true on every path."""

    may: int = 0
    must: int = 0

    def then(self, more: "_State") -> "_State":
        return _State(self.may | more.may, self.must | more.must)

    def or_else(self, other: "_State") -> "_State":
        return _State(self.may | other.may, self.must & other.must)


class History:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._bits: dict[Fact, int] = {}
        self._gains: dict[str, _State] = {}
        self._all_steps = self._certain(("steps", slug) for slug in graph.steps).may
        self._before = self._solve(graph.triggers, within=())

    def reaches(self, slug: str) -> bool:
        return slug in self._before

    def may(self, slug: str, fact: Fact) -> bool:
        return bool(self._before.get(slug, _State()).may & self._bits.get(fact, 0))

    def must(self, slug: str, fact: Fact) -> bool:
        return bool(self._before.get(slug, _State()).must & self._bits.get(fact, 0))

    def names(self, slug: str, root: str) -> list[str]:
        """The steps or variables that may be there."""
        return [name for kind, name in self._bits if kind == root and name and self.may(slug, (kind, name))]

    def _certain(self, facts: Iterable[Fact]) -> _State:
        bits = 0
        for fact in facts:
            bits |= self._bits.setdefault(fact, 1 << len(self._bits))
        return _State(bits, bits)

    def _solve(self, starts: list[Placed], within: tuple[str, ...]) -> dict[str, _State]:
        before = {start.slug: _State() for start in starts}
        pending = deque(starts)
        queued = set(before)
        while pending:
            placed = pending.popleft()
            queued.remove(placed.slug)
            for target, state in self._leaving(placed, before):
                if target.around[: len(within)] != within or target.is_trigger:
                    continue
                merged = state.or_else(before.get(target.slug, state))
                if before.get(target.slug) != merged:
                    before[target.slug] = merged
                    if target.slug not in queued:
                        queued.add(target.slug)
                        pending.append(target)
        return before

    def _leaving(self, placed: Placed, before: dict[str, _State]) -> Iterator[tuple[Placed, _State]]:
        state, gains = before[placed.slug], self._gain(placed)
        # A step that failed has run, but may have published nothing.
        failure = _State(gains.may).then(self._certain([ON_ERROR_PATH]))
        for entry in self._graph.entries(placed):
            yield entry, state
        for outcome, target in self._graph.routes(placed).items():
            after = state.then(gains if outcome in placed.outcomes else failure)
            if len(target.around) < len(placed.around):
                # Outside again, only what held at the control's door is certain.
                door = before.get(placed.around[len(target.around)], _State())
                after = _State(after.may, door.must | (after.must & failure.must))
            yield target, after
        handler = self._graph.steps.get(self._graph.workflow.on_error or "")
        if handler and not placed.around and handler is not placed:
            # After a trigger, it stands for a first step that fails before it has begun.
            yield handler, state.then(gains if placed.is_trigger else _State()).then(failure)

    def _gain(self, placed: Placed) -> _State:
        """What a step adds by completing."""
        if placed.slug not in self._gains:
            gains = self._certain([] if placed.is_disabled else _published(placed))
            if placed.step.type == "flow.parallel":
                for entry in self._graph.entries(placed):
                    branch = self._branch(entry)
                    gains = gains.then(_State(branch.may & self._all_steps, branch.must & self._all_steps))
            self._gains[placed.slug] = gains
        return self._gains[placed.slug]

    def _branch(self, entry: Placed) -> _State:
        may, must = 0, -1
        for slug, state in self._solve([entry], within=entry.around).items():
            placed = self._graph.steps[slug]
            if placed.around == entry.around:
                after = state.then(self._gain(placed))
                may |= after.may
                if any(outcome not in placed.step.next for outcome in placed.outcomes):
                    must &= after.must
        return _State(may, may & must)


def _published(placed: Placed) -> Iterator[Fact]:
    yield "steps", placed.slug
    if placed.step.save_as:
        yield "vars", placed.step.save_as
    if placed.step.type == "vars.set":
        values = placed.step.with_.get("values")
        for name in values if isinstance(values, dict) else ["${"]:
            yield SOME_VARIABLE if "${" in name else ("vars", name)
