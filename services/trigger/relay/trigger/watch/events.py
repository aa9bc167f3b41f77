"""File system events, which make a local folder quick. They are hints: polling finds whatever they miss."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from relay.trigger.watch.rules import Rules

# No event for each write: a large copy would send thousands a second, and its closing says enough.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_CURES = {
    errno.ENOSPC: "the kernel's watch limit is reached (raise fs.inotify.max_user_watches)",
    errno.EMFILE: "the kernel's limit on watchers is reached (raise fs.inotify.max_user_instances)",
}


@dataclass
class Hints:
    removed: set[str] = field(default_factory=set)
    touched: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)


class Listener(events.FileSystemEventHandler):
    def __init__(self, rules: Rules, on_hints: Callable[[Hints], None], on_loss: Callable[[], None]) -> None:
        self._rules = rules
        self._on_hints = on_hints
        self._on_loss = on_loss
        self._observer: BaseObserver | None = None
        self._real_root = ""
        self._root_inode: tuple[int, int] | None = None
        self.failure: str | None = None
        self.has_overflowed = False

    @property
    def is_listening(self) -> bool:
        observer = self._observer
        return bool(observer and observer.is_alive() and any(e.is_alive() for e in list(observer.emitters)))

    def keep_listening(self) -> None:
        """Starts, and starts afresh when the folder has been replaced or mounted over."""
        try:
            status = os.stat(self._rules.root)
        except OSError:
            self.stop()
            return
        if self.is_listening and self._root_inode == (status.st_dev, status.st_ino):
            return
        self.stop()
        self._root_inode = (status.st_dev, status.st_ino)
        self._real_root = os.path.realpath(self._rules.root)
        observer = Observer()
        deep = self._rules.recursive or self._rules.unit == "folder"
        try:
            observer.schedule(self, self._real_root, recursive=deep, event_filter=_WANTED)
            observer.start()
        except OSError as exc:
            self.failure = _CURES.get(exc.errno or 0, exc.strerror or str(exc))
        else:
            self._observer, self.failure = observer, None

    def stop(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source, destination = (
            os.fsdecode(path).removeprefix(self._real_root).lstrip("/")
            for path in (event.src_path, event.dest_path)
        )
        if isinstance(event, events.EventsLostEvent) or not source:
            self.has_overflowed |= isinstance(event, events.EventsLostEvent)
            self._on_loss()
            return
        paths = {source, destination} - {""}
        if not event.is_directory:
            has_left = isinstance(event, events.FileDeletedEvent | events.FileMovedEvent)
            self._on_hints(Hints(removed={source} if has_left else set(), touched=paths))
        elif not isinstance(event, events.DirCreatedEvent) and not event.is_synthetic:
            # watchdog announces each file of a folder that arrives, but not those of one that leaves.
            self._on_hints(Hints(folders=paths))
