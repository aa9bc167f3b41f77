"""Steps that name no `source`, and would get another file than their author thinks, or none."""

from collections.abc import Callable
from typing import NamedTuple

from relay.shared.workflow.carried import GIVEN, Carried, Kind
from relay.shared.workflow.checks.report import Report
from relay.shared.workflow.graph import Graph, Placed

_DEEPEST_CALL = 30
_CALLS = {"flow.block": "block", "workflow.start": "workflow"}


class _Taker(NamedTuple):
    step: str
    setting: str
    """The one that would give it another file than the carried one."""


def check_carrying(report: Report, graph: Graph, graph_of: Callable[[str], Graph | None]) -> None:
    """`graph_of` gives a block or another workflow by its id."""
    others = _Others(graph_of)
    carried = Carried(graph, others.carried)
    for placed in graph.active:
        origins = carried.before(placed)
        by_products = sorted((each.block, each.step) for each in origins if each.kind is Kind.BY_PRODUCT)
        left_empty = sorted(each.step for each in origins if each.kind is Kind.NOTHING and each.step)
        has_none = left_empty and all(each.kind is Kind.NOTHING for each in origins)
        if not (by_products or has_none) or not (taker := others.taker(placed)):
            continue
        lacks = f"{taker.step} names no `{taker.setting}`"
        if has_none:
            report.warn(
                placed.location,
                f"{lacks}, and with `carry: false` on {left_empty[0]} there is no file.",
                f"Give it one, such as ${{steps.{left_empty[0]}.path}}.",
            )
            continue
        block, maker = by_products[0]
        where = f"{maker} of the block '{block}'" if block else maker
        that_file = "${item.path}" if block or taker.step != placed.slug else f"${{steps.{maker}.path}}"
        report.warn(
            placed.location,
            f"{lacks}, so it would take the file that {where} writes.",
            f"Set `carry: false` on {maker} to keep the job's own file. "
            f'If that file is meant, write `{taker.setting}: "{that_file}"`.',
        )


class _Others:
    """What the blocks and workflows that this one calls do with the file that they are given."""

    def __init__(self, graph_of: Callable[[str], Graph | None]) -> None:
        self._graph_of = graph_of
        # While one is being worked out it is None, which ends a call of itself.
        self._carried: dict[str, Carried | None] = {}
        self._takers: dict[str, _Taker | None] = {}
        self._depth = 0

    def carried(self, id: str) -> Carried | None:
        if id not in self._carried and self._depth < _DEEPEST_CALL and (graph := self._graph_of(id)):
            self._carried[id] = None
            self._depth += 1
            self._carried[id] = Carried(graph, self.carried)
            self._depth -= 1
        return self._carried.get(id)

    def taker(self, placed: Placed) -> _Taker | None:
        """The step that takes the carried file: this one, or one in what it calls."""
        if placed.step.type not in _CALLS:
            setting = placed.type and ("source" if placed.type.uses_item else placed.type.names_item)
            return (
                _Taker(placed.slug, setting) if setting and placed.step.with_.get(setting) is None else None
            )
        id = placed.text_setting(_CALLS[placed.step.type]) or ""
        if id not in self._takers and (called := self.carried(id)):
            self._takers[id] = None
            self._depth += 1
            for step in called.graph.active:
                if GIVEN in called.before(step) and (taker := self.taker(step)):
                    self._takers[id] = taker._replace(step=f"{taker.step} in '{id}'")
                    break
            self._depth -= 1
        return self._takers.get(id)
