"""Walks a folder and names the paths that are not as Relay last saw them.

A scan changes nothing and its findings are only hints, so it can run beside the watcher, and a slow one
cannot overwrite newer knowledge.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from relay.trigger.watch.rules import Rules, is_within
from relay.trigger.watch.stamp import PACKED, WRAP


class LastSeen(Protocol):
    def folders(self) -> set[str]: ...

    def stamps(self, folder: str) -> dict[str, bytes]:
        """A fresh mapping from file names to bytes that begin with their packed stamps."""


@dataclass
class Scan:
    differing: list[str] = field(default_factory=list)
    unreadable: dict[str, OSError] = field(default_factory=dict)


def scan(
    rules: Rules,
    seen: LastSeen,
    top: str = "",
    *,
    deep: bool = True,
    on_progress: Callable[[], None] = lambda: None,
) -> Scan:
    found = Scan()
    unvisited = {folder for folder in seen.folders() if is_within(folder, top)} if deep else set()
    queue = [top]
    while queue:
        folder = queue.pop()
        on_progress()
        try:
            subfolders = _compare(rules, folder, seen.stamps(folder), found.differing)
        except OSError as exc:
            gone = isinstance(exc, FileNotFoundError | NotADirectoryError)
            if not gone or not folder:
                found.unreadable[folder] = exc
            if not gone:
                # Nothing is known of what an unreadable folder holds, so nothing in it counts as removed.
                unvisited = {other for other in unvisited if not is_within(other, folder)}
            continue
        unvisited.discard(folder)
        if deep:
            queue += subfolders
    for folder in unvisited:
        found.differing += (os.path.join(folder, name) for name in seen.stamps(folder))
    return found


def _compare(rules: Rules, folder: str, expected: dict[str, bytes], differing: list[str]) -> list[str]:
    prefix = f"{folder}/" if folder else ""
    subfolders = []
    pack = PACKED.pack
    # Listing by descriptor spares the kernel the whole path for each file.
    descriptor = os.open(rules.absolute(folder), os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            for entry in entries:
                record = expected.pop(entry.name, None)
                if record is not None:
                    try:
                        now = entry.stat(follow_symlinks=False)
                        stamp = pack(now.st_size, now.st_mtime_ns & WRAP, now.st_ctime_ns & WRAP, now.st_ino)
                        if record.startswith(stamp):
                            continue
                    except FileNotFoundError:
                        pass
                path = prefix + entry.name
                if record is not None or (entry.is_file(follow_symlinks=False) and rules.tracks(path)):
                    differing.append(path)
                if entry.is_dir(follow_symlinks=False) and rules.enters(path):
                    subfolders.append(path)
    finally:
        os.close(descriptor)
    differing += (prefix + name for name in expected)
    return subfolders
