"""Leases. A process renews one row, and all that it owns (jobs, sends, seats, triggers) hangs on that."""

import asyncio
import time
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Double,
    MetaData,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    func,
    literal,
    select,
)
from sqlalchemy import cast as sql_cast

from relay.shared.database import Database, Tx, upsert
from relay.shared.ids import new_id

_FORGOTTEN_AFTER_SECONDS = 3600


def presence_table(name: str, metadata: MetaData) -> Table:
    return Table(
        name, metadata, Column("id", Text, primary_key=True), Column("expires_at", Double, nullable=False)
    )


class Presence:
    """This process's lease. On SQLite there is no other process, so a restart frees every lease at once."""

    def __init__(self, database: Database, table: Table, lease_seconds: float) -> None:
        self.id = new_id()
        self._database = database
        self._table = table
        self._lease_seconds = lease_seconds
        self._renewed = asyncio.Event()
        self._good_until = 0.0
        self._in_touch_until = 0.0
        self._patient_until = 0.0
        # The database's clock, so that replicas need not agree on the time.
        self._now = sql_cast(func.extract("epoch", func.clock_timestamp()), Double)

    def alive(self, owner: ColumnElement[Any]) -> ColumnElement[bool]:
        """SQL for "the process that this column names holds a live lease". False for NULL."""
        if not self._database.shared:
            return owner.is_not(None) & (owner == literal(self.id))
        patient = bindparam(None, callable_=self._patient, type_=Boolean)
        return exists().where(self._table.c.id == owner, (self._table.c.expires_at > self._now) | patient)

    @property
    def fresh(self) -> bool:
        """False in a process that was frozen or cut off for so long that others may have taken over."""
        return not self._database.shared or time.monotonic() < self._good_until

    async def until_fresh(self) -> None:
        while not self.fresh:
            self._renewed.clear()
            await self._renewed.wait()

    async def renew(self) -> None:
        """Call once before owning anything, then every `interval`."""
        if self._database.shared:
            asked_at = time.monotonic()
            await self._database.write(self._renew)
            if 0 < self._in_touch_until < time.monotonic():
                self._patient_until = time.monotonic() + 2 * self.interval
            self._in_touch_until = asked_at + 3 * self.interval
            self._good_until = asked_at + self._lease_seconds
            self._renewed.set()

    @property
    def interval(self) -> float:
        return self._lease_seconds / 5 if self._database.shared else _FORGOTTEN_AFTER_SECONDS

    async def leave(self) -> None:
        self._good_until = 0
        await self._database.write(
            lambda tx: tx.execute(delete(self._table).where(self._table.c.id == self.id)).close()
        )

    def _patient(self) -> bool:
        """Whatever cut this process off may have cut off the others too, so they get time to renew."""
        return not self._patient_until <= time.monotonic() <= self._in_touch_until

    def _renew(self, tx: Tx) -> None:
        now = tx.execute(select(self._now)).scalar_one()
        upsert(tx, self._table, {"id": self.id, "expires_at": now + self._lease_seconds})
        tx.execute(delete(self._table).where(self._table.c.expires_at < now - _FORGOTTEN_AFTER_SECONDS))
