"""Blocking calls that may never return, such as one into a dead share."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def detached(call: Callable[[], T], on_abandon: Callable[[T], object] = lambda result: None) -> T:
    """Runs it on a thread of its own, where it can neither fill a pool nor keep the process from ending.

    If the caller is cancelled meanwhile, `on_abandon` is given the result, off the event loop.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    def tidy_up() -> None:
        if outcome.exception() is None:
            on_abandon(outcome.result())

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        threading.Thread(target=tidy_up, daemon=True).start()
        raise
