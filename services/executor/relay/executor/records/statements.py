"""Statements on records, and parts that keep PostgreSQL on the index that was meant.

All collections share two tables, and each of their indexes starts with the collection. PostgreSQL takes a
collection that its statistics have not seen for one of a single row, and then reads all of it to find one
record. So it is never shown a key or a limit, and a list of ids becomes one look-up for each.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, bindparam, cast, func, literal, select, text
from sqlalchemy.types import JSON

from relay.shared import jsontext
from relay.shared.database import Tx, is_postgres, upsert

KEY: ColumnElement[Any] = select(bindparam("key", type_=Text)).scalar_subquery()


def unseen(value: str | int) -> ColumnElement[Any]:
    """The value, which the planner must take for an average one."""
    return select(literal(value)).scalar_subquery()


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """The column, for a condition that must not draw the planner to another index."""
    return column.concat("")


def each_of(tx: Tx, texts: Sequence[str]) -> ColumnElement[str]:
    """A column with a row for each text."""
    listed = literal(jsontext.dumps(list(texts)))
    rows = func.json_array_elements_text(cast(listed, JSON)) if is_postgres(tx) else func.json_each(listed)
    return rows.table_valued("value").c.value


def upsert_many(tx: Tx, table: Table, rows: list[dict[str, str]], replaced: str) -> None:
    """Inserts whole rows, replacing one column where the key is taken. PostgreSQL gets one statement."""
    if not (rows and is_postgres(tx)):
        upsert(tx, table, rows)
        return
    key = ", ".join(table.primary_key.columns.keys())
    statement = (
        f"INSERT INTO {table.name} SELECT * FROM json_populate_recordset(NULL::{table.name}, :rows) "
        f"ON CONFLICT ({key}) DO UPDATE SET {replaced} = excluded.{replaced}"
    )
    tx.execute(text(statement), {"rows": jsontext.dumps(rows)})
