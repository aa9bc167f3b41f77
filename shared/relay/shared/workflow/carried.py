"""Which file a job may be carrying by the time it reaches each step."""

from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from relay.shared.expressions import ExpressionError, compile_value
from relay.shared.workflow.graph import Graph, Placed

_GIVEN_A_FILE_AT_TIMES = ("trigger.manual", "trigger.start", "trigger.block")
_LISTS_OF_FILES = ("files", "paths", "sidecars", "hash_lists")


class Kind(Enum):
    GIVEN = auto()
    """Whatever the person or workflow that started it gave, if anything."""
    FILE = auto()
    BY_PRODUCT = auto()
    NOTHING = auto()


class Origin(NamedTuple):
    kind: Kind
    step: str = ""
    """The step that made the by-product, or that left the job with nothing by `carry: false`."""
    block: str = ""


Origins = frozenset[Origin]
GIVEN = Origin(Kind.GIVEN)
_A_FILE = frozenset({Origin(Kind.FILE)})


class Carried:
    """`of_block` gives the same analysis of a block, or None if that is not known."""

    def __init__(self, graph: Graph, of_block: Callable[[str], "Carried | None"]) -> None:
        self.graph, self._of_block = graph, of_block
        self._before: dict[str, Origins] = {each.slug: _from_trigger(each) for each in graph.triggers}
        pending, queued = deque(graph.triggers), set(self._before)
        while pending:
            placed = pending.popleft()
            queued.remove(placed.slug)
            for target, origins in self._leaving(placed):
                if not target.is_trigger and not origins <= self.before(target):
                    self._before[target.slug] = origins | self.before(target)
                    if target.slug not in queued:
                        queued.add(target.slug)
                        pending.append(target)
        self.at_end = self._at_end()
        """What a call of this block hands back."""

    def before(self, placed: Placed) -> Origins:
        """Empty for a step that nothing leads to."""
        return self._before.get(placed.slug, frozenset())

    def _at_end(self) -> Origins:
        ends: set[Origin] = set()
        for placed in self.graph.steps.values():
            if placed.slug not in self._usual or placed.step.with_.get("status") in ("failed", "cancelled"):
                continue
            if placed.step.type == "flow.end":
                ends |= self.before(self.graph.steps[placed.around[0]] if placed.around else placed)
            elif not placed.around and any(outcome not in placed.step.next for outcome in placed.outcomes):
                ends |= self._after(placed)
        return frozenset(ends)

    def _leaving(self, placed: Placed) -> Iterator[tuple[Placed, Origins]]:
        before, after = self.before(placed), self._after(placed)
        for entry in self.graph.entries(placed):
            yield entry, _A_FILE if _loops_over_files(placed) else before
        for outcome, target in self.graph.routes(placed).items():
            if len(target.around) >= len(placed.around):
                yield target, after if outcome in placed.outcomes else before
        # What happens to `item` inside a control stays there, also by a route that leads out.
        for inner in self.graph.steps.values() if placed.step.first else ():
            if placed.slug in inner.around:
                routes = self.graph.routes(inner).values()
                yield from ((target, before) for target in routes if target.around == placed.around)
        handler = self.graph.steps.get(self.graph.workflow.on_error or "")
        if handler and not placed.around and placed.slug in self._usual:
            yield handler, before

    @cached_property
    def _usual(self) -> set[str]:
        """The steps that a job can reach without `on_error`. A failure of another does not lead there."""
        reached, pending = {each.slug for each in self.graph.triggers}, list(self.graph.triggers)
        while pending:
            placed = pending.pop()
            for target in (*self.graph.routes(placed).values(), *self.graph.entries(placed)):
                if target.slug not in reached:
                    reached.add(target.slug)
                    pending.append(target)
        return reached

    def _after(self, placed: Placed) -> Origins:
        before, given = self.before(placed), placed.step.with_
        if placed.type is None or placed.is_disabled or not before:
            return before
        if placed.step.type == "flow.block":
            id = placed.text_setting("block") or ""
            if (block := self._of_block(id)) is None:
                return before | _A_FILE
            ends = block.at_end
            inside = {each._replace(block=each.block or id) for each in ends - {GIVEN}}
            return frozenset(inside | (before if GIVEN in ends else set()))
        if all(given.get(name) is None for name in placed.type.destinations):
            return before
        made = frozenset({Origin(Kind.BY_PRODUCT, placed.slug)}) if placed.type.by_product else _A_FILE
        if isinstance(carry := given.get("carry"), str) and "${" in carry:
            return before | made
        if placed.type.carries(given):
            return made
        left_empty = Origin(Kind.NOTHING, placed.slug)
        return frozenset(left_empty if each.kind is Kind.NOTHING else each for each in before)


def _from_trigger(trigger: Placed) -> Origins:
    if trigger.step.type == "trigger.watch_folder":
        return _A_FILE
    return frozenset({GIVEN if trigger.step.type in _GIVEN_A_FILE_AT_TIMES else Origin(Kind.NOTHING)})


def _loops_over_files(placed: Placed) -> bool:
    items = placed.step.with_.get("items")
    if isinstance(items, list):
        return all(_names(each, ("path",)) or str(each).startswith("/") for each in items)
    return _names(items, _LISTS_OF_FILES)


def _names(written: Any, keys: tuple[str, ...]) -> bool:
    """Whether it takes its value from a reference that ends in one of these keys."""
    try:
        references = compile_value(written).references
    except ExpressionError:
        return False
    return any(each.path[-1] in keys and not each.only_decides for each in references)
