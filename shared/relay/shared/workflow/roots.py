"""The shape of what each root of a reference holds."""

from functools import cache
from typing import Any

from relay.shared.steps.declare import StepType
from relay.shared.workflow.facts import NodeFacts
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.shapes import ANYTHING, Schema, Shape, object_of, shape_of

ROOTS = ("trigger", "item", "steps", "vars", "error", "loop", "job")


def _field(description: str, type: str = "string", **more: Any) -> Schema:
    return {"description": description, **({} if type == "any" else {"type": type}), **more}


def _details(description: str, **fields: Schema) -> Schema:
    return _field(description, "object", properties=fields, additionalProperties=True)


EVERY_TRIGGER = {
    "type": _field("The type of the trigger that fired."),
    "label": _field("Its label."),
    "node_id": _field("Its slug."),
    "fired_at": _field("When it fired, in UTC."),
}

FIXED_ROOTS = {
    "item": object_of(
        path=_field("The carried file's full path."),
        name=_field("Its name."),
        basename=_field("Its name without the extension."),
        ext=_field("Its extension, with the dot."),
        size=_field("Its size in bytes.", "integer"),
    ),
    "error": object_of(
        message=_field("What went wrong."),
        kind=_field("The error kind."),
        action_name=_field("The label, or else the slug, of the step that failed."),
        action_id=_field("Its slug."),
        action_type=_field("Its type."),
        failed_at=_field("When it failed, in UTC."),
        http=_details(
            "From an HTTP step.", status=_field("The answer's status.", "integer"), body=_field("Its body.")
        ),
        shell=_details(
            "From a command.",
            exit_code=_field("Its exit code.", "integer"),
            stdout=_field("Its output."),
            stderr=_field("Its error output."),
        ),
        catdv=_details(
            "From a CatDV step.", kind=_field("The kind of failure."), outcome=_field("How a sign-in failed.")
        ),
        iconik=_details("From an Iconik step."),
        mhl=_details("From a hash list that did not verify: the files that are missing, changed and new."),
    ),
    "loop": object_of(
        value=_field("The current item.", "any"), index=_field("Its number, from 0.", "integer")
    ),
    "job": object_of(
        id=_field("The job's id."),
        workflow=_field("Its workflow's id."),
        started_at=_field("When it started, in UTC."),
        url=_field("Its page in the editor."),
        scratch=_field("A working folder of its own."),
    ),
}

_BLOCK_TYPES = {"text": "string", "decimal": "number", "list": "array"}


@cache
def _trigger_values(step_type: StepType[Any]) -> Shape:
    declared = shape_of(step_type.outputs)
    (schema,) = declared.schemas
    return Shape(
        (schema | {"properties": schema.get("properties", {}) | EVERY_TRIGGER},), declared.definitions
    )


def block_inputs(trigger: Placed) -> dict[str, Schema]:
    written = trigger.step.with_.get("inputs")
    inputs = {}
    for name, each in written.items() if isinstance(written, dict) else ():
        declared = each if isinstance(each, dict) else {"type": each}
        kind = str(declared.get("type", "any"))
        default = {"default": declared["default"]} if "default" in declared else {}
        description = str(declared.get("description") or "An input of this block.")
        inputs[name] = _field(description, _BLOCK_TYPES.get(kind, kind), **default)
    return inputs


def published_by(placed: Placed, node: NodeFacts | None) -> Shape:
    """What is under `steps.<slug>`."""
    if placed.type is None:
        return ANYTHING
    if placed.step.type == "trigger.block":
        inputs = block_inputs(placed)
        given = _field("What the caller gave.", "object", properties=inputs)
        return object_of(**inputs | {"inputs": given, "payload": given} | EVERY_TRIGGER)
    if placed.is_trigger:
        return _trigger_values(placed.type)
    if placed.step.type == "vars.set":
        return _named([placed.step.with_.get("values")], f"Set by {placed.slug}.")
    block = (
        node and placed.step.type == "flow.block" and node.workflows.get(placed.text_setting("block") or "")
    )
    if block:
        ends = Graph(block).of_type("flow.end")
        return _named([end.step.with_.get("outputs", {}) for end in ends], f"An output of {block.id}.")
    return shape_of(placed.type.outputs)


def _named(mappings: list[Any], description: str) -> Shape:
    """An object with the keys of these mappings, if they are all written out."""
    if not all(isinstance(each, dict) and not any("${" in name for name in each) for each in mappings):
        return ANYTHING
    return object_of(**{name: _field(description, "any") for each in mappings for name in each})
