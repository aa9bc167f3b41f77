"""The few statements that the two databases spell differently."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Executable, Table, text

from relay.shared.database.base import Tx

Row = Mapping[str, Any]
_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")


def is_postgres(tx: Tx) -> bool:
    return tx.dialect.name == "postgresql"


def lock(tx: Tx, name: str) -> None:
    """Holds a name until the transaction ends. SQLite's one writer holds everything already."""
    if is_postgres(tx):
        tx.execute(_LOCK, {"name": name})


def insert_new(tx: Tx, table: Table, row: Row) -> bool:
    """Inserts the row unless one of its unique keys is taken, and says whether it did."""
    return tx.execute(_on_conflict(is_postgres(tx), table, ()), row).rowcount == 1


def upsert(tx: Tx, table: Table, rows: Row | Sequence[Row]) -> None:
    """Inserts rows that all name the same columns, replacing those columns where the primary key is taken."""
    if rows:
        given = rows if isinstance(rows, Mapping) else rows[0]
        changed = tuple(name for name in given if name not in table.primary_key.columns)
        tx.execute(_on_conflict(is_postgres(tx), table, changed), rows)


@cache
def _on_conflict(postgres: bool, table: Table, changed: tuple[str, ...]) -> Executable:
    statement: Any
    if postgres:
        from sqlalchemy.dialects import postgresql

        statement = postgresql.insert(table).execution_options(preserve_rowcount=True)
    else:
        from sqlalchemy.dialects import sqlite

        statement = sqlite.insert(table)
    if changed:
        replaced = {name: statement.excluded[name] for name in changed}
        statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=replaced)
    else:
        statement = statement.on_conflict_do_nothing()
    result: Executable = statement
    return result
