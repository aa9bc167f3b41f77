"""A rehearsal changes its own copy of a collection, made at its first change and dropped at its end."""

from typing import Any

from sqlalchemy import delete, insert, literal, select

from relay.executor.records.store import COPY, lock_collection
from relay.executor.tables import collections, record_values, records
from relay.shared.database import Tx
from relay.shared.jsontext import printable
from relay.shared.steps.types.records import Transaction

_NAMED_BY = (collections.c.name, records.c.collection, record_values.c.collection)


def on_copies(tx: Tx, job_id: str, settings: Any, writing: bool) -> Any:
    """A record step's settings, naming the job's copies in place of the collections."""
    if isinstance(settings, Transaction):
        operations = [on_copies(tx, job_id, each, writing) for each in settings.operations]
        return settings.model_copy(update={"operations": operations})
    name = printable(settings.collection)
    copy = f"{COPY}{job_id}/{name}"
    if not tx.scalar(select(collections.c.name).where(collections.c.name == copy)):
        if not writing:
            return settings
        lock_collection(tx, name)
        for named in _NAMED_BY:
            table = named.table
            rows = select(*(literal(copy) if each is named else each for each in table.c)).where(
                named == name
            )
            tx.execute(insert(table).from_select(list(table.c), rows))
    return settings.model_copy(update={"collection": copy})


def drop_copies(tx: Tx, job_id: str) -> None:
    for named in _NAMED_BY:
        # A range, since LIKE would not use the index.
        tx.execute(delete(named.table).where(named > f"{COPY}{job_id}/", named < f"{COPY}{job_id}0"))
