"""Reads a stored workflow that may have step types, settings or keys that this release lacks."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Role
from relay.shared.workflow.model import Workflow

Json = dict[str, Any]
_WORKFLOW_KEYS = ("id", "name", "enabled", "concurrent_jobs")
_STEP_KEYS = ("type", "with", "next", "label")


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
    outline = {key: document[key] for key in _WORKFLOW_KEYS if key in document}
    systems = {step_type.system for step_type in catalog().values()}
    connections = {
        name: each for name, each in (document.get("connections") or {}).items() if name in systems
    }
    steps = dict(_known_steps(document["steps"]))
    return Workflow.model_validate(outline | {"format": 1, "connections": connections, "steps": steps})


def _known_steps(steps: Json) -> Iterator[tuple[str, Json]]:
    """Its triggers, and the block calls whose versions each new job must pin."""
    for slug, step in steps.items():
        step_type = catalog().get(step["type"])
        if step_type and (step_type.role is Role.TRIGGER or step_type.name == "flow.block"):
            yield slug, {key: step[key] for key in _STEP_KEYS if key in step}
        yield from _known_steps(step.get("steps") or {})
