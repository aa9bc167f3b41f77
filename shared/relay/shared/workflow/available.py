"""What a step of a draft can refer to, for the editor's tree and its completion."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from relay.shared.errors import Invalid
from relay.shared.expressions import Key, spell_path
from relay.shared.jsontext import printable
from relay.shared.workflow.carried import Carried, Kind
from relay.shared.workflow.checks.report import Report, TooManyProblems
from relay.shared.workflow.checks.structure import read_workflow
from relay.shared.workflow.facts import NodeFacts
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.history import ON_ERROR_PATH, History
from relay.shared.workflow.load import LoadError, load
from relay.shared.workflow.roots import FIXED_ROOTS, published_by
from relay.shared.workflow.shapes import ANYTHING, Shape

_DEEPEST = 6


@dataclass(frozen=True)
class Available:
    reference: str
    type: str
    description: str
    conditional: bool
    """Only some paths to the step provide it."""


def available_data(source: str, slug: str, node: NodeFacts | None = None) -> list[Available]:
    """Works on a draft with problems. Raises Invalid if the step cannot be found in it."""
    workflow = None
    with suppress(LoadError, TooManyProblems):
        workflow = read_workflow(Report(load(source)))
    graph = Graph(workflow) if workflow else None
    if graph is None or slug not in graph.steps:
        raise Invalid(f"The draft has no step {slug} that can be read.")
    placed, history = graph.steps[slug], History(graph)
    if placed.is_trigger:
        return []
    # A step that is not connected yet is shown what the triggers give.
    fired = [each for each in graph.triggers if history.may(slug, ("steps", each.slug))] or graph.triggers
    values = _trigger_values(fired, node)
    carried = Carried(graph, lambda block: None)
    origins = carried.before(placed) or [origin for each in fired for origin in carried.before(each)]
    has_file = bool(origins) and all(each.kind in (Kind.FILE, Kind.BY_PRODUCT) for each in origins)
    values += _below(("item",), FIXED_ROOTS["item"], not has_file)
    if graph.in_loop(placed):
        values += _below(("loop",), FIXED_ROOTS["loop"], False)
    for name in history.names(slug, "steps"):
        if not graph.steps[name].is_trigger:
            shape = published_by(graph.steps[name], node)
            values += _step_values(
                ("steps", name), graph.steps[name], shape, not history.must(slug, ("steps", name))
            )
    savers = {each.step.save_as: each for each in graph.active if history.may(slug, ("steps", each.slug))}
    for name in history.names(slug, "vars"):
        conditional = not history.must(slug, ("vars", name))
        if saver := savers.get(name):
            values += _step_values(("vars", name), saver, published_by(saver, node), conditional)
        else:
            values.append(Available(printable(spell_path(("vars", name))), "any", "A variable.", conditional))
    if history.may(slug, ON_ERROR_PATH):
        values += _below(("error",), FIXED_ROOTS["error"], not history.must(slug, ON_ERROR_PATH))
    return [*values, *_below(("job",), FIXED_ROOTS["job"], False)]


def _trigger_values(triggers: list[Placed], node: NodeFacts | None) -> list[Available]:
    offers: dict[str, list[Available]] = {}
    for trigger in triggers:
        for value in _below(("trigger",), published_by(trigger, node), False):
            offers.setdefault(value.reference, []).append(value)
    return [replace(offered[0], conditional=len(offered) < len(triggers)) for offered in offers.values()]


def _step_values(path: tuple[Key, ...], placed: Placed, shape: Shape, conditional: bool) -> list[Available]:
    if not shape.names and shape.child("any other") is None:
        return []
    title = placed.step.label or (placed.type.title if placed.type else "")
    whole = Available(printable(spell_path(path)), "object", printable(title), conditional)
    return [whole, *_below(path, shape, conditional)]


def _below(path: tuple[Key, ...], shape: Shape, conditional: bool) -> Iterator[Available]:
    first_item = shape.child(0) if "array" in shape.types else None
    keys: list[Key] = [0] if first_item and first_item.names else list(shape.names)
    for key in keys if len(path) < _DEEPEST else ():
        inner = shape.child(key) or ANYTHING
        description = "The first item." if key == 0 else inner.mark("description") or ""
        yield Available(
            printable(spell_path((*path, key))), inner.describe(), printable(description), conditional
        )
        yield from _below((*path, key), inner, conditional)
