"""Lines that jobs wait in: for a pool, one of a workflow's `concurrent_jobs`, a seat or a turn to encode.

A pool or a cap is held here. Seats are granted by connectors, so their lines only keep the order.
"""

import sys

from sqlalchemy import ColumnElement, delete, false, func, select, true, update

from relay.executor.jobs.encodes import ENCODE, Encodes
from relay.executor.jobs.waking import Waker
from relay.executor.node.settings_store import stored_settings
from relay.executor.tables import slots
from relay.executor.workflows.definitions import workflow_row
from relay.shared.database import Tx, insert_new, lock

POOL = "pool:"
WORKFLOW = "workflow:"
SEAT = "seat:"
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

    def advance_all(self, tx: Tx, kind: str) -> None:
        for line in self.lines(tx, kind):
            self.advance(tx, line)

    @staticmethod
    def lines(tx: Tx, kind: str) -> list[str]:
        # A range, since LIKE would not use the index.
        of_kind = (slots.c.line >= kind) & (slots.c.line < kind[:-1] + ";")
        return list(tx.scalars(select(slots.c.line).where(of_kind).distinct().order_by(slots.c.line)))

    @staticmethod
    def first_in(tx: Tx, line: str) -> str | None:
        waiting = select(slots.c.job_id).where(slots.c.line == line, slots.c.held == false())
        first: str | None = tx.scalar(waiting.order_by(*_IN_ORDER).limit(1))
        return first


def _size(tx: Tx, line: str) -> int:
    if line.startswith(POOL):
        return stored_settings(tx).pool_size(line.removeprefix(POOL))
    workflow = workflow_row(tx, line.removeprefix(WORKFLOW))
    return int(workflow.job_cap) if workflow and workflow.job_cap else sys.maxsize
