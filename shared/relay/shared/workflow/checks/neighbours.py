"""What else on the node a workflow counts on: blocks, other workflows, collections, pools and programs."""

from collections.abc import Iterable, Iterator
from typing import Any

from relay.shared.workflow.checks.credentials import need_connection
from relay.shared.workflow.checks.report import Report, shortlist, suggest
from relay.shared.workflow.facts import NodeFacts
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.load import Location
from relay.shared.workflow.model import Workflow
from relay.shared.workflow.roots import block_inputs


def check_neighbours(report: Report, graph: Graph, node: NodeFacts | None, blocks: "Blocks") -> None:
    for placed in graph.active:
        kind = placed.step.type
        if kind == "flow.block" and (id := placed.text_setting("block")):
            _check_block(report, graph, placed, id, blocks)
        elif kind in ("workflow.start", "trigger.overdue") and (id := placed.text_setting("workflow")):
            _check_workflow(report, graph, placed, id, node)
        elif kind.startswith("record."):
            for place, operation in _operations(placed.step.with_, (*placed.location, "with")):
                _check_collection(report, place, operation, node)
        elif kind.startswith("media."):
            _check_programs(report, placed, node)
        if placed.step.pool:
            _check_pool(report, placed, placed.step.pool, node)


class Blocks:
    """The node's blocks, with this file in place of its own saved version."""

    def __init__(self, own: Graph, node: NodeFacts | None, beside: Iterable[Workflow]) -> None:
        self.node = node
        self._known = node.workflows if node else {each.id: each for each in beside}
        self._graphs = {own.workflow.id: own}
        self._reached: dict[str, dict[str, list[str]]] = {}

    def graph(self, id: str) -> Graph | None:
        if id not in self._graphs and id in self._known:
            self._graphs[id] = Graph(self._known[id])
        return self._graphs.get(id)

    def reached_from(self, id: str) -> dict[str, list[str]]:
        """Each block that a call of this one can lead to, itself included, with the way there."""
        if id not in self._reached:
            ways, pending = {id: [id]}, [id]
            for caller in pending:
                graph = self.graph(caller)
                for call in graph.of_type("flow.block") if graph else ():
                    if (called := call.text_setting("block")) and called not in ways:
                        ways[called] = [*ways[caller], called]
                        pending.append(called)
            self._reached[id] = ways
        return self._reached[id]


def _check_block(report: Report, graph: Graph, placed: Placed, id: str, blocks: Blocks) -> None:
    place, own_id, node = (*placed.location, "with", "block"), graph.workflow.id, blocks.node
    reached = blocks.reached_from(id)
    if own_id in reached:
        way = " → ".join([own_id, *reached[own_id]])
        report.block(place, f"A block cannot call itself: {way}.", "Use flow.for_each, or workflow.start.")
        return
    for each in reached:
        if (called := blocks.graph(each)) is None:
            if node is None:
                report.skip(f"that the block '{each}' exists and takes its inputs")
                continue
            known = shortlist(each, (name for name, other in node.workflows.items() if _is_block(other)))
            report.block(
                place, f"There is no block '{each}'.", suggest(each, known) or "Apply its file first."
            )
        elif not (entries := called.of_type("trigger.block")):
            report.block(place, f"'{each}' has no trigger.block.", "Add one, or run it with workflow.start.")
        else:
            if each == id:
                _check_inputs(report, placed, entries[0], id)
            systems = {step.type.system for step in called.active if step.type and not step.is_trigger}
            for system in sorted(filter(None, systems)) if _runs_jobs(graph) else ():
                need_connection(report, graph, node.credentials if node else None, system, placed)


def _is_block(workflow: Workflow) -> bool:
    return any(step.type == "trigger.block" and not step.disabled for step in workflow.steps.values())


def _runs_jobs(graph: Graph) -> bool:
    return any(trigger.step.type != "trigger.block" for trigger in graph.triggers)


def _check_inputs(report: Report, placed: Placed, entry: Placed, id: str) -> None:
    given, place = placed.step.with_.get("inputs", {}), (*placed.location, "with", "inputs")
    if not isinstance(given, dict) or any("${" in name for name in given):
        return
    declared = block_inputs(entry)
    for name in given.keys() - declared.keys():
        fix = suggest(name, declared, "Its inputs are:")
        report.block((*place, name), f"The block '{id}' has no input `{name}`.", fix)
    for name, schema in declared.items():
        if name not in given and "default" not in schema:
            report.block(place, f"The block '{id}' needs the input `{name}`.", "Add it under `inputs`.")


def _check_workflow(report: Report, graph: Graph, placed: Placed, id: str, node: NodeFacts | None) -> None:
    place = (*placed.location, "with", "workflow")
    other = graph.workflow if id == graph.workflow.id else node.workflows.get(id) if node else None
    if other is None and node is None:
        report.skip(f"that the workflow '{id}' exists")
    elif other is None and node is not None:
        report.warn(place, f"There is no workflow '{id}' yet.", suggest(id, shortlist(id, node.workflows)))
    elif other and placed.step.type == "workflow.start":
        if not Graph(other).of_type("trigger.start"):
            report.warn(place, f"'{id}' has no trigger.start, so it cannot be started.", "Add one to it.")
        elif node and other is not graph.workflow and id not in node.enabled:
            report.warn(place, f"'{id}' is disabled, so it cannot be started.", "Enable it.")


def _operations(value: Any, place: Location) -> Iterator[tuple[Location, dict[str, Any]]]:
    """Every mapping that names a collection: a step's settings, or an operation of a transaction."""
    if isinstance(value, dict) and isinstance(value.get("collection"), str):
        yield place, value
    if isinstance(value, dict) and isinstance(listed := value.get("operations"), list):
        for index, operation in enumerate(listed):
            yield from _operations(operation, (*place, "operations", index))


def _check_collection(
    report: Report, place: Location, operation: dict[str, Any], node: NodeFacts | None
) -> None:
    name = operation["collection"]
    if "${" in name:
        return
    if node is None:
        report.skip(f"that the collection '{name}' exists and has these fields")
    elif name not in node.collections:
        fix = suggest(name, node.collections) or "Apply its file, or declare it under Settings."
        report.warn((*place, "collection"), f"There is no collection '{name}' yet.", fix)
    else:
        fields = node.collections[name]
        for key in ("values", "where", "expected"):
            for field in operation[key] if isinstance(operation.get(key), dict) else ():
                if field not in fields and field != "id" and "${" not in field:
                    fix = suggest(field, fields, "Its fields are:")
                    report.warn((*place, key, field), f"The collection '{name}' has no field `{field}`.", fix)


def _check_programs(report: Report, placed: Placed, node: NodeFacts | None) -> None:
    if node is None:
        report.skip("that the node has ffmpeg and ffprobe")
    elif node.missing_programs:
        missing = " and ".join(sorted(node.missing_programs))
        fix = "Install FFmpeg, or name its folder in the node's settings."
        report.warn((*placed.location, "type"), f"The node cannot find {missing}.", fix)


def _check_pool(report: Report, placed: Placed, pool: str, node: NodeFacts | None) -> None:
    if node is None or node.settings is None:
        report.skip(f"that the pool '{pool}' has a size")
    elif pool not in node.settings.pools:
        fix = (
            suggest(pool, node.settings.pools)
            or f"Give it one under Settings, or with: relay settings set pools.{pool}=2"
        )
        report.warn(
            (*placed.location, "pool"), f"The pool '{pool}' has no size, so it runs one step at a time.", fix
        )
