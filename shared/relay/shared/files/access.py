"""The one way to touch a path that may lie on a share. `scripts/check_access.py` holds that.

A call on a share whose server is silent may never return, and Python cannot stop its thread. So each
call has a thread of its own and is accounted to the mounts that it reaches. A probe tells a mount that
is busy from one that hangs. While one hangs, no thread is sent to it, and its callers are let go.
"""

import asyncio
import concurrent.futures
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from relay.shared.errors import StepWaits
from relay.shared.mounts import Mount, MountTable
from relay.shared.threads import awaitable, run_in_daemon

T = TypeVar("T")
AnyPath = str | os.PathLike[str]
MOUNT_LINE = "mount:"
# A mount hangs once a look-up of its probe has been out for this long.
HANG_SECONDS = 5.0
# One that has just answered, but slowly, gets twice the time that it took, up to this.
_SLOWEST_SECONDS = 60
# So many calls may be under way on a mount that has not answered a probe since they began.
MOST_UNPROVEN = 8
# A mount also hangs while so many calls that nobody waits for are stuck on it, though it answers probes.
MOST_ABANDONED = 32
_SLOW_SECONDS = 1.0
_TICK_SECONDS = 0.25
_AGAIN_SECONDS = 2.0
_MOST_LINKS = 40


class ShareHangs(StepWaits):
    """The mount at `point` does not answer. A step's job parks in that mount's line."""

    def __init__(self, point: str, message: str = "") -> None:
        message = message or f"Waiting for the share at {point}, which does not answer."
        super().__init__("storage", message, line=MOUNT_LINE + point)
        self.point = point

    @property
    def refusal(self) -> str:
        """The words for a caller that does not wait."""
        return f"The share at {self.point} does not answer. Try again once its server is back."


class _Share:
    """What this process knows of one mount. `_lock` guards it."""

    def __init__(self, mount: Mount) -> None:
        self.mount = mount
        # The calls under way, oldest first, each with the deepest folder that it is known to use here.
        self.calls: dict[Call[Any], str] = {}
        self.unproven: set[Call[Any]] = set()
        self.probe: concurrent.futures.Future[None] | None = None
        self.asked_at = self.answered_at = 0.0
        # The seconds that the last probe's slowest look-up took.
        self._slowest = 0.0

    @property
    def is_silent(self) -> bool:
        allowed = max(HANG_SECONDS, min(2 * self._slowest, _SLOWEST_SECONDS))
        return self.probe is not None and time.monotonic() - self.asked_at > allowed

    @property
    def hangs(self) -> bool:
        if self.is_silent:
            return True
        if len(self.calls) < MOST_ABANDONED:
            return False
        return sum(call.may_be_stuck_on(self) for call in self.calls) >= MOST_ABANDONED

    def ask(self) -> concurrent.futures.Future[None]:
        """Returns the probe that is out, and sends one if there is none."""
        if self.probe is None:
            folders = [self.mount.point, *list(dict.fromkeys(self.calls.values()))[:MOST_UNPROVEN]]
            self.asked_at = time.monotonic()
            if self.asked_at - self.answered_at > _SLOWEST_SECONDS:
                self._slowest = 0
            self.probe = run_in_daemon(lambda: self._look_up(folders), "probe")
        return self.probe

    def _look_up(self, folders: list[str]) -> None:
        slowest = 0.0
        # No cache holds a new name. The calls' own folders too, as one mount may show several servers.
        for folder in dict.fromkeys(folders):
            with suppress(OSError):
                os.lstat(os.path.join(folder, f".relay-{secrets.token_hex(8)}"))
            with _lock:
                slowest = max(slowest, time.monotonic() - self.asked_at)
                self.asked_at = time.monotonic()
        with _lock:
            self.probe, self.answered_at, self._slowest = None, time.monotonic(), slowest
            self.unproven.clear()


_lock = threading.RLock()
_shares: dict[Mount, _Share] = {}
_points_used: set[str] = set()
_this_thread = threading.local()
_put_off: set[asyncio.Task[None]] = set()
_preparations: set[Callable[[], object]] = set()
_preparing = threading.Lock()


class Call(Generic[T]):
    """One function's run in its own thread. Most callers want `touch`."""

    def __init__(
        self, paths: Iterable[AnyPath], function: Callable[[], T], patience: Callable[[], float] = lambda: 0
    ) -> None:
        """`patience` gives the seconds for which the caller bears with a hang, to save its work."""
        self._paths = list(dict.fromkeys(os.fspath(path) for path in paths))
        self._function = function
        self._patience = patience
        self._table = MountTable.read()
        self._followed: set[str] = set()
        self._targets: dict[str, str] = {}
        self._moved_at = time.monotonic()
        self.shares: set[_Share] = set()
        # When its caller ceased to wait for it.
        self._abandoned_at: float | None = None
        # Done when the thread has ended. None if none was started.
        self.outcome: concurrent.futures.Future[T] | None = None

    def may_be_stuck_on(self, share: _Share) -> bool:
        """It has long been abandoned, and yet all its mounts answer probes. A local disk is blamed last."""
        overdue = self._abandoned_at and time.monotonic() - self._abandoned_at > HANG_SECONDS
        suspects = {each for each in self.shares if each.mount.kind != "local"} or self.shares
        return bool(overdue) and share in suspects and not any(each.is_silent for each in self.shares)

    async def result(self) -> T:
        """Raises ShareHangs if a mount hangs, whether the function has begun or not."""
        try:
            while busy := self._enter(self._named_mounts()):
                await _pause(self._queue_at(busy))
                self._table = MountTable.read()
            self._moved_at = began = time.monotonic()
            self.outcome = run_in_daemon(self._run, "files")
            ended = awaitable(self.outcome)
            while not (await asyncio.wait([ended], timeout=_TICK_SECONDS))[0]:
                if time.monotonic() - began > _SLOW_SECONDS:
                    self._watch()
            return ended.result()
        finally:
            with _lock:
                self._abandoned_at = time.monotonic()
                if self.outcome is None:
                    self._leave()

    async def ended(self) -> None:
        """Waits for an abandoned call's thread, unless its mount has gone. Raises ShareHangs if one hangs."""
        while self.outcome and not self.outcome.done():
            listed = MountTable.read().mounts
            with _lock:
                if any(share.mount not in listed for share in self.shares):
                    return
                for share in self.shares:
                    if share.hangs:
                        raise ShareHangs(share.mount.point)
                    share.ask()
            await asyncio.sleep(_TICK_SECONDS)

    def moved(self) -> None:
        """Says that the function has made progress, so it is not stuck, however slow its mounts are."""
        self._moved_at = time.monotonic()

    def _run(self) -> T:
        _this_thread.call = self
        try:
            for path in self._paths:
                self.follow(path)
            if self._abandoned_at:
                raise asyncio.CancelledError
            return self._function()
        finally:
            with _lock:
                self._leave()

    def follow(self, path: str) -> None:
        """Follows the path's links part by part, and enters each mount before it touches it."""
        if path in self._followed or not _is_path(path):
            return
        self._table = MountTable.read()
        # After a link, `..` means one thing to the system and another once the path has been tidied.
        for spelling in dict.fromkeys([os.path.abspath(path), os.path.join(_start(path), path)]):
            real, share, links = "/", None, 0
            pending = spelling.split("/")[::-1]
            while pending and links <= _MOST_LINKS:
                part = os.path.normpath(os.path.join(real, name := pending.pop()))
                if name == ".." or self._table.has_point(part):
                    share = self._cross(part)
                elif share:
                    with _lock:
                        share.calls[self] = real
                if (target := self._target_of(part)) is None:
                    break
                if target:
                    links += 1
                    pending += target.split("/")[::-1]
                    real, share = ("/", None) if os.path.isabs(target) else (real, share)
                else:
                    real = part
        self._followed.add(path)

    def follow_if_mounted(self, path: str) -> None:
        if self._table.has_point_named(os.path.basename(path)):
            self.follow(path)

    def _target_of(self, path: str) -> str | None:
        """Blank for what is no link, and None for what does not exist."""
        if path not in self._targets:
            try:
                self._targets[path] = os.readlink(path)
            except (FileNotFoundError, NotADirectoryError):
                return None
            except OSError:
                self._targets[path] = ""
        return self._targets[path]

    def _cross(self, path: str) -> _Share | None:
        """Enters the mount that holds a path with no links, from the call's own thread."""
        mount = self._table.holding(path)
        if mount.point != "/":
            _prepare()
        while busy := self._enter([mount]):
            concurrent.futures.wait([self._queue_at(busy)], _TICK_SECONDS)
        with _lock:
            return _shares.get(mount)

    def _named_mounts(self) -> list[Mount]:
        parts = (part for path in self._paths if _is_path(path) for part in _upwards(os.path.abspath(path)))
        return [self._table.holding(part) for part in set(parts) if self._table.has_point(part)]

    def _enter(self, mounts: list[Mount]) -> _Share | None:
        """Enters all the mounts, or none of them and returns one that must answer a probe first."""
        with _lock:
            # If the system's own disk hangs, there is nothing left to protect.
            shares = {_share_of(mount) for mount in mounts if mount.point != "/"} - self.shares
            for share in sorted(shares, key=lambda each: not each.hangs):
                if share.hangs or len(share.unproven) >= MOST_UNPROVEN:
                    return share
            for share in shares:
                share.calls[self] = share.mount.point
                share.unproven.add(self)
            self.shares |= shares
        return None

    def _queue_at(self, share: _Share) -> concurrent.futures.Future[None]:
        with _lock:
            if not share.hangs:
                return share.ask()
            if self._abandoned_at or time.monotonic() - self._moved_at >= self._patience():
                raise ShareHangs(share.mount.point)
            # One that never ends, so that no callbacks pile up on the probe.
            return concurrent.futures.Future()

    def _watch(self) -> None:
        now = time.monotonic()
        with _lock:
            for share in self.shares:
                if share.is_silent and now - self._moved_at > HANG_SECONDS + self._patience():
                    raise ShareHangs(share.mount.point)
                if now - share.answered_at > _SLOW_SECONDS:
                    share.ask()

    def _leave(self) -> None:
        for share in self.shares:
            del share.calls[self]
            share.unproven.discard(self)
        self.shares = set()


async def touch(paths: Iterable[AnyPath], function: Callable[[], T]) -> T:
    """Runs a function that uses the paths in a thread. Raises ShareHangs if one of their mounts hangs.

    The function may then still be running, and goes on when the mount answers. So does one whose caller
    is cancelled. A step uses `in_thread`, which also stops it.
    """
    return await Call(paths, function).result()


def touch_when_possible(paths: Sequence[AnyPath], function: Callable[[], object]) -> asyncio.Task[None]:
    """For tidying up that nobody needs to wait for. While a mount hangs, it is put off, with no thread."""

    async def keep_trying() -> None:
        while True:
            try:
                await touch(paths, function)
                return
            except ShareHangs:
                await asyncio.sleep(_AGAIN_SECONDS)

    _put_off.add(task := asyncio.create_task(keep_trying()))
    task.add_done_callback(_put_off.discard)
    return task


def reach(*paths: AnyPath) -> None:
    """Accounts further paths to the call that this thread runs. Raises ShareHangs if their mounts hang."""
    if call := _current_call():
        for path in paths:
            call.follow(os.fspath(path))


def reach_entry(path: str) -> None:
    """For each name that a walk comes to, since a share may be mounted there. It is quick if none is."""
    if call := _current_call():
        call.follow_if_mounted(path)


def before_first_share(function: Callable[[], object]) -> None:
    """Has the function run before a call next enters a mount other than the system's own disk."""
    with _preparing:
        _preparations.add(function)


def hung_mounts() -> set[str]:
    """The points of the mounts that this process knows to hang. It never blocks."""
    with _lock:
        hung = [share.mount for share in _shares.values() if share.hangs]
    if not hung:
        return set()
    table = MountTable.read()
    return {mount.point for mount in hung if table.holding(mount.point) == mount}


def was_mounted(point: str) -> bool:
    """Whether this process has ever used a mount there. Another machine may have its mounts elsewhere."""
    return point in _points_used


async def answers(point: str) -> bool:
    """Probes the mount. One that is known to hang gives False at once, and one that has gone gives True."""
    while (mount := MountTable.read().holding(point)).point == point != "/":
        with _lock:
            if (share := _share_of(mount)).hangs:
                return False
            probe = share.ask()
        await _pause(probe)
        if probe.done():
            break
    return True


def _current_call() -> Call[Any] | None:
    return getattr(_this_thread, "call", None)


def _prepare() -> None:
    with _preparing:
        while _preparations:
            # The call that happens to come first is not to blame.
            with suppress(OSError):
                _preparations.pop()()


def _share_of(mount: Mount) -> _Share:
    if mount not in _shares:
        for idle in [each for each, share in _shares.items() if not share.calls and not share.probe]:
            if idle not in MountTable.read().mounts:
                del _shares[idle]
        _shares[mount] = _Share(mount)
        _points_used.add(mount.point)
    return _shares[mount]


async def _pause(probe: concurrent.futures.Future[None]) -> None:
    await asyncio.wait([awaitable(probe)], timeout=_TICK_SECONDS)


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield "/" + path.lstrip("/")
        path = os.path.dirname(path)


def _start(path: str) -> str:
    return "/" if os.path.isabs(path) else os.path.abspath("")


def _is_path(text: str) -> bool:
    """The function itself says what is wrong with one that is not."""
    try:
        return bool(text) and b"\0" not in os.fsencode(os.path.join(_start(text), text))
    # A relative one leads nowhere once the process's own folder has been removed.
    except (UnicodeEncodeError, FileNotFoundError):
        return False
