"""Tells who is calling, from a token or a browser's session."""

import hashlib
import hmac
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, null, select

from relay.api.v1 import roles_pb2
from relay.gateway.access.proxies import Source
from relay.gateway.access.tables import sessions, tokens, users
from relay.shared import clock
from relay.shared.database import Database

# A token's name as a caller starts with this, which no person's can.
TOKEN_PREFIX = "token:"
_BY_TOKEN = select((TOKEN_PREFIX + tokens.c.name).label("name"), tokens.c.role, null().label("key")).where(
    tokens.c.digest == bindparam("digest")
)
_BY_SESSION = (
    select(users.c.name, users.c.role, users.c.key)
    .join(sessions, sessions.c.user_key == users.c.key)
    .where(sessions.c.digest == bindparam("digest"), sessions.c.expires_at > bindparam("now"))
)


@dataclass(frozen=True)
class Caller:
    name: str
    role: int
    # None for a token.
    user_key: str | None = None


@dataclass
class Visit:
    """One call's credentials, and what became of them."""

    token: str = ""
    # The cookie's value. Signing in or out changes it.
    session: str = ""
    source: Source = field(default_factory=Source)
    # Only a browser is given a session.
    takes_cookies: bool = False
    caller: Caller | None = None

    @property
    def name(self) -> str:
        return self.caller.name if self.caller else ""


NODE_TOKEN = Caller(f"{TOKEN_PREFIX}admin", roles_pb2.ROLE_ADMIN)


class Callers:
    """Nothing is cached, so a revoked token or a changed role holds at once on every replica."""

    def __init__(self, database: Database, admin_token: str) -> None:
        self._database = database
        self._admin_digest = digest(admin_token)

    async def identify(self, visit: Visit) -> Caller | None:
        if not (shown := visit.token or visit.session):
            return None
        values = {"digest": digest(shown), "now": clock.now()}
        if visit.token and hmac.compare_digest(digest(shown), self._admin_digest):
            return NODE_TOKEN
        query: Any = _BY_TOKEN if visit.token else _BY_SESSION
        row = await self._database.read(lambda tx: tx.execute(query, values).first())
        return Caller(row.name, row.role, row.key) if row else None


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def role_name(role: int) -> str:
    return roles_pb2.Role.Name(roles_pb2.Role.ValueType(role)).removeprefix("ROLE_").lower()
