import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog
from sqlalchemy import Connection, Engine
from sqlalchemy import Row as ResultRow

from relay.shared.errors import Unavailable

T = TypeVar("T")
Tx = Connection
Row = ResultRow[*tuple[Any, ...]]
Callback = Callable[[], object]
log = structlog.get_logger()


class Database(ABC):
    """Runs plain functions of a transaction, in threads.

    A function may be run more than once (after a deadlock, say), so it changes nothing but the database;
    other consequences go through `after_commit`. Both calls raise Unavailable when the database is full
    or away. A write that raised it may still have been committed: read back by key, or write again.
    """

    engine: Engine

    @property
    def shared(self) -> bool:
        """Whether other processes may be using it too."""
        return self.engine.dialect.name == "postgresql"

    @abstractmethod
    async def write(self, work: Callable[[Tx], T]) -> T:
        """Returns once the commit is on disk. It goes ahead even if the caller is cancelled."""

    @abstractmethod
    async def read(self, work: Callable[[Tx], T]) -> T: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def write_patiently(self, work: Callable[[Tx], T]) -> T:
        """Sits out a full disk or a lost database. The work must be harmless to commit twice."""
        return await _patiently(self.write, work)

    async def read_patiently(self, work: Callable[[Tx], T]) -> T:
        """Sits out a lost database."""
        return await _patiently(self.read, work)

    @staticmethod
    def after_commit(tx: Tx, callback: Callback) -> None:
        """Calls back on the event loop once this transaction has been committed."""
        tx.info["after_commit"].append(callback)


async def _patiently(run: Callable[[Callable[[Tx], T]], Awaitable[T]], work: Callable[[Tx], T]) -> T:
    pause = 0.05
    while True:
        try:
            return await run(work)
        except Unavailable as error:
            if pause < 1:
                log.warning("Waiting for the database", cause=str(error))
            await asyncio.sleep(pause)
            pause = min(pause * 4, 1)


def run_collecting(tx: Tx, work: Callable[[Tx], T]) -> tuple[T, list[Callback]]:
    callbacks: list[Callback] = []
    tx.info["after_commit"] = callbacks
    return work(tx), callbacks


def settle(
    future: asyncio.Future[Any], result: object, callbacks: list[Callback], error: BaseException | None
) -> None:
    for callback in callbacks:
        future.get_loop().call_soon(callback)
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
