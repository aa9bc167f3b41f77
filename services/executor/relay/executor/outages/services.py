"""Each host's or credential's share of this executor's places, and whether it answers.

A job takes a turn at a service before it calls it. The turns are counted here, in memory, so a job that gets
one at once costs the database nothing. One that does not waits in the service's line.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from relay.shared import clock

# A service may hold three times the places that calls leave free: 48 of 64, and 12 for a second one.
_SHARE = 3
# How long a job waits for a turn before it parks.
_PATIENCE_SECONDS = 2
# While turns are shorter than this, parking would cost more than waiting.
_BRISK_SECONDS = 1
# A service is down after so many failures in a row, or one time-out, and so long with no answer.
_DOWN_FAILURES, _DOWN_SECONDS = 5, 10
_TRIALS_EACH_SECOND = 5
# A trial at a silent service keeps the next one back for this long. It may be reading a large file first.
_LONGEST_TRIAL_SECONDS = 60
LONG_OUTAGE_SECONDS = 30


@dataclass(eq=False)
class Service:
    # When each job took its turn.
    turns: dict[str, float] = field(default_factory=dict)
    # The jobs that wait for a turn in memory, oldest first.
    waiting: dict[str, asyncio.Future[None]] = field(default_factory=dict)
    # Jobs are parked in its line.
    has_line: bool = False
    brisk_until: float = 0
    # The latest answer or progress, or when its first turn was taken.
    heard_at: float = 0
    well_at: float = 0
    trials: int = _TRIALS_EACH_SECOND
    # When its line was last searched for workflows that have not tried it.
    searched_at: float = -math.inf
    # When it was last seen on the attention list.
    seen_listed_at: float = -math.inf

    # Since its latest answer:
    failures: int = 0
    # When a call first timed out, if none has failed in another way since.
    silent_at: float | None = None
    failing_since: float = 0
    failed_at: float = 0
    fault: str = ""
    # The workflows that have had a turn. Any other may need an address that works, so it gets a trial.
    tried: set[str] = field(default_factory=set)

    @property
    def down(self) -> bool:
        many = self.failures >= (_DOWN_FAILURES if self.silent_at is None else 1)
        return many and self.failed_at - self.failing_since >= _DOWN_SECONDS

    def answered(self) -> None:
        self.heard_at = self.well_at = clock.monotonic()
        self.failures, self.silent_at = 0, None
        self.tried.clear()

    def progressed(self) -> None:
        """Part of a transfer has moved, which a server that then fails it may allow as well."""
        self.heard_at = clock.monotonic()
        if not self.failures:
            self.well_at = self.heard_at

    def failed(self, job_id: str, fault: str, silent: bool) -> None:
        self.failed_at = now = clock.monotonic()
        if not self.failures:
            self.failing_since = max(self.turns.get(job_id, now), self.heard_at) if silent else now
        self.failures += 1
        self.silent_at = (self.silent_at or now) if silent else None
        self.fault = fault

    def problem(self) -> str:
        """Blank unless its outage is long."""
        failing = self.failures > 1 and self.failed_at - self.failing_since >= LONG_OUTAGE_SECONDS
        stuck = self.has_line and self.turns and clock.monotonic() - self.heard_at >= LONG_OUTAGE_SECONDS
        if not (failing or stuck):
            return ""
        return f"keeps failing. {self.fault}" if self.failures else "is not answering."


class Services:
    def __init__(self, places: Callable[[], int]) -> None:
        self.by_line: dict[str, Service] = {}
        # Set when there may be room for a job that is parked.
        self.freed = asyncio.Event()
        self._places = places
        self._taken = 0

    def at(self, line: str) -> Service:
        if (service := self.by_line.get(line)) is None:
            service = self.by_line[line] = Service()
        return service

    async def take_turn(self, line: str, job_id: str, workflow: str, *, called: bool) -> bool:
        """False if the job must park. One that was `called` from the line may pass those who are in it."""
        service = self.at(line)
        if job_id in service.turns:
            return True
        patient = self._is_brisk(service) or not (service.has_line or service.down)
        is_next = (called or patient or not service.has_line) and not service.waiting
        untried = service.down and workflow not in service.tried
        if self._unused(service) if untried else is_next and self._free(service):
            self._give(service, job_id)
        elif patient:
            await self._wait_for_turn(service, job_id)
        if job_id not in service.turns:
            service.has_line = True
            return False
        service.tried.add(workflow)
        return True

    def end_turn(self, line: str, job_id: str) -> None:
        service = self.by_line.get(line)
        if service is None or job_id not in service.turns:
            return
        now = clock.monotonic()
        service.brisk_until = now + _BRISK_SECONDS if now - service.turns.pop(job_id) < _BRISK_SECONDS else 0
        self._taken -= 1
        while service.waiting and self._free(service):
            first = next(iter(service.waiting))
            self._give(service, first)
            service.waiting.pop(first).set_result(None)
        if service.has_line:
            self.freed.set()

    def room(self, line: str) -> int:
        """How many jobs may be called from the line."""
        service = self.at(line)
        return self._share(service) if self._is_brisk(service) else self._free(service)

    def new_second(self) -> None:
        for service in self.by_line.values():
            service.trials = _TRIALS_EACH_SECOND
        self.freed.set()

    async def _wait_for_turn(self, service: Service, job_id: str) -> None:
        # A job's parallel steps wait for one turn.
        given = service.waiting.setdefault(job_id, asyncio.get_running_loop().create_future())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await asyncio.shield(given)
        finally:
            if service.waiting.get(job_id) is given:
                service.waiting.pop(job_id).set_result(None)

    def _give(self, service: Service, job_id: str) -> None:
        now = clock.monotonic()
        if not service.turns and not service.failures:
            service.heard_at = now
        service.turns[job_id] = now
        service.trials = max(service.trials - service.down, 0)
        self._taken += 1

    def _share(self, service: Service) -> int:
        left_by_others = self._places() - self._taken + len(service.turns)
        return max(left_by_others * _SHARE // (_SHARE + 1), 1)

    def _unused(self, service: Service) -> int:
        return max(self._share(service) - len(service.turns), 0)

    def _free(self, service: Service) -> int:
        free = self._unused(service)
        if not service.down:
            return free
        # Each write that is sent into silence has an unknown outcome, so one goes at a time.
        if service.silent_at is not None:
            since = max(service.silent_at, clock.monotonic() - _LONGEST_TRIAL_SECONDS)
            free = 0 if any(taken >= since for taken in service.turns.values()) else min(free, 1)
        return min(free, service.trials)

    @staticmethod
    def _is_brisk(service: Service) -> bool:
        return not service.down and clock.monotonic() < service.brisk_until
