"""Which replica holds each trigger, and the state that it last reported."""

import socket
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, false, select, update

from relay.shared.database import Tx, insert_new
from relay.shared.jsontext import printable
from relay.shared.service import Host
from relay.trigger.arming.armed import Armed, fingerprint_of
from relay.trigger.arming.tables import leases, replicas

Lease = Row[Any]


class Leases:
    def __init__(self, host: Host) -> None:
        self.presence = host.presence(replicas)
        self._database = host.database
        self._home = (
            "" if host.separate else printable(f"{socket.gethostname()}:{host.config.data.resolve()}")
        )

    async def all(self) -> dict[str, Lease]:
        """Each row also says whether it is `free`, and whether it is `mine`."""
        query = select(leases, self._free().label("free"), self._mine().label("mine"))
        return await self._database.read(lambda tx: {row.name: row for row in tx.execute(query)})

    async def claim(self, names: Collection[str]) -> None:
        """Takes those that have no live owner."""
        me = {"owner": self.presence.id, "home": self._home}

        def claim(tx: Tx) -> None:
            for name in sorted(names):
                if not insert_new(tx, leases, {"name": name, **me}):
                    # Locked first, so that the next statement sees the lease of an owner who just came.
                    tx.execute(select(leases.c.name).where(leases.c.name == name).with_for_update())
                    taken_over = update(leases).where(leases.c.name == name, self._free())
                    tx.execute(taken_over.values(**me, fingerprint=""))

        await self._database.write(claim)

    async def store_states(self, reporters: Sequence[Armed]) -> None:
        states = {
            armed.name: asdict(armed.status)
            | {"since": armed.since, "fingerprint": fingerprint_of(armed.trigger)}
            for armed in reporters
            if armed.status
        }

        def store(tx: Tx) -> None:
            for name in sorted(states):
                tx.execute(update(leases).where(leases.c.name == name, self._mine()).values(states[name]))

        await self._database.write(store)

    async def set_down(self, name: str, down: bool) -> None:
        change = update(leases).where(leases.c.name == name, self._mine()).values(down=down)
        await self._database.write(lambda tx: tx.execute(change).close())

    async def drop(self, name: str) -> None:
        removal = delete(leases).where(leases.c.name == name, self._mine())
        await self._database.write(lambda tx: tx.execute(removal).close())

    def _mine(self) -> ColumnElement[bool]:
        return leases.c.owner == self.presence.id

    def _free(self) -> ColumnElement[bool]:
        # Whoever had this data folder before is dead, so there is no need to wait for its lease to end.
        predecessor = leases.c.home == self._home if self._home else false()
        return ~self._mine() & (predecessor | ~self.presence.alive(leases.c.owner))
