"""On PostgreSQL, PgQueuer spreads jobs over the executors.

Relay uses its queue and not its worker, which cannot change its cap, does not reconnect, and looks for
work once for every change that anybody makes to the queue.
"""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

import psycopg
from pgqueuer.adapters.drivers.psycopg import PsycopgDriver
from pgqueuer.adapters.persistence.qb import QueryQueueBuilder
from pgqueuer.adapters.persistence.queries import Queries, SyncQueries
from pgqueuer.domain.types import JobId, QueueEntrypoint, QueueManagerId
from pgqueuer.ports.repository import EntrypointExecutionParameter
from psycopg import sql
from psycopg.rows import dict_row
from sqlalchemy import text

from relay.executor.dispatch.dispatcher import Dispatcher, Handler
from relay.executor.job_format import JOB_FORMAT
from relay.shared.database import Tx
from relay.shared.database.postgres import AWAY
from relay.shared.errors import Unavailable

_ENTRYPOINT = "relay_job"
# Every job is submitted to the first. The others hold those that an older executor has passed on.
_ENTRYPOINTS = {
    QueueEntrypoint(name): EntrypointExecutionParameter(concurrency_limit=0)
    for name in (_ENTRYPOINT, *(f"{_ENTRYPOINT}_{job_format}" for job_format in range(2, JOB_FORMAT + 1)))
}
# Batches start small and double, so that a burst is shared and not taken by the first to look.
_FIRST_BATCH = 2
_LARGEST_BATCH = 32
_LOOK_SECONDS = 1
_RECONNECT_SECONDS = 0.5
# An executor hesitates for each job that it is running, so that an idler one gets there first.
_HESITATION_SECONDS = 0.002
_LONGEST_HESITATION = 0.02
_MISSING = text(
    "SELECT id FROM jobs WHERE submitted_at IS NOT NULL "
    "AND NOT EXISTS (SELECT FROM pgqueuer WHERE payload = convert_to(jobs.id, 'UTF8')) LIMIT 1000"
)
Connection = psycopg.AsyncConnection[Any]


class _InTransaction:
    """Lets SyncQueries enqueue inside a SQLAlchemy transaction."""

    def __init__(self, tx: Tx) -> None:
        self._connection: Any = tx.connection.driver_connection

    def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        with psycopg.RawCursor(self._connection, row_factory=dict_row) as cursor:
            return cursor.execute(query.encode(), args or None).fetchall()


class PgQueuerDispatcher(Dispatcher):
    def __init__(self, connection_info: str, lease_seconds: float) -> None:
        super().__init__()
        self._info = connection_info
        self._id = QueueManagerId(uuid.uuid4())
        self._redeliver_after = timedelta(seconds=lease_seconds)
        self._statements = QueryQueueBuilder()
        self._worth_a_look = asyncio.Event()
        self._delivered: list[JobId] = []

    def submit(self, tx: Tx, job_ids: Sequence[str], *, first: bool = False) -> None:
        if count := len(job_ids):
            payloads: list[bytes | None] = [job_id.encode() for job_id in job_ids]
            queries = SyncQueries(_InTransaction(tx), self._statements)
            queries.enqueue([_ENTRYPOINT] * count, payloads, [int(first)] * count)

    def pass_on(self, tx: Tx, job_id: str, job_format: int) -> None:
        queries = SyncQueries(_InTransaction(tx), self._statements)
        queries.enqueue(f"{_ENTRYPOINT}_{job_format}", job_id.encode(), 1)

    def missing(self, tx: Tx) -> list[str]:
        return list(tx.scalars(_MISSING))

    async def prepare(self) -> None:
        try:
            async with await Connection.connect(self._info, autocommit=True) as connection:
                await Queries(PsycopgDriver(connection)).upgrade()
        except AWAY as error:
            raise Unavailable("Relay lost its database while it was starting.") from error

    async def tidy(self) -> None:
        """Relay keeps its own history, so PgQueuer's would only grow."""
        with suppress(*AWAY):
            async with self._connect() as connection:
                await connection.execute("DELETE FROM pgqueuer_log")

    async def serve(self, handle: Handler) -> None:
        while True:
            try:
                # Waiting for a notice holds a connection's lock, so that takes a connection of its own.
                async with self._connect() as queue, self._connect() as notices, asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._listen(notices))
                    tasks.create_task(self._deliver(Queries(PsycopgDriver(queue)), handle))
                    tasks.create_task(self._remove_delivered(queue))
            except* AWAY:
                await asyncio.sleep(_RECONNECT_SECONDS)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        async with await Connection.connect(self._info, autocommit=True) as connection:
            # Losing a dequeue or a removal only delivers a job again, so neither need wait for the disk.
            await connection.execute("SET statement_timeout = '15s'; SET synchronous_commit = off")
            yield connection

    async def _listen(self, connection: Connection) -> None:
        channel = sql.Identifier(self._statements.settings.channel)
        await connection.execute(sql.SQL("LISTEN {}").format(channel))
        async for notice in connection.notifies():
            if json.loads(notice.payload).get("operation") == "insert":
                self._worth_a_look.set()

    async def _deliver(self, queries: Queries, handle: Handler) -> None:
        batch = _FIRST_BATCH
        while True:
            while self.room <= 0:
                self._changed.clear()
                await self._changed.wait()
            self._worth_a_look.clear()
            most = min(batch, self.room)
            entries = await queries.dequeue(most, _ENTRYPOINTS, self._id, None, self._redeliver_after)
            for entry in entries:
                self._delivered.append(entry.id)
                self.start(handle, (entry.payload or b"").decode())
            if len(entries) == most:
                batch = min(batch * 2, _LARGEST_BATCH)
            else:
                await self._worth_a_look.wait()
                await asyncio.sleep(min(self.running * _HESITATION_SECONDS, _LONGEST_HESITATION))
                batch = _FIRST_BATCH

    async def _remove_delivered(self, connection: Connection) -> None:
        """An entry need only last until its job is claimed. The sweep finds a job that then never is."""
        while True:
            count = len(self._delivered)
            await asyncio.sleep(_LOOK_SECONDS)
            if count:
                await connection.execute("DELETE FROM pgqueuer WHERE id = ANY(%s)", [self._delivered[:count]])
                del self._delivered[:count]
            # No notice tells of a dead executor's entries.
            self._worth_a_look.set()
