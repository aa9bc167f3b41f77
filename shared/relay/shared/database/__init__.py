"""The one way to the database: functions that run in a transaction, off the event loop."""

from relay.shared.database.base import Database, Row, Tx
from relay.shared.database.statements import change_often, insert_new, is_postgres, lock, run_often, upsert

__all__ = [
    "Database",
    "Row",
    "Tx",
    "change_often",
    "insert_new",
    "is_postgres",
    "lock",
    "run_often",
    "upsert",
]
