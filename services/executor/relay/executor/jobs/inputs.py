"""A job's input when no event brings one: given by hand, or taken from a past job."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from relay.executor.interpreter.nesting import block_values
from relay.executor.interpreter.plan import Plan, PlannedStep
from relay.executor.interpreter.state import Entry, Json
from relay.shared import clock, jsontext
from relay.shared.errors import Invalid, NotNow, StepFailed
from relay.shared.files.access import ShareHangs, touch
from relay.shared.files.private import PrivateFiles
from relay.shared.schedule import time_zone
from relay.shared.steps.item import item_of, size_at

_LARGEST_PAYLOAD = 1 << 20


@dataclass
class Input:
    """A NewJob's `values` and `given`."""

    values: Json
    given: Json = field(default_factory=dict)


@dataclass(frozen=True)
class ByHand:
    payload: Any
    item: Json | None
    caller: str

    @classmethod
    async def read(cls, payload_json: str, file: bytes, caller: str, private: PrivateFiles) -> "ByHand":
        if len(payload_json.encode()) > _LARGEST_PAYLOAD:
            raise Invalid(f"The payload is over the limit of {_LARGEST_PAYLOAD >> 20} MiB.")
        payload = jsontext.parse(payload_json, "The payload") if payload_json.strip() else {}
        path = os.fsdecode(file)
        try:
            item = await touch([path], lambda: _item(path, private)) if file else None
        except ShareHangs as hang:
            raise NotNow(jsontext.printable(hang.refusal)) from None
        return cls(payload, item, caller)

    def as_input(self, trigger: PlannedStep) -> Input:
        """In the shape that this trigger's own events have."""
        return Input(
            {"payload": self.payload} | self._values(trigger), {"item": self.item} if self.item else {}
        )

    def _values(self, trigger: PlannedStep) -> Json:
        payload, now = self.payload, clock.iso(clock.now())
        fields = payload if isinstance(payload, dict) else {}
        match trigger.type.name:
            case "trigger.manual":
                return {"invoked_at": now, "invoked_by": self.caller}
            case "trigger.webhook":
                return {"query": {}}
            case "trigger.schedule":
                zone = time_zone(trigger.step.with_.get("timezone"))
                return {"scheduled_at": datetime.fromtimestamp(int(clock.now()), zone).isoformat()}
            case "trigger.watch_folder":
                return self._file_values(trigger)
            case "trigger.start":
                parent = {"parent_workflow_id": "", "parent_run_id": ""}
                return {"start": {"payload": payload, "body": jsontext.dumps(payload), **parent}}
            case "trigger.sqs":
                message = {"headers": {}, "message_id": "", "sent_at": now, "receive_count": 1, "name": ""}
                return {"queue": {"payload": payload, "job_type": fields.get("job_type", ""), **message}}
            case "trigger.iconik_job":
                click = {"job_type": fields.get("job_type", ""), "context": fields.get("context", "ASSET")}
                return {"iconik": {"payload": payload, "user_name": self.caller, **click}}
            case "trigger.block":
                try:
                    return block_values(trigger.step.with_, fields)
                except StepFailed as error:
                    raise Invalid(error.message) from None
        return fields

    def _file_values(self, trigger: PlannedStep) -> Json:
        if not (item := self.item):
            raise Invalid(f"{trigger.label} is a watch folder, so give the job a file.")
        below = os.path.relpath(os.path.dirname(item["path"]), trigger.step.with_.get("path", "/"))
        return {name: item[name] for name in ("path", "name", "basename")} | {
            "ext": item["ext"].removeprefix("."),
            "folder": {"path": "" if below.partition("/")[0] in (".", "..") else below},
            "files": [item["path"]],
            "sidecars": {},
        }


def past_input(trigger: Entry) -> Input:
    given = {name: value for name, value in (trigger.settings or {}).items() if name in ("item", "files")}
    # Mending a file's permissions, which is a common reason to run it again, moves its change time.
    given["files"] = [file | {"changed_ns": 0} for file in given.get("files", ())]
    return Input(trigger.outputs or {}, given)


def trigger_like(plan: Plan, past: Entry) -> PlannedStep:
    same = plan.steps.get(past.slug)
    if found := (same if same and same.type.name == past.type else plan.trigger_of_type(past.type)):
        return found
    raise NotNow(
        f"The workflow {plan.workflow.id} has no {past.type or 'such trigger'} to take that job's input."
    )


def _item(path: str, private: PrivateFiles) -> Json:
    if not os.path.isabs(path):
        raise Invalid(f"The file must be given by its whole path on the node, which {path} is not.")
    try:
        private.refuse(path)
        os.lstat(path)
    except StepFailed as refusal:
        raise Invalid(refusal.message) from None
    except (OSError, ValueError) as error:
        raise Invalid(f"The node cannot find {path}: {getattr(error, 'strerror', error)}.") from None
    path = os.path.normpath(path)
    return item_of(path, size_at(path))
