"""A watch folder's memory in the database, for use from the watcher's own thread."""

import asyncio
import hashlib
import os
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from sqlalchemy import Row, Select, delete, select

from relay.shared import rpc
from relay.shared.database import Database, Tx, upsert
from relay.trigger import notes
from relay.trigger.arming.armed import Armed
from relay.trigger.source_tables import watched_files
from relay.trigger.watch.jobs import Away
from relay.trigger.watch.memory import Remembered

T = TypeVar("T")
_PAGE = 5000


def on_loop(loop: asyncio.AbstractEventLoop, call: Coroutine[Any, Any, T], peer: str) -> T:
    """Waits on this thread for a call that runs on the event loop."""
    try:
        future = asyncio.run_coroutine_threadsafe(call, loop)
    except RuntimeError:
        call.close()
        raise Away("Relay is stopping") from None
    try:
        return future.result()
    except (*rpc.AWAY, CancelledError) as error:
        if not isinstance(error, CancelledError) and not rpc.is_outage(error):
            raise Away(rpc.report(error).rstrip(".")) from error
        raise Away(f"{peer} cannot be reached just now") from error


class StoredMemory:
    """Reads a workflow's memory, or with `only` that of one file. It writes nothing."""

    def __init__(self, database: Database, workflow: str, only: str | None = None) -> None:
        self._database = database
        self._workflow = workflow
        self._only = only
        self._loop = asyncio.get_running_loop()

    def load_files(self) -> Iterator[tuple[str, bytes]]:
        files = watched_files.c
        query = select(files.path_hash, files.path, files.record).where(files.workflow == self._workflow)
        if self._only is not None:
            query = query.where(files.path_hash == _hash(self._only))
        last = b""
        while rows := self._read(query.where(files.path_hash > last).order_by(files.path_hash).limit(_PAGE)):
            yield from ((os.fsdecode(path), record) for _, path, record in rows)
            last = rows[-1][0]

    def load_note(self, name: str) -> Any:
        return self._wait(notes.read_note(self._database, self._workflow, name))

    def save_files(self, changes: Mapping[str, bytes | None]) -> None:
        pass

    def save_note(self, name: str, value: Any) -> None:
        pass

    def _read(self, query: Select[Any, Any, Any]) -> list[Row[Any, Any, Any]]:
        return self._wait(self._database.read(lambda tx: list(tx.execute(query).all())))

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        return on_loop(self._loop, call, "the database")


class ArmedMemory(StoredMemory):
    """Writes too, while this replica holds the trigger. A test keeps only its file; a rehearsal, nothing."""

    def __init__(self, database: Database, armed: Armed) -> None:
        super().__init__(database, armed.workflow)
        self._armed = armed

    def save_files(self, changes: Mapping[str, bytes | None]) -> None:
        if self._armed.rehearsal_only:
            return
        if self._armed.test_only:
            changes = {path: r for path, r in changes.items() if r and _is_as_started(r)}
        rows = [
            {
                "workflow": self._workflow,
                "path_hash": _hash(path),
                "path": os.fsencode(path),
                "record": record,
            }
            for path, record in changes.items()
            if record
        ]
        forgotten = [_hash(path) for path, record in changes.items() if record is None]

        def save(tx: Tx) -> None:
            notes.require_lease(tx, self._armed)
            upsert(tx, watched_files, rows)
            if forgotten:
                mine = watched_files.c.workflow == self._workflow
                tx.execute(delete(watched_files).where(mine, watched_files.c.path_hash.in_(forgotten)))

        self._wait(self._database.write(save))

    def save_note(self, name: str, value: Any) -> None:
        if not self._armed.test_only:
            self._wait(notes.write_note(self._database, self._armed, name, value))


def _is_as_started(record: bytes) -> bool:
    """An edit that a test happens to see is left for the saved trigger to deal with."""
    file = Remembered.unpack(record)
    return bool(file.job_id) and not file.edited


def _hash(path: str) -> bytes:
    return hashlib.sha256(os.fsencode(path)).digest()[:16]
