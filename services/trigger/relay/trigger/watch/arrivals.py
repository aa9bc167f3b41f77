"""Follows new and changed files until they have settled."""

import heapq
import os
import posixpath
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from relay.shared import system
from relay.trigger.watch.absences import Absences
from relay.trigger.watch.memory import Memory, Remembered
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.units import Hold, unit_for
from relay.trigger.watch.volumes import Layout

# How long a write with no close event after it is believed, in case that event was lost.
_UNCLOSED_TRUST = 600.0
# When more deliveries than this vanish together, a disk behind the share's server may be what has gone.
_MOST_REMOVED_AT_ONCE = 10


@dataclass(slots=True)
class Arrival:
    stamp: Stamp
    announced: bool  # A file system event has named it, so its closing would be announced too.
    grew_at: float | None = None
    unclosed: bool = False
    vetted: bool = False  # Known not to be the workflow's own output.


@dataclass(slots=True)
class Group:
    """The arrivals that will make one delivery."""

    key: str
    first_seen: float
    stirred: float
    due: float | None = None
    paths: set[str] = field(default_factory=set)
    quiet: bool = False
    hold: Hold | None = None


class Arrivals:
    """Only the watcher's thread changes this. Others read copies, which the GIL keeps whole."""

    def __init__(self, rules: Rules, memory: Memory, clock: Callable[[], float]) -> None:
        self._rules = rules
        self._memory = memory
        self._clock = clock
        self._files: dict[str, dict[str, Arrival]] = {}
        self._agenda: list[tuple[float, str]] = []
        self.groups: dict[str, Group] = {}
        self.unit = unit_for(rules, self)
        self.layout = Layout(rules)
        # As it was when the remembered files were last seen, which is unknown before the first scan.
        self.layout_at_last_scan: Layout | None = None

    def folders(self) -> set[str]:
        return set(self._memory.present) | set(self._files)

    def names(self, folder: str) -> set[str]:
        return set(self._memory.present.get(folder, ())) | set(self._files.get(folder, ()))

    def stamps(self, folder: str) -> dict[str, bytes]:
        stamps = self._memory.present.get(folder, {}).copy()
        for name, arrival in self._files.get(folder, {}).copy().items():
            stamps[name] = arrival.stamp.pack()
        return stamps

    def get(self, path: str) -> Arrival | None:
        folder, _, name = path.rpartition("/")
        return self._files.get(folder, {}).get(name)

    def paths(self) -> Iterator[str]:
        for folder, names in list(self._files.items()):
            yield from (posixpath.join(folder, name) for name in list(names))

    @property
    def count(self) -> int:
        return sum(map(len, list(self._files.values())))

    def is_quiet(self, path: str) -> bool:
        return self.get(path) is None or self.groups[self.unit.key(path)].quiet

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, Stamp | None]]:
        """Each path's stamp, or None if no plain file is there. Paths that cannot be read are left out."""
        direct: dict[str, bool] = {"": True}
        for path in paths:
            folder = path.rpartition("/")[0]
            try:
                status = os.lstat(self._rules.absolute(path))
            except (FileNotFoundError, NotADirectoryError):
                yield path, None
            except OSError:
                continue
            else:
                if folder not in direct:
                    direct[folder] = self._is_reached_without_links(folder)
                yield path, Stamp.of(status) if direct[folder] and stat.S_ISREG(status.st_mode) else None

    def look(self, paths: Iterable[str], *, announced: bool = False, unlisted: Collection[str] = ()) -> bool:
        """Brings these paths up to date, and returns whether any had come, gone or changed."""
        stirred, absences, gone = False, Absences(self._rules), []
        for path, stamp in self.read(paths):
            if stamp is None:
                if not self._is_only_aside(path, absences):
                    gone.append(path)
            elif path in unlisted and absences.is_unlisted(path) and not self._is_aside(path, absences):
                gone.append(path)
            else:
                stirred |= self._see(path, stamp, announced)
        removed = self._removed_among(gone, absences)
        for path in gone:
            stirred |= self.lose(path, removed=path in removed)
        return stirred

    def lose(self, path: str, *, removed: bool = False) -> bool:
        """`removed` means that the file is known not to have gone with its volume."""
        was_known = self._memory.mark_absent(path, time.time(), removed=removed and self._could_recur(path))
        if not self._drop(path) and not was_known:
            return False
        self.unit.names_changed()
        if group := self.groups.get(self.unit.key(path)):
            self.stir(group)
        return True

    def conclude(self, path: str, file: Remembered) -> None:
        self._memory.put(path, file)
        self._drop(path)

    def open_for_writing(self, group: Group) -> str | None:
        """One of the group's files that a program still has open for writing."""
        for path in () if self._rules.mode == "network" else group.paths:
            is_open = system.is_open_for_writing(self._rules.absolute(path))
            if is_open is None and (arrival := self.get(path)) and arrival.grew_at is not None:
                is_open = arrival.unclosed and self._clock() - arrival.grew_at < _UNCLOSED_TRUST
            if is_open:
                return path
        return None

    def stir(self, group: Group, hold: Hold | None = None) -> None:
        """Starts the group's settling time again."""
        group.stirred, group.quiet, group.hold = self._clock(), False, hold
        self.plan(group, self.settled_at(group))

    def settled_at(self, group: Group) -> float:
        return group.stirred + self.layout.settle(group.key)

    def wake(self, key: str) -> None:
        """Has a delivery looked at again, although none of its own files may have changed."""
        now = self._clock()
        group = self.groups.setdefault(key, Group(key, now, now - self.layout.settle(key)))
        self.plan(group, max(now, self.settled_at(group)))

    def plan(self, group: Group, due: float) -> None:
        # A later time needs no new entry: the old one is moved on when it comes up.
        if group.due is None or due < group.due:
            heapq.heappush(self._agenda, (due, group.key))
        group.due = due

    def next_due(self) -> float | None:
        return self._agenda[0][0] if self._agenda else None

    def take_due(self, most_files: int) -> list[Group]:
        """Groups whose time has come, oldest first. Each must then be concluded or planned again."""
        due, files, now = [], 0, self._clock()
        while self._agenda and self._agenda[0][0] <= now and files < most_files:
            group = self.groups.get(heapq.heappop(self._agenda)[1])
            if group is None or group.due is None:
                continue
            if group.due > now:
                heapq.heappush(self._agenda, (group.due, group.key))
                continue
            group.due = None
            due.append(group)
            files += len(group.paths) or 1
        return due

    def _see(self, path: str, stamp: Stamp, announced: bool) -> bool:
        arrival = self.get(path)
        if arrival and announced:
            arrival.announced, arrival.unclosed = True, False
        if arrival and arrival.stamp == stamp:
            return False
        known = self._memory.get(path)
        if known and self._is_unchanged(path, known, stamp):
            if arrival or known.absent_since or known.stamp.pack() != stamp.pack():
                self.conclude(path, replace(known, stamp=stamp, absent_since=0))
                self.unit.names_changed()
            return bool(arrival or known.absent_since)
        if arrival is None:
            folder, _, name = path.rpartition("/")
            key, now = self.unit.key(path), self._clock()
            self.groups.setdefault(key, Group(key, now, now)).paths.add(path)
            self._files.setdefault(folder, {})[name] = Arrival(stamp, announced)
            self.unit.names_changed()
        else:
            if not arrival.stamp.same_content(stamp):
                arrival.grew_at = self._clock()
                arrival.unclosed = arrival.announced and not announced
            arrival.stamp, arrival.vetted = stamp, False
        self.stir(self.groups[self.unit.key(path)])
        return True

    def _is_unchanged(self, path: str, known: Remembered, stamp: Stamp) -> bool:
        if self.layout.mount(path).is_fat and not known.was_removed:
            return known.stamp.same_content(stamp)
        return known.stamp.same_file(stamp)

    def _is_only_aside(self, path: str, absences: Absences) -> bool:
        # It may also have been put back just before its folder was listed.
        return self._is_aside(path, absences) or any(stamp for _, stamp in self.read([path]))

    def _is_aside(self, path: str, absences: Absences) -> bool:
        known = None if self.get(path) else self._memory.get(path)
        return bool(known and not known.absent_since and absences.is_aside(path, known.stamp))

    def _could_recur(self, path: str) -> bool:
        """Whether a second delivery of the file would have the very stamp of the first."""
        known, mount = self._memory.get(path), self.layout.mount(path)
        if known is None or known.absent_since or mount.keeps_change_times:
            return False
        return mount.is_fat or known.stamp.changed_ns == known.stamp.modified_ns

    def _removed_among(self, gone: list[str], absences: Absences) -> Collection[str]:
        doubtful = [path for path in gone if self._could_recur(path)]
        deliveries = set(map(self.unit.key, doubtful))
        if not self.layout_at_last_scan or not 0 < len(deliveries) <= _MOST_REMOVED_AT_ONCE:
            return ()
        return absences.removed_among(doubtful, self.layout_at_last_scan)

    def _drop(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if self._files.get(folder, {}).pop(name, None) is None:
            return False
        if not self._files[folder]:
            del self._files[folder]
        group = self.groups[self.unit.key(path)]
        group.paths.discard(path)
        if not group.paths:
            del self.groups[group.key]
        return True

    def _is_reached_without_links(self, folder: str) -> bool:
        real_root = os.path.realpath(self._rules.root)
        return os.path.realpath(self._rules.absolute(folder)) == posixpath.join(real_root, folder)
