"""Runs one watch folder on threads of its own, so that a share which hangs holds up nothing else.

One thread scans. The other owns the watcher, and so is free to start a new file while a long scan goes on.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from relay.trigger.watch.events import Hints, Listener
from relay.trigger.watch.jobs import Away
from relay.trigger.watch.scan import Scan, scan
from relay.trigger.watch.units import Hold
from relay.trigger.watch.volumes import Layout
from relay.trigger.watch.watcher import Watcher

# While events work, a scan is only a safety net, and rests this many times the processor time that it took.
_REST_PER_WORK = 60
_HUNG_AFTER = 30.0


class _Stopped(Exception):
    pass


class Runner:
    def __init__(self, watcher: Watcher, stopwatch: Callable[[], float] = time.monotonic) -> None:
        self.watcher = watcher
        self.has_looked = threading.Event()
        self.scan_seconds = 0.0
        self.crash: Exception | None = None
        self._rules = watcher.rules
        self._stopwatch = stopwatch
        self._listener = Listener(self._rules, self._take_hints, self._scan_soon)
        self._changed = threading.Condition()
        self._hints = Hints()
        self._finished_scan: Scan | None = None
        self._scan_wanted = threading.Event()
        self._stopping = False
        self._unreadable: dict[str, OSError] = {}
        self._scan_moved_at: float | None = None
        self._working = self._thread("watch", self._work)

    def start(self) -> None:
        self._working.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._scan_wanted.set()

    def join(self, timeout: float) -> None:
        """Waits for the last offer to be answered and remembered."""
        self._working.join(timeout)

    def problem(self) -> str | None:
        """What keeps files from being found."""
        moved_at = self._scan_moved_at
        if moved_at is not None and self._stopwatch() - moved_at > _HUNG_AFTER:
            return f"{self._rules.root} has stopped answering; a scan is hanging. Check the share."
        if self.watcher.exposure:
            return (
                f"Nothing is watched, because {self.watcher.exposure}, which no workflow may read. "
                "Watch a folder that is apart from it."
            )
        for folder, error in self._unreadable.items():
            path = self._rules.absolute(folder)
            if isinstance(error, FileNotFoundError):
                return f"The folder {path} is missing. Watching resumes by itself when it is back."
            return f"The folder {path} cannot be read ({error.strerror}). Watching resumes when it can."
        return None

    def remarks(self) -> list[str]:
        """What makes finding them slower than it should be."""
        remarks = []
        listener = self._listener
        if listener.failure:
            remarks.append(f"File events are unavailable because {listener.failure}; polling carries on.")
        if listener.has_overflowed:
            remarks.append("The kernel's event queue overflowed; polling has found what it dropped.")
        if self.scan_seconds > self._rules.poll and not self._hears_everything:
            remarks.append(
                f"A scan takes {self.scan_seconds:.1f}s, longer than the poll interval, so the folder is "
                f"polled less often: about every {self.scan_seconds + self._breather:.1f}s."
            )
        return remarks

    @property
    def _hears_everything(self) -> bool:
        listener = self._listener
        return listener.is_listening and not listener.failure and self.watcher.arrivals.layout.is_all_local

    @property
    def _breather(self) -> float:
        """A slow share gets as long a rest as its scan took, unless that scan all but hung."""
        return min(self.scan_seconds, _HUNG_AFTER)

    def _thread(self, name: str, body: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                with suppress(_Stopped):
                    body()
            except Exception as exc:
                self.stop()
                self.crash = exc

        # A daemon, because a call into a dead share may never return.
        return threading.Thread(target=run, name=f"{name} {self._rules.root}", daemon=True)

    def _take_hints(self, hints: Hints) -> None:
        with self._changed:
            self._hints.removed |= hints.removed
            self._hints.touched |= hints.touched
            self._hints.folders |= hints.folders
            self._changed.notify_all()

    def _scan_soon(self) -> None:
        self._scan_wanted.set()

    def _work(self) -> None:
        self._until_reachable(self.watcher.load)
        self._thread("scan", self._scan_forever).start()
        while True:
            hints, found = self._wait_for_work()
            if found:
                self._until_reachable(lambda: self.watcher.take_scan(found))  # noqa: B023 (called at once)
                with self._changed:
                    self._unreadable, self._finished_scan = found.unreadable, None
                    self._changed.notify_all()
                self.has_looked.set()
            self.watcher.take_events(hints.removed, hints.touched, hints.folders)
            self.watcher.step()

    def _wait_for_work(self) -> tuple[Hints, Scan | None]:
        with self._changed:
            due = self.watcher.next_step_at()
            self._changed.wait_for(
                lambda: self._stopping or self._finished_scan or self._hints.touched or self._hints.folders,
                None if due is None else due - self.watcher.clock(),
            )
            if self._stopping:
                raise _Stopped
            if not self.has_looked.is_set():
                # Events wait for the first scan, which decides what was already there.
                self._changed.wait_for(lambda: self._stopping or self._finished_scan)
            hints, self._hints = self._hints, Hints()
            return hints, self._finished_scan

    def _until_reachable(self, action: Callable[[], None]) -> None:
        while True:
            try:
                return action()
            except Away as exc:
                self.watcher.refusal = Hold("unreachable", str(exc))
            with self._changed:
                if self._changed.wait_for(lambda: self._stopping, self._rules.poll):
                    raise _Stopped

    def _scan_forever(self) -> None:
        try:
            while True:
                self._scan_wanted.wait(self._scan_once())
        finally:
            self._listener.stop()

    def _scan_once(self) -> float:
        """Scans, hands the findings to the watcher, and returns how long to rest."""
        self._scan_wanted.clear()
        self._note_progress()
        began = self._stopwatch()
        if Layout.read(self._rules).is_share() or self.watcher.exposure:
            self._listener.stop()
        else:
            self._listener.keep_listening()
        worked_before = time.thread_time()
        found = scan(
            self._rules, self.watcher.arrivals, private=self.watcher.private, on_progress=self._note_progress
        )
        work = time.thread_time() - worked_before
        self._scan_moved_at, self.scan_seconds = None, self._stopwatch() - began
        with self._changed:
            self._finished_scan = found
            self._changed.notify_all()
        self._wait_until_taken()
        poll = self._rules.poll
        if self._hears_everything:
            return max(poll, work * _REST_PER_WORK)
        return self._breather if self.scan_seconds > poll else poll - self.scan_seconds

    def _wait_until_taken(self) -> None:
        while True:
            with self._changed:
                if self._changed.wait_for(lambda: self._stopping or self._finished_scan is None, 5):
                    return
            # If the watcher is stuck in a dead share then this will be too, and that gets reported.
            self._note_progress()
            with suppress(OSError):
                os.statvfs(self._rules.root)
            self._scan_moved_at = None

    def _note_progress(self) -> None:
        if self._stopping:
            raise _Stopped
        self._scan_moved_at = self._stopwatch()
