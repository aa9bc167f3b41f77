"""Changing a collection's fields, and deleting one, a batch of records at a time.

A change is a node value that holds its stage and how far it has come, so any executor can go on with it.

- `checking` tries every record against the new fields, and changes none. Writers wait. A record that does
  not fit ends the change.
- `converting` starts with the new declaration, and cannot be refused. Readers wait too.
- `deleting` starts by removing the declaration.
"""

import sys
from dataclasses import asdict, dataclass, field, replace

from sqlalchemy import delete, select

from relay.executor.records.index import add_to_index, write_index
from relay.executor.records.sealing import opened, sealed
from relay.executor.records.statements import each_of, unseen, upsert_many
from relay.executor.records.store import (
    BYTES_AT_ONCE,
    COLLECTION,
    CONVERTING,
    COPY,
    LONGEST_ID,
    Collection,
    Fields,
    Values,
    collection_state,
    fields_of,
    lock_collection,
    read_records,
)
from relay.executor.tables import collections, node_values, record_values, records
from relay.shared import clock, jsontext
from relay.shared.collections import CollectionFile
from relay.shared.database import Row, Tx, lock, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import Invalid, NotNow
from relay.shared.ids import new_id

_CHECKING, _DELETING = "checking", "deleting"
# A batch holds SQLite's writer for some tens of milliseconds.
_VALUES_AT_ONCE = 1000
# Longer than any caller waits.
_DELETION_LAPSES_SECONDS = 600
_KEYED_BY = ((records.c.collection, records.c.id), (record_values.c.collection, record_values.c.record_id))
_PAST_EVERY_ID = chr(sys.maxunicode) * (LONGEST_ID + 1)


@dataclass(frozen=True)
class Change:
    key: str
    stage: str
    # The new declaration.
    declared: str = ""
    # The id of the last record that this stage has dealt with.
    after: str = ""
    id: str = field(default_factory=new_id)
    # When the call that asked for it last moved it on.
    attended_at: float = 0


@dataclass(frozen=True)
class Refused:
    message: str


def begin_save(tx: Tx, keys: Keyring, file: CollectionFile) -> tuple[str, Change | None]:
    """Says whether it is created, updated or unchanged, and gives the change if there is more to do."""
    key = file.collection
    stored = lock_collection(tx, key)
    declared = jsontext.dumps({name: each.model_dump() for name, each in file.fields.items()})
    before = fields_of(stored) if stored else {}
    doubtful = before.keys() - file.fields.keys() or _retyped(before, file.fields)
    if not (doubtful or _newly_unique(before, file.fields)):
        upsert(tx, collections, {"name": key, "fields": declared})
        return "created" if stored is None else "unchanged" if before == file.fields else "updated", None
    change = Change(key, _CHECKING, declared, attended_at=clock.now())
    if not _is_one_batch(tx, change):
        return "updated", _keep(tx, change)
    outcome: Change | Refused | None = change
    while isinstance(outcome, Change):
        outcome = advance(tx, keys, outcome)
    if outcome:
        raise NotNow(outcome.message)
    return "updated", None


def begin_delete(tx: Tx, keys: Keyring, name: str) -> Change | None:
    """Gives the change if there is more to do."""
    change = Change(jsontext.printable(name), _DELETING, attended_at=clock.now())
    if (under_way := change_of(tx, change.key)) and under_way.stage == CONVERTING:
        # Not waited for, since it cannot end if the key of an encrypted value has been lost.
        lock(tx, COLLECTION + change.key)
        return _delete_some(tx, change)
    Collection(tx, keys, name, writing=True)
    return _keep(tx, change) if _last_to_delete(tx, change) else _delete_some(tx, change)


def discard(tx: Tx, key: str) -> None:
    """Deletes what Relay kept under a key of its own. All but one batch is left for later."""
    _delete_some(tx, Change(key, _DELETING))


def change_of(tx: Tx, key: str) -> Change | None:
    _, change = collection_state(tx, key)
    return Change(**jsontext.loads(change)) if change else None


def all_changes(tx: Tx) -> list[Change]:
    # A range, since LIKE would not use the index.
    named = (node_values.c.name >= COLLECTION) & (node_values.c.name < COLLECTION[:-1] + ";")
    return [Change(**jsontext.loads(each)) for each in tx.scalars(select(node_values.c.value).where(named))]


def advance(tx: Tx, keys: Keyring, change: Change) -> Change | Refused | None:
    """Does one batch, under the collection's lock. None once the change is complete."""
    if change.stage == _DELETING:
        return _lapsed(tx, change) or _delete_some(tx, change)
    if change.stage == CONVERTING:
        return _convert_some(tx, keys, change)
    return _check_some(tx, keys, change)


def _lapsed(tx: Tx, change: Change) -> Refused | None:
    """Ends an old deletion that has removed nothing yet.

    It may have come back with a backup, or executors of release 0.1.0 may have used the collection since.
    """
    is_old = clock.now() - change.attended_at > _DELETION_LAPSES_SECONDS
    if not (is_old and collection_state(tx, change.key)[0]):
        return None
    _end(tx, change)
    return Refused("Its deletion was broken off long ago, so it is kept.")


def _check_some(tx: Tx, keys: Keyring, change: Change) -> Change | Refused | None:
    stored, _ = collection_state(tx, change.key)
    if stored is None:
        # An executor of release 0.1.0 has deleted it.
        return _end(tx, change)
    before, fields = fields_of(stored), fields_of(change.declared)
    # The converted values of unique fields are indexed apart, to find two that are the same.
    seen = f"{COPY}{change.id}/{change.key}"
    if rows := _next_records(tx, change):
        try:
            _check(tx, keys, change, rows, _newly_unique(before, fields), seen)
        except NotNow as refusal:
            discard(tx, seen)
            _end(tx, change)
            return Refused(str(refusal))
        return _keep(tx, replace(change, after=rows[-1].id))
    discard(tx, seen)
    upsert(tx, collections, {"name": change.key, "fields": change.declared})
    if _retyped(before, fields):
        return _keep(tx, replace(change, stage=CONVERTING, after=""))
    return _end(tx, change)


def _check(tx: Tx, keys: Keyring, change: Change, rows: list[Row], unique: list[str], seen: str) -> None:
    """Raises NotNow for a record that does not fit, or would lose a value."""
    converted = {row.id: _converted(keys, row, fields_of(change.declared)) for row in rows}
    for name in unique:
        digests = {
            record_id: keys.digests(jsontext.dumps(values[name]))
            for record_id, values in converted.items()
            if values[name] is not None
        }
        digest = each_of(tx, [one for each in digests.values() for one in each])
        earlier = select(record_values.c.record_id).where(
            record_values.c.collection == unseen(seen),
            record_values.c.field == unseen(name),
            record_values.c.digest == digest,
        )
        holder = earlier.correlate_except(record_values).scalar_subquery()
        taken = set(tx.scalars(select(digest).where(holder.is_not(None))))
        for record_id, each in digests.items():
            if taken.intersection(each):
                raise NotNow(
                    f"The record {record_id} does not fit the change. "
                    f"Another record of {change.key} already has that {name}."
                )
            taken.update(each)
        add_to_index(tx, seen, [(record_id, name, each[0]) for record_id, each in digests.items()])


def _convert_some(tx: Tx, keys: Keyring, change: Change) -> Change | None:
    if not (rows := _next_records(tx, change)):
        return _end(tx, change)
    fields = fields_of(change.declared)
    stored = {
        row.id: {name: sealed(keys, value) for name, value in _converted(keys, row, fields).items()}
        for row in rows
    }
    rewritten = [
        row._asdict() | {"collection": change.key, "data": data}
        for row in rows
        if (data := jsontext.dumps(stored[row.id])) != row.data
    ]
    upsert_many(tx, records, rewritten, "data")
    write_index(tx, keys, change.key, stored)
    return _keep(tx, replace(change, after=rows[-1].id))


def _converted(keys: Keyring, row: Row, fields: Fields) -> Values:
    stored = jsontext.loads(row.data)
    if dropped := [name for name, value in stored.items() if value is not None and name not in fields]:
        raise NotNow(
            f"The record {row.id} still has a value for {min(dropped)}. Clear it, or keep the field."
        )
    try:
        return {name: each.convert(name, opened(keys, stored.get(name))) for name, each in fields.items()}
    except Invalid as error:
        raise NotNow(f"The record {row.id} does not fit the change. {error}") from None


def _next_records(tx: Tx, change: Change) -> list[Row]:
    onward = select(records.c.id).where(
        records.c.collection == unseen(change.key), records.c.id > change.after
    )
    count = max(_VALUES_AT_ONCE // len(fields_of(change.declared)), 1)
    rows, size = [], 0
    for row in read_records(
        tx, change.key, tx.scalars(onward.order_by(records.c.id).limit(unseen(count))).all()
    ):
        rows.append(row)
        if (size := size + len(row.data)) >= BYTES_AT_ONCE:
            break
    return rows


def _is_one_batch(tx: Tx, change: Change) -> bool:
    first = _next_records(tx, change)
    return not (first and _next_records(tx, replace(change, after=first[-1].id)))


def _delete_some(tx: Tx, change: Change) -> Change | None:
    tx.execute(delete(collections).where(collections.c.name == change.key))
    last = _last_to_delete(tx, change)
    for key, record_id in _KEYED_BY:
        # With only one end, PostgreSQL would expect a third of the table, and read all of it.
        batch = (record_id > unseen(change.after)) & (record_id <= unseen(last or _PAST_EVERY_ID))
        tx.execute(delete(key.table).where(key == unseen(change.key), batch))
    return _keep(tx, replace(change, after=last)) if last else _end(tx, change)


def _last_to_delete(tx: Tx, change: Change) -> str | None:
    """The id that ends the next batch. None if that batch is the last."""
    onward = (
        select(record_id).where(key == unseen(change.key), record_id > change.after).order_by(record_id)
        for key, record_id in _KEYED_BY
    )
    ends = [tx.scalar(each.offset(unseen(_VALUES_AT_ONCE)).limit(1)) for each in onward]
    return min(filter(None, ends), default=None)


def _retyped(before: Fields, after: Fields) -> list[str]:
    return [name for name, each in after.items() if name in before and before[name].type != each.type]


def _newly_unique(before: Fields, after: Fields) -> list[str]:
    """The unique fields in which two records may have the same value after the change."""
    return [name for name, each in after.items() if each.unique and before.get(name, each) != each]


def _keep(tx: Tx, change: Change) -> Change:
    upsert(tx, node_values, {"name": COLLECTION + change.key, "value": jsontext.dumps(asdict(change))})
    return change


def _end(tx: Tx, change: Change) -> Change | None:
    """Gives what is left to do, which is nothing."""
    tx.execute(delete(node_values).where(node_values.c.name == COLLECTION + change.key))
    return None
