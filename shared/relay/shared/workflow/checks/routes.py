"""Where steps lead: outcomes, targets, cycles and steps that nothing reaches."""

from graphlib import CycleError, TopologicalSorter

from relay.shared.workflow.checks.report import Report, closest, suggest
from relay.shared.workflow.graph import ERROR_ROUTES, Graph, Placed
from relay.shared.workflow.history import History
from relay.shared.workflow.load import Location


def check_routes(report: Report, graph: Graph, history: History) -> None:
    for placed in graph.steps.values():
        for outcome, slug in placed.step.next.items():
            place = (*placed.location, "next", outcome)
            _check_outcome(report, placed, outcome, place)
            _check_target(report, graph, placed.around, slug, place)
        if placed.step.type == "flow.switch" and "error" in placed.outcomes:
            place = (*placed.location, "with", "cases", "error")
            report.block(place, "A case cannot be called `error`: that route is for failures.", "Rename it.")
    if graph.workflow.on_error is not None:
        _check_target(report, graph, (), graph.workflow.on_error, ("on_error",))
    _check_cycles(report, graph)
    for placed in graph.steps.values() if graph.triggers else ():
        # A control that cannot be entered is one problem, and not one for each step inside.
        entered = all(history.reaches(slug) and graph.entries(graph.steps[slug]) for slug in placed.around)
        if entered and not history.reaches(placed.slug):
            report.warn(placed.location, f"Nothing leads to {placed.slug}.", "Route to it, or remove it.")


def _check_outcome(report: Report, placed: Placed, outcome: str, place: Location) -> None:
    allowed = placed.outcomes if placed.is_trigger else (*placed.outcomes, *ERROR_ROUTES)
    if outcome in allowed or placed.type is None:
        return
    if match := closest(outcome, allowed):
        fix = f"Did you mean {match}?"
    elif placed.outcomes:
        fix = f"Its outcomes are: {', '.join(placed.outcomes)}{'' if placed.is_trigger else ', error'}."
    else:
        fix = "Nothing comes after it: remove the route."
    report.block(place, f"{placed.step.type} has no outcome `{outcome}`.", fix)


def _check_target(report: Report, graph: Graph, around: tuple[str, ...], slug: str, place: Location) -> None:
    target = graph.steps.get(slug)
    if target is None:
        others = [each.slug for each in graph.steps.values() if not each.is_trigger]
        report.block(place, f"There is no step {slug}.", suggest(slug, others, "The steps are:"))
    elif target.is_trigger:
        report.block(
            place, f"{slug} is a trigger, and nothing leads to a trigger.", "Route to the step after it."
        )
    elif around[: len(target.around)] != target.around:
        door = next(control for control in target.around if control not in around)
        report.block(
            place, f"{slug} is inside {door}, which is entered by its `first` alone.", f"Route to {door}."
        )


def _check_cycles(report: Report, graph: Graph) -> None:
    onward = {
        placed.slug: [each.slug for each in (*graph.routes(placed).values(), *graph.entries(placed))]
        for placed in graph.steps.values()
        if placed.step.type != "flow.wait" and not placed.is_trigger
    }
    while True:
        try:
            TopologicalSorter(onward).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][:0:-1]
        start = cycle.index(min(cycle, key=lambda slug: report.document.line(graph.steps[slug].location)))
        cycle = cycle[start:] + cycle[:start]
        last = graph.steps[cycle[-1]]
        outcome = [name for name, slug in last.step.next.items() if slug == cycle[0]][:1]
        report.block(
            (*last.location, "next", *outcome),
            f"These steps form a cycle with no flow.wait in it: {' → '.join([*cycle, cycle[0]])}.",
            "Put a flow.wait on the way back, or use `retry`, `poll` or flow.for_each.",
        )
        del onward[last.slug]
