"""The credentials table, and this replica's opened copy of it."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import AliasChoices, ValidationError
from sqlalchemy import Row, bindparam, delete, select, update

from relay.connectors.tables import credentials
from relay.shared import clock, jsontext
from relay.shared.credential_kinds import KINDS, Values, WebhookSecretValues, kind_named
from relay.shared.database import Database, Tx, lock, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import ErrorKind, Invalid, NotFound, NotNow, StepFailed
from relay.shared.hiding import hider
from relay.shared.ids import new_id
from relay.shared.steps.perform import describe_invalid

V = TypeVar("V", bound=Values)
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_LARGEST_VALUES = 256 << 10
_ALL = select(credentials).order_by(credentials.c.id)
_ONE = select(credentials).where(credentials.c.id == bindparam("wanted"))
# Changing these does not change what Verify tried.
_NOT_VERIFIED = {"seats", "session_timeout", "requests_per_second", "duplicate_window", "job_types"}


class CredentialMissing(StepFailed):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.CONFIGURATION, message)


class CredentialWrongKind(StepFailed):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.CONFIGURATION, message)


@dataclass(frozen=True)
class Credential(Generic[V]):
    id: str
    values: V
    # Differs whenever the values do: a key for anything that is cached from them.
    revision: str


@dataclass(frozen=True)
class Entry:
    row: Row[Any]
    # None if this process cannot open them, and `problem` says why.
    values: Values | None
    problem: str = ""


class CredentialStore:
    def __init__(self, database: Database, keys: Keyring) -> None:
        self.entries: dict[str, Entry] = {}
        # Set, and replaced, whenever `entries` changes.
        self.changed = asyncio.Event()
        self._database = database
        self._keys = keys
        self._refreshing = asyncio.Lock()

    async def get(self, credential_id: str, kind: type[V]) -> Credential[V]:
        entry = await self.find(credential_id)
        if entry is None:
            raise CredentialMissing(f"There is no credential '{credential_id}'. Add it under Credentials.")
        if entry.row.kind != kind.kind:
            raise CredentialWrongKind(
                f"Credential '{credential_id}' is of kind {entry.row.kind}, not {kind.kind}."
            )
        if not isinstance(entry.values, kind):
            raise CredentialMissing(f"Credential '{credential_id}' cannot be opened. {entry.problem}")
        return Credential(credential_id, entry.values, entry.row.revision)

    async def find(self, credential_id: str) -> Entry | None:
        # Another replica may have changed it a moment ago.
        if self._database.shared and _ID.fullmatch(credential_id):
            row = await self._database.read(lambda tx: _row(tx, credential_id))
            known = self.entries.get(credential_id)
            if row != (known.row if known else None):
                await self.refresh()
        return self.entries.get(credential_id)

    async def refresh(self) -> None:
        async with self._refreshing:
            rows = await self._database.read(lambda tx: tx.execute(_ALL).all())
            if list(rows) != [entry.row for entry in self.entries.values()]:
                self.entries = {row.id: self._open(row) for row in rows}
                self.changed.set()
                self.changed = asyncio.Event()

    async def set(
        self, credential_id: str, kind: str, name: str, values_json: str, keep_old_seconds: float
    ) -> Entry:
        if not _ID.fullmatch(credential_id):
            raise Invalid("A credential's id is up to 100 letters, digits, dots, - and _.")
        if len(values_json) > _LARGEST_VALUES:
            raise Invalid("A credential's values may take up to 256 KiB.")
        if not 0 <= keep_old_seconds < float("inf"):
            raise Invalid("The time to keep the old secret cannot be negative.")
        given = jsontext.parse(values_json.removeprefix("\ufeff") or "{}", "The credential")
        if not isinstance(given, dict):
            raise Invalid("A credential's values are a JSON object.")

        def change(tx: Tx) -> Row[Any] | None:
            lock(tx, "credentials")
            row = _row(tx, credential_id)
            if not (kind or row):
                raise Invalid(f"Credential '{credential_id}' is new, so it needs a kind: {', '.join(KINDS)}.")
            model, implied = kind_named(kind or (row.kind if row else ""))
            old = self._open(row).values if row and row.kind == model.kind else None
            values = _merged(model, old, implied | given, keep_old_seconds)
            columns = row._asdict() if row else {"id": credential_id, "name": credential_id}
            columns |= {"kind": model.kind, "updated_at": clock.now()}
            if name.strip():
                columns["name"] = jsontext.printable(name.strip())
            if values != old:
                columns |= {"sealed": self._seal(values.model_dump()), "revision": new_id()}
            if not old or values.model_dump(exclude=_NOT_VERIFIED) != old.model_dump(exclude=_NOT_VERIFIED):
                columns |= {"state": "unverified", "state_message": "", "verified_at": None}
            upsert(tx, credentials, columns)
            return _row(tx, credential_id)

        row = await self._change(change)
        return self._open(row)

    async def record_verdict(self, credential: Credential[Any], worked: bool, message: str) -> None:
        """Dropped if the values have changed since they were tried."""
        tried = (credentials.c.id == credential.id) & (credentials.c.revision == credential.revision)
        verdict = {
            "state": "verified" if worked else "failed",
            "state_message": jsontext.printable(hider.hide(message)),
            "verified_at": clock.now(),
        }
        await self._change(lambda tx: tx.execute(update(credentials).where(tried).values(verdict)).close())

    async def delete(self, credential_id: str) -> None:
        statement = delete(credentials).where(credentials.c.id == jsontext.printable(credential_id))
        if not await self._change(lambda tx: tx.execute(statement).rowcount):
            raise NotFound(f"There is no credential '{credential_id}'.")

    async def rotate_key(self) -> int:
        def seal_again(tx: Tx) -> int:
            lock(tx, "credentials")
            rows = tx.execute(_ALL).all()
            for row in rows:
                try:
                    sealed = self._keys.seal(self._keys.open(row.sealed))
                except NotNow as error:
                    raise NotNow(f"Credential '{row.id}' cannot be opened. {error}") from None
                tx.execute(update(credentials).where(credentials.c.id == row.id).values(sealed=sealed))
            return len(rows)

        async with self._refreshing:
            await asyncio.to_thread(self._keys.add_key)
        count: int = await self._change(seal_again)
        return count

    async def _change(self, work: Any) -> Any:
        async def change() -> Any:
            result = await self._database.write(work)
            await self.refresh()
            return result

        # The commit goes ahead when the caller hangs up, so the copy in memory must follow it.
        return await asyncio.shield(change())

    def _seal(self, values: dict[str, Any]) -> str:
        return self._keys.seal(jsontext.dumps(values))

    def _open(self, row: Row[Any]) -> Entry:
        if row.kind not in KINDS:
            return Entry(row, None, "Its kind is unknown to this version of Relay.")
        try:
            stored = jsontext.loads(self._keys.open(row.sealed))
            # A newer replica may know more fields.
            values = KINDS[row.kind].model_validate(stored, extra="ignore")
        except NotNow as error:
            return Entry(row, None, str(error))
        except ValidationError as error:
            return Entry(row, None, describe_invalid(error))
        for secret in values.secrets():
            hider.add(secret)
        return Entry(row, values)


def _row(tx: Tx, credential_id: str) -> Row[Any] | None:
    return tx.execute(_ONE, {"wanted": credential_id}).first()


def _merged(model: type[Values], old: Values | None, given: dict[str, Any], keep_old: float) -> Values:
    """Values left out keep what they had, and null puts one back to its default."""
    names = {
        alias: name
        for name, field in model.model_fields.items()
        if isinstance(field.validation_alias, AliasChoices)
        for alias in field.validation_alias.choices
        if isinstance(alias, str)
    }
    given = {names.get(name, name): value for name, value in given.items() if name not in model.kept}
    if unknown := given.keys() - model.model_fields.keys():
        fields = ", ".join(name for name in model.model_fields if name not in model.kept)
        raise Invalid(f"A credential of kind {model.kind} has no '{min(unknown)}'. It takes {fields}.")
    merged = (old.model_dump() if old else {}) | given
    try:
        values = model.model_validate({name: value for name, value in merged.items() if value is not None})
    except ValidationError as error:
        raise Invalid(f"This {model.kind} credential cannot be saved: {describe_invalid(error)}") from None
    if isinstance(old, WebhookSecretValues) and isinstance(values, type(old)) and values.secret != old.secret:
        previous, until = (old.secret, clock.now() + keep_old) if keep_old else ("", 0)
        return values.model_copy(update={"previous_secret": previous, "previous_until": until})
    return values
