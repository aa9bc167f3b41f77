"""Collections and records in the database."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, select

from relay.executor.records.index import digests_of, write_index
from relay.executor.records.sealing import opened, sealed, shown
from relay.executor.records.search import Condition, Finder, Match, Search, find_anywhere
from relay.executor.records.statements import KEY, each_of, unseen
from relay.executor.tables import collections, node_values, records
from relay.shared import jsontext
from relay.shared.collections import CollectionField
from relay.shared.database import Row, Tx, is_postgres, lock, run_often, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import AlreadyExists, Invalid, NotFound
from relay.shared.ids import new_id

Values = dict[str, Any]
Fields = Mapping[str, CollectionField]
LONGEST_ID = 200
_RECORDS_AT_ONCE = 250
BYTES_AT_ONCE = 1 << 20
# Starts a key that is not a user's collection: a rehearsal's changes, or a change's own index.
COPY = "~"
# With a collection's key, it names its lock, its line of waiting jobs, and the node value of its change.
COLLECTION = "collection:"
# The one stage of a change in which the records cannot be read.
CONVERTING = "converting"

_STATE = select(
    select(collections.c.fields).where(collections.c.name == bindparam("key")).label("declared"),
    select(node_values.c.value).where(node_values.c.name == bindparam("change")).label("change"),
)
_RECORD = select(records).where(records.c.collection == KEY, records.c.id == bindparam("id"))


class NoCollection(NotFound):
    pass


class Changing(Exception):
    """The collection's fields are being changed, or it is being deleted. Come back when that is over."""

    def __init__(self, key: str) -> None:
        self.key = key


class Collection:
    """Opened for writing, it is locked until the transaction ends. That is what makes changes atomic."""

    def __init__(
        self, tx: Tx, keys: Keyring, name: str, *, writing: bool, finder: Finder = find_anywhere
    ) -> None:
        self.key, self._tx, self._keys, self._finder = jsontext.printable(name), tx, keys, finder
        self.name = self.key.partition("/")[2] if self.key.startswith(COPY) else self.key
        declared = lock_collection(tx, self.key) if writing else _readable(tx, self.key)
        if declared is None:
            raise NoCollection(f"There is no collection {self.name}.")
        self.declared, self.fields = declared, fields_of(declared)

    def converted(self, values: Mapping[str, Any]) -> Values:
        if unknown := values.keys() - self.fields.keys():
            raise Invalid(f"The collection {self.name} has no field {min(unknown)}.")
        return {name: self.fields[name].convert(name, value) for name, value in values.items()}

    def get(self, record_id: str) -> Values:
        return self.values_of(self._existing(record_id))

    def get_shown(self, record_id: str) -> Values:
        """Its values with secrets hidden."""
        return self.shown_values_of(self._existing(record_id))

    def find(self, where: Mapping[str, Any], limit: int, after: str = "") -> list[Match]:
        """Oldest first."""
        conditions = tuple(
            Condition(
                field, () if value is None else digests_of(self._keys, value), self.fields[field].unique
            )
            for field, value in self.converted(where).items()
        )
        return self._search(Search(self.key, conditions, limit, after))

    def rows(self, matches: Sequence[Match]) -> Iterator[Row]:
        return read_records(self._tx, self.key, [each.id for each in matches])

    def values_of(self, row: Row) -> Values:
        return self._each(lambda stored: opened(self._keys, stored), row.data)

    def shown_values_of(self, row: Row) -> Values:
        return self._each(shown, row.data)

    def create(self, record_id: str | None, values: Mapping[str, Any]) -> tuple[str, Values]:
        created = new_id()
        record_id = created if record_id is None else record_id
        if not 0 < len(record_id) <= LONGEST_ID or jsontext.printable(record_id) != record_id:
            raise Invalid(f"A record's id must be 1 to {LONGEST_ID} characters of valid text.")
        whole = dict.fromkeys(self.fields) | self.converted(values)
        if record_id != created and self._row(record_id):
            raise AlreadyExists(f"The collection {self.name} already has a record {record_id}.")
        self._save(Match(created, record_id), {}, whole)
        return record_id, whole

    def update(self, record_id: str, values: Mapping[str, Any]) -> Values:
        row, changes = self._existing(record_id), self.converted(values)
        whole = self.values_of(row) | changes
        self._save(Match(row.created, row.id), self._each(lambda stored: stored, row.data), changes)
        return whole

    def delete(self, record_id: str) -> Values:
        row = self._existing(record_id)
        values = self.values_of(row)
        self._remove(Match(row.created, row.id))
        return values

    def _search(self, search: Search) -> list[Match]:
        return self._finder(self._tx, search)

    def _row(self, record_id: str) -> Row | None:
        return read_record(self._tx, self.key, record_id)

    def _store(self, record: Match, stored: Values) -> None:
        write_record(self._tx, self._keys, self.key, record, stored)

    def _remove(self, record: Match) -> None:
        self._tx.execute(
            delete(records).where(records.c.collection == unseen(self.key), records.c.id == record.id)
        )
        write_index(self._tx, self._keys, self.key, {record.id: {}})

    def _existing(self, record_id: str) -> Row:
        if row := self._row(jsontext.printable(record_id)):
            return row
        raise NotFound(f"The collection {self.name} has no record {record_id}.")

    def _save(self, record: Match, stored: Values, changes: Values) -> None:
        for field, value in changes.items():
            holders = self.find({field: value}, 2) if value is not None and self.fields[field].unique else []
            if any(each.id != record.id for each in holders):
                raise AlreadyExists(f"Another record of {self.name} already has that {field}.")
        self._store(record, stored | {name: sealed(self._keys, value) for name, value in changes.items()})

    def _each(self, read: Callable[[Any], Any], data: str) -> Values:
        stored = jsontext.loads(data)
        return {name: read(stored.get(name)) for name in self.fields}


def lock_collection(tx: Tx, key: str) -> str | None:
    """Gives its declaration, if it exists. Raises Changing while a change is under way."""
    # Asked first, since on PostgreSQL a change holds the lock for as long as it lasts.
    declared, change = collection_state(tx, key)
    if is_postgres(tx) and not change:
        lock(tx, COLLECTION + key)
        declared, change = collection_state(tx, key)
    if change:
        raise Changing(key)
    return declared


def collection_state(tx: Tx, key: str) -> tuple[str | None, str | None]:
    """Its declaration and the change that is under way, as JSON."""
    state = run_often(tx, _STATE, {"key": key, "change": COLLECTION + key}).one()
    return state.declared, state.change


def all_collections(tx: Tx) -> dict[str, Fields]:
    real = select(collections).where(collections.c.name < COPY).order_by(collections.c.name)
    return {row.name: fields_of(row.fields) for row in tx.execute(real)}


@lru_cache(maxsize=1024)
def fields_of(declared: str) -> Fields:
    return {name: CollectionField(**field) for name, field in jsontext.loads(declared).items()}


def read_record(tx: Tx, key: str, record_id: str) -> Row | None:
    return run_often(tx, _RECORD, {"key": key, "id": record_id}).first()


def read_records(tx: Tx, key: str, ids: Sequence[str]) -> Iterator[Row]:
    """In the order of the ids, leaving out those that are not there. It holds about a megabyte at a time."""
    # octet_length does not read the value. SQLite has it from 3.43.
    has_octets = is_postgres(tx) or sqlite3.sqlite_version_info >= (3, 43)
    size = (func.octet_length if has_octets else func.length)(records.c.data)
    for start in range(0, len(ids), _RECORDS_AT_ONCE):
        some = ids[start : start + _RECORDS_AT_ONCE]
        sizes = {row.id: row[1] for row in _of_each(tx, key, some, size)}
        portions: list[list[str]] = []
        room = 0
        for record_id in (each for each in some if sizes[each] is not None):
            if room <= 0:
                portions.append([])
                room = BYTES_AT_ONCE
            portions[-1].append(record_id)
            room -= sizes[record_id]
        for portion in portions:
            rows = {row.id: row for row in _of_each(tx, key, portion, records.c.created, records.c.data)}
            yield from (rows[record_id] for record_id in portion if rows[record_id].data)


def _of_each(tx: Tx, key: str, ids: Sequence[str], *columns: ColumnElement[Any]) -> Sequence[Row]:
    record_id = each_of(tx, ids)
    its = (records.c.collection == unseen(key)) & (records.c.id == record_id)
    found = (select(each).where(its).correlate_except(records).label(each.name) for each in columns)
    return tx.execute(select(record_id.label("id"), *found)).all()


def write_record(tx: Tx, keys: Keyring, key: str, record: Match, stored: Values | None) -> None:
    row = {"collection": key, "id": record.id, "data": jsontext.dumps(stored), "created": record.created}
    upsert(tx, records, row)
    write_index(tx, keys, key, {record.id: stored or {}})


def _readable(tx: Tx, key: str) -> str | None:
    declared, change = collection_state(tx, key)
    if change and jsontext.loads(change)["stage"] == CONVERTING:
        raise Changing(key)
    return declared
