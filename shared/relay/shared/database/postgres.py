"""PostgreSQL: ordinary pooled transactions, retried after a deadlock or a broken connection."""

import asyncio
import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import psycopg
from psycopg import IsolationLevel
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DeadlockDetected, IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError

from relay.shared.database.base import Callback, Database, T, Tx, run_collecting, settle
from relay.shared.errors import Invalid, Unavailable

_CONNECTIONS = 6
_TRIES = 8
_ROWS_AT_ONCE = 500
_LONGEST_IDLE_SECONDS = 5
AWAY = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    IdleInTransactionSessionTimeout,
    ReadOnlySqlTransaction,
)


def connection_info(url: str, lease_seconds: float) -> str:
    try:
        given = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://", 1))
    except psycopg.ProgrammingError:
        raise Invalid("RELAY_DATABASE_URL should read postgresql://user:password@host/database.") from None
    # A frozen process must let go of its locks before those who wait for them lose their own leases.
    idle = int(min(lease_seconds, _LONGEST_IDLE_SECONDS) * 1000)
    options = f"-c idle_in_transaction_session_timeout={idle} -c synchronous_commit=on"
    # Without this, a trigger on the jobs table takes the session for an executor of job format 1.
    options += " -c relay.checks_job_format=on"
    defaults = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
    return make_conninfo("", **defaults | given | {"options": f"{options} {given.get('options', '')}"})


class _Cursor(psycopg.Cursor[Any]):
    def executemany(self, query: Any, params_seq: Iterable[Any], *, returning: bool = False) -> None:
        """Sends whole messages, not a pipeline.

        No timeout of PostgreSQL's runs in the middle of a pipeline, so a process that froze there would
        keep its locks, and with them its jobs, until it woke.
        """
        rows, count = iter(params_seq), 0
        with psycopg.ClientCursor(self.connection) as speller:
            while statements := [speller.mogrify(query, row) for row in islice(rows, _ROWS_AT_ONCE)]:
                self.execute(";".join(statements), prepare=False)
                count += sum(result.rowcount for result in self.results())
        self._rowcount = count


def postgres_engine(info: str) -> Engine:
    return create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(info, cursor_factory=_Cursor),
        pool_size=_CONNECTIONS,
    )


class PostgresDatabase(Database):
    def __init__(self, info: str) -> None:
        self.connection_info = info
        self.engine = postgres_engine(info)
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "database")

    async def write(self, work: Callable[[Tx], T]) -> T:
        return await self._run(work, IsolationLevel.READ_COMMITTED)

    async def read(self, work: Callable[[Tx], T]) -> T:
        # One snapshot for all its statements, as on SQLite.
        return await self._run(work, IsolationLevel.REPEATABLE_READ)

    async def close(self) -> None:
        self._closed = True
        await asyncio.to_thread(self._threads.shutdown)
        self.engine.dispose()

    async def _run(self, work: Callable[[Tx], T], isolation: IsolationLevel) -> T:
        if self._closed:
            raise Unavailable("Relay is stopping.")
        future: asyncio.Future[T] = self._loop.create_future()

        def run() -> None:
            try:
                result, callbacks = self._transact(work, isolation, _TRIES)
            except Exception as error:
                self._loop.call_soon_threadsafe(settle, future, None, [], error)
            else:
                self._loop.call_soon_threadsafe(settle, future, result, callbacks, None)

        self._threads.submit(run)
        return await future

    def _transact(
        self, work: Callable[[Tx], T], isolation: IsolationLevel, tries: int
    ) -> tuple[T, list[Callback]]:
        working = False
        try:
            with self.engine.begin() as tx:
                driver: Any = tx.connection.driver_connection
                if driver.isolation_level != isolation:
                    driver.isolation_level = isolation
                working = True
                outcome = run_collecting(tx, work)
                working = False
                return outcome
        except (DBAPIError, psycopg.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            # A pooled connection that an earlier restart broke shows it only now. No commit was asked for.
            if tries > 1 and (isinstance(cause, DeadlockDetected) or (working and driver.closed)):
                time.sleep(random.uniform(0, 0.05))
                return self._transact(work, isolation, tries - 1)
            if isinstance(cause, ReadOnlySqlTransaction):
                # After a failover the address leads to the new primary, but these connections do not.
                self.engine.dispose()
            if isinstance(cause, AWAY):
                # Without the server's address, since callers who have not signed in are told too.
                reason = str(cause).partition("\n")[0].rpartition(" failed: ")[2].rstrip(".")
                raise Unavailable(f"Relay cannot use its database: {reason}.") from error
            raise
