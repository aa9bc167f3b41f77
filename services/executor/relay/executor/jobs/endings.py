"""Ends or rests a job that its interpreter cannot take further, and announces every job's end."""

from contextlib import suppress

from prometheus_client import Counter
from sqlalchemy import delete, select, update

from relay.api.v1 import actions_pb2
from relay.executor.attention.entries import APPROVAL, OPEN
from relay.executor.attention.news import post_failure
from relay.executor.interpreter.job import first_state
from relay.executor.interpreter.state import TRIGGER_VISIT, Entry, Json
from relay.executor.jobs import deaths
from relay.executor.jobs.admission import PRODUCTION, REHEARSAL
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.control import Control, job_row
from relay.executor.jobs.doubts import raise_doubts_under_way
from relay.executor.jobs.history import History
from relay.executor.jobs.outbox import Outbox
from relay.executor.jobs.slots import Slots
from relay.executor.jobs.waking import Waker
from relay.executor.records.copies import drop_copies
from relay.executor.tables import attention, history, jobs
from relay.shared import clock
from relay.shared.database import Database, Row, Tx
from relay.shared.errors import NotNow
from relay.shared.ledger import Ledger

ENDED = Counter("relay_jobs_ended", "Jobs that have ended.", ["status"])


class Endings:
    def __init__(
        self,
        job_history: History,
        waker: Waker,
        slots: Slots,
        control: Control,
        outbox: Outbox,
        ledger: Ledger,
    ) -> None:
        self._history = job_history
        self._waker = waker
        self._slots = slots
        self._control = control
        self._outbox = outbox
        self._ledger = ledger

    def give_up(self, tx: Tx, job_id: str, claim: int | None, message: str) -> None:
        """For a job that Relay's own fault keeps from going on. Trying again for ever would hide that."""
        job = job_row(tx, job_id, for_update=True)
        if job.ended_at is not None or (job.claim != claim if claim else job.owner is not None):
            return
        self.end_unrun(tx, job, "failed", "internal", message)

    def set_aside(self, tx: Tx, job: Row, number: int) -> None:
        deaths.park(tx, job, number)
        self.rest(tx, job, "Set aside until a person resumes it.")

    def end_in_place(self, tx: Tx, job: Row, status: str, message: str) -> None:
        """Ends a job that kills its process, without reading its values.

        A failed one keeps its state as the last commit left it, and its children go on, so that a resume
        is no more than another start after a crash.
        """
        # The last owner may only be frozen, and must send nothing more.
        tx.execute(update(jobs).where(jobs.c.id == job.id).values(claim=jobs.c.claim + 1))
        job = job_row(tx, job.id)
        self._ledger.fence(tx, job.id, job.claim)
        state = job.state
        # Without the key to a job's values, the ledger still keeps its writes from being sent again.
        with suppress(NotNow):
            state = state or self._first_state(tx, job.id)
            raise_doubts_under_way(tx, job, message, self._history, self._ledger)
        if status == "failed":
            self.end_unrun(tx, job, status, deaths.CRASHED, message, state)
        else:
            self.end_unrun(tx, job, status, status, message)

    def _first_state(self, tx: Tx, job_id: str) -> str:
        of_trigger = (history.c.job_id == job_id) & (history.c.visit == TRIGGER_VISIT)
        slug, given = tx.execute(select(history.c.slug, history.c.settings).where(of_trigger)).one()
        trigger = Entry(TRIGGER_VISIT, slug, "", "", 0, settings=self._history.value(given))
        return self._history.state_text(first_state(trigger).to_json())

    def rest(self, tx: Tx, job: Row, message: str) -> None:
        """Frees the places and the seat of a job that is parked without its interpreter."""
        self._slots.leave(tx, job.id)
        if job.state:
            note = actions_pb2.JobNote(job_id=job.id, claim=job.claim, status="waiting", resting=True)
            note.message = message
            self._outbox.put(tx, note)

    def end_unrun(
        self, tx: Tx, job: Row, status: str, reason: str, message: str, state: str | None = None
    ) -> None:
        """Ends a job without its interpreter, and frees all that it holds. With a state it can be resumed."""
        columns = {"status": status, "reason": reason, "message": message, "ended_at": clock.now()}
        cleared = dict.fromkeys(("owner", "submitted_at", "wake_at")) | {"state": state}
        tx.execute(update(jobs).where(jobs.c.id == job.id).values(cleared | columns))
        self._slots.leave(tx, job.id)
        approvals = delete(attention).where(attention.c.job_id == job.id, attention.c.kind == APPROVAL)
        if state:
            # A decision that has been made stays for the resume.
            tx.execute(approvals.where(OPEN))
        else:
            self._control.cancel_children(tx, job.id, jobs.c.parent_visit.is_not(None))
            tx.execute(approvals)
        note = actions_pb2.JobNote(job_id=job.id, claim=job.claim, status=status, message=message, ended=True)
        self._outbox.put(tx, note)
        self.announce(tx, Owned.of(job._mapping), columns)
        Database.after_commit(tx, ENDED.labels(status).inc)

    def announce(self, tx: Tx, job: Owned, columns: Json) -> None:
        """What follows from any job's end."""
        if job.parent_id and job.parent_visit is not None:
            self._waker.wake(tx, job.parent_id)
        if job.mode == REHEARSAL:
            drop_copies(tx, job.id)
        if columns["status"] == "failed" and job.mode == PRODUCTION:
            post_failure(tx, job.workflow, job.id, job.file_name, columns["message"])
