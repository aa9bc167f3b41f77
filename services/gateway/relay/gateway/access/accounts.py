"""People, their sessions and the first start's codes, in the database."""

import secrets
import unicodedata
from typing import Any

from sqlalchemy import Row, delete, exists, insert, select, update

from relay.api.v1 import roles_pb2
from relay.gateway.access.attempts import forgive_attempts
from relay.gateway.access.callers import Visit, digest
from relay.gateway.access.tables import sessions, setup_codes, users
from relay.gateway.access.tokens import Token, revoke_tokens_of
from relay.shared import clock
from relay.shared.database import Tx, lock
from relay.shared.errors import Forbidden, Invalid, NotFound, NotNow
from relay.shared.jsontext import printable

User = Row[Any]
SESSION_SECONDS = 14 * 24 * 3600
_LONGEST_NAME = 100


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    # The colon is kept for tokens, so that nobody can pass for one in the audit log.
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or ":" in name:
        raise Invalid(f"A name must have 1 to {_LONGEST_NAME} printable characters, and no colon.")
    return name


def key_of(name: str) -> str:
    return printable(unicodedata.normalize("NFKC", name).strip().casefold())


def find_user(tx: Tx, key: str) -> User | None:
    return tx.execute(select(users).where(users.c.key == key)).first()


def all_users(tx: Tx) -> list[User]:
    return list(tx.execute(select(users).order_by(users.c.key)))


def needs_setup(tx: Tx) -> bool:
    return not tx.execute(select(exists().where(users.c.role == roles_pb2.ROLE_ADMIN))).scalar()


def new_setup_code(tx: Tx) -> str | None:
    """Earlier codes stay good: each replica prints its own, and any of them may be the one that is read."""
    lock(tx, "users")
    if not needs_setup(tx):
        return None
    code = secrets.token_urlsafe(24)
    tx.execute(insert(setup_codes).values(digest=digest(code)))
    return code


def check_setup_code(tx: Tx, code: str) -> None:
    if not needs_setup(tx):
        raise NotNow("This node has its administrator already. Sign in instead.")
    if not tx.execute(select(setup_codes).where(setup_codes.c.digest == digest(code.strip()))).first():
        raise Forbidden(
            "That is not this node's set-up link. Open the one that Relay printed when it started."
        )


def create_administrator(tx: Tx, code: str, name: str, password_hash: str) -> User:
    lock(tx, "users")
    check_setup_code(tx, code)
    return save_user(tx, name, roles_pb2.ROLE_ADMIN, password_hash)


def save_user(tx: Tx, name: str, role: int, password_hash: str | None, keep_session: str = "") -> User:
    lock(tx, "users")
    key = key_of(name)
    if before := find_user(tx, key):
        if role != roles_pb2.ROLE_ADMIN:
            _keep_an_administrator(tx, before)
        tx.execute(update(users).where(users.c.key == key).values(role=role))
        if password_hash:
            set_password(tx, key, password_hash, keep_session)
    elif password_hash:
        row = {"key": key, "name": name, "role": role, "password_hash": password_hash}
        tx.execute(insert(users).values(**row, created_at=clock.now()))
        forgive_attempts(tx, key)
    else:
        raise Invalid(f"There is no user '{name}' yet, so give a password for them.")
    if role == roles_pb2.ROLE_ADMIN:
        tx.execute(delete(setup_codes))
    return tx.execute(select(users).where(users.c.key == key)).one()


def set_password(tx: Tx, key: str, password_hash: str, keep_session: str) -> None:
    """Signs the person out everywhere but in the browser that made the change."""
    tx.execute(update(users).where(users.c.key == key).values(password_hash=password_hash))
    tx.execute(delete(sessions).where(sessions.c.user_key == key, sessions.c.digest != digest(keep_session)))
    forgive_attempts(tx, key)


def change_user(
    tx: Tx, name: str, role: int, password_hash: str | None, by: Visit, keep_tokens: bool
) -> tuple[User, list[Token]]:
    """Creates or changes one. Returns them, and the tokens that went because their role was lowered."""
    lock(tx, "users")
    before = find_user(tx, key_of(name))
    user = save_user(tx, name, role, password_hash, by.session)
    lowered = before is not None and role < before.role
    return user, revoke_tokens_of(tx, user.name, role, by.name) if lowered and not keep_tokens else []


def delete_user(tx: Tx, name: str, by: Visit, keep_tokens: bool) -> list[Token]:
    """Returns the tokens that went with them."""
    lock(tx, "users")
    if not (user := find_user(tx, key_of(name))):
        raise NotFound(f"There is no user '{name}'.")
    _keep_an_administrator(tx, user)
    revoked = [] if keep_tokens else revoke_tokens_of(tx, user.name, roles_pb2.ROLE_ANYONE, by.name)
    tx.execute(delete(users).where(users.c.key == user.key))
    tx.execute(delete(sessions).where(sessions.c.user_key == user.key))
    return revoked


def open_session(tx: Tx, user: User) -> str:
    """Empty if the password that was checked has been replaced meanwhile."""
    lock(tx, "users")
    if not (current := find_user(tx, user.key)) or current.password_hash != user.password_hash:
        return ""
    session, now = secrets.token_urlsafe(32), clock.now()
    tx.execute(delete(sessions).where(sessions.c.expires_at < now))
    tx.execute(
        insert(sessions).values(digest=digest(session), user_key=user.key, expires_at=now + SESSION_SECONDS)
    )
    return session


def close_session(tx: Tx, session: str) -> None:
    tx.execute(delete(sessions).where(sessions.c.digest == digest(session)))


def _keep_an_administrator(tx: Tx, leaving: User) -> None:
    another = exists().where(users.c.role == roles_pb2.ROLE_ADMIN, users.c.key != leaving.key)
    if leaving.role == roles_pb2.ROLE_ADMIN and not tx.execute(select(another)).scalar():
        raise NotNow(f"'{leaving.name}' is the last administrator. Make someone else one first.")
