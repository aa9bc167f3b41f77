"""The time that Relay's waits and windows run on. Tests move it rather than sleep through it."""

import asyncio
import time
from datetime import UTC, datetime

_offset = 0.0
_sleepers: set[asyncio.Future[None]] = set()


def now() -> float:
    """Seconds since the epoch."""
    return time.time() + _offset


def monotonic() -> float:
    return time.monotonic() + _offset


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


async def sleep(seconds: float) -> None:
    loop = asyncio.get_running_loop()
    deadline = monotonic() + seconds
    while (left := deadline - monotonic()) > 0:
        alarm = loop.create_future()
        # The loop's timers count whole milliseconds; a shorter one would spin.
        timer = loop.call_later(max(left, 0.001), _ring, alarm)
        _sleepers.add(alarm)
        try:
            await alarm
        finally:
            _sleepers.discard(alarm)
            timer.cancel()


async def wait(event: asyncio.Event, seconds: float) -> None:
    """Waits for the event or the time, whichever comes first, and clears the event."""

    async def time_out() -> None:
        await sleep(seconds)
        event.set()

    timer = asyncio.create_task(time_out())
    try:
        await event.wait()
    finally:
        timer.cancel()
    event.clear()


def advance(seconds: float) -> None:
    """Moves this process's clock. Call it on the event loop."""
    global _offset
    _offset += seconds
    for alarm in list(_sleepers):
        _ring(alarm)


def _ring(alarm: asyncio.Future[None]) -> None:
    if not alarm.done():
        alarm.set_result(None)
