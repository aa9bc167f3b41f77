"""On PostgreSQL, PgQueuer spreads jobs over the executors."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from datetime import timedelta
from typing import Any

import psycopg
import structlog
from pgqueuer.adapters.drivers.psycopg import PsycopgDriver
from pgqueuer.adapters.persistence.queries import Queries, SyncQueries
from pgqueuer.core.qm import QueueManager
from pgqueuer.domain.models import Job
from pgqueuer.domain.types import QueueEntrypoint
from pgqueuer.ports.repository import EntrypointExecutionParameter
from psycopg.rows import dict_row
from sqlalchemy import text

from relay.executor.dispatch.dispatcher import Dispatcher, Handler
from relay.executor.dispatch.pooled_driver import PooledDriver
from relay.shared.database import Tx
from relay.shared.errors import Unavailable

log = structlog.get_logger()
_ENTRYPOINT = "relay_job"
# Small, so that a burst is shared among the executors and not taken by the first to look.
_BATCH = 16
_MISSING = text(
    "SELECT id FROM jobs WHERE submitted_at IS NOT NULL "
    "AND NOT EXISTS (SELECT FROM pgqueuer WHERE payload = convert_to(jobs.id, 'UTF8')) LIMIT 1000"
)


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
        self._lease = timedelta(seconds=lease_seconds)
        self._driver = PooledDriver(connection_info)
        self._queries = Queries(self._driver)
        # It logs a traceback for each flush while the database is away. Relay says so once.
        logging.getLogger("pgqueuer").setLevel(logging.CRITICAL)
        logging.getLogger("psycopg.pool").setLevel(logging.CRITICAL)

    def submit(self, tx: Tx, job_ids: Sequence[str], *, first: bool = False) -> None:
        if count := len(job_ids):
            payloads: list[bytes | None] = [job_id.encode() for job_id in job_ids]
            queries = SyncQueries(_InTransaction(tx), self._queries.qbq)
            queries.enqueue([_ENTRYPOINT] * count, payloads, [int(first)] * count)

    def missing(self, tx: Tx) -> list[str]:
        return list(tx.scalars(_MISSING))

    async def prepare(self) -> None:
        try:
            # One connection, since the upgrade's lock belongs to its session.
            async with await psycopg.AsyncConnection.connect(self._info, autocommit=True) as connection:
                await Queries(PsycopgDriver(connection)).upgrade()
        except psycopg.OperationalError as error:
            raise Unavailable("Relay lost its database while it was starting.") from error

    async def tidy(self) -> None:
        """Relay keeps its own history, so PgQueuer's would only grow."""
        try:
            await self._driver.execute("DELETE FROM pgqueuer_log")
        except psycopg.OperationalError:
            log.debug("PgQueuer's log was not pruned")

    async def serve(self, handle: Handler) -> None:
        async with self._driver.pool:
            while True:
                manager = self._manager(handle)
                running = asyncio.ensure_future(
                    manager.run(
                        dequeue_timeout=timedelta(seconds=1),
                        batch_size=_BATCH,
                        heartbeat_timeout=self._lease * 2,
                        log_aggregation_interval=timedelta(0),
                    )
                )
                try:
                    await asyncio.shield(running)
                except psycopg.OperationalError:
                    await asyncio.sleep(0.5)
                finally:
                    manager.shutdown.set()
                    self._changed.set()
                    await asyncio.wait([running], timeout=2)
                    running.cancel()

    def _manager(self, handle: Handler) -> QueueManager:
        dispatcher = self

        class Manager(QueueManager):
            """Takes jobs by the cap as it is now, and sits out a lost database while its jobs go on."""

            async def fetch_jobs(
                self, batch_size: int, global_concurrency_limit: int | None, heartbeat_timeout: timedelta
            ) -> AsyncGenerator[Job, None]:
                while not self.shutdown.is_set():
                    if dispatcher.room <= 0:
                        dispatcher._changed.clear()
                        await dispatcher._changed.wait()
                        continue
                    entrypoints = {QueueEntrypoint(_ENTRYPOINT): EntrypointExecutionParameter(0)}
                    most = min(batch_size, dispatcher.room)
                    try:
                        found = await self.queries.dequeue(
                            most, entrypoints, self.queue_manager_id, None, heartbeat_timeout
                        )
                    except psycopg.OperationalError:
                        return
                    for job in found:
                        if job.id not in self.job_context:
                            dispatcher.running += 1
                            yield job
                    if len(found) < most:
                        return

            async def _effective_dequeue_timeout(self, dequeue_timeout: timedelta) -> timedelta:
                # Nothing is ever deferred, so its three probes would only cost time.
                return dequeue_timeout

        manager = Manager(self._queries)

        @manager.entrypoint(_ENTRYPOINT)
        async def run(job: Job) -> None:
            try:
                await handle((job.payload or b"").decode())
            finally:
                self._finished()

        return manager
