"""How many jobs are queued, known without asking the database, so that a refusal costs no count."""

import threading
from collections import deque

from sqlalchemy import func, select

from relay.executor.tables import jobs
from relay.shared.database import Tx

_QUEUED = select(func.count()).where(jobs.c.status == "queued")
# As many as may be accepted and not yet committed.
_RECENT = 256


class QueueLength:
    """The last count, plus the jobs that this executor has accepted since, less those that it has begun."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offset = self._joined = self._left = 0
        self._recent: deque[str] = deque(maxlen=_RECENT)

    @property
    def now(self) -> int:
        return self._offset + self._joined - self._left

    def note_joined(self, job_id: str) -> None:
        """Call it in the transaction, so that the next job of the same batch sees it."""
        with self._lock:
            self._joined += 1
            self._recent.append(job_id)

    def note_left(self) -> None:
        """Call it on the event loop, after the commit."""
        self._left += 1

    def recount(self, tx: Tx) -> None:
        """Run it each second, in a read. It takes in what other executors have done."""
        left = self._left
        queued = tx.scalar(_QUEUED) or 0
        with self._lock:
            joined, recent = self._joined, set(self._recent)
            self._recent.clear()
        if recent:
            queued += len(recent) - (tx.scalar(select(func.count()).where(jobs.c.id.in_(recent))) or 0)
        self._offset = queued - joined + left
