"""File system events, which make a local folder quick. They are hints: polling finds whatever they miss."""

import errno
import logging
import os
import posixpath
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from relay.shared.files.aside import is_aside
from relay.trigger.watch.absences import name_before_aside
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
_LEAVING = (events.FileDeletedEvent, events.FileMovedEvent, events.DirDeletedEvent, events.DirMovedEvent)
_CURES = {
    errno.ENOSPC: "the kernel's watch limit is reached (raise fs.inotify.max_user_watches)",
    errno.EMFILE: "the kernel's limit on watchers is reached (raise fs.inotify.max_user_instances)",
}
# Each attempt walks the whole tree, and takes every free watch on the machine while it lasts.
_RETRY_SECONDS = 60
_WATCHDOG_LOG = logging.getLogger("watchdog.observers.inotify")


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
        self._failed_at = 0.0
        # The paths that are aside, and whether each has appeared again: some volumes put back by a link.
        self._aside: dict[str, bool] = {}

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
        is_as_good_as_it_gets = (
            time.monotonic() - self._failed_at < _RETRY_SECONDS if self.failure else self.is_listening
        )
        if is_as_good_as_it_gets and self._root_inode == (status.st_dev, status.st_ino):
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
            self._fail(exc)
        else:
            self._observer, self.failure = observer, None
            _WATCHDOG_LOG.addFilter(self._overhear)

    def stop(self) -> None:
        _WATCHDOG_LOG.removeFilter(self._overhear)
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()

    def _fail(self, error: OSError) -> None:
        self.failure = _CURES.get(error.errno or 0, error.strerror or str(error))
        self._failed_at = time.monotonic()

    def _overhear(self, record: logging.LogRecord) -> bool:
        """When a new subfolder takes it past the kernel's limit, watchdog only logs the path and error."""
        match record.args:
            case (bytes() as path, OSError() as error) if os.fsdecode(path).startswith(f"{self._real_root}/"):
                self._fail(error)
                self._on_loss()
        return True

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source, destination = (
            os.fsdecode(path).removeprefix(self._real_root).lstrip("/")
            for path in (event.src_path, event.dest_path)
        )
        if isinstance(event, events.EventsLostEvent) or not source:
            self.has_overflowed |= isinstance(event, events.EventsLostEvent)
            self._on_loss()
            return
        if _lies_aside(destination):
            self._aside[_before_aside(destination)] = False
            return  # It has not left until that name has gone too.
        if isinstance(event, events.FileCreatedEvent) and source in self._aside:
            self._aside[source] = True
        if _lies_aside(source):
            source = _before_aside(source)
            is_back = isinstance(event, _LEAVING) and self._aside.pop(source, False)
            if is_back or source == destination or not isinstance(event, _LEAVING):
                self._on_hints(Hints(touched={source}))
                return
        paths = {source, destination} - {""}
        if not event.is_directory:
            has_left = isinstance(event, _LEAVING)
            self._on_hints(Hints(removed={source} if has_left else set(), touched=paths))
        elif not isinstance(event, events.DirCreatedEvent) and not event.is_synthetic:
            # watchdog announces each file of a folder that arrives, but not those of one that leaves.
            self._on_hints(Hints(folders=paths))


def _lies_aside(path: str) -> bool:
    return any(map(is_aside, path.split("/")))


def _before_aside(path: str) -> str:
    return posixpath.join(*(name_before_aside(name) if is_aside(name) else name for name in path.split("/")))
