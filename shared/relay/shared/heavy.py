"""Keeps long computations off the event loop, at no cost to the short ones.

A function is first tried on the loop. If it takes more than a few milliseconds, or meets a large value, it
is broken off and run again in a thread. So it must be safe to repeat, and must call `checkpoint` now and
then, as expressions and `jsontext` do. A thread does not help with one long call into C, which keeps the
interpreter's lock: such calls are cut into slices.
"""

import asyncio
import contextvars
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from relay.shared.threads import start_thread

T = TypeVar("T")
BRIEF_SECONDS = 0.005
# The loop waits this long for the interpreter's lock after each system call. Python's own 5 ms would add
# up to a second for one request.
_SWITCH_SECONDS = 0.0002
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()


class TooHeavy(Exception):
    """The function must be run again off the event loop."""


class _Abandoned(Exception):
    """The caller has been cancelled."""


class _Attempt:
    __slots__ = ("abandoned", "deadline", "seconds")

    def __init__(self, seconds: float | None) -> None:
        # Processor time, counted from the first checkpoint. None off the loop.
        self.seconds = seconds
        self.deadline: float | None = None
        self.abandoned = False


_ATTEMPT: contextvars.ContextVar[_Attempt | None] = contextvars.ContextVar("heavy_attempt", default=None)


def briefly(function: Callable[[], T], seconds: float = BRIEF_SECONDS) -> T:
    """Runs the function here, or raises TooHeavy."""
    token = _ATTEMPT.set(_Attempt(seconds))
    try:
        return function()
    finally:
        _ATTEMPT.reset(token)


async def run(function: Callable[[], T], key: str = "", seconds: float = BRIEF_SECONDS) -> T:
    """Runs a function that reads, writes or measures values: here if that is brief, or else in VALUES."""
    try:
        return briefly(function, seconds)
    except TooHeavy:
        pass
    return await VALUES.run(function, key)


def checkpoint() -> float | None:
    """Breaks off a function that is too slow for the loop, or no longer wanted.

    Returns the seconds that it has left on the loop, or None if it is not being tried there.
    """
    if (attempt := _ATTEMPT.get()) is None:
        return None
    if attempt.seconds is None:
        if attempt.abandoned:
            raise _Abandoned
        return None
    now = time.thread_time()
    if attempt.deadline is None:
        attempt.deadline = now + attempt.seconds
    if now >= attempt.deadline:
        raise TooHeavy
    return attempt.deadline - now


def on_loop() -> bool:
    """Whether the caller is being tried on the event loop."""
    attempt = _ATTEMPT.get()
    return attempt is not None and attempt.seconds is not None


def leave_loop() -> None:
    """Call it before work that is known to be long."""
    if on_loop():
        raise TooHeavy


@contextmanager
def uncounted() -> Iterator[None]:
    """For short work that is done once in a process's life, such as compiling an expression."""
    began = time.thread_time()
    try:
        yield
    finally:
        if (attempt := _ATTEMPT.get()) and attempt.deadline is not None:
            attempt.deadline += time.thread_time() - began


class Worker:
    """Runs one function at a time in a thread. A second thread would only compete for the same lock.

    Keys take turns, so one workflow's backlog does not hold up another's single function.
    """

    def __init__(self) -> None:
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, _Queue] = WeakKeyDictionary()

    async def run(self, function: Callable[[], T], key: str = "") -> T:
        """Cancelling returns at once, and the function stops at its next checkpoint."""
        queue = self._queues.setdefault(asyncio.get_running_loop(), _Queue())
        await queue.enter(key)
        attempt, context = _Attempt(None), contextvars.copy_context()
        context.run(_ATTEMPT.set, attempt)
        try:
            running = start_thread(lambda: context.run(_sharing_the_lock, function))
        except BaseException:
            queue.leave()
            raise
        running.add_done_callback(lambda _: queue.leave())
        try:
            return await asyncio.shield(running)
        finally:
            attempt.abandoned = True


async def take_turns(key: str = "") -> None:
    """For callers that compute on the loop again and again: lets one go on for each pass of the loop."""
    queue = _TURNS.setdefault(asyncio.get_running_loop(), _Queue())
    await queue.enter(key)
    try:
        await asyncio.sleep(0)
    finally:
        queue.leave()


class _Queue:
    def __init__(self) -> None:
        self._running: str | None = None
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def enter(self, key: str) -> None:
        if self._running is None:
            self._running = key
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        last, self._running = self._running, None
        if last in self._waiting:
            self._waiting[last] = self._waiting.pop(last)
        while self._waiting and self._running is None:
            key, turns = next(iter(self._waiting.items()))
            turn = turns.popleft()
            if not turns:
                del self._waiting[key]
            if not turn.cancelled():
                self._running = key
                turn.set_result(None)


_TURNS: WeakKeyDictionary[asyncio.AbstractEventLoop, _Queue] = WeakKeyDictionary()
_busy: list[object] = []


def _sharing_the_lock(function: Callable[[], T]) -> T:
    _busy.append(function)
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        return function()
    finally:
        _busy.remove(function)
        sys.setswitchinterval(_SWITCH_SECONDS if _busy else _USUAL_SWITCH_SECONDS)


# Apart, so that a job with a large value does not wait behind expressions that run into their time limit.
EXPRESSIONS = Worker()
VALUES = Worker()
