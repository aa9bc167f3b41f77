"""PostgreSQL: ordinary pooled transactions, retried on deadlock."""

import asyncio
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DeadlockDetected, IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError

from relay.shared.database.base import Callback, Database, T, Tx, run_collecting, settle
from relay.shared.errors import Invalid, Unavailable

_CONNECTIONS = 6
_DEADLOCK_TRIES = 8
_AWAY = (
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
    # A frozen process must let go of its row locks by the time that its jobs are taken over.
    options = f"-c idle_in_transaction_session_timeout={int(lease_seconds * 1000)} -c synchronous_commit=on"
    defaults = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
    return make_conninfo("", **defaults | given | {"options": f"{options} {given.get('options', '')}"})


def postgres_engine(info: str) -> Engine:
    return create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(info), pool_size=_CONNECTIONS
    )


class PostgresDatabase(Database):
    def __init__(self, info: str) -> None:
        self.connection_info = info
        self.engine = postgres_engine(info)
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "database")

    async def write(self, work: Callable[[Tx], T]) -> T:
        if self._closed:
            raise Unavailable("Relay is stopping.")
        future: asyncio.Future[T] = self._loop.create_future()

        def run() -> None:
            try:
                result, callbacks = self._transact(work)
            except Exception as error:
                self._loop.call_soon_threadsafe(settle, future, None, [], error)
            else:
                self._loop.call_soon_threadsafe(settle, future, result, callbacks, None)

        self._threads.submit(run)
        return await future

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self.write(work)

    async def close(self) -> None:
        self._closed = True
        await asyncio.to_thread(self._threads.shutdown)
        self.engine.dispose()

    def _transact(self, work: Callable[[Tx], T], tries: int = _DEADLOCK_TRIES) -> tuple[T, list[Callback]]:
        try:
            with self.engine.begin() as tx:
                return run_collecting(tx, work)
        except (DBAPIError, psycopg.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if isinstance(cause, DeadlockDetected) and tries > 1:
                time.sleep(random.uniform(0, 0.05))
                return self._transact(work, tries - 1)
            if isinstance(cause, _AWAY):
                reason = str(cause).partition("\n")[0]
                raise Unavailable(f"Relay cannot use its database: {reason}.") from error
            raise
