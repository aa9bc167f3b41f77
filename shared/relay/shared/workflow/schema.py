"""JSON Schemas made from the step declarations: for the editor's forms, and for the whole file."""

from typing import Any

from relay.shared.expressions import Mode
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Role, StepType
from relay.shared.workflow.compiled import setting_mode
from relay.shared.workflow.graph import ERROR_ROUTES
from relay.shared.workflow.model import Workflow
from relay.shared.workflow.roots import EVERY_TRIGGER
from relay.shared.workflow.shapes import Schema, shape_of

_EXPRESSION = {"type": "string", "pattern": r"\$\{"}
_NOTES = ("title", "description", "default")


def settings_schema(step_type: StepType[Any]) -> Schema:
    """Self-contained: it holds no $ref."""
    return _inlined(shape_of(step_type.settings).schemas[0])


def outputs_schema(step_type: StepType[Any]) -> Schema:
    """For a trigger, all that is under `trigger`."""
    schema = _inlined(shape_of(step_type.outputs).schemas[0])
    common = EVERY_TRIGGER if step_type.role is Role.TRIGGER else {}
    return schema | {"properties": schema.get("properties", {}) | common}


def _inlined(root: Schema) -> Schema:
    def inline(part: Any, open_names: tuple[str, ...]) -> Any:
        if isinstance(part, list):
            return [inline(item, open_names) for item in part]
        if not isinstance(part, dict):
            return part
        own = {key: inline(value, open_names) for key, value in part.items() if key not in ("$ref", "$defs")}
        name = part.get("$ref", "").rpartition("/")[2]
        return (
            inline(root["$defs"][name], (*open_names, name)) | own if name and name not in open_names else own
        )

    schema: Schema = inline(root, ())
    return schema


def workflow_schema() -> Schema:
    """For completion in code editors. `relay check` knows more than a schema can say."""
    generated = Workflow.model_json_schema()
    step = generated["$defs"]["Step"]
    step["properties"]["type"] = {
        "description": "What the step does.",
        "anyOf": [
            {"const": name, "description": each.description} for name, each in sorted(catalog().items())
        ],
    }
    step["allOf"] = [
        {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": _step_schema(each)}
        for name, each in sorted(catalog().items())
    ]
    for holder in (generated, step):
        holder["properties"]["steps"]["additionalProperties"] = False
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **generated, "title": "Relay workflow"}


def _step_schema(step_type: StepType[Any]) -> Schema:
    settings = settings_schema(step_type)
    required = settings.pop("required", [])
    settings["type"] = ["object", "null"]
    settings["properties"] = {
        name: _as_written(schema, setting_mode(step_type, name) is not Mode.RAW)
        for name, schema in settings.get("properties", {}).items()
    }
    outcomes = step_type.outcomes if step_type.role is Role.TRIGGER else (*step_type.outcomes, *ERROR_ROUTES)
    routes = {
        "properties": {outcome: {"type": "string"} for outcome in outcomes},
        "additionalProperties": step_type.name == "flow.switch",
    }
    schema: Schema = {"properties": {"with": settings, "next": routes}}
    if required:
        # A disabled step's settings may be incomplete.
        schema["if"] = {"properties": {"disabled": {"const": False}}}
        schema["then"] = {"required": ["with"], "properties": {"with": {"required": required}}}
    return schema


def _as_written(schema: Any, expands: bool) -> Any:
    """Widens a setting's schema to what a file may hold: `${…}` for any part, and numbers for text."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: value for key, value in schema.items() if key not in _NOTES and not key.startswith("x-")}
    for key in ("items", "additionalProperties"):
        if key in inner:
            inner[key] = _as_written(inner[key], expands)
    if "properties" in inner:
        inner["properties"] = {name: _as_written(each, expands) for name, each in inner["properties"].items()}
    if "anyOf" in inner:
        inner["anyOf"] = [_as_written(each, expands) for each in inner["anyOf"]]
    notes = {key: schema[key] for key in _NOTES if key in schema}
    if inner == {"type": "string"}:
        return notes | {"type": ["string", "number", "boolean"]}
    others = [_EXPRESSION] if expands and inner and "anyOf" not in inner else []
    if inner.get("type") == "array" and "items" in inner:
        others.append(inner["items"])  # Most lists may be written as their one item.
    return notes | ({"anyOf": [inner, *others]} if others else inner)
