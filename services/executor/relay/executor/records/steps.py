"""The record steps. Each runs inside its job's commit, which is what applies it exactly once."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from relay.executor.records.store import Collection, NoCollection, Values, lock_collection
from relay.shared.database import Tx
from relay.shared.encryption import Keyring
from relay.shared.errors import AlreadyExists, ErrorKind, Invalid, NotFound, StepFailed
from relay.shared.jsontext import printable
from relay.shared.steps.types import records as declared

_MOST_FOUND = 10_000
_KINDS = (
    (NoCollection, ErrorKind.CONFIGURATION),
    (NotFound, ErrorKind.NOT_FOUND),
    (AlreadyExists, ErrorKind.CONFLICT),
    (Invalid, ErrorKind.INVALID_REQUEST),
)


class _Conflict(Exception):
    """A record is not as the step requires."""


def _which(collection: Collection, settings: declared.OneRecord) -> str:
    if settings.id is not None:
        return settings.id
    found = collection.find(settings.where or {}, limit=2)
    if not found:
        raise NotFound(f"No record of {collection.name} matches.")
    if len(found) > 1:
        raise Invalid(f"More than one record of {collection.name} matches.")
    return str(found[0].id)


def _create(collection: Collection, settings: declared.Create) -> Values:
    record_id, values = collection.create(settings.id, settings.values)
    return {"id": record_id, "values": values}


def _get(collection: Collection, settings: declared.OneRecord) -> Values:
    record_id = _which(collection, settings)
    return {"id": record_id, "values": collection.get(record_id)}


def _find(collection: Collection, settings: declared.Find) -> Values:
    limit = settings.limit or _MOST_FOUND
    rows = collection.find(settings.where, limit + 1)
    if len(rows) > limit and settings.limit is None:
        raise Invalid(
            f"More than {limit:,} records of {collection.name} match. Narrow the search, or set `limit`."
        )
    if not rows and not settings.allow_empty:
        raise NotFound(f"No record of {collection.name} matches. If that is in order, set allow_empty: true.")
    found = [{"id": row.id, "values": collection.values_of(row)} for row in rows[:limit]]
    first = found[0] if found else {}
    return first | {"records": found, "count": len(found), "truncated": len(rows) > len(found)}


def _update(collection: Collection, settings: declared.Update) -> Values:
    record_id = _which(collection, settings)
    return {"id": record_id, "values": collection.update(record_id, settings.values)}


def _update_if(collection: Collection, settings: declared.UpdateIf) -> Values:
    expected, values = collection.converted(settings.expected), collection.converted(settings.values)
    record_id = _which(collection, settings)
    current = collection.get(record_id)
    if any(current[field] != value for field, value in expected.items()):
        raise _Conflict
    return {"id": record_id, "values": collection.update(record_id, values)}


def _delete(collection: Collection, settings: declared.OneRecord) -> Values:
    record_id = _which(collection, settings)
    return {"id": record_id, "values": collection.delete(record_id)}


def _increment(collection: Collection, settings: declared.Increment) -> Values:
    field = collection.fields.get(settings.field)
    if field is None or field.type not in ("integer", "decimal"):
        raise Invalid(f"The collection {collection.name} has no number field {settings.field}.")
    record_id = _which(collection, settings)
    before = collection.get(record_id)[settings.field] or 0
    whole = isinstance(before, int) and isinstance(settings.by, int)
    # In decimal, so that 0.1 + 0.2 is 0.3.
    after = before + settings.by if whole else float(Decimal(str(before)) + Decimal(str(settings.by)))
    too_low = settings.floor is not None and after < settings.floor
    if too_low or (settings.ceiling is not None and after > settings.ceiling):
        raise _Conflict
    return {"id": record_id, "values": collection.update(record_id, {settings.field: after})}


_OPERATIONS: dict[str, Callable[[Collection, Any], Values]] = {
    "create": _create,
    "get": _get,
    "find": _find,
    "update": _update,
    "update_if": _update_if,
    "delete": _delete,
    "increment": _increment,
}
RECORD_STEPS = [f"record.{name}" for name in (*_OPERATIONS, "transaction") if name != "increment"]


def run_record_step(tx: Tx, type_name: str, settings: Any, keys: Keyring) -> tuple[Values, str]:
    """Its outputs and outcome."""
    try:
        if isinstance(settings, declared.Transaction):
            return _transaction(tx, keys, settings)
        if isinstance(settings, declared.UpdateIf):
            return _guarded_update(tx, keys, settings)
        return _operate(tx, keys, type_name.removeprefix("record."), settings), "success"
    except (NotFound, AlreadyExists, Invalid) as error:
        raise StepFailed(
            next(kind for cause, kind in _KINDS if isinstance(error, cause)), str(error)
        ) from None


def _operate(tx: Tx, keys: Keyring, name: str, settings: Any) -> Values:
    collection = Collection(tx, keys, settings.collection, writing=name not in ("get", "find"))
    return _OPERATIONS[name](collection, settings)


def _guarded_update(tx: Tx, keys: Keyring, settings: declared.UpdateIf) -> tuple[Values, str]:
    try:
        with tx.begin_nested():
            return _operate(tx, keys, "update_if", settings) | {"status": "updated"}, "updated"
    except NoCollection:
        raise
    except (_Conflict, AlreadyExists, NotFound) as refusal:
        status = "not_found" if isinstance(refusal, NotFound) else "conflict"
        return {"status": status, "id": settings.id}, status


def _transaction(tx: Tx, keys: Keyring, settings: declared.Transaction) -> tuple[Values, str]:
    # In one order, so that two transactions cannot deadlock.
    for name in sorted({printable(operation.collection) for operation in settings.operations}):
        lock_collection(tx, name)
    results: list[Values] = []
    try:
        with tx.begin_nested():
            for operation in settings.operations:
                results.append(_operate(tx, keys, operation.op, operation.settings()))
    except NoCollection:
        raise
    except (_Conflict, AlreadyExists, NotFound):
        return {"status": "conflict", "results": [], "failed_operation": len(results)}, "conflict"
    return {"status": "committed", "results": results, "failed_operation": None}, "committed"
