"""APScheduler as the alarm clock of every schedule on this replica."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from relay.shared import clock
from relay.shared.schedule import Schedule


class CrontabTrigger(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own CronTrigger counts weekdays from Monday and fires twice when clocks go back."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        ahead = timedelta(seconds=round(clock.now() - time.time(), 3))
        # Counting from now leaves missed runs out; the trigger's runner counts those.
        return self._schedule.next_run(now + ahead).astimezone(UTC) - ahead


class Alarms:
    def __init__(self) -> None:
        self._scheduler = AsyncIOScheduler(timezone=UTC)
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)

    @contextmanager
    def ringing(self, schedule: Schedule, bell: asyncio.Event) -> Iterator[Callable[[], object]]:
        """Sets the bell at each run. Gives a function that plans afresh, for when the clock has jumped."""

        async def ring() -> None:
            bell.set()

        trigger = CrontabTrigger(schedule)
        job = self._scheduler.add_job(ring, trigger, misfire_grace_time=None, coalesce=True, max_instances=10)
        try:
            yield lambda: job.reschedule(trigger)
        finally:
            with suppress(JobLookupError):
                job.remove()
