"""A backup is one SQLite file, whichever database it came from, so it restores to either."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import URL, Engine, MetaData, NullPool, create_engine, insert, select, text
from sqlalchemy.exc import DBAPIError

from relay.shared.config import Config
from relay.shared.database import Tx
from relay.shared.database.postgres import connection_info, postgres_engine
from relay.shared.database.schema import upgrade_to
from relay.shared.errors import NotNow
from relay.shared.files.removal import rename_new
from relay.shared.files.syscalls import sync_path

# The one table that a backup adds: `keys` (or nothing), and a `proof` that only the right key opens.
NOTES = "backup_notes"
# Few, since one row may hold 16 MiB.
_ROWS_AT_ONCE = 200
_LONGEST_PAUSE_SECONDS = 3600


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, psycopg.Error, sqlite3.Error, OSError) as error:
        cause = error.orig if isinstance(error, DBAPIError) else getattr(error, "strerror", None) or error
        first_line = str(cause).partition("\n")[0].rstrip(".")
        raise NotNow(f"Relay cannot {doing}: {first_line}.") from error


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A file that only its owner can read, and that goes, with SQLite's companions, unless it is moved."""
    with tempfile.TemporaryDirectory(prefix=".relay-", dir=folder) as private:
        draft = Path(private, "draft")
        draft.touch(0o600)
        yield draft


def move_into_place(draft: Path, file: Path) -> None:
    """Raises FileExistsError rather than replace a file, such as another backup of the same second."""
    sync_path(str(draft))
    rename_new(str(draft), str(file))
    sync_path(str(file.parent))


@contextmanager
def on_file(file: Path) -> Iterator[Tx]:
    with _transaction(create_engine(URL.create("sqlite", database=str(file)), poolclass=NullPool)) as tx:
        yield tx


@contextmanager
def on_postgres(config: Config) -> Iterator[Tx]:
    """One transaction, which sees the database as it was at its first statement."""
    with _transaction(postgres_engine(connection_info(config.database_url, _LONGEST_PAUSE_SECONDS))) as tx:
        tx.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        yield tx


def copy_live_sqlite(source: Path, draft: Path) -> None:
    """Reads one snapshot, holds up no writer, and leaves out the pages of what has been pruned."""
    with closing(sqlite3.connect(source, timeout=30)) as reader:
        reader.execute("VACUUM INTO ?", (str(draft),))


def copy_tables(source: Tx, target: Tx, revision: str) -> None:
    """Gives an empty database Relay's tables, and their rows.

    PgQueuer's are not among them: the executor's sweep queues every runnable job again.
    """
    upgrade_to(target, revision)
    tables = MetaData()
    tables.reflect(target, only=lambda name, _: name != "alembic_version")
    for table in tables.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        for some in rows.partitions():
            target.execute(insert(table), [row._asdict() for row in some])


@contextmanager
def _transaction(engine: Engine) -> Iterator[Tx]:
    try:
        with engine.begin() as tx:
            yield tx
    finally:
        engine.dispose()
