"""Finds that a process has died, and decides what becomes of the jobs that it was running."""

import time

import structlog
from sqlalchemy import delete, false, select, update

from relay.executor.jobs import deaths
from relay.executor.jobs.control import job_row
from relay.executor.jobs.deaths import ALONE, ALONE_AFTER, FAILS_AFTER, SET_ASIDE, SET_ASIDE_AFTER
from relay.executor.parts import Parts
from relay.executor.tables import jobs, undrained
from relay.shared.database import Database, Row, Tx, insert_new, lock
from relay.shared.ids import new_id

log = structlog.get_logger()
# One death of connectors breaks all of an executor's streams to it.
_SAME_LOSS_SECONDS = 1
_ADVICE = (
    "The last time no other job was running, so the step may need more memory than there is. "
    "Nothing that the job has done is lost: resume it to try that step again."
)


class Inquest:
    def __init__(self, parts: Parts) -> None:
        # Set before `note_drain`, so that no sweep enlists this executor again.
        self.draining = False
        self._parts = parts
        self._me = parts.presence.id
        self._loss, self._lost_at = "", 0.0

    def sweep(self, tx: Tx) -> bool:
        """Counts each dead executor against its jobs, and says whether one of them must now run alone."""
        lock(tx, "deaths")
        # Taken for dead, and yet here: it was only frozen or cut off.
        if not self.draining and insert_new(tx, undrained, {"executor": self._me}):
            self._release(tx, deaths.retract(tx, self._me))
        dead = delete(undrained).where(~self._parts.presence.alive(undrained.c.executor))
        most = 0
        for executor in tx.scalars(dead.where(undrained.c.executor != self._me).returning(undrained)).all():
            # The newest first: it is the likeliest, and a verdict on it clears the others.
            of_it = select(jobs.c.id).where(jobs.c.owner == executor).order_by(jobs.c.id.desc())
            owned = tx.scalars(of_it.with_for_update()).all()
            for job_id in owned:
                most = max(most, self._count(tx, job_row(tx, job_id), executor, alone=len(owned) == 1))
            for job in self._begun_without_a_claim(tx, executor):
                deaths.record(tx, job, executor)
        return most >= ALONE_AFTER

    def note_drain(self, tx: Tx) -> None:
        """From here on this process's end is no death, even if it is killed for taking too long."""
        lock(tx, "deaths")
        tx.execute(delete(undrained).where(undrained.c.executor == self._me))

    async def count_lost_call(self, job_id: str) -> int:
        """For a job of this executor's whose step was in connectors when that went away without draining."""
        if time.monotonic() - self._lost_at > _SAME_LOSS_SECONDS:
            self._loss, self._lost_at = new_id(), time.monotonic()
        loss = self._loss

        def count(tx: Tx) -> int:
            lock(tx, "deaths")
            if (job := job_row(tx, job_id, for_update=True)).owner != self._me:
                return 0
            # Any executor's job may have had a step in that replica.
            others = select(jobs.c.id).where(jobs.c.owner.is_not(None), jobs.c.id != job_id).limit(1)
            return self._count(tx, job, loss, alone=tx.scalar(others) is None, running=True)

        return await self._parts.database.write_patiently(count)

    def _count(self, tx: Tx, job: Row, process: str, alone: bool, running: bool = False) -> int:
        endings, number = self._parts.endings, deaths.record(tx, job, process)
        if number >= FAILS_AFTER and job.cancelled:
            endings.end_in_place(tx, job, "cancelled", "The job was cancelled.")
        elif number >= FAILS_AFTER and alone:
            endings.end_in_place(tx, job, "failed", f"{deaths.what_happened(job, number)} {_ADVICE}")
            self._release(tx, deaths.acquit_others(tx, job))
        elif number >= SET_ASIDE_AFTER:
            endings.set_aside(tx, job, number)
            self._release(tx, deaths.acquit_others(tx, job))
        elif number >= ALONE_AFTER and not (running or job.cancelled):
            deaths.park(tx, job, number)
        if number >= ALONE_AFTER:
            facts = {"job": job.id, "workflow": job.workflow, "deaths": number, "alone": alone}
            Database.after_commit(tx, lambda: log.warning("A process died again at a job's step", **facts))
        return number

    def _release(self, tx: Tx, job_ids: list[str]) -> None:
        """Lets those go on that are suspects no longer."""
        parked = jobs.c.id.in_(job_ids) & jobs.c.reason.in_((ALONE, SET_ASIDE)) & jobs.c.owner.is_(None)
        for job in tx.execute(select(jobs).where(parked, jobs.c.held.is_(None)).with_for_update()).all():
            deaths.withdraw_entry(tx, job.id)
            if (number := deaths.count(tx, job)) >= ALONE_AFTER:
                deaths.park(tx, job, number)
                continue
            queued = {"status": "queued", "reason": "queued", "message": "Waiting for an executor."}
            tx.execute(update(jobs).where(jobs.c.id == job.id).values(queued))
            self._parts.waker.wake(tx, job.id)

    def _begun_without_a_claim(self, tx: Tx, executor: str) -> list[Row]:
        """On SQLite a new job runs up to its first commit unclaimed, so those first in the queue may have.

        That happens to a job once, and one death has no consequence.
        """
        settings = self._parts.configuration.settings
        if self._parts.database.shared or settings.paused:
            return []
        new = jobs.c.submitted_at.is_not(None) & (jobs.c.claim == 0) & (jobs.c.capped == false())
        head = select(jobs).where(new, jobs.c.id > executor).order_by(jobs.c.submitted_at)
        return list(tx.execute(head.limit(settings.job_cap)))
