"""The secrets that stored jobs may hold, kept encrypted so that every executor can hide them.

Connectors tells only of today's credentials, and only while it is up. History also holds passwords that have
since been changed and access tokens that a server echoed, and it is shown from an executor's first moment.
"""

from collections.abc import Iterable
from typing import TypedDict

import structlog
from sqlalchemy import bindparam, select

from relay.executor.tables import jobs, node_values
from relay.shared import clock, jsontext
from relay.shared.credential_cache import CredentialCache
from relay.shared.database import Database, Tx, lock, run_often, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import NotNow
from relay.shared.hiding import hider
from relay.shared.service import Host

log = structlog.get_logger()
_NAME = "known_secrets"
_STORED = select(node_values.c.value).where(node_values.c.name == bindparam("name"))
_OLDEST_JOB = select(jobs.c.created_at).order_by(jobs.c.id).limit(1)
# A secret's time is renewed no more often than the first. The second allows for that, and for child jobs.
_RENEW_SECONDS = 3600
_GRACE_SECONDS = 86400
# Each costs a search of all that is stored or shown, and access tokens are short-lived.
_MOST_TOKENS = 500


class _Known(TypedDict):
    # When each stopped being in a credential; None while it still is.
    credentials: dict[str, float | None]
    # When each was last seen in a step's result.
    tokens: dict[str, float]


class KnownSecrets:
    def __init__(self, keys: Keyring) -> None:
        self._keys = keys
        self._loaded: tuple[str | None, _Known] = None, _Known(credentials={}, tokens={})
        self._noted: dict[str, float] = {}

    async def follow(self, host: Host, credentials: CredentialCache) -> None:
        """Loads them, and from then on stores each change of the credentials."""

        async def store() -> None:
            await host.database.write_patiently(lambda tx: self._save(tx, credentials.secrets))

        await host.database.read(self.load)
        credentials.on_change.append(lambda: host.loops.keep("known secrets", store))

    def note(self, secrets: Iterable[str]) -> None:
        """Takes those that connectors found in a result. They are stored with the next history rows."""
        known, now = self._loaded[1], clock.now()
        for secret in secrets:
            hider.add(secret)
            if secret not in known["credentials"] and known["tokens"].get(secret, 0) < now - _RENEW_SECONDS:
                self._noted = self._noted | {secret: now}

    def save_noted(self, tx: Tx) -> None:
        if self._noted:
            self._save(tx, None)

    def load(self, tx: Tx) -> _Known:
        """Has this process hide all that are stored. Call it after reading the rows that may hold them."""
        text, (loaded_text, known) = run_often(tx, _STORED, {"name": _NAME}).scalar(), self._loaded
        if text and text != loaded_text:
            try:
                known = jsontext.loads(self._keys.open(text))
            except NotNow as error:
                log.warning("The list of secrets to hide cannot be opened", cause=str(error))
            for secret in (*known["credentials"], *known["tokens"]):
                hider.add(secret)
            self._loaded = text, known
        return known

    def _save(self, tx: Tx, current: Iterable[str] | None) -> None:
        """`current` are the secrets of all credentials, if those have changed."""
        lock(tx, _NAME)
        before, noted, now = self.load(tx), self._noted, clock.now()
        credentials = before["credentials"]
        if current is not None:
            credentials = {secret: at or now for secret, at in credentials.items()} | dict.fromkeys(current)
        tokens = sorted((before["tokens"] | noted).items(), key=lambda each: each[1])[-_MOST_TOKENS:]
        since = (tx.scalar(_OLDEST_JOB) or now) - _GRACE_SECONDS
        known = _Known(
            credentials={secret: at for secret, at in credentials.items() if at is None or at > since},
            tokens={secret: at for secret, at in tokens if at > since},
        )
        # Written even if unchanged, which moves it to the newest key.
        if any(known.values()) or any(before.values()):
            upsert(tx, node_values, {"name": _NAME, "value": self._keys.seal(jsontext.dumps(known))})
        Database.after_commit(tx, lambda: self._saved(known, noted))

    def _saved(self, known: _Known, noted: dict[str, float]) -> None:
        self._loaded = None, known
        self._noted = {secret: at for secret, at in self._noted.items() if secret not in noted}
