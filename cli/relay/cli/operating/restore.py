"""`relay restore`. All is prepared in a copy, so a failure leaves the node as it was."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import MetaData, func, inspect, select, text
from sqlalchemy.exc import DatabaseError

from relay.cli.hosting.local import claimed_data_folder, stored_keys
from relay.cli.operating import backup_file
from relay.cli.operating.later_access import apply_later_access
from relay.cli.operating.restored_state import prepare_restored
from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.database import Tx
from relay.shared.database.schema import known_revisions, migrate, revision_of
from relay.shared.database.sqlite import sqlite_engine
from relay.shared.encryption import Keyring, write_private
from relay.shared.errors import Invalid, NotNow
from relay.shared.files.removal import rename_new


@dataclass(frozen=True)
class Restored:
    where: str
    set_aside: Path | None
    about_the_key: str
    unfinished: int
    # The users and tokens that the backup has, and the replaced database had not.
    still_removed: list[str]


def restore_backup(config: Config, file: Path, key_file: Path | None, replace: bool) -> Restored:
    for given in filter(None, (file, key_file)):
        if not given.is_file():
            raise Invalid(f"There is no file {given}.")
    database = config.data / data_folder.DATABASE
    with backup_file.explained(f"restore {file}"), ExitStack() as stack:
        stack.enter_context(claimed_data_folder(config))
        if not config.database_url and database.exists() and not replace:
            raise NotNow(
                f"{config.data} has a database already. Add --replace to set it aside, or change --data."
            )
        draft = stack.enter_context(backup_file.draft_in(config.data))
        shutil.copyfile(file, draft)
        # A database that was set aside, or copied from a dead machine, has its latest commits in its log.
        if (log := Path(f"{file}-wal")).exists():
            shutil.copyfile(log, f"{draft}-wal")
        included, proof = _take_notes(draft, file)
        keys = key_file.read_text(encoding="utf-8-sig", errors="replace").split() if key_file else included
        if key_file and not _opens(keys, proof):
            raise Invalid(f"{key_file} does not hold the key that this backup was encrypted with.")
        unfinished, still_removed = _upgrade_and_hold(draft, database)
        about_the_key = _install_keys(config, keys, proof)
        if config.database_url:
            _fill_postgres(config, draft)
            return Restored("PostgreSQL", None, about_the_key, unfinished, still_removed)
        set_aside = _set_aside(database)
        backup_file.move_into_place(draft, database)
        return Restored(str(config.data), set_aside, about_the_key, unfinished, still_removed)


def _take_notes(draft: Path, file: Path) -> tuple[list[str], str]:
    """The copy that Relay makes before an upgrade has no notes, and restores too."""
    unfit = Invalid(f"{file} is not a Relay backup, or is damaged. Nothing was changed.")
    try:
        with backup_file.on_file(draft) as tx:
            if tx.scalar(text("PRAGMA integrity_check(1)")) != "ok":
                raise unfit
            if not (revision := revision_of(tx)):
                raise unfit
            if revision not in known_revisions():
                raise NotNow(f"{file} is from a newer Relay. Upgrade Relay, then restore it.")
            if not inspect(tx).has_table(backup_file.NOTES):
                return [], ""
            keys, proof = tx.execute(text(f"SELECT keys, proof FROM {backup_file.NOTES}")).one()
            # Otherwise the keys would linger in the database's free pages.
            tx.execute(text("PRAGMA secure_delete=ON"))
            tx.execute(text(f"DROP TABLE {backup_file.NOTES}"))
            return keys.split(), proof
    except DatabaseError as error:
        if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise unfit from error
        raise


def _upgrade_and_hold(draft: Path, present_database: Path) -> tuple[int, list[str]]:
    engine = sqlite_engine(draft)
    try:
        migrate(engine)
        with engine.begin() as tx:
            return prepare_restored(tx), apply_later_access(tx, present_database)
    finally:
        engine.dispose()


def _install_keys(config: Config, keys: list[str], proof: str) -> str:
    key_file = config.data / data_folder.KEYS
    if keys:
        # The folder's own keys stay: the database that is set aside needs them.
        own = key_file.read_text().split() if key_file.exists() else []
        write_private(key_file, "\n".join(dict.fromkeys([*keys, *own])) + "\n")
    place = "RELAY_SECRET_KEYS" if config.secret_keys else key_file
    if not proof:
        return f"The backup says nothing of its encryption key. Its credentials need that key in {place}."
    if _opens(stored_keys(config), proof):
        return f"Its encryption key is in {place}."
    if keys:
        return f"Its encryption key is in {key_file}. Add each line of that to RELAY_SECRET_KEYS."
    return (
        f"Its encryption key is missing. Add it to {place} before you start the node, "
        "or enter every credential again."
    )


def _opens(keys: list[str], proof: str) -> bool:
    try:
        keyring = Keyring(keys)
        return not proof or bool(keyring.open(proof))
    except NotNow:
        return False


def _set_aside(database: Path) -> Path | None:
    aside = database.with_name(f"{database.name}.replaced-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
    existed = database.exists()
    # A killed node leaves its latest commits in the log, which must not be applied to the restored file.
    for ending in ("", "-wal", "-shm"):
        if (part := Path(f"{database}{ending}")).exists():
            rename_new(str(part), f"{aside}{ending}")
    return aside if existed else None


def _fill_postgres(config: Config, draft: Path) -> None:
    with backup_file.on_file(draft) as reader, backup_file.on_postgres(config) as writer:
        if inspect(writer).get_table_names():
            raise NotNow(
                "The database in RELAY_DATABASE_URL has tables already. Create an empty one to restore to."
            )
        backup_file.copy_tables(reader, writer, known_revisions()[-1])
        _advance_sequences(writer)


def _advance_sequences(tx: Tx) -> None:
    tables = MetaData()
    tables.reflect(tx)
    for table in tables.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            tx.execute(select(func.setval(sequence, func.max(column))))
