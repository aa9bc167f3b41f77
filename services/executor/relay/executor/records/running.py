"""Runs a record step in its job's commit, unless it would hold that up or its collection is changing."""

import asyncio
from dataclasses import dataclass
from typing import Any

from relay.executor.jobs.claims import Owned
from relay.executor.parts import Parts
from relay.executor.records.copies import as_rehearsed
from relay.executor.records.index import watching_writes
from relay.executor.records.search import Finder, Scout, TooWide, find_anywhere, find_nearby
from relay.executor.records.steps import READING_STEPS, Opener, look_ahead, run_record_step
from relay.executor.records.store import COLLECTION, Changing, Collection, lock_collection
from relay.shared.database import Tx, is_postgres
from relay.shared.errors import Superseded
from relay.shared.jsontext import printable
from relay.shared.ledger import SendKey
from relay.shared.steps.result import Cancelled, Done, Result, Stale, Waiting
from relay.shared.steps.types.records import Transaction


@dataclass(frozen=True, slots=True)
class RecordStep:
    parts: Parts
    job: Owned
    visit: int
    round: int
    type: str
    settings: Any
    rehearsal: bool

    def in_commit(self, tx: Tx) -> Result | None:
        """None if it must go on with `outside_commit`."""
        if is_postgres(tx) and self.type in READING_STEPS:
            # A commit there has no snapshot, so a record could change between the search and the read.
            return None
        try:
            # On PostgreSQL a long search holds up only the writers of that collection.
            return self._once(tx, find_anywhere if is_postgres(tx) else find_nearby)
        except Changing as changing:
            return _waiting_for(changing)
        except TooWide:
            return None

    async def outside_commit(self) -> Result:
        try:
            if self.type in READING_STEPS:
                read = self.parts.database.read_patiently
                return Done(*await read(lambda tx: self._run(tx, find_anywhere)))
            while True:
                try:
                    return await self._search_then_write()
                except TooWide:
                    continue
        except Changing as changing:
            return _waiting_for(changing)
        except Superseded:
            return Stale()

    async def _search_then_write(self) -> Result:
        """For SQLite, where every write is this process's own and so can be watched."""
        database = self.parts.database
        with watching_writes() as written:
            scout = Scout(written)
            # Writes from before the watch must be in the snapshot.
            await database.write_patiently(lambda tx: None)
            await database.read_patiently(
                lambda tx: look_ahead(self._opener(tx, scout.look_ahead), self.settings)
            )

            def write(tx: Tx) -> Result:
                if self.parts.store.signals(tx, self.job).cancelled:
                    return Cancelled()
                return self._once(tx, scout.find)

            writing = asyncio.ensure_future(database.write_patiently(write))
            try:
                return await asyncio.shield(writing)
            except asyncio.CancelledError:
                # The write goes ahead all the same, and history must show it.
                try:
                    return await writing
                except (TooWide, Changing):
                    raise asyncio.CancelledError from None

    def _once(self, tx: Tx, finder: Finder) -> Done:
        key = SendKey(self.job.id, self.visit, f"record:{self.round}")
        with tx.begin_nested():
            outputs, outcome = self.parts.ledger.once(tx, key, lambda: self._run(tx, finder))
        unsaved = self.rehearsal and self.type not in READING_STEPS
        return Done(
            outputs, outcome, would="Later steps see this change. It is not saved." if unsaved else None
        )

    def _run(self, tx: Tx, finder: Finder) -> tuple[dict[str, Any], str]:
        if isinstance(self.settings, Transaction) and not self.rehearsal:
            # In one order, so that two transactions cannot deadlock.
            for key in sorted({printable(each.collection) for each in self.settings.operations}):
                lock_collection(tx, key)
        return run_record_step(tx, self._opener(tx, finder), self.type, self.settings)

    def _opener(self, tx: Tx, finder: Finder) -> Opener:
        def open_collection(name: str, writing: bool) -> Collection:
            if self.rehearsal:
                return as_rehearsed(tx, self.parts.keys, name, self.job.id, writing, finder)
            return Collection(tx, self.parts.keys, name, writing=writing, finder=finder)

        return open_collection


def _waiting_for(changing: Changing) -> Waiting:
    message = f"Waiting for a change of the collection {changing.key} to end."
    return Waiting("collection", message, line=COLLECTION + changing.key)
