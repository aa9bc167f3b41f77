"""Decides what becomes of each event that a trigger offers."""

import os

from sqlalchemy import select, update

from relay.api.v1 import intake_pb2 as api
from relay.executor.intake.armed import LISTENING, Armed, ArmedCache
from relay.executor.interpreter.state import Json
from relay.executor.jobs.admission import (
    KEY_SECONDS,
    PRODUCTION,
    QUEUE_FULL,
    REHEARSAL,
    TEST,
    NewJob,
    job_for_key,
    remember_key,
)
from relay.executor.jobs.own_outputs import OwnOutputs
from relay.executor.jobs.waking import UNFINISHED
from relay.executor.parts import Parts
from relay.executor.tables import jobs, tests
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx
from relay.shared.ids import new_id
from relay.shared.steps.item import item_of

_FAILURES = {
    api.ADMISSION_QUEUE_FULL: ("queue_full", QUEUE_FULL),
    api.ADMISSION_NOT_ARMED: ("workflow_disabled", "The workflow is not enabled."),
}


class Events:
    def __init__(self, parts: Parts, armed: ArmedCache, own_outputs: OwnOutputs) -> None:
        self._parts = parts
        self._armed = armed
        self._own_outputs = own_outputs

    def take(self, tx: Tx, events: list[api.Event]) -> list[api.EventResult]:
        armed = self._armed.current(tx)
        return [self._take(tx, armed, event) for event in events]

    def _take(self, tx: Tx, armed: Armed, event: api.Event) -> api.EventResult:
        earlier = job_for_key(tx, event.key) if event.key else None
        if not earlier and self._is_own_output(tx, event):
            return api.EventResult(admission=api.ADMISSION_OWN_OUTPUT)
        test, copy_id = _test_waiting_for(armed, event), ""
        # A draft's own trigger may come to an event just after the saved one has, and it is new all the same.
        if test and test.rehearse and (event.test_only or not earlier):
            copy_id = self._copy_for_rehearsal(tx, test, event)
            test = None
        if earlier:
            return api.EventResult(admission=api.ADMISSION_REPEATED, job_id=earlier, rehearsal_job_id=copy_id)
        result = self._admit(tx, armed, event, test)
        result.rehearsal_job_id = copy_id
        return result

    def _is_own_output(self, tx: Tx, event: api.Event) -> bool:
        files = event.files
        return bool(files) and len(self._own_outputs.among(tx, event.workflow, files)) == len(files)

    def _copy_for_rehearsal(self, tx: Tx, test: Row, event: api.Event) -> str:
        """Returns the copy's job id, if one is made. It uses up none of the event's keys."""
        copy = _job_for(event, new_id())
        return (
            copy.id if self._give_to_test(tx, test, copy) and self._parts.admission.create(tx, copy) else ""
        )

    def _admit(self, tx: Tx, armed: Armed, event: api.Event, test: Row | None) -> api.EventResult:
        new = _job_for(event, event.job_id or new_id())
        new.hold_seconds, new.held = event.hold_seconds, event.maybe_handled
        if not (test and self._give_to_test(tx, test, new)) and (
            refusal := self._refusal(tx, armed, event, new)
        ):
            # A repeat of an offer whose answer was lost is no new event.
            if _exists(tx, new.id):
                return api.EventResult(admission=api.ADMISSION_RECORDED, job_id=new.id)
            if not (event.record_refusal and refusal in _FAILURES):
                return api.EventResult(admission=refusal)
            new.ended_as = ("failed", *_FAILURES[refusal])
        if event.duplicate_key and not new.ended_as:
            _block_duplicate(tx, event, new)
        self._parts.admission.create(tx, new)
        if event.key:
            remember_key(tx, event.key, new.id, event.key_seconds or KEY_SECONDS)
        return api.EventResult(admission=api.ADMISSION_RECORDED, job_id=new.id, test=new.mode != PRODUCTION)

    def _give_to_test(self, tx: Tx, test: Row, new: NewJob) -> bool:
        still = (tests.c.id == test.id) & (tests.c.state == LISTENING) & (tests.c.expires_at > clock.now())
        if _exists(tx, new.id):
            return False
        self._parts.configuration.revise(tx)
        if not tx.execute(update(tests).where(still).values(state="started", job_id=new.id)).rowcount:
            return False
        new.definition, new.mode = test.definition, REHEARSAL if test.rehearse else TEST
        new.held = False
        new.given |= {"forced": jsontext.loads(test.forced)}
        return True

    def _refusal(self, tx: Tx, armed: Armed, event: api.Event, new: NewJob) -> api.Admission.ValueType | None:
        """Also gives the job its workflow's version, if there is one."""
        if event.test_only:
            return api.ADMISSION_NOT_ARMED
        row, plan = armed.enabled.get(event.workflow, (None, None))
        if row and plan and any(each.slug == event.trigger for each in plan.triggers):
            new.definition, new.version = row.definition, row.valid_version
        if new.ended_as:
            return None
        if new.definition is None:
            return api.ADMISSION_NOT_ARMED
        if event.skip_if_busy and _is_busy(tx, event.workflow):
            return api.ADMISSION_BUSY
        return None if self._parts.admission.has_room(tx) else api.ADMISSION_QUEUE_FULL


def _test_waiting_for(armed: Armed, event: api.Event) -> Row | None:
    waiting = armed.tests.get((event.workflow, event.trigger))
    if waiting and (event.test_only or (waiting.shares_source and not event.failure_reason)):
        return waiting.row
    return None


def _job_for(event: api.Event, job_id: str) -> NewJob:
    values = jsontext.loads(event.values_json) or {}
    new = NewJob(event.workflow, None, event.trigger, values, given=_given(event), id=job_id)
    if event.failure_reason:
        new.ended_as = ("failed", event.failure_reason, event.failure_message)
    return new


def _given(event: api.Event) -> Json:
    if not event.item_path:
        return {}
    sizes = {file.path: file.size for file in event.files}
    files = [
        {"path": os.fsdecode(file.path)}
        | {name: getattr(file, name) for name in ("size", "modified_ns", "changed_ns", "inode")}
        for file in event.files
    ]
    size = sizes.get(event.item_path, sum(sizes.values()))
    return {"item": item_of(os.fsdecode(event.item_path), size), "files": files}


def _block_duplicate(tx: Tx, event: api.Event, new: NewJob) -> None:
    key = f"duplicate:{event.duplicate_key}"
    if first := job_for_key(tx, key):
        new.ended_as = ("blocked", "duplicate", f"The same request had started job {first} a moment before.")
    else:
        remember_key(tx, key, new.id, event.duplicate_seconds)


def _exists(tx: Tx, job_id: str) -> bool:
    return tx.scalar(select(jobs.c.id).where(jobs.c.id == job_id)) is not None


def _is_busy(tx: Tx, workflow: str) -> bool:
    unfinished = jobs.c.status.in_(UNFINISHED) & (jobs.c.workflow == workflow) & (jobs.c.mode == PRODUCTION)
    return tx.scalar(select(jobs.c.id).where(unfinished, jobs.c.held.is_(None)).limit(1)) is not None
