"""A service's background work. A loop that raises is logged and started again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import structlog
from prometheus_client import Counter

from relay.shared import clock, rpc
from relay.shared.peers import PeerError

log = structlog.get_logger()
FAILURES = Counter("relay_loop_failures", "Times that a background loop has raised.", ["loop"])
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 30
_QUIET_SECONDS = 300

Item = TypeVar("Item")
Work = Callable[[], Awaitable[object]]


class Setbacks:
    """One loop's failures: it logs them without flooding the log, and says how long to pause."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pause = 0.0
        self._failed_at = 0.0
        self._logged_at: dict[type[BaseException], float] = {}
        self._unlogged = 0

    def note(self, error: BaseException) -> float:
        """Returns the pause, which doubles while failures follow each other. Each kind is logged at once."""
        now = time.monotonic()
        if now - self._failed_at > 2 * _LONGEST_PAUSE_SECONDS:
            self._pause = 0
        self._failed_at = now
        self._pause = min(self._pause * 2 or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._unlogged += 1
        FAILURES.labels(self._name).inc()
        if (logged_at := self._logged_at.get(type(error))) is None or now - logged_at > _QUIET_SECONDS:
            log.error(
                "A background loop failed, and starts again",
                loop=self._name,
                failures=self._unlogged,
                exc_info=error,
            )
            self._logged_at[type(error)], self._unlogged = now, 0
        return self._pause

    def recovered(self) -> None:
        self._pause = 0


class Loops:
    def __init__(self) -> None:
        self.on_death: Callable[[str], object] = lambda name: None
        self._tasks: set[asyncio.Task[Any]] = set()

    def keep(self, name: str, loop: Work) -> asyncio.Task[Any]:
        """Runs until it returns or the service stops, and is started again whenever it raises."""

        async def keep() -> None:
            setbacks = Setbacks(name)
            while error := await _failure_of(loop):
                await clock.sleep(setbacks.note(error))

        return self.start(name, keep())

    def every(
        self,
        seconds: float,
        name: str,
        work: Work,
        sooner: asyncio.Event | None = None,
        *,
        back_off: bool = True,
    ) -> asyncio.Task[Any]:
        """Runs now and after each pause, and sits out a database or peer that is away.

        With `sooner`, that event ends the pause, and the pause runs on Relay's clock.
        """

        async def loop() -> None:
            setbacks = Setbacks(name)
            while True:
                if (error := await _failure_of(work)) is None:
                    setbacks.recovered()
                elif rpc.is_outage(error) or isinstance(error, PeerError):
                    log.debug("Will try again", loop=name, cause=rpc.report(error))
                elif (pause := setbacks.note(error)) and back_off:
                    await clock.sleep(pause)
                await (clock.wait(sooner, seconds) if sooner else asyncio.sleep(seconds))

        return self.start(name, loop())

    def start(self, name: str, once: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """For what cannot be started again, such as a listener. If it raises, health checks fail."""
        task = asyncio.create_task(once, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background loop died", loop=task.get_name(), exc_info=error)
            self.on_death(task.get_name())


async def each_of(items: Iterable[Item], work: Callable[[Item], Awaitable[object]]) -> None:
    """Works on every item in turn, and only then raises the first failure. An outage ends it at once."""
    first: Exception | None = None
    for item in items:
        try:
            await work(item)
        except Exception as error:
            if rpc.is_outage(error):
                raise
            first = first or error
    if first:
        raise first


async def _failure_of(work: Work) -> BaseException | None:
    async def run() -> None:
        await work()

    task = asyncio.current_task()
    try:
        # In a task of its own, since a TaskGroup whose child fails can leave its task marked as cancelling.
        await asyncio.create_task(run(), name=task.get_name() if task else None)
    # gRPC raises CancelledError for a call that was cancelled, though nobody has cancelled this task.
    except (Exception, asyncio.CancelledError) as error:
        if task and task.cancelling():
            raise asyncio.CancelledError from error
        return error
    return None
