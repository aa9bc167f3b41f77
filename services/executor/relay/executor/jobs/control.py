"""What operators do to jobs: cancel them, cancel a step, resume them."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, select, update

from relay.executor.attention.entries import unknown_visits
from relay.executor.interpreter.state import JobState, Phase
from relay.executor.job_format import JOB_FORMAT, is_too_new
from relay.executor.jobs import deaths
from relay.executor.jobs.held import HELD, update_attention
from relay.executor.jobs.history import History
from relay.executor.jobs.waking import Waker
from relay.executor.tables import jobs
from relay.shared import jsontext
from relay.shared.database import Database, Row, Tx
from relay.shared.errors import NotFound, NotNow

_RESUMED = {"status": "queued", "reason": "resumed", "message": "Resumed, and waiting for an executor."}


def job_row(tx: Tx, job_id: str, for_update: bool = False) -> Row:
    statement = select(jobs).where(jobs.c.id == jsontext.printable(job_id))
    if row := tx.execute(statement.with_for_update() if for_update else statement).first():
        return row
    raise NotFound(f"There is no job {job_id}.")


def state_of(job: Row) -> JobState | None:
    """Where the job stands, with secrets hidden. None also if a newer release wrote it."""
    if not job.state or is_too_new(job.format):
        return None
    return JobState.from_json(jsontext.loads(job.state))


def stopped_at(job: Row) -> set[int]:
    """The visits that resuming a failed job would try again."""
    if job.status != "failed":
        return set()
    if job.reason == deaths.CRASHED:
        return deaths.visits_under_way(job)
    return state.failed_visits() if (state := state_of(job)) else set()


def is_set_aside(job: Row) -> bool:
    return bool(job.reason == deaths.SET_ASIDE and job.owner is None and job.ended_at is None)


class Control:
    def __init__(self, waker: Waker, history: History) -> None:
        self._waker = waker
        self._history = history
        # Runs a job here and now, whatever the cap: ending a cancelled one takes no time.
        self.run_here: Callable[[str], object] = lambda job_id: None

    def cancel(self, tx: Tx, job_id: str) -> None:
        job = job_row(tx, job_id, for_update=True)
        if job.status == "cancelled":
            return
        if job.ended_at is not None:
            raise NotNow(f"Job {job_id} has already ended as {job.status}.")
        tx.execute(update(jobs).where(jobs.c.id == job_id).values(cancelled=True, held=None))
        self._waker.wake(tx, job_id)
        if job.held:
            update_attention(tx)
        if is_set_aside(job):
            deaths.withdraw_entry(tx, job_id)
        if job.owner is None:
            Database.after_commit(tx, lambda: self.run_here(job_id))

    def cancel_children(self, tx: Tx, job_id: str, which: ColumnElement[bool]) -> None:
        awaited = (jobs.c.parent_id == job_id) & which & jobs.c.ended_at.is_(None)
        for child_id in tx.scalars(select(jobs.c.id).where(awaited).with_for_update()).all():
            self.cancel(tx, child_id)

    def cancel_step(self, tx: Tx, job_id: str, visit: int, slug: str) -> None:
        job = job_row(tx, job_id, for_update=True)
        state = state_of(job)
        positions = state.root.walk() if state and job.ended_at is None else ()
        visits = [
            each.visit
            for each in positions
            if each.visit and each.phase != Phase.FAILED and (each.visit == visit or each.at == slug)
        ]
        if not visits:
            raise NotNow(f"That step of job {job_id} is not under way.")
        # Only steps that are still under way need stay on the list.
        earlier = set(jsontext.loads(job.cancelled_visits) or ()) & (
            state.visits_needed() if state else set()
        )
        listed = jsontext.dumps(sorted(earlier.union(visits)))
        tx.execute(update(jobs).where(jobs.c.id == job_id).values(cancelled_visits=listed))
        self._waker.wake(tx, job_id)

    def resume(self, tx: Tx, job_id: str) -> bool:
        """Lets a held, set-aside or failed job go on. False if it had failed in a backup, and is held now."""
        job = job_row(tx, job_id, for_update=True)
        if (job.held and job.ended_at is None) or is_set_aside(job):
            deaths.forget(tx, job_id)
            self._waker.submit(tx, [job_id], first=job.started_at is not None, held=None, **_RESUMED)
            update_attention(tx)
            return True
        state = state_of(job)
        if job.status != "failed":
            raise NotNow(f"Job {job_id} is {job.status}, and only a failed job or a held one can be resumed.")
        if is_too_new(job.format):
            raise NotNow(f"Job {job_id} ran on a newer release. Finish upgrading Relay, then resume it.")
        crashed = job.reason == deaths.CRASHED
        if state is None or not (state.resumable or crashed):
            raise NotNow(
                f"Job {job_id} did not stop at a step that can be tried again. Run it again instead."
            )
        if unknown_visits(tx, job_id) & stopped_at(job):
            raise NotNow(
                f"Job {job_id} stopped at a write with an unknown outcome. "
                "Say in the attention list whether it was applied, and the job goes on."
            )
        deaths.forget(tx, job_id)
        text = job.state
        if not crashed:
            state = JobState.from_json(self._history.state_json(tx, job.state))
            state.resume()
            text = self._history.state_text(state.to_json())
        changes = {"state": text, "format": JOB_FORMAT, "ended_at": None, "outputs": None}
        # A cancel that came too late for the step must not strike its next try.
        changes["cancelled_visits"] = None
        if job.held:
            tx.execute(update(jobs).where(jobs.c.id == job_id).values(HELD | changes))
            update_attention(tx)
            return False
        self._waker.submit(tx, [job_id], first=True, **_RESUMED | changes)
        return True
