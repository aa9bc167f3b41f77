"""Accepting jobs. Every way of starting one ends in `Admission.create`."""

import hashlib
import os
import unicodedata
from dataclasses import dataclass, field

from prometheus_client import Counter
from sqlalchemy import bindparam, func, select

from relay.executor.attention.news import post_failure
from relay.executor.interpreter.nesting import trigger_facts
from relay.executor.interpreter.state import TRIGGER_VISIT, Entry, Json
from relay.executor.jobs.claims import JustAccepted
from relay.executor.jobs.held import HELD, update_attention
from relay.executor.jobs.history import History
from relay.executor.jobs.queue_length import QueueLength
from relay.executor.jobs.slots import WHOLE_JOB, WORKFLOW, Slots
from relay.executor.jobs.waking import Waker
from relay.executor.node.settings_store import Configuration
from relay.executor.tables import event_keys, jobs
from relay.executor.workflows.definitions import current_blocks, is_runnable, plan_of
from relay.shared import clock, jsontext
from relay.shared.database import Database, Tx, insert_new, is_postgres, lock, upsert
from relay.shared.errors import Full
from relay.shared.hiding import hider
from relay.shared.ids import new_id
from relay.shared.jsontext import printable

PRODUCTION, TEST, REHEARSAL = "production", "test", "rehearsal"
KEY_SECONDS = 30 * 86400
CAPPED = {"reason": "concurrent_jobs", "message": "Waiting for one of the workflow's concurrent_jobs."}
QUEUE_FULL = "Relay's queue is full. Try again later, or raise the node's queue_limit."
ACCEPTED = Counter("relay_jobs_accepted", "Jobs recorded.")
_KEY = select(event_keys).where(event_keys.c.digest == bindparam("digest"))


@dataclass
class NewJob:
    workflow: str
    # None only for a job that is failed from the start.
    definition: str | None
    trigger: str
    values: Json
    version: int = 0
    mode: str = PRODUCTION
    # `item`, `files`, `forced` and `replay`.
    given: Json = field(default_factory=dict)
    id: str = field(default_factory=new_id)
    # Status, reason and message of a job that is recorded and not run.
    ended_as: tuple[str, str, str] | None = None
    hold_seconds: float = 0
    # Its event may have been handled after a restored backup was made, so it waits for a person.
    held: bool = False
    parent_id: str | None = None
    parent_visit: int | None = None
    depth: int = 0


class Admission:
    def __init__(self, configuration: Configuration, history: History, waker: Waker, slots: Slots) -> None:
        self.just_accepted = JustAccepted()
        self.queue = QueueLength()
        self._configuration = configuration
        self._history = history
        self._waker = waker
        self._slots = slots

    def has_room(self, tx: Tx) -> bool:
        return self.queue.now < self._configuration.settings.queue_limit

    def require_room(self, tx: Tx) -> None:
        if not self.has_room(tx):
            raise Full(QUEUE_FULL)

    @staticmethod
    def count_submitted(tx: Tx) -> int:
        """The jobs that more executors would help: not those held back by their workflow's cap."""
        return tx.scalar(select(func.count()).where(jobs.c.submitted_at.is_not(None))) or 0

    def create(self, tx: Tx, new: NewJob) -> bool:
        """False if there is a job with that id already."""
        now = clock.now()
        plan = plan_of(tx, new.definition) if new.definition else None
        trigger = plan.steps.get(new.trigger) if plan else None
        type_name = trigger.type.name if trigger else new.values.get("type", "")
        facts = trigger_facts(type_name, new.trigger, trigger.label if trigger else new.trigger, now)
        status, reason, message = new.ended_as or ("queued", "queued", "Waiting for an executor.")
        capped = bool(plan and plan.workflow.concurrent_jobs and new.mode == PRODUCTION and not new.ended_as)
        name = printable(os.path.basename(new.given["item"]["path"])) if new.given.get("item") else None
        row = {
            "id": new.id,
            "workflow": printable(new.workflow),
            "version": new.version,
            "mode": new.mode,
            "definition": new.definition,
            "blocks": jsontext.dumps(current_blocks(tx, plan)) if plan and plan.blocks else None,
            "status": status,
            "reason": reason,
            "message": printable(hider.hide(message)),
            "file_name": name,
            "file_key": name and file_key(name),
            "parent_id": new.parent_id,
            "parent_visit": new.parent_visit,
            "depth": new.depth,
            "created_at": now,
            "ended_at": now if new.ended_as else None,
            "submitted_at": None if new.ended_as or new.hold_seconds else now,
            "wake_at": now + new.hold_seconds if new.hold_seconds and not new.ended_as else None,
            "claim": 0,
            "signals": 0,
            "cancelled": False,
            "capped": capped,
        }
        if held := new.held and not new.ended_as:
            row |= HELD
        if not insert_new(tx, jobs, row):
            return False
        entry = Entry(TRIGGER_VISIT, new.trigger, type_name, "", now, "succeeded", now, new.given or None)
        entry.outputs, entry.outcome = new.values | facts, "success"
        entry.next = trigger.step.next.get("success", "") if trigger and not new.ended_as else ""
        stored = self._history.row(new.id, entry, sealed=new.mode != PRODUCTION)
        self._history.write(tx, [stored])
        ACCEPTED.inc()
        if status == "failed" and new.mode == PRODUCTION:
            post_failure(tx, new.workflow, new.id, name, message)
        if new.ended_as:
            return True
        if held:
            update_attention(tx)
            return True
        self.queue.note_joined(new.id)
        if row["submitted_at"] is None:
            return True
        plain = plan and not (capped or plan.blocks or new.given or is_postgres(tx))
        if plan and plain and new.definition and is_runnable(tx, new.definition):
            Database.after_commit(
                tx, lambda: self.just_accepted.keep(row, plan, entry, len(stored["outputs"]))
            )
        if capped and not self._slots.take(tx, WORKFLOW + new.workflow, new.id, WHOLE_JOB, now):
            tx.execute(jobs.update().where(jobs.c.id == new.id).values(submitted_at=None, **CAPPED))
        else:
            self._waker.dispatcher.submit(
                tx, [new.id], first=new.parent_id is not None or new.mode != PRODUCTION
            )
        return True


def job_for_key(tx: Tx, key: str) -> str | None:
    """Also keeps others from the key until the transaction ends, so that one key starts one job."""
    lock(tx, _digest(key))
    row = tx.execute(_KEY, {"digest": _digest(key)}).first()
    return row.job_id if row and row.expires_at > clock.now() else None


def remember_key(tx: Tx, key: str, job_id: str, seconds: float = KEY_SECONDS) -> None:
    upsert(tx, event_keys, {"digest": _digest(key), "job_id": job_id, "expires_at": clock.now() + seconds})


def file_key(name: str) -> str:
    """macOS and Windows spell accents differently."""
    return unicodedata.normalize("NFC", name).casefold()


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]
