"""A PgQueuer driver that pools its queries and reconnects, which PgQueuer's own do not."""

import asyncio
from typing import Any, Self

import psycopg
from pgqueuer.core.tm import TaskManager
from pgqueuer.ports.driver import NotifyCallback
from psycopg import sql
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

_RECONNECT_SECONDS = 0.5


class PooledDriver:
    def __init__(self, connection_info: str) -> None:
        self.shutdown = asyncio.Event()
        self.tm = TaskManager()
        self._info = connection_info
        self._listeners: list[asyncio.Task[None]] = []
        self.pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            connection_info,
            kwargs={"autocommit": True},
            min_size=1,
            max_size=2,
            timeout=5,
            reconnect_timeout=5,
            configure=_configure,
            open=False,
        )

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        async with self.pool.connection() as connection:
            cursor = psycopg.AsyncRawCursor(connection, row_factory=dict_row)
            await cursor.execute(query.encode(), args or None)
            return await cursor.fetchall() if cursor.description else []

    async def execute(self, query: str, *args: object) -> str:
        await self.fetch(query, *args)
        return ""

    async def notify(self, channel: str, payload: str) -> None:
        await self.execute("SELECT pg_notify($1, $2)", channel, payload)

    async def add_listener(self, channel: str, callback: NotifyCallback) -> None:
        self._listeners.append(asyncio.create_task(self._listen(channel, callback)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for listener in self._listeners:
            listener.cancel()
        await asyncio.gather(*self._listeners, return_exceptions=True)
        self._listeners.clear()

    async def _listen(self, channel: str, callback: NotifyCallback) -> None:
        """What is missed between connections is found by the dequeue that runs each second anyway."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(self._info, autocommit=True) as connection:
                    await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                    async for notice in connection.notifies():
                        callback(notice.payload)
            except psycopg.OperationalError:
                await asyncio.sleep(_RECONNECT_SECONDS)


async def _configure(connection: psycopg.AsyncConnection[Any]) -> None:
    # Losing a dequeue or a deletion only delivers a job again, so these commits need not wait for the disk.
    await connection.execute("SET statement_timeout = '15s'; SET synchronous_commit = off")
