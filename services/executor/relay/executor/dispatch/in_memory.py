"""On SQLite, one process runs every job, so a queue in its memory is enough."""

from collections import deque
from collections.abc import Sequence

from sqlalchemy import select

from relay.executor.dispatch.dispatcher import Dispatcher, Handler
from relay.executor.tables import jobs
from relay.shared.database import Database, Tx


class InMemoryDispatcher(Dispatcher):
    def __init__(self) -> None:
        super().__init__()
        self._begun: deque[str] = deque()
        self._new: deque[str] = deque()
        self._recovered = False

    def submit(self, tx: Tx, job_ids: Sequence[str], *, first: bool = False) -> None:
        def queue() -> None:
            (self._begun if first else self._new).extend(job_ids)
            self._changed.set()

        Database.after_commit(tx, queue)

    def missing(self, tx: Tx) -> list[str]:
        """Only a restart loses any."""
        if self._recovered:
            return []
        Database.after_commit(tx, lambda: setattr(self, "_recovered", True))
        submitted = select(jobs.c.id).where(jobs.c.submitted_at.is_not(None)).order_by(jobs.c.submitted_at)
        return list(tx.scalars(submitted))

    async def serve(self, handle: Handler) -> None:
        while True:
            while self.room > 0 and (queue := self._begun or self._new):
                self.start(handle, queue.popleft())
            self._changed.clear()
            await self._changed.wait()
