"""The files that a watch folder finds after a restore, and that may have been handled since the backup."""

import time
from collections.abc import Iterable
from typing import Any

from relay.trigger.restored import KIND
from relay.trigger.watch.arrivals import Arrivals
from relay.trigger.watch.memory import MemoryStore


class Backlog:
    """Every arrival of the first scan counts, since a share's file times may be on another clock.

    If that scan finds none, the share may be away. Then the first arrivals count if they are older than it.
    """

    def __init__(self, store: MemoryStore, slug: str) -> None:
        self._store = store
        self._name = f"{KIND}:{slug}"
        # `at` is when the node was restored, and once `scanned` is set, the time of the first scan.
        self._note: dict[str, Any] = {}
        # None until this run's first scan.
        self._paths: set[str] | None = None

    def load(self) -> None:
        self._note = self._store.load_note(self._name) or {}

    def covers(self, paths: Iterable[str]) -> bool:
        return bool(self._note) and (self._paths is None or not self._paths.isdisjoint(paths))

    def take_scan(self, arrivals: Arrivals) -> None:
        """Call it after each scan that could read the folder."""
        if not self._note:
            return
        paths = self._paths or arrivals.paths()
        changed = {path: each.stamp.changed_ns / 1e9 for path in paths if (each := arrivals.get(path))}
        if not self._note.get("scanned"):
            self._save({"at": max([time.time(), *changed.values()]), "scanned": True})
        left = {path for path, moment in changed.items() if self._paths or moment <= self._note["at"]}
        if not left and (self._paths or changed):
            self._save({})
        self._paths = left

    def _save(self, note: dict[str, Any]) -> None:
        self._store.save_note(self._name, note)
        self._note = note
