"""The positions that loops, parallel controls and blocks start, and what they hand back."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import LOOP_ITEM, Entry, Json, Phase, Position
from relay.shared import clock
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.item import item_of
from relay.shared.steps.perform import validated
from relay.shared.steps.types.flow import FLOW_FOR_EACH, FLOW_PARALLEL, TRIGGER_BLOCK

# Where a loop's settings keep the sizes of the files among its items.
SIZES = "_sizes"
_INPUT_TYPES: dict[str, Any] = {
    "text": str,
    "integer": int,
    "decimal": int | float,
    "number": int | float,
    "boolean": bool,
    "list": list,
    "object": dict,
    "any": Any,
}


def live_children(control: Position) -> int:
    return sum(child.phase != Phase.FAILED for child in control.children)


def first_children(job: Job, control: Position, now: float) -> list[Position]:
    step, entry = job.step_at(control), job.entry_at(control)
    settings = entry.settings or {}
    if step.type is FLOW_FOR_EACH:
        control.items_started, control.items_total, control.results_size = 0, len(settings["items"]), 0
        return []
    if step.type is FLOW_PARALLEL:
        return [_child(control, slug, slug) for slug in step.step.first]
    return [_block_call(job, control, settings, now)]


def next_items(job: Job, control: Position) -> list[Position]:
    """The loop items that may start now."""
    settings = job.entry_at(control).settings or {}
    room = 0 if control.stop else int(settings.get("concurrency", 1)) - live_children(control)
    items = []
    for index in range(control.items_started, min(control.items_started + room, control.items_total)):
        child = _child(control, job.step_at(control).step.first[0], index)
        child.index = index
        value = settings["items"][index]
        if path := path_of(value):
            child.item = item_of(path, settings[SIZES][index] if SIZES in settings else value["size"])
        items.append(child)
    control.items_started += len(items)
    return items


def path_of(value: object) -> str | None:
    path = value.get("path") if isinstance(value, dict) else value
    return path if isinstance(path, str) and path.startswith("/") else None


def needs_measuring(items: list[Any]) -> bool:
    return any(path_of(each) and not (isinstance(each, dict) and "size" in each) for each in items)


def take_back(job: Job, child: Position, error: Json | None, now: float) -> None:
    """Removes a child that has ended, keeping what its control will publish."""
    control = child.parent
    assert control is not None
    control.children.remove(child)
    control.warned |= child.warned
    gaps = {text: gap for each in job.gaps_of(child) for text, gap in each.items()}
    if child.index is not None:
        entry = job.new_entry(control.at, LOOP_ITEM, control.path, now)
        entry.gaps = gaps
        control.results_size += sum(job.entries[visit].outputs_size for visit in child.steps.values())
        entry.status = "failed" if error else "warning" if child.warned else "succeeded"
        entry.outputs = {"index": child.index, "steps": child.steps, "error": error}
    elif child.trigger is None:
        control.gathered.update(child.steps)
    else:
        job.entry_at(control).gaps |= gaps


def item_results(items: list[Any], ended: list[Entry], outputs: Mapping[int, Json | None]) -> dict[int, Json]:
    """`results` by index, from items' summaries and the outputs of the visits that those name."""
    return {
        summary["index"]: {
            "value": items[summary["index"]],
            "status": each.status,
            "steps": {slug: outputs[visit] or {} for slug, visit in summary["steps"].items()},
            "error": summary["error"],
        }
        for each in ended
        if (summary := each.outputs)
    }


def block_values(declared_in: Json, inputs: Json) -> Json:
    """What a block reads under `trigger`."""
    declared = validated(TRIGGER_BLOCK, declared_in).declared()
    if unknown := inputs.keys() - declared.keys():
        raise StepFailed(ErrorKind.CONFIGURATION, f"The block has no input {min(unknown)!r}.")
    values = {}
    for name, each in declared.items():
        if name not in inputs and "default" not in each.model_fields_set:
            raise StepFailed(ErrorKind.MISSING_VALUE, f"The block needs the input {name!r}.")
        value = inputs.get(name, each.default)
        if each.type == "text" and type(value) in (int, float):
            value = str(value)
        try:
            values[name] = _converter(each.type).validate_python(value) if name in inputs else value
        except ValidationError:
            raise StepFailed(ErrorKind.INVALID_REQUEST, f"The input {name!r} must be {each.type}.") from None
    return values | {"inputs": values, "payload": values}


@cache
def _converter(input_type: str) -> TypeAdapter[Any]:
    return TypeAdapter(_INPUT_TYPES[input_type])


def _child(control: Position, first: str, name: object) -> Position:
    path = f"{control.path}/{control.at}[{name}]".removeprefix("/")
    return Position(
        first, path=path, block=control.block, item=control.item, error=control.error, parent=control
    )


def _block_call(job: Job, control: Position, settings: Json, now: float) -> Position:
    block = settings["block"]
    trigger = job.plans[block].trigger_of_type(TRIGGER_BLOCK.name) if block in job.plans else None
    if trigger is None:
        raise StepFailed(ErrorKind.CONFIGURATION, f"There was no block {block!r} when this job was accepted.")
    caller: Position | None = control
    while caller:
        if caller.block == block:
            raise StepFailed(ErrorKind.CONFIGURATION, f"The block {block!r} calls itself.")
        caller = caller.parent
    values = block_values(trigger.step.with_, settings.get("inputs", {}))
    call = _child(control, trigger.slug, block)
    entry = job.new_entry(trigger.slug, TRIGGER_BLOCK.name, call.path, now)
    entry.status, entry.ended_at = "succeeded", now
    entry.outcome, entry.next = "success", trigger.step.next.get("success", "")
    entry.outputs = values | trigger_facts(trigger.type.name, trigger.slug, trigger.label, now)
    # Each input is there under three names.
    entry.outputs_size = 3 * job.entry_at(control).settings_size
    call.block, call.trigger, call.error = block, entry.visit, None
    return call


def trigger_facts(type_name: str, slug: str, label: str, now: float) -> Json:
    return {"type": type_name, "label": label, "node_id": slug, "fired_at": clock.iso(now)}
