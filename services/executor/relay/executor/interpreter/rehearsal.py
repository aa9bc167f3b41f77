"""What a rehearsal puts in place of a step that would write, wait or ask."""

import json
from typing import Any, get_origin

from pydantic import BaseModel

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.state import Json
from relay.shared.hiding import hider
from relay.shared.steps.declare import Effect, Settings
from relay.shared.steps.item import item_of
from relay.shared.steps.result import Done, Failed, Result
from relay.shared.steps.types.files import MHL_CREATE, MHL_VERIFY
from relay.shared.steps.types.flow import FLOW_APPROVAL, FLOW_WAIT
from relay.shared.steps.types.records import GROUP as RECORDS

_LONGEST_SHOWN = 200
_SAMPLES: dict[object, object] = {str: "sample", int: 0, float: 0.0, bool: False, list: [], dict: {}}


def forced_result(step: PlannedStep, forced: Json, item: Json | None) -> Result:
    if forced.get("error_kind"):
        return Failed(forced["error_kind"], f"The rehearsal made {step.label} fail.")
    outputs = _sample(step.type.outputs, item) | (forced.get("outputs") or {})
    outcome = forced.get("outcome") or next(iter(step.type.outcomes), "success")
    return Done(outputs, outcome, would="The rehearsal gave it this result.")


def stand_in(job: Job, step: PlannedStep, settings: Settings, given: Json, item: Json | None) -> Done | None:
    """None for a step that runs for real. Record steps do, and take their changes back themselves."""
    waits = step.type in (FLOW_WAIT, FLOW_APPROVAL)
    # The hash lists that it is there to check have not been written.
    unwritten = step.type is MHL_VERIFY and _writes_hash_lists(job)
    if step.type.group == RECORDS or not (
        waits or unwritten or step.type.effect_of(settings) is Effect.WRITE
    ):
        return None
    # Headers may hold a secret; history shows them beside this, masked.
    given = {name: value for name, value in given.items() if name != "headers"}
    if step.type.uses_item and item and "source" not in given:
        given = {"source": item["path"]} | given
    shown = ", ".join(f"{name}: {_brief(value)}" for name, value in given.items())
    would = f"Would have run {step.type.name}" + (f" with {shown}." if shown else ".")
    if step.type.destinations and isinstance(source := given.get("source"), str):
        item = item if item and item["path"] == source else item_of(source, 0)
    outputs = _sample(step.type.outputs, item)
    if step.type.destinations and not item and "path" in outputs:
        # It would have carried a file onward, and later steps may refer to that.
        path = outputs["path"] or given.get(step.type.destinations[0])
        item = item_of(path, 0) if path else None
    return Done(outputs, step.type.outcomes[0], item if step.type.carries(given) else None, would=would)


def _writes_hash_lists(job: Job) -> bool:
    steps = (step for plan in job.plans.values() for step in plan.steps.values())
    return any(step.type is MHL_CREATE or step.step.with_.get("mhl") for step in steps)


def _brief(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_SHOWN else hider.head(text, _LONGEST_SHOWN) + "…"


def _sample(model: type[BaseModel], item: Json | None) -> Json:
    sample: Json = {}
    for name, field in model.model_fields.items():
        kind: Any = field.annotation
        if item and name in ("path", "size"):
            # Nothing was written, so later reads get the one file that exists.
            value = item[name]
        elif item and name == "paths":
            value = [item["path"]]
        elif field.examples:
            value = field.examples[0]
        elif isinstance(kind, type) and issubclass(kind, BaseModel):
            value = _sample(kind, item)
        else:
            value = _SAMPLES.get(get_origin(kind) or kind)
        sample[field.serialization_alias or name] = value
    return sample
