"""The hidden files of steps that will not run again. Those out of reach are noted, and go once they can."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sqlalchemy import delete, select

from relay.executor.tables import node_values
from relay.shared import clock, jsontext
from relay.shared.database import Database, Tx, upsert
from relay.shared.files.access import ShareHangs, touch
from relay.shared.files.staging import remove_staged
from relay.shared.files.storages import is_mounted, server_error
from relay.shared.mounts import MountTable

_PREFIX = "leftover:"
# A dead share must not hold up a cancel.
_AT_ONCE_SECONDS = 0.3
_GIVE_UP_SECONDS = 30 * 86400


class _Leftover(NamedTuple):
    path: str
    mount_point: str
    since: float

    @property
    def name(self) -> str:
        return _PREFIX + jsontext.digest(self.path)

    async def discard(self) -> bool | None:
        """Says whether it has gone. None if its volume is out of reach."""

        def discard() -> bool | None:
            remove_staged([self.path])
            gone = not os.path.lexists(self.path)
            in_reach = is_mounted(self.mount_point) and not server_error(os.path.dirname(self.path))
            return gone if in_reach else None

        with suppress(ShareHangs):
            return await touch([self.path], discard)
        return None


class Leftovers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def discard(self, paths: Sequence[str]) -> None:
        if not paths:
            return
        table = MountTable.read()
        leftovers = [_Leftover(path, table.holding(path).point, clock.now()) for path in paths]
        removals = [asyncio.create_task(each.discard()) for each in leftovers]
        await asyncio.wait(removals, timeout=_AT_ONCE_SECONDS)
        # Cancelling ends only the wait for one that has begun.
        left = [
            each for each, task in zip(leftovers, removals, strict=True) if task.cancel() or not task.result()
        ]
        if rows := [{"name": each.name, "value": jsontext.dumps(list(each))} for each in left]:
            await self._database.write_patiently(lambda tx: upsert(tx, node_values, rows))

    async def discard_noted(self) -> None:
        noted = select(node_values.c.value).where(node_values.c.name.startswith(_PREFIX))
        texts = await self._database.read(lambda tx: tx.scalars(noted).all())
        out_of_reach = set()
        for each in (_Leftover(*jsontext.loads(text)) for text in texts):
            gone = None if each.mount_point in out_of_reach else await each.discard()
            if gone is None:
                out_of_reach.add(each.mount_point)
            if gone or clock.now() - each.since > _GIVE_UP_SECONDS:
                await self._database.write(partial(_forget, name=each.name))


def _forget(tx: Tx, name: str) -> None:
    tx.execute(delete(node_values).where(node_values.c.name == name))
