"""Wakes parked jobs when their time comes. One timer serves them all, so a waiting job costs no memory."""

import asyncio
import math

from sqlalchemy import func, select

from relay.executor.jobs.waking import Waker
from relay.executor.tables import jobs
from relay.shared import clock
from relay.shared.database import Database
from relay.shared.errors import Unavailable

_EARLIEST = select(func.min(jobs.c.wake_at)).where(jobs.c.wake_at.is_not(None))
# Other executors set alarms too, and the machine may have slept.
_LOOK_SECONDS = 1


class Alarms:
    def __init__(self, database: Database, waker: Waker) -> None:
        self._database = database
        self._waker = waker
        self._next_look = math.inf
        self._sooner = asyncio.Event()

    def set_for(self, moment: float | None) -> None:
        """Call it once a job's `wake_at` has been committed."""
        if moment is not None and moment < self._next_look:
            self._sooner.set()

    async def run(self) -> None:
        while True:
            self._next_look = math.inf
            try:
                earliest = await self._database.read(lambda tx: tx.scalar(_EARLIEST))
                if earliest is not None and earliest <= clock.now():
                    while await self._database.write(
                        lambda tx: self._waker.submit_where(tx, jobs.c.wake_at <= clock.now(), jobs.c.wake_at)
                    ):
                        pass
            except Unavailable:
                earliest = None
            self._next_look = min(earliest or math.inf, clock.now() + _LOOK_SECONDS)
            await clock.wait(self._sooner, max(self._next_look - clock.now(), 0.002))
