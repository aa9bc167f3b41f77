"""Lines that jobs wait in: for a pool, one of a workflow's `concurrent_jobs`, a seat or a turn to encode.

A pool, a cap or a turn to compute is held here. Seats are granted by connectors, so their lines only keep
the order. So do those for what is sick, from which `executor/outages` calls jobs.
"""

import sys

from sqlalchemy import ColumnElement, delete, false, func, select, true, update

from relay.executor.jobs.encodes import ENCODE, Encodes
from relay.executor.jobs.waking import Waker
from relay.executor.node.settings_store import stored_settings
from relay.executor.tables import jobs, slots
from relay.executor.workflows.definitions import workflow_row
from relay.shared.database import Tx, insert_new, lock

POOL = "pool:"
WORKFLOW = "workflow:"
SEAT = "seat:"
# For a workflow's heavy expressions. A few of its steps queue for the thread, and the other jobs park.
COMPUTE = "compute:"
_COMPUTING_AT_ONCE = 4
# A workflow's cap is held by the job as a whole.
WHOLE_JOB = 0
_IN_ORDER = (slots.c.since, slots.c.job_id, slots.c.visit)


class Slots:
    def __init__(self, waker: Waker, encodes: Encodes) -> None:
        self._waker = waker
        self._encodes = encodes

    def take(self, tx: Tx, line: str, job_id: str, visit: int, since: float) -> bool:
        """Joins the line if need be, and says whether the slot is held."""
        if line == ENCODE:
            return self._encodes.take(tx, job_id, visit, since)
        lock(tx, line)
        self.join(tx, line, job_id, visit, since)
        self.advance(tx, line, asking=(job_id, visit))
        mine = (slots.c.job_id == job_id) & (slots.c.visit == visit) & (slots.c.line == line)
        return bool(tx.scalar(select(slots.c.held).where(mine)))

    @staticmethod
    def join(tx: Tx, line: str, job_id: str, visit: int, since: float) -> None:
        insert_new(tx, slots, {"job_id": job_id, "visit": visit, "line": line, "held": False, "since": since})

    def leave(self, tx: Tx, job_id: str, visit: int | None = None, line: str | None = None) -> None:
        """Gives up the job's places: all of them, one step's, or one step's in one line."""
        which: ColumnElement[bool] = slots.c.job_id == job_id
        if visit is not None:
            which &= slots.c.visit == visit
        if line is not None:
            which &= slots.c.line.startswith(ENCODE) if line == ENCODE else slots.c.line == line
        found = tx.scalars(select(slots.c.line).where(which))
        lines = sorted({ENCODE if each.startswith(ENCODE) else each for each in found})
        for each in lines:
            lock(tx, each)
        if lines:
            tx.execute(delete(slots).where(which))
        for each in lines:
            self.advance(tx, each)

    def advance(self, tx: Tx, line: str, asking: tuple[str, int] | None = None) -> None:
        """Hands free slots to the first in line, and wakes them."""
        if line.startswith(ENCODE):
            self._encodes.advance(tx, asking)
            return
        if line.startswith(SEAT):
            if first := self.first_in(tx, line):
                self._waker.wake(tx, first)
            return
        if not line.startswith((POOL, WORKFLOW, COMPUTE)):
            return
        lock(tx, line)
        held = tx.scalar(select(func.count()).where(slots.c.line == line, slots.c.held == true())) or 0
        waiting = select(slots.c.job_id, slots.c.visit).where(slots.c.line == line, slots.c.held == false())
        for job_id, visit in tx.execute(
            waiting.order_by(*_IN_ORDER).limit(max(_size(tx, line) - held, 0))
        ).all():
            granted = update(slots).where(
                slots.c.job_id == job_id, slots.c.visit == visit, slots.c.line == line
            )
            tx.execute(granted.values(held=True))
            if (job_id, visit) != asking:
                self._waker.wake(tx, job_id)

    def call(self, tx: Tx, line: str, room: int, *, first: bool) -> None:
        """Wakes as many as fit in the room, beside those that have been called and are on their way."""
        lock(tx, line)
        on_its_way = jobs.c.owner.is_not(None) | jobs.c.submitted_at.is_not(None)
        called = select(func.count()).select_from(slots).join(jobs, jobs.c.id == slots.c.job_id)
        room -= tx.scalar(called.where(slots.c.line == line, slots.c.held == true(), on_its_way)) or 0
        waiting = select(slots.c.job_id).where(slots.c.line == line, slots.c.held == false())
        for job_id in tx.scalars(waiting.order_by(slots.c.since).limit(max(room, 0))).all():
            # The job's row before its place, as its owner locks them.
            self._waker.wake(tx, job_id, first=first)
            tx.execute(update(slots).where(slots.c.job_id == job_id, slots.c.line == line).values(held=True))

    def advance_all(self, tx: Tx, kind: str) -> None:
        for line in self.lines(tx, kind):
            self.advance(tx, line)

    @staticmethod
    def lines(tx: Tx, kind: str) -> list[str]:
        # From one name to the next along the index. DISTINCT would read every job in every line.
        next_line = select(func.min(slots.c.line)).where(slots.c.line < kind[:-1] + ";")
        found: list[str] = []
        while line := tx.scalar(next_line.where(slots.c.line > found[-1] if found else slots.c.line >= kind)):
            found.append(line)
        return found

    @staticmethod
    def first_in(tx: Tx, line: str) -> str | None:
        waiting = select(slots.c.job_id).where(slots.c.line == line, slots.c.held == false())
        first: str | None = tx.scalar(waiting.order_by(*_IN_ORDER).limit(1))
        return first


def _size(tx: Tx, line: str) -> int:
    if line.startswith(COMPUTE):
        return _COMPUTING_AT_ONCE
    if line.startswith(POOL):
        return stored_settings(tx).pool_size(line.removeprefix(POOL))
    workflow = workflow_row(tx, line.removeprefix(WORKFLOW))
    return int(workflow.job_cap) if workflow and workflow.job_cap else sys.maxsize
