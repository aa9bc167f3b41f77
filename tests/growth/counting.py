"""Counts the work that each transaction of a node gives its database."""

from contextlib import contextmanager
from types import SimpleNamespace

from relay.shared.database.statements import is_postgres, sqlite_driver

_ROWS_READ = (
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE starts_with(relname, 'record')"
)
# About as many of SQLite's instructions as it takes to read a row.
_INSTRUCTIONS = 20


@contextmanager
def counting(database):
    """Gives the rows that each transaction reads, as `reads` and `writes`."""
    counts = SimpleNamespace(reads=[], writes=[])
    read, write = database.read, database.write
    database.read = lambda work: read(lambda tx: _count(tx, work, counts.reads))
    database.write = lambda work: write(lambda tx: _count(tx, work, counts.writes))
    try:
        yield counts
    finally:
        del database.read, database.write


def _count(tx, work, counts):
    if is_postgres(tx):
        before = tx.exec_driver_sql(_ROWS_READ).scalar()
        result = work(tx)
        counts.append(tx.exec_driver_sql(_ROWS_READ).scalar() - before)
        return result
    ticks = []
    sqlite_driver(tx).set_progress_handler(lambda: ticks.append(None), _INSTRUCTIONS)
    try:
        return work(tx)
    finally:
        sqlite_driver(tx).set_progress_handler(None, 0)
        counts.append(len(ticks))
