"""The few statements that the two databases spell differently, and a quick way to run the busy ones."""

import sqlite3
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import ClauseElement, CursorResult, Dialect, Table, text

from relay.shared.database.base import Tx

Row = Mapping[str, Any]
_WITH_ROW_COUNT = {"preserve_rowcount": True}
_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")


def is_postgres(tx: Tx) -> bool:
    return tx.dialect.name == "postgresql"


def sqlite_driver(tx: Tx) -> sqlite3.Connection:
    driver: sqlite3.Connection = tx.connection.driver_connection  # type: ignore[assignment]
    return driver


def run_often(tx: Tx, statement: ClauseElement, values: Row | Sequence[Row]) -> CursorResult[Any]:
    """`tx.execute` at half the cost, for a constant statement with plain parameters that every job runs.

    Nothing is converted on the way, so SQLite's booleans come back as 0 and 1.
    """
    return tx.exec_driver_sql(*_prepared(tx.dialect, statement, values), _WITH_ROW_COUNT)


def change_often(tx: Tx, statement: ClauseElement, values: Row | Sequence[Row]) -> int:
    """`run_often` for a statement that returns no rows. Gives the number of rows that it changed."""
    if is_postgres(tx):
        return run_often(tx, statement, values).rowcount
    # SQLAlchemy's work around so small a statement takes longer than SQLite's.
    return sqlite_driver(tx).executemany(*_prepared(tx.dialect, statement, values)).rowcount


def _prepared(dialect: Dialect, statement: ClauseElement, values: Row | Sequence[Row]) -> tuple[str, Any]:
    rows = [values] if isinstance(values, Mapping) else values
    sql, constants, order = _compiled(dialect, statement, tuple(rows[0]))
    whole = [constants | row for row in rows] if constants else rows
    return sql, whole if order is None else [tuple([row[name] for name in order]) for row in whole]


@lru_cache(maxsize=256)
def _compiled(
    dialect: Dialect, statement: ClauseElement, given: tuple[str, ...]
) -> tuple[str, Any, list[str] | None]:
    compiled: Any = statement.compile(dialect=dialect, column_keys=list(given))
    constants = {name: value for name, value in compiled.params.items() if name not in given}
    constants |= {column.key: column.default.arg for column in compiled.insert_prefetch}
    return compiled.string, constants, compiled.positiontup


def lock(tx: Tx, name: str) -> None:
    """Holds a name until the transaction ends. SQLite's one writer holds everything already."""
    if is_postgres(tx):
        tx.execute(_LOCK, {"name": name})


def insert_new(tx: Tx, table: Table, row: Row) -> bool:
    """Inserts the row unless one of its unique keys is taken, and says whether it did."""
    return change_often(tx, _on_conflict(is_postgres(tx), table, ()), row) == 1


def upsert(tx: Tx, table: Table, rows: Row | Sequence[Row]) -> None:
    """Inserts rows that all name the same columns, replacing those columns where the primary key is taken."""
    if rows:
        given = rows if isinstance(rows, Mapping) else rows[0]
        changed = tuple(name for name in given if name not in table.primary_key.columns)
        change_often(tx, _on_conflict(is_postgres(tx), table, changed), rows)


@cache
def _on_conflict(postgres: bool, table: Table, changed: tuple[str, ...]) -> ClauseElement:
    statement: Any
    if postgres:
        from sqlalchemy.dialects import postgresql

        statement = postgresql.insert(table)
    else:
        from sqlalchemy.dialects import sqlite

        statement = sqlite.insert(table)
    if changed:
        replaced = {name: statement.excluded[name] for name in changed}
        statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=replaced)
    else:
        statement = statement.on_conflict_do_nothing()
    result: ClauseElement = statement
    return result
