"""Reads a stored workflow that may have step types, settings or keys that this release lacks."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Role
from relay.shared.workflow.model import Step, Workflow

Json = dict[str, Any]
_WORKFLOW_KEYS = ("name", "enabled", "concurrent_jobs")
_STEP_KEYS = ("with", "next", "label")


def read_workflow(document: Json) -> tuple[Workflow, str]:
    """Returns the workflow, and the first part of it that this release lacks, if any.

    With such a part it may be only an outline: enough to arm its triggers and accept its jobs.
    """
    try:
        workflow = Workflow.model_validate(document)
    except ValidationError as error:
        return _outline(document), f"the key {'.'.join(map(str, error.errors()[0]['loc']))}"
    if unknown := next(_unknown_in_steps(workflow), ""):
        return _outline(document), unknown
    return workflow, ""


def _unknown_in_steps(workflow: Workflow) -> Iterator[str]:
    for slug, step, _ in workflow.walk():
        if (step_type := catalog().get(step.type)) is None:
            yield f"the step type {step.type}"
        elif step_type.role is not Role.TRIGGER and step_type.settings.model_config.get("extra") == "forbid":
            declared = {field.alias or name for name, field in step_type.settings.model_fields.items()}
            yield from (
                f"the setting {name} of the step {slug}" for name in step.with_ if name not in declared
            )


def _outline(document: Json) -> Workflow:
    """Each key is kept only if this release can read its value."""
    steps = dict(_known_steps(document.get("steps")))
    least = {"format": 1, "id": document["id"], "steps": {}}
    systems = {step_type.system for step_type in catalog().values()}
    connections = {
        name: each for name, each in _mapping(document.get("connections")).items() if name in systems
    }
    given = {key: document[key] for key in _WORKFLOW_KEYS if key in document} | {"connections": connections}
    return Workflow.model_validate(least | _readable(Workflow, least, given) | {"steps": steps})


def _known_steps(steps: object) -> Iterator[tuple[str, Json]]:
    """Its triggers, and the block calls whose versions each new job must pin."""
    for slug, step in _mapping(steps).items():
        step_type = catalog().get(str(_mapping(step).get("type")))
        calls_block = step_type and step_type.name == "flow.block" and "block" in _mapping(step.get("with"))
        if step_type and (step_type.role is Role.TRIGGER or calls_block):
            least = {"type": step_type.name}
            yield slug, least | _readable(Step, least, {key: step[key] for key in _STEP_KEYS if key in step})
        yield from _known_steps(_mapping(step).get("steps"))


def _readable(model: type[BaseModel], least: Json, given: Json) -> Json:
    try:
        model.model_validate(least | given)
    except ValidationError as error:
        refused = {each["loc"][0] for each in error.errors()}
        return {key: value for key, value in given.items() if key not in refused}
    return given


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}
