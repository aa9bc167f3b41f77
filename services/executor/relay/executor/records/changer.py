"""Carries out changes of collections beside other work, and wakes the jobs that waited for them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import structlog
from sqlalchemy import delete, func, select

from relay.executor.jobs.slots import Slots
from relay.executor.jobs.waking import Waker
from relay.executor.records import changes
from relay.executor.records.changes import Change, Refused
from relay.executor.records.store import COLLECTION, Changing
from relay.executor.tables import slots
from relay.shared import clock
from relay.shared.collections import CollectionFile
from relay.shared.database import Database, Tx, is_postgres
from relay.shared.database.base import T
from relay.shared.encryption import Keyring
from relay.shared.errors import NotNow, Unavailable

log = structlog.get_logger()
_LOOK_AGAIN_SECONDS = 0.1
# After this long without its caller, any executor goes on with a change.
_UNATTENDED_SECONDS = 3
_WAKE_AT_ONCE = 100


class Changer:
    def __init__(self, database: Database, keys: Keyring, waker: Waker) -> None:
        self.ended = asyncio.Event()
        self._database = database
        self._keys = keys
        self._waker = waker
        # On PostgreSQL a change keeps one of the few connections for as long as it lasts.
        self._turn = asyncio.Lock()

    async def save(self, file: CollectionFile) -> str:
        """Says whether it was created, updated or unchanged. Existing records must fit, and lose nothing."""
        begun = False
        while True:
            result, change = await when_settled(
                self._database.write, lambda tx: changes.begin_save(tx, self._keys, file)
            )
            # If another executor has ended the change, only another try shows how.
            if change is None or await self._carry_out(change, attended=True):
                return "updated" if begun else result
            begun = True

    async def delete(self, name: str) -> None:
        begin = partial(changes.begin_delete, keys=self._keys, name=name)
        if change := await when_settled(self._database.write, begin):
            await self._carry_out(change, attended=True)

    async def finish_unattended(self) -> None:
        """Goes on with what a crash or a caller who hung up has left, and with Relay's own deletions."""
        for change in await self._database.read(changes.all_changes):
            if clock.now() - change.attended_at > _UNATTENDED_SECONDS:
                try:
                    await self._carry_out(change, attended=False)
                except NotNow as error:
                    log.warning("A collection could not be changed", collection=change.key, cause=str(error))

    async def wake_waiters(self) -> None:
        def settled_lines(tx: Tx) -> list[str]:
            lines = Slots.lines(tx, COLLECTION)
            return [line for line in lines if not changes.change_of(tx, line.removeprefix(COLLECTION))]

        while lines := await self._database.read(settled_lines):
            await self._database.write(partial(self._wake_some, line=lines[0]))

    def _wake_some(self, tx: Tx, line: str) -> None:
        waiting = select(slots.c.job_id).where(slots.c.line == line).order_by(slots.c.held, slots.c.since)
        for job_id in dict.fromkeys(tx.scalars(waiting.limit(_WAKE_AT_ONCE)).all()):
            self._waker.wake(tx, job_id)
            tx.execute(delete(slots).where(slots.c.job_id == job_id, slots.c.line == line))

    async def _carry_out(self, change: Change, *, attended: bool) -> bool:
        """False if it is left to another executor. Raises NotNow if a record does not fit."""
        given_up = threading.Event()
        advance = partial(self._advance, begun=change, attended=attended, given_up=given_up)
        try:
            while True:
                async with self._turn:
                    outcome = await self._database.write(advance)
                if isinstance(outcome, Refused):
                    raise NotNow(outcome.message)
                if not isinstance(outcome, Change):
                    return outcome
                if self._database.shared:
                    if not attended:
                        return False
                    await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        finally:
            given_up.set()
            self.ended.set()

    def _advance(
        self, tx: Tx, begun: Change, attended: bool, given_up: threading.Event
    ) -> Change | Refused | bool:
        """Gives the change while there is more to do, and then whether it was completed here.

        SQLite commits each batch, so that others get its one writer. PostgreSQL does them all under one
        lock, which also keeps out executors of release 0.1.0, who do not know of a change under way.
        """
        try_lock = func.pg_try_advisory_xact_lock(func.hashtextextended(COLLECTION + begun.key, 0))
        if is_postgres(tx) and not tx.scalar(select(try_lock)):
            return begun
        change = changes.change_of(tx, begun.key)
        if change is None or change.id != begun.id:
            return False
        outcome = changes.advance(
            tx, self._keys, replace(change, attended_at=clock.now()) if attended else change
        )
        while is_postgres(tx) and isinstance(outcome, Change):
            if given_up.is_set():
                raise Unavailable("The change was broken off.")
            outcome = changes.advance(tx, self._keys, outcome)
        return outcome or True


async def when_settled(run: Callable[[Callable[[Tx], T]], Awaitable[T]], work: Callable[[Tx], T]) -> T:
    """Reads or writes for an API call, as soon as its collection is not being changed."""
    while True:
        try:
            return await run(work)
        except Changing:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
