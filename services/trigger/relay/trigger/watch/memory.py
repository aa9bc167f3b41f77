"""The files that a watch folder has dealt with.

Each is one bytes object that begins with its packed stamp: a scan compares it without unpacking, and a
million of them give the garbage collector nothing to visit.
"""

import posixpath
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from typing import Any, Protocol, Self

from relay.trigger.watch.rules import Rules
from relay.trigger.watch.stamp import PACKED, WRAP, Stamp

_DETAILS = struct.Struct("<QQB?")
_SAVE_BATCH = 2000


class Origin(IntEnum):
    """Why a file is remembered. The numbers are stored."""

    STARTED = 1
    EXISTING = 2
    OWN_OUTPUT = 3
    BYSTANDER = 4  # Followed only so that its neighbours can wait for it; never stored.


@dataclass(frozen=True, slots=True)
class Remembered:
    stamp: Stamp
    origin: Origin
    born_ns: int = 0
    job_id: str = ""
    edited: bool = False
    absent_since: int = 0

    @property
    def was_removed(self) -> bool:
        """It was seen to leave a volume that was there, so whatever comes to its path is a new file."""
        return bool(self.absent_since) and not self.stamp.changed_ns

    def pack(self) -> bytes:
        details = _DETAILS.pack(self.born_ns & WRAP, self.absent_since, self.origin, self.edited)
        return self.stamp.pack() + details + self.job_id.encode()

    @classmethod
    def unpack(cls, record: bytes) -> Self:
        born_ns, absent_since, origin, edited = _DETAILS.unpack_from(record, PACKED.size)
        job_id = record[PACKED.size + _DETAILS.size :].decode()
        return cls(Stamp(*PACKED.unpack_from(record)), Origin(origin), born_ns, job_id, edited, absent_since)


class MemoryStore(Protocol):
    """Where one workflow's memory lasts. Paths are absolute, so it survives any edit of the trigger."""

    def load_files(self) -> Iterable[tuple[str, bytes]]: ...

    def save_files(self, changes: Mapping[str, bytes | None]) -> None:
        """Writes the records, deleting those that are None."""

    def load_note(self, name: str) -> Any: ...

    def save_note(self, name: str, value: Any) -> None: ...


class Memory:
    def __init__(self, rules: Rules, store: MemoryStore) -> None:
        self._rules = rules
        self._store = store
        self.present: dict[str, dict[str, bytes]] = {}
        # Absent files are kept, because a share that drops out looks just like an emptied folder.
        self._absent: dict[str, bytes] = {}
        self._unsaved: dict[str, bytes | None] = {}

    def load(self) -> None:
        reached: dict[str, bool] = {}
        for absolute, record in self._store.load_files():
            path = self._rules.relative(absolute)
            if not path:
                continue
            folder = path.rpartition("/")[0]
            if folder not in reached:
                reached[folder] = self._rules.reaches(folder)
            # Records outside today's patterns stay in the store, for another trigger or a later edit.
            if reached[folder] and self._rules.counts(path):
                self._place(path, record, absent=bool(_DETAILS.unpack_from(record, PACKED.size)[1]))

    def get(self, path: str) -> Remembered | None:
        folder, name = posixpath.split(path)
        record = self.present.get(folder, {}).get(name) or self._absent.get(path)
        return Remembered.unpack(record) if record else None

    def put(self, path: str, file: Remembered) -> None:
        record = file.pack()
        self._remove(path)
        self._place(path, record, absent=bool(file.absent_since))
        if file.origin != Origin.BYSTANDER:
            self._unsaved[path] = record

    def mark_absent(self, path: str, now: float, *, removed: bool = False) -> bool:
        """Returns whether the file was thought to be there."""
        file = self.get(path)
        if file is None or file.absent_since:
            return False
        if file.origin == Origin.BYSTANDER:
            self._remove(path)
        else:
            stamp = file.stamp._replace(changed_ns=0) if removed else file.stamp
            self.put(path, replace(file, stamp=stamp, absent_since=int(now)))
        return True

    def absent_named(self, name: str) -> list[str]:
        return [path for path in list(self._absent) if f"/{path}".endswith(f"/{name}")]

    def forget_absent(self, before: float) -> None:
        for path, record in list(self._absent.items()):
            if _DETAILS.unpack_from(record, PACKED.size)[1] < before:
                del self._absent[path]
                self._unsaved[path] = None

    def save(self) -> None:
        changes = iter(self._unsaved.items())
        while batch := {self._rules.absolute(path): record for path, record in islice(changes, _SAVE_BATCH)}:
            self._store.save_files(batch)
        self._unsaved = {}

    def _place(self, path: str, record: bytes, *, absent: bool) -> None:
        if absent:
            self._absent[path] = record
        else:
            folder, _, name = path.rpartition("/")
            self.present.setdefault(folder, {})[name] = record

    def _remove(self, path: str) -> None:
        self._absent.pop(path, None)
        folder, _, name = path.rpartition("/")
        if (names := self.present.get(folder)) and names.pop(name, None) and not names:
            del self.present[folder]
