"""Whether what a setting refers to will be there."""

from collections.abc import Sequence

from relay.shared.expressions import Key, Reference, spell_path
from relay.shared.workflow.checks.report import Report, closest
from relay.shared.workflow.facts import NodeFacts
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.history import ON_ERROR_PATH, SOME_VARIABLE, History
from relay.shared.workflow.load import Location
from relay.shared.workflow.roots import FIXED_ROOTS, ROOTS, published_by
from relay.shared.workflow.shapes import Shape

_GUARD = "Add | default(…), or test it with `is defined`."


class ReferenceChecker:
    def __init__(self, report: Report, graph: Graph, history: History, node: NodeFacts | None) -> None:
        self._report, self._graph, self._history, self._node = report, graph, history, node
        self._shapes: dict[str, Shape] = {}

    def check(self, placed: Placed, place: Location, reference: Reference) -> None:
        root = reference.path[0]
        if root not in ROOTS:
            self._report.block(place, f"There is no value called {root}.", self._root_fix(reference.path))
        elif root == "steps" and len(reference.path) > 1:
            self._check_step(placed, place, reference)
        elif root == "vars" and len(reference.path) > 1:
            self._check_variable(placed, place, reference)
        elif root == "trigger":
            self._check_trigger(placed, place, reference)
        elif root in FIXED_ROOTS:
            self._check_fixed(placed, place, reference)

    def _root_fix(self, path: Sequence[Key]) -> str:
        root = str(path[0])
        if root in self._graph.steps:
            return f"Did you mean {spell_path(['steps', *path])}?"
        if root in ("payload", "body"):
            return f"Did you mean {spell_path(['trigger', 'payload', *path[1:]])}?"
        if match := closest(root, ROOTS):
            return f"Did you mean {spell_path([match, *path[1:]])}?"
        return (
            f"A reference starts with {', '.join(ROOTS)}. Put text in quotes, write a key with a dash as "
            "['a-b'], and write $${ for a literal ${."
        )

    def _published(self, placed: Placed) -> Shape:
        if placed.slug not in self._shapes:
            self._shapes[placed.slug] = published_by(placed, self._node)
        return self._shapes[placed.slug]

    def _check_step(self, placed: Placed, place: Location, reference: Reference) -> None:
        report, slug = self._report, str(reference.path[1])
        target, fact = self._graph.steps.get(slug), ("steps", slug)
        if target is None:
            match = closest(slug, self._history.names(placed.slug, "steps")) or closest(
                slug, self._graph.steps
            )
            fix = f"Did you mean {spell_path(['steps', match, *reference.path[2:]])}?" if match else ""
            report.block(place, f"{reference} refers to a step {slug}, and there is none.", fix)
            return
        if target.is_disabled:
            message = f"{reference} refers to {slug}, which is disabled and publishes nothing."
            report.block(place, message, f"Enable {slug}, or remove the reference.")
            return
        if self._history.reaches(placed.slug) and not (target is placed and _is_poll(placed, place)):
            if not self._history.may(placed.slug, fact):
                message = f"{reference} refers to {slug}, which can never have run before {placed.slug}."
                report.block(place, message, self._order_fix(placed, target))
            elif not self._history.must(placed.slug, fact) and not reference.guarded:
                report.warn(place, f"{slug} completes on only some of the paths to {placed.slug}.", _GUARD)
        if target.is_trigger:
            self._check_trigger_value([target], place, reference, 2)
        elif fault := _lacks(self._published(target), reference.path, 2):
            # A block's outputs can change without this file changing.
            (report.warn if reference.guarded or target.step.type == "flow.block" else report.block)(
                place, *fault
            )

    def _order_fix(self, placed: Placed, target: Placed) -> str:
        for slug in target.around:
            if slug not in placed.around and self._graph.steps[slug].step.type == "flow.for_each":
                return f"After the loop, read steps.{slug}.results.0.steps.{target.slug}."
        return "Refer to an earlier step, or change the routes."

    def _check_variable(self, placed: Placed, place: Location, reference: Reference) -> None:
        name, history = str(reference.path[1]), self._history
        polls_itself = name == placed.step.save_as and _is_poll(placed, place)
        if reference.guarded or polls_itself or not history.reaches(placed.slug):
            return
        if history.may(placed.slug, SOME_VARIABLE) or not self._report.takes_warnings:
            return
        if not history.may(placed.slug, ("vars", name)):
            match = closest(name, history.names(placed.slug, "vars"))
            fix = f"Did you mean vars.{match}?" if match else "Set it with vars.set or `save_as` first."
            self._report.warn(place, f"Nothing before {placed.slug} sets vars.{name}.", fix)
        elif not history.must(placed.slug, ("vars", name)):
            self._report.warn(
                place, f"vars.{name} is set on only some of the paths to {placed.slug}.", _GUARD
            )

    def _check_trigger(self, placed: Placed, place: Location, reference: Reference) -> None:
        fired = [
            each for each in self._graph.triggers if self._history.may(placed.slug, ("steps", each.slug))
        ]
        self._check_trigger_value(fired, place, reference, 1)

    def _check_trigger_value(
        self, triggers: list[Placed], place: Location, reference: Reference, depth: int
    ) -> None:
        # A test or `relay run` can give any trigger a payload.
        if reference.guarded or reference.path[depth : depth + 1] in (("payload",), ("query",)):
            return
        lacking = [
            fault for each in triggers if (fault := _lacks(self._published(each), reference.path, depth))
        ]
        if lacking and len(lacking) == len(triggers):
            self._report.warn(place, *lacking[0])
        elif lacking:
            self._report.warn(place, f"Only some of the triggers give {reference}.", _GUARD)
        elif reference.path[depth:] == ("ext",):
            for text in reference.compared_with:
                if text.startswith("."):
                    self._report.warn(
                        place, f"{reference} has no dot, so it never equals '{text}'.", f"Write '{text[1:]}'."
                    )

    def _check_fixed(self, placed: Placed, place: Location, reference: Reference) -> None:
        report, root = self._report, str(reference.path[0])
        if fault := _lacks(FIXED_ROOTS[root], reference.path, 1):
            (report.warn if reference.guarded else report.block)(place, *fault)
        elif root == "loop" and not reference.guarded and not self._graph.in_loop(placed):
            report.block(
                place, f"{reference} is there only inside a flow.for_each.", "Move the step into one."
            )
        elif root == "error" and not reference.guarded and self._history.reaches(placed.slug):
            if not self._history.may(placed.slug, ON_ERROR_PATH):
                report.warn(place, f"{reference} is there only after a failure, and none leads here.")
            elif not self._history.must(placed.slug, ON_ERROR_PATH):
                report.warn(
                    place, f"{reference} is there on only some of the paths to {placed.slug}.", _GUARD
                )
        elif reference.path == ("item", "ext"):
            for text in (*reference.compared_with, *_switch_cases(placed, place)):
                if text and not text.startswith((".", "${")):
                    report.warn(
                        place, f"item.ext has its dot, so it never equals '{text}'.", f"Write '.{text}'."
                    )


def _is_poll(placed: Placed, place: Location) -> bool:
    return place[len(placed.location)] == "poll"


def _switch_cases(placed: Placed, place: Location) -> list[str]:
    """The texts that a flow.switch compares with item.ext itself."""
    value, cases = placed.step.with_.get("value"), placed.step.with_.get("cases")
    is_the_value = placed.step.type == "flow.switch" and place[len(placed.location) + 1 :] == ("value",)
    if not (is_the_value and isinstance(cases, dict) and isinstance(value, str)):
        return []
    if "".join(value.split()) not in ("${item.ext}", "${item.ext|lower}", "${item.ext|upper}"):
        return []
    listed = (case if isinstance(case, list) else [case] for case in cases.values())
    return [text for case in listed for text in case if isinstance(text, str)]


def _lacks(shape: Shape, path: Sequence[Key], depth: int) -> tuple[str, str] | None:
    """The message and fix, if the path cannot exist. `shape` is that of its first `depth` keys."""
    for index in range(depth, len(path)):
        key = path[index]
        if isinstance(key, int) and "string" in shape.types:
            return None
        if (below := shape.child(key)) is None:
            holder = spell_path(path[:index])
            if match := closest(key, shape.names):
                fix = f"Did you mean {spell_path([*path[:index], match, *path[index + 1 :]])}?"
            elif "array" in shape.types:
                fix = f"It is a list: write {spell_path([*path[:index], 0, *path[index:]])}, or use a filter."
            else:
                fix = f"It has: {', '.join(shape.names)}." if shape.names else ""
            return f"There is no {spell_path(path[: index + 1])}: {holder} has no `{key}`.", fix
        shape = below
    return None
