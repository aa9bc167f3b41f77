"""`relay backup`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import text

from relay.cli.hosting.local import require_same_database, stored_keys
from relay.cli.operating import backup_file
from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.database.schema import known_revisions, revision_of
from relay.shared.encryption import Keyring
from relay.shared.errors import AlreadyExists, NotFound, NotNow


@dataclass(frozen=True)
class Backup:
    file: Path
    about_the_key: str


def back_up(config: Config, file: Path, with_key: bool | None) -> Backup:
    """With no `with_key`, the key goes in only where the volume keeps the file from other users."""
    require_same_database(config)
    with backup_file.explained(f"back up to {file}"):
        if file.is_dir():
            file /= f"relay-{datetime.now(UTC):%Y%m%d-%H%M%S}.backup"
        if file.exists():
            raise AlreadyExists(f"There is a file {file} already. Choose another name, or give its folder.")
        with backup_file.draft_in(file.parent) as draft:
            _copy_database(config, draft)
            # Read after the copy, so that a key added meanwhile is among them.
            keys = stored_keys(config)
            exposed = with_key is None and bool(draft.stat().st_mode & 0o077)
            included = [] if exposed or with_key is False or config.secret_keys else keys
            notes = {"keys": "\n".join(included), "proof": Keyring(keys).seal("relay") if keys else ""}
            with backup_file.on_file(draft) as tx:
                tx.execute(text(f"CREATE TABLE {backup_file.NOTES} (keys TEXT, proof TEXT)"))
                tx.execute(text(f"INSERT INTO {backup_file.NOTES} VALUES (:keys, :proof)"), notes)
            backup_file.move_into_place(draft, file)
    if included:
        return Backup(
            file,
            "It holds the encryption key, so whoever has it can read your credentials. "
            "Keep it private, or use --without-key.",
        )
    place = config.data / data_folder.KEYS if keys and not config.secret_keys else "RELAY_SECRET_KEYS"
    why = ", since other users can read the files on that volume" if exposed else ""
    return Backup(
        file,
        f"It does not hold the encryption key{why}. Keep a copy of {place} elsewhere: "
        "without it, the credentials in this backup cannot be opened.",
    )


def _copy_database(config: Config, draft: Path) -> None:
    if not config.database_url:
        if not (source := config.data / data_folder.DATABASE).exists():
            raise NotFound(
                f"There is no database in {config.data}. Give the node's --data, or its RELAY_DATABASE_URL."
            )
        backup_file.copy_live_sqlite(source, draft)
        return
    with backup_file.on_postgres(config) as reader, backup_file.on_file(draft) as writer:
        if not (revision := revision_of(reader)):
            raise NotFound(
                "No Relay has used the database in RELAY_DATABASE_URL, so it has nothing to back up."
            )
        if revision not in known_revisions():
            raise NotNow("This database is from a newer Relay. Back it up with that one.")
        backup_file.copy_tables(reader, writer, revision)
