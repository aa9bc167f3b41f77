"""Keeps a restore from giving back access that was taken away after the backup was made."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select, update

from relay.gateway.access.tables import audit, tokens, users
from relay.shared.database import Tx


@dataclass(frozen=True)
class _Access:
    # Role and password hash, by user key.
    users: dict[str, tuple[int, str]]
    token_ids: set[str]


def apply_later_access(tx: Tx, replaced: Path) -> list[str]:
    """Takes removals, lowered roles and new passwords from the database that the restore replaces.

    Returns who and what stays removed. Another node's database, or one that is too damaged, tells nothing.
    """
    last_audited = tx.scalar(select(audit.c.id).order_by(audit.c.id.desc()).limit(1))
    if not (last_audited and (later := _read(replaced, last_audited))):
        return []
    removed = []
    for user in tx.execute(select(users)).all():
        if user.key in later.users:
            role, password_hash = later.users[user.key]
            changes = {"role": min(role, user.role), "password_hash": password_hash}
            tx.execute(update(users).where(users.c.key == user.key).values(changes))
        else:
            tx.execute(delete(users).where(users.c.key == user.key))
            removed.append(f"the user {user.name}")
    for token in tx.execute(select(tokens)).all():
        if token.id not in later.token_ids:
            tx.execute(delete(tokens).where(tokens.c.id == token.id))
            removed.append(f"the token {token.name}")
    return removed


def _read(file: Path, audit_id: str) -> _Access | None:
    """None unless its audit log has that entry, which shows that it is a later state of the same node."""
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if not database.execute("SELECT 1 FROM audit_log WHERE id = ?", (audit_id,)).fetchone():
                return None
            people = database.execute("SELECT key, role, password_hash FROM users").fetchall()
            token_ids = {row[0] for row in database.execute("SELECT id FROM api_tokens")}
    except sqlite3.Error:
        return None
    return _Access({key: (role, password_hash) for key, role, password_hash in people}, token_ids)
