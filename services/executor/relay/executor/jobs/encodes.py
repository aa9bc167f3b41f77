"""Each executor's turns to encode, for the media steps that name no pool.

Steps wait in one line, and a step that has a turn is in its executor's own. An executor with a turn free
gives it to the first step that it could run, and takes that job up itself.
"""

from collections.abc import Callable
from functools import partial

from sqlalchemy import ColumnElement, false, func, select, update

from relay.executor.jobs.waking import Waker
from relay.executor.tables import jobs, slots
from relay.shared.database import Database, Tx, insert_new, lock

# The line to wait in. With an executor's id after it, that executor's turns.
ENCODE = "encode:"


class Encodes:
    def __init__(self, waker: Waker, executor_id: str, limit: int) -> None:
        self.limit = limit
        # Has this executor run a job that it has just given a turn.
        self.take_up: Callable[[str], object] = lambda job_id: None
        # False while this executor begins no jobs, and so must leave the waiting ones to others.
        self.open = True
        self._waker = waker
        self._me = executor_id
        self._mine = ENCODE + executor_id

    def take(self, tx: Tx, job_id: str, visit: int, since: float) -> bool:
        """Joins the line if need be, and says whether the step has one of this executor's turns."""
        lock(tx, ENCODE)
        step = _of_step(job_id, visit)
        line = tx.scalar(select(slots.c.line).where(step))
        if line is None:
            row = {"job_id": job_id, "visit": visit, "line": ENCODE, "held": False, "since": since}
            insert_new(tx, slots, row)
        elif line != self._mine:
            # A turn on another executor is of no use here. The step keeps its place in the line.
            tx.execute(update(slots).where(step).values(line=ENCODE, held=False))
        self.advance(tx, asking=(job_id, visit))
        return bool(tx.scalar(select(slots.c.line).where(step)) == self._mine)

    def advance(self, tx: Tx, asking: tuple[str, int] | None = None) -> None:
        lock(tx, ENCODE)
        for job_id, visit in self.next_in_line(tx):
            tx.execute(update(slots).where(_of_step(job_id, visit)).values(line=self._mine, held=True))
            if (job_id, visit) != asking:
                self._waker.wake(tx, job_id)
                Database.after_commit(tx, partial(self.take_up, job_id))

    def next_in_line(self, tx: Tx) -> list[tuple[str, int]]:
        """The steps to which this executor could give a turn now."""
        free = self.limit - (tx.scalar(select(func.count()).where(slots.c.line == self._mine)) or 0)
        if free <= 0:
            return []
        here = jobs.c.owner == self._me
        waiting = (
            select(slots.c.job_id, slots.c.visit)
            .join(jobs, jobs.c.id == slots.c.job_id)
            .where(slots.c.line == ENCODE, slots.c.held == false())
            .where(here | jobs.c.owner.is_(None) if self.open else here)
            .order_by(slots.c.since, slots.c.job_id, slots.c.visit)
        )
        return [(job_id, visit) for job_id, visit in tx.execute(waiting.limit(free))]


def _of_step(job_id: str, visit: int) -> ColumnElement[bool]:
    return (slots.c.job_id == job_id) & (slots.c.visit == visit) & slots.c.line.startswith(ENCODE)
