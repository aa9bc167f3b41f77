"""The wake half of park and wake. Both halves update the job's row, so no wake-up is lost."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, select, update

from relay.executor.dispatch.dispatcher import Dispatcher
from relay.executor.tables import jobs
from relay.shared import clock
from relay.shared.database import Database, Tx

UNFINISHED = ("queued", "running", "waiting")
_AT_ONCE = 500
_SIGNAL = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), jobs.c.ended_at.is_(None))
    .values(signals=jobs.c.signals + 1)
    .returning(jobs.c.owner, jobs.c.submitted_at, jobs.c.started_at, jobs.c.held)
)


class Waker:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        # Tells a job that is running in this process. Other executors notice by polling.
        self.signal_here: Callable[[str], object] = lambda job_id: None

    def wake(self, tx: Tx, job_id: str, *, first: bool = True) -> None:
        """Tells the job's owner. One with no owner goes to the dispatcher, by default ahead of new jobs."""
        if (job := tx.execute(_SIGNAL, {"job": job_id}).first()) is None:
            return
        if job.owner:
            Database.after_commit(tx, lambda: self.signal_here(job_id))
        elif job.submitted_at is None and not job.held:
            self.submit(tx, [job_id], first=first and job.started_at is not None)

    def submit(self, tx: Tx, job_ids: Sequence[str], *, first: bool, **changes: Any) -> None:
        if job_ids:
            values = {"owner": None, "wake_at": None, "submitted_at": clock.now()} | changes
            tx.execute(update(jobs).where(jobs.c.id.in_(job_ids)).values(values))
            self.dispatcher.submit(tx, job_ids, first=first)

    def submit_where(
        self,
        tx: Tx,
        condition: ColumnElement[bool],
        order: ColumnElement[Any],
        first: bool = True,
        most: int = _AT_ONCE,
    ) -> int:
        """Submits one batch of the jobs that match, and says how many that was."""
        matching = select(jobs.c.id).where(condition).order_by(order).limit(most)
        job_ids = list(tx.scalars(matching.with_for_update(skip_locked=True, of=jobs)))
        self.submit(tx, job_ids, first=first)
        return len(job_ids)
