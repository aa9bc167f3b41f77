"""A step's waits between tries. Short ones are sleeps; long ones park the job, and the step runs again."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from relay.shared import clock, jsontext
from relay.shared.errors import StepWaits
from relay.shared.ledger import SendKey
from relay.shared.steps.run import StepRun

# The most that one run of a step sleeps, in all.
LONGEST_SLEEP_SECONDS = 3.0
# A step whose timeout will end its wait comes back this much sooner, so that it can tidy up as it stops.
_BEFORE_TIMEOUT_SECONDS = 1.0


@dataclass
class Tally:
    """How far recovery has come in one round of a step. Moments are in seconds since the epoch."""

    # Tries that used none of the resends.
    uncounted: int = 0
    # The end of the retry window.
    deadline: float | None = None
    # Since when the step has been waiting for something that does not use up the window.
    stopped_at: float | None = None
    # The request that last found the other side unwell, until it is answered.
    ailing: str = ""
    # The writes whose answers history has shown.
    written: list[str] = field(default_factory=list)
    # What the step will have used of its timeout at `until`.
    spent: float = 0
    # The wait that it is in.
    reason: str = ""
    message: str = ""
    until: float = 0
    # What is left of that wait at `until`.
    owed: float = 0
    has_progress: bool = False


class Backoff:
    def __init__(self, step: StepRun) -> None:
        self.tally = Tally()
        # An earlier run of the step left the tally.
        self.resumed = False
        # Of the credentials that the step has opened. Progress made with other values is not trusted.
        self.revisions: set[str] = set()
        # The step holds this. A cycle would keep all of its values until the collector comes by.
        self._step: StepRun = weakref.proxy(step)
        self._began = clock.monotonic()
        self._slept = 0.0
        self._stored = False
        self._parked = False
        self._progress: dict[str, Any] = {}
        self._snapshots: dict[str, Callable[[], Any]] = {}
        self._reasons_to_stay: list[Callable[[], object]] = []
        self._storing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def run(self, first: bool) -> AsyncIterator[float]:
        """Goes around one run of the step, and gives the seconds that earlier runs used of its timeout."""
        if not first and (stored := await self._step.recall(self._name("backoff"))):
            # A newer replica may keep more.
            await self._resume(Tally(**{f.name: stored[f.name] for f in fields(Tally) if f.name in stored}))
        try:
            yield self.tally.spent
        except StepWaits:
            # It waits for something else now, such as a seat, a storage or an archive.
            if self._stored and not self._parked:
                self.tally.stopped_at = clock.now()
                await self._store()
            raise
        finally:
            self._snapshots.clear()
            if self._storing:
                self._storing.cancel()

    def keep(self, name: str, snapshot: Callable[[], Any]) -> Any:
        """If the job parks, `snapshot()` is stored as JSON, unless empty. Returns the last one, or None."""
        key = jsontext.digest(name, sorted(self.revisions))
        self._snapshots[key] = snapshot
        return self._progress.pop(key, None)

    @contextmanager
    def staying(self, needed: Callable[[], object] = lambda: True) -> Iterator[None]:
        """In here a wait of any length is a sleep, if `needed()` is true at the time."""
        self._reasons_to_stay.append(needed)
        try:
            yield
        finally:
            self._reasons_to_stay.remove(needed)

    @property
    def may_park(self) -> bool:
        return not any(needed() for needed in self._reasons_to_stay)

    async def wait_to_retry(self, what: str, result: str, seconds: float, resent: int) -> None:
        """Records the attempt and waits. The tally is stored first, so a crash cuts nothing short."""
        message = f"{result} Trying again at {clock.iso(clock.now() + seconds)}."
        # The count has a row of its own, which the first release reads and writes too.
        also = {self._name("resends"): resent}
        if self.may_park and self._slept + seconds > LONGEST_SLEEP_SECONDS:
            parked = await self._park("backoff", message, seconds, also)
            # The executor counts a parked job's wait itself, and would add `retry_in` to that.
            attempt = {"at": clock.now(), "what": what, "result": result, "retry_in": 0}
            self._step.report({"kind": "attempt", **attempt, "parked_for": seconds})
            raise parked
        await self._store("backoff", message, seconds, also)
        self._step.attempt(what, result, seconds)
        self._slept += seconds
        await clock.sleep(seconds)

    async def stand_by(self, message: str, seconds: float) -> None:
        """Waits for a turn, which is no fault and does not use up the window. It parks if it may."""
        if not self.may_park:
            await clock.sleep(seconds)
            return
        self.tally.stopped_at = clock.now()
        raise await self._park("service", message, seconds)

    async def finish_waiting(self) -> None:
        """Call before each try."""
        if owed := self.tally.owed:
            self.tally.owed = 0
            await clock.sleep(owed)

    async def resends(self) -> int:
        return await self._step.recall(self._name("resends")) or 0

    def forget_deadline(self) -> None:
        """A transfer is moving again, so an old fault's deadline must not meet it after a crash."""
        if self._stored and not self._storing:
            self._storing = asyncio.create_task(self._write(asdict(self.tally) | {"deadline": None}, {}))

    async def _resume(self, tally: Tally) -> None:
        # Any signal wakes a parked job. The last moments are slept, as the executor's clock may be ahead.
        if (early := tally.until - clock.now()) > LONGEST_SLEEP_SECONDS:
            raise StepWaits(tally.reason, tally.message, until=tally.until)
        await clock.sleep(early)
        if tally.deadline is not None and tally.stopped_at is not None:
            tally.deadline += clock.now() - tally.stopped_at
        tally.stopped_at = None
        if tally.has_progress:
            self._progress = await self._step.recall(self._name("progress")) or {}
        self.tally, self.resumed, self._stored, self._began = tally, True, True, clock.monotonic()

    async def _park(
        self, reason: str, message: str, seconds: float, also: dict[str, Any] | None = None
    ) -> StepWaits:
        also = dict(also or {})
        if taken := {key: made for key, snapshot in self._snapshots.items() if (made := snapshot())}:
            also[self._name("progress")] = self._progress | taken
            self.tally.has_progress = True
        until = await self._store(reason, message, seconds, also)
        self._parked = True
        return StepWaits(reason, message, until=until)

    async def _store(
        self, reason: str = "", message: str = "", seconds: float = 0, also: dict[str, Any] | None = None
    ) -> float:
        """Returns the moment at which the step is to be run again, should it park or die."""
        spent, away = self.tally.spent + clock.monotonic() - self._began, seconds
        if (timeout := self._step.context.timeout) and spent + seconds > timeout:
            away = max(timeout - spent - _BEFORE_TIMEOUT_SECONDS, 0)
        until = clock.now() + away
        wait = {"reason": reason, "message": message, "until": until, "owed": seconds - away}
        if self._storing:
            await self._storing
            self._storing = None
        await self._write(asdict(self.tally) | wait | {"spent": spent + away}, also or {})
        self._stored = True
        return until

    async def _write(self, tally: dict[str, Any], also: dict[str, Any]) -> None:
        step, values = self._step, also | {self._name("backoff"): tally}
        await step.ledger.remember_all(
            {SendKey(step.job_id, step.visit, name): value for name, value in values.items()}
        )

    def _name(self, name: str) -> str:
        return f"{name}:{self._step.round}"
