"""Wakes parked jobs when their time comes. One timer serves them all, so a waiting job costs no memory."""

import asyncio
import math

from sqlalchemy import func, select

from relay.executor.jobs.waking import Waker
from relay.executor.tables import jobs
from relay.shared import clock
from relay.shared.database import Database, Tx
from relay.shared.errors import Unavailable

_EARLIEST = select(func.min(jobs.c.wake_at)).where(jobs.c.wake_at.is_not(None))
# Other executors set alarms too, and the machine may have slept.
_LOOK_SECONDS = 1
# Each second, so many jobs that only try again go ahead of new ones. Thousands would starve those.
_TRIES_AHEAD = 20
_TRYING_AGAIN = jobs.c.reason.in_(("retry", "poll", "backoff"))


class Alarms:
    def __init__(self, database: Database, waker: Waker) -> None:
        self._database = database
        self._waker = waker
        self._next_look = math.inf
        self._sooner = asyncio.Event()
        self._second, self._went_ahead = 0, 0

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
                    await self._ring()
            except Unavailable:
                earliest = None
            self._next_look = min(earliest or math.inf, clock.now() + _LOOK_SECONDS)
            await clock.wait(self._sooner, max(self._next_look - clock.now(), 0.002))

    async def _ring(self) -> None:
        """Submits one batch of the jobs that are due."""
        if (second := int(clock.monotonic())) != self._second:
            self._second, self._went_ahead = second, 0
        due, submit = jobs.c.wake_at <= clock.now(), self._waker.submit_where

        def ring(tx: Tx) -> int:
            submit(tx, due & ~_TRYING_AGAIN, jobs.c.wake_at)
            ahead = submit(tx, due & _TRYING_AGAIN, jobs.c.wake_at, most=_TRIES_AHEAD - self._went_ahead)
            if self._went_ahead + ahead == _TRIES_AHEAD:
                submit(tx, due & _TRYING_AGAIN, jobs.c.wake_at, first=False)
            return ahead

        self._went_ahead += await self._database.write(ring)
