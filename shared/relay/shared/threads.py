"""Threads for calls that can take hours. Calls on files go through `relay.shared.files.access` instead.

The event loop's own pool is small, so a few such calls would starve it, and it is joined at exit.
"""

import asyncio
import concurrent.futures
import importlib
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def start_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    return awaitable(run_in_daemon(function, "blocking"))


def run_in_daemon(function: Callable[[], T], name: str) -> concurrent.futures.Future[T]:
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


def awaitable(outcome: concurrent.futures.Future[T]) -> asyncio.Future[T]:
    future = asyncio.wrap_future(outcome)
    # A caller that has been cancelled no longer wants the error.
    future.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    return future


async def load(module: str) -> None:
    """Imports a library that takes long enough to hold up the event loop. Call it before each use."""
    await start_thread(lambda: importlib.import_module(module))
