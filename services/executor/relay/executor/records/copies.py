"""A rehearsal keeps its own copy of each record that it changes, until it ends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import select

from relay.executor.records.changes import discard
from relay.executor.records.search import DELETED, Finder, Match, Search
from relay.executor.records.store import (
    COPY,
    Changing,
    Collection,
    Values,
    collection_state,
    fields_of,
    read_record,
    read_records,
    write_record,
)
from relay.executor.tables import collections
from relay.shared.database import Row, Tx, insert_new
from relay.shared.encryption import Keyring
from relay.shared.errors import Invalid
from relay.shared.jsontext import printable


class _Rehearsed(Collection):
    """It only reads the real collection, so it takes no lock."""

    def __init__(self, tx: Tx, keys: Keyring, name: str, job_id: str, writing: bool, finder: Finder) -> None:
        super().__init__(tx, keys, name, writing=False, finder=finder)
        self._own = f"{COPY}{job_id}/{COPY}{self.key}"
        begun_with, being_dropped = collection_state(tx, self._own)
        if being_dropped:
            # It has been resumed, and the changes from before its end are still being deleted.
            raise Changing(self._own)
        if begun_with is None and writing:
            insert_new(tx, collections, {"name": self._own, "fields": self.declared})
        elif begun_with and not fields_of(begun_with).items() <= self.fields.items():
            raise Invalid(f"The fields of {self.name} were changed during this rehearsal. Rehearse again.")

    def rows(self, matches: Sequence[Match]) -> Iterator[Row]:
        own = read_records(self._tx, self._own, [each.id for each in matches])
        real = super().rows(matches)
        next_own, next_real = next(own, None), next(real, None)
        for match in matches:
            row = None
            if next_real and next_real.id == match.id:
                row, next_real = next_real, next(real, None)
            if next_own and next_own.id == match.id:
                row, next_own = next_own, next(own, None)
            if row:
                yield row

    def _search(self, search: Search) -> list[Match]:
        real = super()._search(replace(search, replaced_in=self._own))
        return sorted(real + super()._search(replace(search, key=self._own)))[: search.limit]

    def _row(self, record_id: str) -> Row | None:
        row = read_record(self._tx, self._own, record_id) or super()._row(record_id)
        return None if row is None or row.data == DELETED else row

    def _store(self, record: Match, stored: Values) -> None:
        write_record(self._tx, self._keys, self._own, record, stored)

    def _remove(self, record: Match) -> None:
        write_record(self._tx, self._keys, self._own, record, None)


def as_rehearsed(tx: Tx, keys: Keyring, name: str, job_id: str, writing: bool, finder: Finder) -> Collection:
    # A rehearsal that release 0.1.0 began has a copy of the whole collection.
    whole_copy = f"{COPY}{job_id}/{printable(name)}"
    if not name.startswith(COPY) and collection_state(tx, whole_copy)[0]:
        return Collection(tx, keys, whole_copy, writing=writing, finder=finder)
    return _Rehearsed(tx, keys, name, job_id, writing, finder)


def drop_copies(tx: Tx, job_id: str) -> None:
    # A range, since LIKE would not use the index.
    its_own = (collections.c.name > f"{COPY}{job_id}/") & (collections.c.name < f"{COPY}{job_id}0")
    for key in tx.scalars(select(collections.c.name).where(its_own)).all():
        discard(tx, key)
