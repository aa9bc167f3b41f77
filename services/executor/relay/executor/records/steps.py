"""The record steps. Each runs in one transaction with its entry in the ledger, so it applies exactly once."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from relay.executor.interpreter.interpreter import MOST_OUTPUT_BYTES
from relay.executor.records.search import Match
from relay.executor.records.store import Collection, NoCollection, Values
from relay.shared import jsontext
from relay.shared.database import Tx
from relay.shared.errors import AlreadyExists, ErrorKind, Invalid, NotFound, NotNow, StepFailed
from relay.shared.steps.types import records as declared

# Takes a collection's name, and whether it is for writing.
Opener = Callable[[str, bool], Collection]
_MOST_FOUND = 10_000
_KINDS = (
    (NoCollection, ErrorKind.CONFIGURATION),
    (NotFound, ErrorKind.NOT_FOUND),
    (AlreadyExists, ErrorKind.CONFLICT),
    (Invalid, ErrorKind.INVALID_REQUEST),
    # A value's key is missing.
    (NotNow, ErrorKind.CONFIGURATION),
)


class _Conflict(Exception):
    """A record is not as the step requires."""


def _matches(collection: Collection, settings: declared.OneRecord | declared.Find) -> list[Match]:
    """One more than the step can use, to tell whether there are too many."""
    most = (settings.limit or _MOST_FOUND) if isinstance(settings, declared.Find) else 1
    return collection.find(settings.where or {}, most + 1)


def _within_limit(size: int) -> int:
    if size > MOST_OUTPUT_BYTES:
        raise Invalid(
            f"The records are over the limit of {MOST_OUTPUT_BYTES >> 20} MiB on a step's outputs. "
            "Narrow the search, or set `limit`."
        )
    return size


def _which(collection: Collection, settings: declared.OneRecord) -> str:
    if settings.id is not None:
        return settings.id
    found = _matches(collection, settings)
    if not found:
        raise NotFound(f"No record of {collection.name} matches.")
    if len(found) > 1:
        raise Invalid(f"More than one record of {collection.name} matches.")
    return found[0].id


def _create(collection: Collection, settings: declared.Create) -> Values:
    record_id, values = collection.create(settings.id, settings.values)
    return {"id": record_id, "values": values}


def _get(collection: Collection, settings: declared.OneRecord) -> Values:
    record_id = _which(collection, settings)
    return {"id": record_id, "values": collection.get(record_id)}


def _find(collection: Collection, settings: declared.Find) -> Values:
    limit = settings.limit or _MOST_FOUND
    matches = _matches(collection, settings)
    if len(matches) > limit and settings.limit is None:
        raise Invalid(
            f"More than {limit:,} records of {collection.name} match. Narrow the search, or set `limit`."
        )
    if not matches and not settings.allow_empty:
        raise NotFound(f"No record of {collection.name} matches. If that is in order, set allow_empty: true.")
    found: list[Values] = []
    size = 0
    for row in collection.rows(matches[:limit]):
        found.append({"id": row.id, "values": collection.values_of(row)})
        size = _within_limit(size + jsontext.size(found[-1]))
    first = found[0] if found else {}
    return first | {"records": found, "count": len(found), "truncated": len(matches) > limit}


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
READING_STEPS = ("record.get", "record.find")


def look_ahead(opener: Opener, settings: Any) -> None:
    """Makes the step's searches and nothing else. What is wrong with it shows when it runs."""
    is_many = isinstance(settings, declared.Transaction)
    for each in [operation.settings() for operation in settings.operations] if is_many else [settings]:
        if isinstance(each, declared.Find) or (isinstance(each, declared.OneRecord) and each.id is None):
            with suppress(NoCollection, Invalid):
                _matches(opener(each.collection, False), each)


def run_record_step(tx: Tx, opener: Opener, type_name: str, settings: Any) -> tuple[Values, str]:
    """Its outputs and outcome."""
    try:
        if isinstance(settings, declared.Transaction):
            return _transaction(tx, opener, settings)
        if isinstance(settings, declared.UpdateIf):
            return _guarded_update(tx, opener, settings)
        return _operate(opener, type_name.removeprefix("record."), settings), "success"
    except (NotFound, AlreadyExists, Invalid, NotNow) as error:
        raise StepFailed(
            next(kind for cause, kind in _KINDS if isinstance(error, cause)), str(error)
        ) from None


def _operate(opener: Opener, name: str, settings: Any) -> Values:
    collection = opener(settings.collection, name not in ("get", "find"))
    return _OPERATIONS[name](collection, settings)


def _guarded_update(tx: Tx, opener: Opener, settings: declared.UpdateIf) -> tuple[Values, str]:
    try:
        with tx.begin_nested():
            return _operate(opener, "update_if", settings) | {"status": "updated"}, "updated"
    except NoCollection:
        raise
    except (_Conflict, AlreadyExists, NotFound) as refusal:
        status = "not_found" if isinstance(refusal, NotFound) else "conflict"
        return {"status": status, "id": settings.id}, status


def _transaction(tx: Tx, opener: Opener, settings: declared.Transaction) -> tuple[Values, str]:
    results: list[Values] = []
    size = 0
    try:
        with tx.begin_nested():
            for operation in settings.operations:
                results.append(_operate(opener, operation.op, operation.settings()))
                size = _within_limit(size + jsontext.size(results[-1]))
    except NoCollection:
        raise
    except (_Conflict, AlreadyExists, NotFound):
        return {"status": "conflict", "results": [], "failed_operation": len(results)}, "conflict"
    return {"status": "committed", "results": results, "failed_operation": None}, "committed"
