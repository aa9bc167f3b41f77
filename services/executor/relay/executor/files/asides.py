"""The record of sources that are set aside, and their return when the step that did it cannot see to that."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import ColumnElement, delete, select

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import set_entries
from relay.executor.files.tables import asides
from relay.shared import jsontext
from relay.shared.database import Database, Tx, insert_new
from relay.shared.files import removal
from relay.shared.files.access import ShareHangs, touch
from relay.shared.files.aside import aside_name
from relay.shared.files.removal import Aside
from relay.shared.jsontext import printable
from relay.shared.loops import each_of
from relay.shared.presence import Presence
from relay.shared.steps.run import StepRun

LEFT_ASIDE = "left_aside"
# A share that hangs must not keep the files on others waiting.
_PATIENCE_SECONDS = 2
# By record. After a crash the step and the executor both put it back, and on a share each would add a name.
_turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_choosing = threading.Lock()


class AsideRecord(NamedTuple):
    id: str
    job_id: str
    workflow: str
    mount_point: str
    paths: list[str]

    @property
    def folders(self) -> list[str]:
        return [self.mount_point, *dict.fromkeys(map(os.path.dirname, self.paths))]

    def sources(self) -> list[Aside]:
        """Each record has names of its own, so a former owner that wakes touches none of the new one's."""
        named = []
        for number, path in enumerate(self.paths):
            folder, name = os.path.split(path)
            mark = hashlib.sha256(f"{self.id}/{number}".encode()).hexdigest()[:12]
            named.append(Aside(path, os.path.join(folder, aside_name(name, mark))))
        return named

    def put_back(self) -> dict[str, str]:
        """Blocks. Returns the new paths of those whose names had been taken meanwhile."""
        # An unmounted volume would look as if nothing were aside.
        if not os.path.ismount(self.mount_point):
            raise OSError(0, "Nothing is mounted there", self.mount_point)
        with _choosing:
            turn = _turns.setdefault(self.id, threading.Lock())
        with turn:
            places = {source.path: removal.put_back(source) for source in self.sources()}
        return {path: place for path, place in places.items() if place != path}


class Asides:
    def __init__(self, database: Database, presence: Presence) -> None:
        # Set when a step has left its record behind.
        self.left = asyncio.Event()
        self._database = database
        self._presence = presence
        # By record: whether its step has parked or ended without the thread that uses it.
        self._in_use: dict[str, Callable[[], bool]] = {}
        # Those of such threads whose sources have their names back.
        self._returned: set[str] = set()
        self._returning: dict[str, asyncio.Task[dict[str, str]]] = {}

    async def commit(self, record: AsideRecord, visit: int, is_left_behind: Callable[[], bool]) -> None:
        """Call before the first rename, and `release` afterwards, whatever happens."""
        self._in_use[record.id] = is_left_behind
        texts = {name: jsontext.dumps(getattr(record, name)) for name in ("mount_point", "paths")}
        row = record._asdict() | texts | {"visit": visit, "owner": self._presence.id}
        await self._database.write_patiently(lambda tx: insert_new(tx, asides, row))

    def release(self, record: AsideRecord) -> None:
        self._returned.discard(record.id)
        if self._in_use.pop(record.id, None):
            self.left.set()

    async def forget(self, record: AsideRecord) -> None:
        """For when none of its sources is aside any more."""

        def forget(tx: Tx) -> None:
            tx.execute(delete(asides).where(asides.c.id == record.id))
            set_entries(tx, f"aside:{record.id}", [])

        await self._database.write_patiently(forget)
        self._in_use.pop(record.id, None)

    async def of_step(self, step: StepRun) -> Sequence[AsideRecord]:
        return await self._read((asides.c.job_id == step.job_id) & (asides.c.visit == step.visit))

    async def put_back_abandoned(self) -> None:
        """Also serves a job that is cancelled, held or paused, and so does not come to its step again."""
        owner = asides.c.owner
        in_hand = [id for id, is_left in self._in_use.items() if id in self._returned or not is_left()]
        unused = (owner == self._presence.id) & asides.c.id.not_in(in_hand)
        await each_of(await self._read(unused | ~self._presence.alive(owner)), self._put_back)

    async def _put_back(self, record: AsideRecord) -> None:
        if is_left_behind := self._in_use.get(record.id):
            if is_left_behind():
                await self._put_back_for_stuck_thread(record)
            return
        if record.id not in self._returning:
            self._returning[record.id] = asyncio.create_task(touch(record.folders, record.put_back))
            await asyncio.wait([self._returning[record.id]], timeout=_PATIENCE_SECONDS)
        cause = "its volume does not answer"
        if self._returning[record.id].done():
            if (error := self._returning.pop(record.id).exception()) is None:
                await self.forget(record)
                return
            if not isinstance(error, ShareHangs):
                cause = getattr(error, "strerror", None) or type(error).__name__
        await self._database.write(partial(_announce, record=record, cause=cause))

    async def _put_back_for_stuck_thread(self, record: AsideRecord) -> None:
        """It may be stuck on a copy's share alone. The record stays, as a rename may still be on its way."""
        with suppress(OSError, ShareHangs, TimeoutError):
            await asyncio.wait_for(touch(record.folders, record.put_back), _PATIENCE_SECONDS)
            if record.id in self._in_use:
                self._returned.add(record.id)

    async def _read(self, which: ColumnElement[bool]) -> list[AsideRecord]:
        rows = await self._database.read(lambda tx: tx.execute(select(asides).where(which)).all())
        return [
            AsideRecord(row.id, row.job_id, row.workflow, *map(jsontext.loads, (row.mount_point, row.paths)))
            for row in rows
        ]


def _announce(tx: Tx, record: AsideRecord, cause: str) -> None:
    more = f" and {len(record.paths) - 1:,} more" if record.paths[1:] else ""
    entry = attention_pb2.AttentionEntry(
        id=LEFT_ASIDE,
        kind=LEFT_ASIDE,
        message=printable(
            f"A step was interrupted, and {record.paths[0]}{more} may still have a name that ends in "
            f".relay-aside. Relay cannot look: {cause[0].lower()}{cause[1:]}."
        ),
        advice=printable(
            f"Make the volume at {record.mount_point} usable again, and Relay puts the names back. "
            "Do not delete such a file: it may be the only copy."
        ),
        workflow=record.workflow,
        job_id=record.job_id,
    )
    set_entries(tx, f"aside:{record.id}", [entry])
