"""Walks a folder and names the paths that are not as Relay last saw them.

A scan changes nothing and its findings are only hints, so it can run beside the watcher, and a slow one
cannot overwrite newer knowledge.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from relay.shared.files.access import reach_entry
from relay.shared.files.private import PrivateFiles
from relay.trigger.watch.rules import Rules, is_within
from relay.trigger.watch.stamp import PACKED, WRAP


class LastSeen(Protocol):
    def folders(self) -> set[str]: ...

    def stamps(self, folder: str) -> dict[str, bytes]:
        """A fresh mapping from file names to bytes that begin with their packed stamps."""


@dataclass
class Scan:
    differing: list[str] = field(default_factory=list)
    # Those of them that their folder no longer lists.
    unlisted: set[str] = field(default_factory=set)
    unreadable: dict[str, OSError] = field(default_factory=dict)
    # How the folder reaches Relay's own files, if it does. Nothing else is reported then.
    exposure: str = ""


def scan(
    rules: Rules,
    seen: LastSeen,
    top: str = "",
    *,
    deep: bool = True,
    private: PrivateFiles | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> Scan:
    found = Scan()
    private = private and replace(private)  # Afresh, since it remembers which files it has found.
    if private and (what := private.reached_by(rules.absolute(top))):
        return Scan(exposure=f"{rules.absolute(top)} leads to {what}")
    unvisited = {folder for folder in seen.folders() if is_within(folder, top)} if deep else set()
    queue = [top]
    while queue:
        folder = queue.pop()
        on_progress()
        try:
            reach_entry(path := rules.absolute(folder))
            if private and (what := private.named_by(path, os.stat(path))):
                return Scan(exposure=f"{path} is {what}")
            subfolders = _compare(rules, folder, seen.stamps(folder), found)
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
        found.unlisted.update(os.path.join(folder, name) for name in seen.stamps(folder))
    found.differing += sorted(found.unlisted)
    return found


def _compare(rules: Rules, folder: str, expected: dict[str, bytes], found: Scan) -> list[str]:
    prefix = f"{folder}/" if folder else ""
    subfolders, differing = [], found.differing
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
    found.unlisted.update(prefix + name for name in expected)
    return subfolders
