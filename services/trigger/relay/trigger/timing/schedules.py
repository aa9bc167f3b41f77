"""Serves `trigger.schedule`."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from relay.api.v1 import intake_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Database
from relay.shared.steps.types.sources import OnSchedule
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.notes import Note
from relay.trigger.offering import REFUSALS, why_not_taken
from relay.trigger.restored import predates_restore

if TYPE_CHECKING:
    from relay.trigger.timing.alarms import Alarms

# A run that is noticed later than this was slept through.
_LATEST_START = 60
# Timers stand still while a machine sleeps, and take no notice of a clock that is set.
_PATROL_SECONDS = 10


class Schedules:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._alarms: Alarms | None = None

    async def serve(self, armed: Armed) -> None:
        from relay.trigger.timing.alarms import Alarms

        self._alarms = self._alarms or Alarms()
        timetable = _Timetable(armed, self._core.host.database)
        await timetable.resume(is_replica=self._core.host.separate)
        bell = asyncio.Event()
        with self._alarms.ringing(timetable.schedule, bell) as plan_afresh:
            while True:
                await timetable.catch_up()
                plan_afresh()
                if not timetable.is_due:
                    await clock.wait(bell, 1 if timetable.unstarted else _PATROL_SECONDS)

    def stop(self) -> None:
        if self._alarms:
            self._alarms.stop()


class _Timetable:
    """Accounts for every run of one schedule: each is started, skipped for overlap, or missed."""

    def __init__(self, armed: Armed, database: Database) -> None:
        self._settings = armed.settings_as(OnSchedule)
        self.schedule = self._settings.plan()
        self.unstarted: datetime | None = None
        self._armed = armed
        self._database = database
        self._note = Note(database, armed, "schedule")
        self._rule = f"{self.schedule.rule} {self.schedule.zone}"
        self._counted_until = _now()
        self._missed = 0
        self._overlaps = 0

    @property
    def is_due(self) -> bool:
        return self.schedule.next_run(self._counted_until).timestamp() <= clock.now()

    async def resume(self, *, is_replica: bool) -> None:
        noted = await self._note.read()
        was_armed = noted.get("rule") == self._rule and noted["until"] >= (self._armed.enabled_at or 0)
        if was_armed and not self._armed.test_only:
            left_off, self._missed = datetime.fromtimestamp(noted["until"], UTC), noted["missed"]
            if is_replica:
                # A run that fell in the gap between two replicas is late, not missed: Relay never stopped.
                self._counted_until = left_off
            else:
                self._missed += await asyncio.to_thread(
                    self.schedule.count_runs, left_off, self._counted_until
                )
        await self._remember()

    async def catch_up(self) -> None:
        now = _now()
        # After the clock goes back, runs come round again; the event's key starts none of them twice.
        due = (
            await asyncio.to_thread(self.schedule.count_runs, self._counted_until, now) if self.is_due else 0
        )
        if due or now < self._counted_until:
            self._counted_until = now
        if due:
            latest = self.schedule.last_run(now)
            is_in_time = now.timestamp() - latest.timestamp() <= _LATEST_START
            self._missed += due - is_in_time + bool(self.unstarted)
            self.unstarted = latest if is_in_time else None
        had_work = due or self.unstarted
        refusal = await self._start(self.unstarted) if self.unstarted else None
        if had_work and not refusal:
            self.unstarted = None
            with suppress(*rpc.AWAY):
                await self._remember()
        self._report(refusal)

    async def _start(self, run: datetime) -> str | None:
        event = intake_pb2.Event(
            key=f"schedule:{self._armed.workflow}:{self._armed.slug}:{run.timestamp():.3f}",
            values_json=jsontext.dumps({"scheduled_at": run.isoformat()}),
            skip_if_busy=self._settings.overlap == "skip",
        )
        try:
            event.maybe_handled = await predates_restore(self._database, self._armed, run.timestamp())
            admission = (await self._armed.offer(event)).admission
        except rpc.AWAY as error:
            return why_not_taken(error)
        self._overlaps += admission == intake_pb2.ADMISSION_BUSY
        return REFUSALS.get(admission)

    async def _remember(self) -> None:
        await self._note.write(rule=self._rule, until=self._counted_until.timestamp(), missed=self._missed)

    def _report(self, refusal: str | None) -> None:
        upcoming = self.schedule.next_run(self._counted_until)
        sentences = [f"Next run: {upcoming.isoformat()}."]
        if refusal and self.unstarted:
            sentences.insert(0, f"{refusal} The run of {self.unstarted.isoformat()} is waiting.")
        if self._missed:
            sentences.append(f"Missed while Relay was stopped, asleep or full: {self._missed:,}.")
        if self._overlaps:
            sentences.append(f"Skipped because an earlier job was unfinished: {self._overlaps:,}.")
        self._armed.report(
            "waiting" if refusal else "armed",
            " ".join(sentences),
            next_run_at=upcoming.timestamp(),
            missed=min(self._missed, 2**31 - 1),
        )


def _now() -> datetime:
    return datetime.fromtimestamp(clock.now(), UTC)
