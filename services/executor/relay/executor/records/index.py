"""The index of records' values: one digest for each value that is not null.

A value that rests encrypted gets a keyed digest, since a plain one would confirm a guess at the secret.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import bindparam, delete, select

from relay.executor.records.sealing import is_sealed, opened
from relay.executor.records.statements import KEY, unindexed, upsert_many
from relay.executor.tables import record_values
from relay.shared import jsontext
from relay.shared.database import Tx, change_often, run_often
from relay.shared.encryption import Keyring

Digests = tuple[str, ...]
# A collection's key and a record's id.
Written = set[tuple[str, str]]

_OF_COLLECTION = record_values.c.collection == KEY
_BETWEEN = select(record_values.c.record_id, record_values.c.field, record_values.c.digest).where(
    _OF_COLLECTION,
    record_values.c.record_id >= bindparam("first"),
    record_values.c.record_id <= bindparam("last"),
)
_REMOVE = delete(record_values).where(
    _OF_COLLECTION,
    record_values.c.record_id == bindparam("id"),
    unindexed(record_values.c.field) == bindparam("name"),
)
_watchers: list[Written] = []


def digests_of(keys: Keyring, value: object) -> Digests:
    """Each digest under which a record may have this value."""
    text = jsontext.dumps(value)
    return _plain(text), *keys.digests(text)


def write_index(tx: Tx, keys: Keyring, key: str, stored: Mapping[str, Mapping[str, Any]]) -> None:
    """Indexes the stored values of one record, or of a run of records with no other id between theirs."""
    for written in tuple(_watchers):
        written.update((key, record_id) for record_id in stored)
    wanted = {
        (record_id, field, _stored_digest(keys, value))
        for record_id, values in stored.items()
        for field, value in values.items()
        if value is not None
    }
    span = {"key": key, "first": min(stored), "last": max(stored)}
    present = {(row.record_id, row.field, row.digest) for row in run_often(tx, _BETWEEN, span).all()}
    if cleared := {entry[:2] for entry in present} - {entry[:2] for entry in wanted}:
        change_often(tx, _REMOVE, [{"key": key, "id": id, "name": field} for id, field in cleared])
    add_to_index(tx, key, sorted(wanted - present))


def add_to_index(tx: Tx, key: str, entries: list[tuple[str, str, str]]) -> None:
    """Each entry is a record's id, a field and a digest."""
    names = record_values.c.keys()
    upsert_many(
        tx, record_values, [dict(zip(names, (key, *entry), strict=True)) for entry in entries], "digest"
    )


@contextmanager
def watching_writes() -> Iterator[Written]:
    """Gathers the records that this process writes meanwhile."""
    written: Written = set()
    _watchers.append(written)
    try:
        yield written
    finally:
        _watchers[:] = [each for each in _watchers if each is not written]


def _stored_digest(keys: Keyring, stored: Any) -> str:
    if is_sealed(stored):
        return keys.digests(jsontext.dumps(opened(keys, stored)))[0]
    return _plain(jsontext.dumps(stored))


def _plain(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
