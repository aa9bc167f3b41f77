"""Collections and records in the database."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import delete, insert, select, update

from relay.executor.records.sealing import opened, sealed, shown
from relay.executor.tables import collections, record_values, records
from relay.shared import jsontext
from relay.shared.collections import CollectionField, CollectionFile
from relay.shared.database import Row, Tx, insert_new, lock, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import AlreadyExists, Invalid, NotFound, NotNow
from relay.shared.ids import new_id

Values = dict[str, Any]
_LONGEST_ID = 200
# Starts the key of a rehearsal's copy, which goes on as job/collection.
COPY = "~"


class NoCollection(NotFound):
    pass


class Collection:
    """Opened for writing, it is locked until the transaction ends. That is what makes changes atomic."""

    def __init__(self, tx: Tx, keys: Keyring, name: str, *, writing: bool) -> None:
        self.key, self._tx, self._keys = jsontext.printable(name), tx, keys
        self.name = self.key.partition("/")[2] if self.key.startswith(COPY) else self.key
        if writing:
            lock_collection(tx, self.key)
        declared = tx.scalar(select(collections.c.fields).where(collections.c.name == self.key))
        if declared is None:
            raise NoCollection(f"There is no collection {self.name}.")
        self.fields = _fields(declared)

    def converted(self, values: Mapping[str, Any]) -> Values:
        if unknown := values.keys() - self.fields.keys():
            raise Invalid(f"The collection {self.name} has no field {min(unknown)}.")
        return {name: self.fields[name].convert(name, value) for name, value in values.items()}

    def get(self, record_id: str) -> Values:
        return self._each(self._opened, self._data(record_id))

    def get_shown(self, record_id: str) -> Values:
        """Its values with secrets hidden."""
        return self._each(shown, self._data(record_id))

    def find(self, where: Mapping[str, Any], limit: int, after: str = "") -> list[Row]:
        """Oldest first."""
        found = select(records).where(records.c.collection == self.key, records.c.created > after)
        for field, value in self.converted(where).items():
            having = select(record_values.c.record_id).where(
                record_values.c.collection == self.key, record_values.c.field == field
            )
            if value is None:
                found = found.where(records.c.id.not_in(having))
            else:
                found = found.where(records.c.id.in_(having.where(record_values.c.digest == _digest(value))))
        return list(self._tx.execute(found.order_by(records.c.created).limit(limit)))

    def values_of(self, row: Row) -> Values:
        return self._each(self._opened, row.data)

    def shown_values_of(self, row: Row) -> Values:
        return self._each(shown, row.data)

    def create(self, record_id: str | None, values: Mapping[str, Any]) -> tuple[str, Values]:
        created = new_id()
        record_id = created if record_id is None else record_id
        if not 0 < len(record_id) <= _LONGEST_ID or jsontext.printable(record_id) != record_id:
            raise Invalid(f"A record's id must be 1 to {_LONGEST_ID} characters of valid text.")
        whole = dict.fromkeys(self.fields) | self.converted(values)
        row = {"collection": self.key, "id": record_id, "data": self._text({}, whole), "created": created}
        if not insert_new(self._tx, records, row):
            raise AlreadyExists(f"The collection {self.name} already has a record {record_id}.")
        self._index(record_id, whole)
        return record_id, whole

    def update(self, record_id: str, values: Mapping[str, Any]) -> Values:
        before, changes = self._data(record_id), self.converted(values)
        whole = self._each(self._opened, before) | changes
        data = self._text(self._each(lambda stored: stored, before), changes)
        self._tx.execute(update(records).where(self._is(record_id)).values(data=data))
        self._index(record_id, whole)
        return whole

    def delete(self, record_id: str) -> Values:
        values = self.get(record_id)
        self._tx.execute(delete(records).where(self._is(record_id)))
        self._index(record_id, {})
        return values

    def _is(self, record_id: str) -> Any:
        return (records.c.collection == self.key) & (records.c.id == jsontext.printable(record_id))

    def _data(self, record_id: str) -> str:
        data: str | None = self._tx.scalar(select(records.c.data).where(self._is(record_id)))
        if data is None:
            raise NotFound(f"The collection {self.name} has no record {record_id}.")
        return data

    def _each(self, read: Callable[[Any], Any], data: str) -> Values:
        stored = jsontext.loads(data)
        return {name: read(stored.get(name)) for name in self.fields}

    def _opened(self, stored: Any) -> Any:
        return opened(self._keys, stored)

    def _text(self, stored: Values, changes: Values) -> str:
        return jsontext.dumps(stored | {name: sealed(self._keys, value) for name, value in changes.items()})

    def _index(self, record_id: str, values: Values) -> None:
        here = record_values.c.collection == self.key
        self._tx.execute(delete(record_values).where(here, record_values.c.record_id == record_id))
        digests = {field: _digest(value) for field, value in values.items() if value is not None}
        for field, digest in digests.items():
            same = select(record_values).where(
                here, record_values.c.field == field, record_values.c.digest == digest
            )
            if self.fields[field].unique and self._tx.execute(same.limit(1)).first():
                raise AlreadyExists(f"Another record of {self.name} already has that {field}.")
        if digests:
            place = {"collection": self.key, "record_id": record_id}
            self._tx.execute(
                insert(record_values), [place | {"field": k, "digest": v} for k, v in digests.items()]
            )


def lock_collection(tx: Tx, name: str) -> None:
    lock(tx, f"collection:{name}")


def all_collections(tx: Tx) -> dict[str, dict[str, CollectionField]]:
    real = select(collections).where(collections.c.name < COPY).order_by(collections.c.name)
    return {row.name: _fields(row.fields) for row in tx.execute(real)}


def save_collection(tx: Tx, file: CollectionFile, keys: Keyring) -> str:
    """Says whether it was created, updated or unchanged. Existing records must fit, and lose nothing."""
    name = file.collection
    lock_collection(tx, name)
    before = all_collections(tx).get(name)
    declared = {field: each.model_dump() for field, each in file.fields.items()}
    upsert(tx, collections, {"name": name, "fields": jsontext.dumps(declared)})
    if before is None or before == file.fields:
        return "created" if before is None else "unchanged"
    if all(file.fields.get(field) == each for field, each in before.items()):
        return "updated"
    collection = Collection(tx, keys, name, writing=True)
    tx.execute(delete(record_values).where(record_values.c.collection == name))
    for row in tx.execute(select(records).where(records.c.collection == name)).all():
        held = {field: value for field, value in jsontext.loads(row.data).items() if value is not None}
        if dropped := held.keys() - file.fields.keys():
            raise NotNow(
                f"The record {row.id} still has a value for {min(dropped)}. Clear it, or keep the field."
            )
        try:
            collection.update(row.id, {field: opened(keys, value) for field, value in held.items()})
        except (Invalid, AlreadyExists) as error:
            raise NotNow(f"The record {row.id} does not fit the change. {error}") from None
    return "updated"


def delete_collection(tx: Tx, keys: Keyring, name: str) -> None:
    name = Collection(tx, keys, name, writing=True).key
    for table in (record_values, records):
        tx.execute(delete(table).where(table.c.collection == name))
    tx.execute(delete(collections).where(collections.c.name == name))


def _fields(declared: str) -> dict[str, CollectionField]:
    return {name: CollectionField(**field) for name, field in jsontext.loads(declared).items()}


def _digest(value: object) -> str:
    return hashlib.sha256(jsontext.dumps(value).encode()).hexdigest()[:32]
