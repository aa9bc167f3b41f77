"""Steps whose whole effect is on Relay's own tables. They run inside the job's guarded commit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import APPROVAL, entry_row, raise_entry
from relay.executor.interpreter.state import CHILD_LINE, TRIGGER_VISIT, Entry, Json
from relay.executor.jobs.admission import PRODUCTION, NewJob
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.control import job_row, state_of
from relay.executor.jobs.store import approval_id
from relay.executor.parts import Parts
from relay.executor.records.running import RecordStep
from relay.executor.records.steps import RECORD_STEPS
from relay.executor.workflows.definitions import plan_of, workflow_row
from relay.shared import clock, jsontext
from relay.shared.database import Tx
from relay.shared.errors import ErrorKind, NotFound, NotNow, StepFailed
from relay.shared.hiding import HIDDEN, hider
from relay.shared.ledger import SendKey
from relay.shared.steps.catalog import catalog
from relay.shared.steps.perform import validated
from relay.shared.steps.result import Cancelled, Done, Failed, Result, Waiting
from relay.shared.steps.types.basics import TRIGGER_START, WORKFLOW_START, StartWorkflow
from relay.shared.steps.types.flow import FLOW_APPROVAL, Approval

_DEEPEST_CHAIN = 20
_QUEUE_FULL_SECONDS = 5


@dataclass(frozen=True, slots=True)
class StoredStep:
    parts: Parts
    job: Owned
    entry: Entry
    round: int
    item: Json | None
    rehearsal: bool

    def run(self, tx: Tx) -> Result | None:
        """None if it is too much for a commit, and must go on with `run_outside_commit`."""
        try:
            settings = self._settings()
            with tx.begin_nested():
                return STORED_STEPS[self.entry.type](tx, self, settings)
        except StepFailed as error:
            return Failed.of(error)

    async def run_outside_commit(self) -> Result:
        return await _as_record_step(self, self._settings()).outside_commit()

    def _settings(self) -> Any:
        return validated(catalog()[self.entry.type], self.entry.settings or {})

    def once(self, tx: Tx, name: str, change: Callable[[], Any]) -> Any:
        return self.parts.ledger.once(tx, SendKey(self.job.id, self.entry.visit, name), change)


def _as_record_step(step: StoredStep, settings: Any) -> RecordStep:
    entry = step.entry
    return RecordStep(step.parts, step.job, entry.visit, step.round, entry.type, settings, step.rehearsal)


def _record(tx: Tx, step: StoredStep, settings: Any) -> Result | None:
    return _as_record_step(step, settings).in_commit(tx)


def _approval(tx: Tx, step: StoredStep, settings: Approval) -> Result:
    job, entry = step.job, step.entry
    asked = entry_row(tx, approval_id(job.id, entry.visit))
    if asked and asked.closed:
        decision = jsontext.loads(asked.facts)
        return Done(decision["outputs"], decision["outcome"])
    expires = None if settings.expires is None else entry.started_at + settings.expires
    if expires is not None and expires <= clock.now():
        return Done({"by": None, "comment": "", "decided_at": clock.iso(expires)}, "expired")
    question = attention_pb2.AttentionEntry(
        id=approval_id(job.id, entry.visit),
        kind=APPROVAL,
        message=jsontext.printable(settings.question),
        advice="Approve or reject it" + (f" by {clock.iso(expires)}." if expires else "."),
        workflow=job.workflow,
        job_id=job.id,
        step=entry.slug,
    )
    facts = {"expires": expires}
    raise_entry(tx, question, source="job", visit=entry.visit, facts=facts, announce=job.mode == PRODUCTION)
    return Waiting("approval", f"Waiting for approval: {hider.head(settings.question, 200)}", expires)


def _start_workflow(tx: Tx, step: StoredStep, settings: StartWorkflow) -> Result:
    try:
        child_id = step.once(tx, "child", lambda: _start_child(tx, step, settings))
    except _QueueFull:
        return Waiting("queue_full", "Waiting for room in the queue.", clock.now() + _QUEUE_FULL_SECONDS)
    if not settings.wait:
        return Done({"run_id": child_id, "status": "queued", "outputs": {}})
    try:
        if step.round:
            step.once(tx, f"resume:{step.round}", lambda: _resume_child(tx, step, child_id))
        child = job_row(tx, child_id)
    except NotFound:
        raise StepFailed(ErrorKind.CHILD_FAILED, f"The history of job {child_id} has been pruned.") from None
    if child.ended_at is None:
        return Waiting(
            "child", f"Waiting for job {child_id} of {child.workflow}.", line=CHILD_LINE + child_id
        )
    step.parts.history.secrets.load(tx)
    if child.status == "cancelled":
        return Cancelled(f"Job {child_id} of {child.workflow} was cancelled.")
    if child.status == "failed":
        details = {"child": {"run_id": child_id, "reason": child.reason}}
        # A stored message may be from before a resume, unless this one hides a secret too.
        true_words = step.parts.ledger.stored(tx, SendKey(child_id, TRIGGER_VISIT, "message"))
        why = true_words if true_words and HIDDEN in child.message else child.message
        message, state = f"Job {child_id} of {child.workflow} failed. {why}", state_of(child)
        # This step's `retry` resumes the child, which would send that write again with nobody asked.
        maybe_applied = bool(state and any(each.maybe_applied for each in state.root.walk()))
        return Failed(ErrorKind.CHILD_FAILED, message, details, maybe_applied)
    outputs = step.parts.history.value(child.outputs) or {}
    return Done({"run_id": child_id, "status": child.status, "outputs": outputs} | outputs)


class _QueueFull(Exception):
    pass


def _start_child(tx: Tx, step: StoredStep, settings: StartWorkflow) -> str:
    target = workflow_row(tx, settings.workflow)
    if not (target and target.enabled and target.definition):
        state = "is not enabled" if target else "does not exist"
        raise StepFailed(ErrorKind.CONFIGURATION, f"The workflow {settings.workflow} {state}.")
    trigger = plan_of(tx, target.definition).trigger_of_type(TRIGGER_START.name)
    if trigger is None:
        raise StepFailed(ErrorKind.CONFIGURATION, f"The workflow {target.id} has no trigger.start.")
    if step.job.depth >= _DEEPEST_CHAIN:
        raise StepFailed(
            ErrorKind.CONFIGURATION, f"A chain of jobs may be {_DEEPEST_CHAIN} deep, and no more."
        )
    # A child that is waited for replaces its parent, so a full queue must not hold it up.
    if not settings.wait and not step.parts.admission.has_room(tx):
        raise _QueueFull
    start = {
        "payload": settings.body,
        "body": jsontext.dumps(settings.body),
        "parent_workflow_id": step.job.workflow,
        "parent_run_id": step.job.id,
    }
    child = NewJob(
        target.id,
        target.definition,
        trigger.slug,
        {"start": start, "payload": settings.body},
        version=target.valid_version,
        mode=step.job.mode,
        given={key: value for key, value in (("item", step.item), ("gaps", step.entry.gaps)) if value},
        parent_id=step.job.id,
        parent_visit=step.entry.visit if settings.wait else None,
        depth=step.job.depth + 1,
    )
    step.parts.admission.create(tx, child)
    return child.id


def _resume_child(tx: Tx, step: StoredStep, child_id: str) -> None:
    """Trying this step again tries the same child again. A second child could repeat the first's writes."""
    with suppress(NotNow):
        step.parts.control.resume(tx, child_id)


STORED_STEPS: dict[str, Callable[[Tx, StoredStep, Any], Result | None]] = {
    FLOW_APPROVAL.name: _approval,
    WORKFLOW_START.name: _start_workflow,
    **dict.fromkeys(RECORD_STEPS, _record),
}
