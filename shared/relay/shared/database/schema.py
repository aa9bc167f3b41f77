"""Opening a database: migrated under a lock, and never one from a newer Relay."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, inspect, text
from sqlalchemy.exc import DBAPIError

from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.database.base import Database, Tx
from relay.shared.database.sqlite import SqliteDatabase
from relay.shared.database.statements import is_postgres, lock
from relay.shared.errors import NotNow, RelayError, Unavailable

MIGRATIONS = Path(__file__).parent / "migrations"


async def open_database(config: Config) -> Database:
    database: Database
    if config.database_url:
        from relay.shared.database.postgres import PostgresDatabase, connection_info

        database = PostgresDatabase(connection_info(config.database_url, config.lease_seconds))
    else:
        database = SqliteDatabase(config.data / data_folder.DATABASE)
    try:
        await asyncio.to_thread(migrate, database.engine)
    except RelayError:
        await database.close()
        raise
    return database


def migrate(engine: Engine, migrations: Path = MIGRATIONS) -> None:
    """Applies what is missing in one transaction, so a failure changes nothing."""
    known = known_revisions(migrations)
    try:
        with engine.begin() as tx:
            lock(tx, "migrations")
            current = revision_of(tx)
            if current == known[-1]:
                return
            if current and current not in known:
                raise NotNow(
                    f"This database is from a newer Relay (schema {current}; this one knows {known[-1]}). "
                    "Upgrade Relay, or restore a backup."
                )
            _upgrade(tx, current, migrations)
    except DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        raise Unavailable(f"Relay cannot open its database: {reason}.") from error


def known_revisions(migrations: Path = MIGRATIONS) -> list[str]:
    # Files are named <revision>_<subject>.py, which spares an up-to-date node from importing Alembic.
    return sorted(file.name.partition("_")[0] for file in (migrations / "versions").glob("[0-9]*.py"))


def revision_of(tx: Tx) -> str | None:
    if not inspect(tx).has_table("alembic_version"):
        return None
    revision: str | None = tx.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def upgrade_to(tx: Tx, revision: str, migrations: Path = MIGRATIONS) -> None:
    from alembic import command
    from alembic.config import Config as AlembicConfig

    settings = AlembicConfig(attributes={"connection": tx})
    settings.set_main_option("script_location", str(migrations).replace("%", "%%"))
    command.upgrade(settings, revision)


def _upgrade(tx: Tx, current: str | None, migrations: Path) -> None:
    try:
        if is_postgres(tx):
            tx.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        else:
            if current:
                _copy_sqlite(Path(str(tx.engine.url.database)), Path(f"{tx.engine.url.database}.{current}"))
            tx.execute(text("BEGIN IMMEDIATE"))
        upgrade_to(tx, "head", migrations)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise NotNow(f"The database could not be upgraded, and is unchanged: {reason}.") from error


def _copy_sqlite(source: Path, destination: Path) -> None:
    """A consistent copy, even while the source is being written. Only its owner may read it."""
    destination.touch(0o600)
    destination.chmod(0o600)
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(destination)) as writer:
        reader.backup(writer)
