"""Finds the steps of a signalled job whose wait is certainly not over, so that only the others try again."""

from collections.abc import Sequence

from sqlalchemy import false, select

from relay.executor.interpreter.state import CHILD_LINE, Phase, Position
from relay.executor.jobs.encodes import ENCODE
from relay.executor.jobs.slots import COMPUTE, POOL
from relay.executor.jobs.store import approval_id
from relay.executor.outages.lines import KINDS
from relay.executor.tables import attention, jobs, slots
from relay.shared.database import Tx

_AT_ONCE = 2000
_POOLS = (POOL, COMPUTE, ENCODE)


class Waiters:
    """A job's steps that wait for a pool, something that is sick, a child or an approval, as they are now."""

    def __init__(self, job_id: str, root: Position) -> None:
        self._job_id = job_id
        self._in_pools: set[int] = set()
        # The line of each visit that waits for a storage, a share or a service.
        self._in_lines: dict[int, str] = {}
        # Visits, by the id of the job or the attention entry that each waits for.
        self._children: dict[str, int] = {}
        self._approvals: dict[str, int] = {}
        for position in root.walk():
            if position.phase != Phase.WAITING or not (wait := position.wait) or not position.visit:
                continue
            line = wait.get("line", "")
            if wait["reason"] == "pool":
                self._in_pools.add(position.visit)
            elif line.startswith(KINDS):
                self._in_lines[position.visit] = line
            elif line.startswith(CHILD_LINE):
                self._children[line.removeprefix(CHILD_LINE)] = position.visit
            elif wait["reason"] == "approval":
                self._approvals[approval_id(job_id, position.visit)] = position.visit

    def __len__(self) -> int:
        return sum(map(len, (self._in_pools, self._in_lines, self._children, self._approvals)))

    def still_waiting(self, tx: Tx) -> set[int]:
        """Their visits. Call it after reading the job's signals: whatever changes later signals it again."""
        visits: set[int] = set()
        if self._in_pools or self._in_lines:
            places = select(slots.c.visit, slots.c.line).where(slots.c.job_id == self._job_id)
            queued = tx.execute(places.where(slots.c.held == false())).all()
            # A step that has been given its pool may still stand in another line, such as a seat's.
            visits |= self._in_pools.intersection(visit for visit, line in queued if line.startswith(_POOLS))
            not_called = {line for _, line in queued}
            visits.update(visit for visit, line in self._in_lines.items() if line in not_called)
        for ids in _batches(list(self._children)):
            running = select(jobs.c.id).where(jobs.c.id.in_(ids), jobs.c.ended_at.is_(None))
            visits.update(self._children[each] for each in tx.scalars(running))
        for ids in _batches(list(self._approvals)):
            unanswered = select(attention.c.id).where(attention.c.id.in_(ids), attention.c.closed == false())
            visits.update(self._approvals[each] for each in tx.scalars(unanswered))
        return visits


def _batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)]
