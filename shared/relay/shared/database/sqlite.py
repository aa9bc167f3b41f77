"""SQLite: one writer gathers the waiting transactions into one synced commit."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from relay.shared.database.base import Callback, Database, T, Tx, run_collecting, settle
from relay.shared.database.statements import sqlite_driver
from relay.shared.errors import Unavailable

_READERS = 4
_MOST_PER_COMMIT = 256
_AWAY = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    # On macOS a plain fsync stops at the drive's cache.
    "fullfsync=ON",
    "journal_size_limit=16777216",
    "busy_timeout=10000",
    "temp_store=MEMORY",
)


def sqlite_engine(path: Path) -> Engine:
    # AUTOCOMMIT leaves BEGIN to Relay: the driver's own would not cover savepoints or migrations.
    engine = create_engine(
        URL.create("sqlite", database=str(path)), isolation_level="AUTOCOMMIT", pool_size=_READERS + 1
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


@dataclass(slots=True)
class _Write:
    work: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    result: object = None
    callbacks: list[Callback] = field(default_factory=list)
    error: BaseException | None = None


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        self.engine = sqlite_engine(path)
        self._loop = asyncio.get_running_loop()
        self._waiting: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._closed = False
        self._readers = ThreadPoolExecutor(_READERS, "database-read")
        self._writer = threading.Thread(target=self._write_until_closed, name="database-write", daemon=True)
        self._writer.start()

    async def write(self, work: Callable[[Tx], T]) -> T:
        self._require_open()
        future: asyncio.Future[T] = self._loop.create_future()
        self._waiting.put(_Write(work, future))
        return await future

    async def read(self, work: Callable[[Tx], T]) -> T:
        self._require_open()
        return await self._loop.run_in_executor(self._readers, self._read, work)

    async def close(self) -> None:
        self._closed = True
        self._waiting.put(None)
        await asyncio.to_thread(self._writer.join)
        await asyncio.to_thread(self._readers.shutdown)
        self.engine.dispose()

    def _require_open(self) -> None:
        if self._closed:
            raise Unavailable("Relay is stopping.")

    def _read(self, work: Callable[[Tx], T]) -> T:
        try:
            with self.engine.connect() as tx:
                # One snapshot for all its statements; returning the connection ends it.
                sqlite_driver(tx).execute("BEGIN")
                return work(tx)
        except (DBAPIError, sqlite3.Error) as error:
            if away := _as_unavailable(error):
                raise away from error
            raise

    def _write_until_closed(self) -> None:
        tx: Tx | None = None
        while first := self._waiting.get():
            batch = [first]
            try:
                tx = tx or self.engine.connect()
                self._commit(tx, batch)
            except Exception as error:
                for write in batch:
                    write.callbacks, write.error = [], _as_unavailable(error) or error
                # Kept if it can be: on a full disk no connection could be opened again, even to read.
                if tx and not _rolled_back(tx):
                    tx.invalidate()
                    tx.close()
                    tx = None
            self._loop.call_soon_threadsafe(_settle_all, batch)
        if tx:
            tx.close()

    def _commit(self, tx: Tx, batch: list[_Write]) -> None:
        """Runs the batch, which grows by whatever arrives meanwhile."""
        driver = sqlite_driver(tx)
        driver.execute("BEGIN IMMEDIATE")
        for write in batch:
            driver.execute("SAVEPOINT one")
            try:
                write.result, write.callbacks = run_collecting(tx, write.work)
            except Exception as error:
                if _as_unavailable(error):
                    raise
                write.error = error
                driver.execute("ROLLBACK TO one")
            driver.execute("RELEASE one")
            if len(batch) < _MOST_PER_COMMIT and not self._closed and not self._waiting.empty():
                if arrived := self._waiting.get():
                    batch.append(arrived)
                else:
                    self._waiting.put(None)
        driver.execute("COMMIT")


def _rolled_back(tx: Tx) -> bool:
    try:
        sqlite_driver(tx).rollback()
    except (SQLAlchemyError, sqlite3.Error):
        return False
    return True


def _settle_all(batch: list[_Write]) -> None:
    for write in batch:
        settle(write.future, write.result, write.callbacks, write.error)


def _as_unavailable(error: BaseException) -> Unavailable | None:
    cause = error.orig if isinstance(error, DBAPIError) else error
    if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _AWAY:
        return Unavailable(f"Relay cannot use its database: {cause}.")
    return None
