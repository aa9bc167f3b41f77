"""API tokens, in the database."""

import re
import secrets
from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, exists, select

from relay.api.v1 import roles_pb2
from relay.gateway.access.audit import write_entry
from relay.gateway.access.callers import NODE_TOKEN, TOKEN_PREFIX, Caller, digest, role_name
from relay.gateway.access.tables import audit, tokens, users
from relay.shared import clock
from relay.shared.database import Tx, insert_new, lock
from relay.shared.errors import AlreadyExists, Forbidden, NotFound
from relay.shared.ids import new_id
from relay.shared.jsontext import printable

Token = Row[Any]
_CREATION = re.compile(r"name=(.*), role=admin(?:, id=\w+)?")


class _Creation(NamedTuple):
    at: float
    by: str


def create_token(tx: Tx, name: str, role: int, maker: Caller) -> tuple[Token, str]:
    # Or a call that was let in just before its maker was removed would leave a token behind.
    lock(tx, "users")
    if not _is_administrator(tx, maker):
        raise Forbidden("You are no longer an administrator.")
    secret = "relay_" + secrets.token_urlsafe(32)
    row = {"id": new_id(), "digest": digest(secret), "name": name, "role": role, "created_by": maker.name}
    if TOKEN_PREFIX + name == NODE_TOKEN.name or not insert_new(
        tx, tokens, row | {"created_at": clock.now()}
    ):
        raise AlreadyExists(f"There is a token named '{name}' already. Choose another name.")
    return tx.execute(select(tokens).where(tokens.c.id == row["id"])).one(), secret


def all_tokens(tx: Tx) -> list[Token]:
    return list(tx.execute(select(tokens).order_by(tokens.c.id)))


def revoke_token(tx: Tx, token_id: str) -> Token:
    removal = delete(tokens).where(tokens.c.id == printable(token_id)).returning(tokens)
    if not (token := tx.execute(removal).first()):
        raise NotFound(f"There is no token with the id '{token_id}'.")
    return token


def revoke_tokens_of(tx: Tx, person: str, above_role: int, who: str) -> list[Token]:
    """Revokes the person's tokens that have a higher role than that, each with an entry in the audit log."""
    owned_by = owners(tx)
    revoked = [each for each in all_tokens(tx) if owned_by.get(each.id) == person and each.role > above_role]
    for token in revoked:
        revoke_token(tx, token.id)
        subject = f"id={token.id}, name={token.name}, role={role_name(token.role)}, owner={person}"
        write_entry(tx, who, "RevokeToken", subject, "ok")
    return revoked


def owners(tx: Tx) -> dict[str, str]:
    """By token id, the present user who made it, directly or through other tokens.

    Names can be used again, so each step back goes to whoever had that name when the token was made.
    """
    live, people = all_tokens(tx), {user.name: user.created_at for user in tx.execute(select(users))}
    creations = _creations(tx, live) if any(map(_made_by_a_token, live)) else {}
    owned_by = {}
    for token in live:
        at, by = token.created_at, token.created_by
        while earlier := [each for each in creations.get(by, ()) if each.at < at]:
            at, by = max(earlier)
        if by in people and people[by] <= at:
            owned_by[token.id] = by
    return owned_by


def _creations(tx: Tx, live: list[Token]) -> dict[str, list[_Creation]]:
    """Of the tokens that could make others, by their name as callers. Revoked ones are in the audit log."""
    creations = defaultdict(list)
    for token in live:
        creations[TOKEN_PREFIX + token.name].append(_Creation(token.created_at, token.created_by))
    made = select(audit).where(audit.c.action == "CreateToken", audit.c.result.in_(("ok", "unknown")))
    for entry in tx.execute(made):
        if named := _CREATION.fullmatch(entry.subject):
            creations[TOKEN_PREFIX + named[1]].append(_Creation(entry.at, entry.who))
    return creations


def _made_by_a_token(token: Token) -> bool:
    return bool(token.created_by.startswith(TOKEN_PREFIX) and token.created_by != NODE_TOKEN.name)


def _is_administrator(tx: Tx, caller: Caller) -> bool:
    if caller.user_key:
        still = exists().where(users.c.key == caller.user_key, users.c.role == roles_pb2.ROLE_ADMIN)
    else:
        still = exists().where(tokens.c.name == caller.name.removeprefix(TOKEN_PREFIX))
    return caller == NODE_TOKEN or bool(tx.scalar(select(still)))
