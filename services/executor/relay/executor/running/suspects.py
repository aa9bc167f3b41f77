"""Gives each job that has been at two deaths a turn to run alone, so that a third death shows the culprit.

Other jobs are held back only briefly, and none is ever interrupted. A suspect that cannot be had alone in
that time runs beside them. A death then fails nobody, but puts the suspect that began last first in line,
and lengthens the next turns.
"""

import asyncio
from collections.abc import Callable
from typing import Protocol

from sqlalchemy import select

from relay.executor.jobs import deaths as counts
from relay.executor.jobs.deaths import ALONE_AFTER, Suspect
from relay.executor.parts import Parts
from relay.executor.tables import deaths, executors, jobs
from relay.shared import clock
from relay.shared.database import Tx

# How long running jobs get to end, so that a suspect can be alone.
_QUIET_SECONDS = 2
# How long new jobs are held back, for all the suspects together. It grows with the deaths.
_SHORTEST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 10, 600
# After a hold, other jobs have the executor for this many times as long.
_REST_PER_HOLD = 4
# The pause between suspects that are not alone, and how much each further death lengthens it.
_FIRST_GAP_SECONDS, _GAP_GROWTH = 0.25, 8
_LOOK_SECONDS = 0.1


class Runner(Protocol):
    """What this needs of the engine."""

    @property
    def busy(self) -> bool: ...

    @property
    def takes_jobs(self) -> bool: ...

    def hold(self, holding: bool) -> None: ...

    def run_suspect(self, job_id: str, alone: bool) -> asyncio.Future[None]: ...

    def end_turn(self, job_id: str) -> None: ...


class Suspects:
    def __init__(self, parts: Parts, runner: Runner) -> None:
        self.found = asyncio.Event()
        # Set once the deaths from before this start have been counted.
        self.swept = asyncio.Event()
        self._parts = parts
        self._database = parts.database
        self._runner = runner
        self._starting = True
        self._held_until = self._rests_until = 0.0

    async def give_turns(self) -> None:
        """Returns when no suspect is waiting."""
        await self.swept.wait()
        began = None
        try:
            if self._starting and self._database.shared:
                await self._until_other_owners_are_known()
            self._starting = False
            while self._runner.takes_jobs and (suspect := await self._database.read(counts.next_suspect)):
                if began is None:
                    began = clock.monotonic()
                    self._held_until = began + (_hold_seconds(suspect) if began >= self._rests_until else 0)
                await self._give_turn(suspect)
        finally:
            self._runner.hold(False)
            if began is not None and (held := min(clock.monotonic(), self._held_until) - began) > 0:
                self._rests_until = clock.monotonic() + held * _REST_PER_HOLD
        if await self._database.read(counts.any_ended):
            await self._database.write(counts.forget_ended)

    async def _give_turn(self, suspect: Suspect) -> None:
        runner, dispatcher = self._runner, self._parts.dispatcher
        quiet_by = min(clock.monotonic() + _QUIET_SECONDS, self._held_until)
        await self._hold_while(lambda: runner.busy and clock.monotonic() < quiet_by)
        if not (alone := not runner.busy and clock.monotonic() < self._held_until):
            self._held_until = min(self._held_until, clock.monotonic())
        # Otherwise a long queue would take each place that comes free.
        await self._hold_while(lambda: dispatcher.running >= self._parts.configuration.settings.job_cap)
        if not runner.takes_jobs:
            return
        run = runner.run_suspect(suspect.job_id, alone)
        ends_at = max(clock.monotonic() + _gap_seconds(suspect), self._held_until if alone else 0)
        try:
            while not run.done() and clock.monotonic() < ends_at:
                runner.hold(clock.monotonic() < self._held_until)
                await asyncio.wait([run], timeout=_LOOK_SECONDS)
                if not await self._database.read(lambda tx: _is_still_there(tx, suspect.job_id)):
                    break
        finally:
            runner.end_turn(suspect.job_id)

    async def _hold_while(self, condition: Callable[[], bool]) -> None:
        while self._runner.takes_jobs and condition():
            self._runner.hold(True)
            await asyncio.sleep(_LOOK_SECONDS / 4)

    async def _until_other_owners_are_known(self) -> None:
        """This process may replace one that a job has just killed, whose lease has not run out yet.

        Jobs begun meanwhile would keep the culprit from being alone. An owner that lives renews its lease.
        """
        leases = (
            select(executors.c.id, executors.c.expires_at)
            .join(jobs, jobs.c.owner == executors.c.id)
            .join(deaths, deaths.c.job_id == jobs.c.id)
            .where(executors.c.id != self._parts.presence.id)
        )
        ends_at = clock.monotonic() + 2 * self._parts.config.lease_seconds
        silent = await self._database.read(lambda tx: set(tx.execute(leases)))
        while silent and clock.monotonic() < ends_at:
            await asyncio.sleep(_LOOK_SECONDS)
            silent &= await self._database.read(lambda tx: set(tx.execute(leases)))


def _is_still_there(tx: Tx, job_id: str) -> bool:
    job = tx.execute(select(jobs.c.id, jobs.c.state).where(jobs.c.id == job_id)).first()
    return job is not None and counts.count(tx, job) >= ALONE_AFTER


def _gap_seconds(suspect: Suspect) -> float:
    gap = _FIRST_GAP_SECONDS * _GAP_GROWTH ** max(suspect.deaths - ALONE_AFTER, 0)
    # If it killed its process, it did so within the time since it last began.
    return float(min(gap, 2 * max(clock.now() - suspect.began_at, 0), _LONGEST_HOLD_SECONDS))


def _hold_seconds(suspect: Suspect) -> float:
    return max(_SHORTEST_HOLD_SECONDS, _gap_seconds(suspect))
