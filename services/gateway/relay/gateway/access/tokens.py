"""API tokens, in the database."""

import secrets
from typing import Any

from sqlalchemy import Row, delete, select

from relay.gateway.access.callers import digest
from relay.gateway.access.tables import tokens
from relay.shared import clock
from relay.shared.database import Tx, insert_new
from relay.shared.errors import AlreadyExists, NotFound
from relay.shared.ids import new_id
from relay.shared.jsontext import printable

Token = Row[Any]
# The audit log knows the node's own token by this name.
_NODE_TOKEN_NAME = "admin"


def create_token(tx: Tx, name: str, role: int, created_by: str) -> tuple[Token, str]:
    secret = "relay_" + secrets.token_urlsafe(32)
    row = {"id": new_id(), "digest": digest(secret), "name": name, "role": role, "created_by": created_by}
    if name == _NODE_TOKEN_NAME or not insert_new(tx, tokens, row | {"created_at": clock.now()}):
        raise AlreadyExists(f"There is a token named '{name}' already. Choose another name.")
    return tx.execute(select(tokens).where(tokens.c.id == row["id"])).one(), secret


def all_tokens(tx: Tx) -> list[Token]:
    return list(tx.execute(select(tokens).order_by(tokens.c.id)))


def revoke_token(tx: Tx, token_id: str) -> Token:
    removal = delete(tokens).where(tokens.c.id == printable(token_id)).returning(tokens)
    if not (token := tx.execute(removal).first()):
        raise NotFound(f"There is no token with the id '{token_id}'.")
    return token
