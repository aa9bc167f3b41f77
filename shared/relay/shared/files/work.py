"""A step's blocking work, in a thread of its own that stops when the step is cancelled."""

import asyncio
import concurrent.futures
import errno
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.storages import require_present, server_error, storages_of
from relay.shared.node_settings import Storage
from relay.shared.places import Places
from relay.shared.steps.run import StepRun
from relay.shared.threads import start_thread

T = TypeVar("T")
TICK_SECONDS = 0.1
# A thread that is stuck in the kernel tidies up when it gets out; the cancel does not wait for that.
_TIDY_SECONDS = 1.5
_KINDS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ErrorKind.NO_SPACE),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), ErrorKind.PERMISSION),
    **dict.fromkeys((errno.EEXIST, errno.ENOTEMPTY, errno.EISDIR, errno.ENOTDIR), ErrorKind.CONFLICT),
    **dict.fromkeys((errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL, errno.EILSEQ), ErrorKind.INVALID_REQUEST),
    errno.ENOENT: ErrorKind.NOT_FOUND,
}
_ADVICE = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), " Free some space there, and resume the job."),
    **dict.fromkeys((errno.EACCES, errno.EPERM), " See that Relay's user may use it and its folder."),
    errno.EROFS: " Unlock the volume or mount it for writing, and resume the job.",
    errno.EFBIG: " Use a volume that can hold a file of that size.",
}


class Stopped(BaseException):
    """Unwinds the thread of a step that has been cancelled."""


class Work:
    """The thread's side of a step. Of the step itself, the thread may only read plain attributes."""

    def __init__(self, step: StepRun) -> None:
        self.step = step
        self.node = step.context.node
        self.private = step.private_files()
        self.stop = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._storages: dict[str, Storage] = {}
        self._paths: set[str] = set()
        self._total, self._passes, self._done = 0.0, 1, 0.0
        self._unit = "bytes"
        self._reported_at = 0.0

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def uses(self, *paths: str) -> None:
        """Notes the storages that the paths lie in, and requires them now."""
        self._paths.update(paths)
        self._storages |= {each.name: each for path in paths for each in storages_of(self.node, path)}
        self.require_storages()

    def require_storages(self) -> None:
        require_present(self._storages.values())

    def require_servers(self) -> None:
        """Fails if a path lies on a share whose server is down, be it a storage or not."""
        # A path may be a file, or the top of its share.
        for folder in sorted({*self._paths, *map(os.path.dirname, self._paths)}):
            if cause := server_error(folder):
                message = f"{folder} cannot be read ({cause}). Resume the job once its server is back."
                raise StepFailed(ErrorKind.UNAVAILABLE, message)

    def ask(self, question: Awaitable[T]) -> T:
        """Runs one of the step's coroutines on the event loop and waits for it."""

        async def asking() -> T:
            return await question

        answer = asyncio.run_coroutine_threadsafe(asking(), self._loop)
        while not concurrent.futures.wait([answer], TICK_SECONDS).done:
            self.check()
        self.check()
        return answer.result()

    def tell(self, report: Callable[..., object], *arguments: Any, **options: Any) -> None:
        """Calls one of the step's reporting methods on the event loop."""
        # The loop may have closed while this thread was stuck.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(partial(report, *arguments, **options))

    def warn(self, message: str) -> None:
        self.tell(self.step.log, message, "warning")

    def produces(self, files: Sequence[tuple[str, int, int]]) -> None:
        """`StepRun.produces` for many files, with one commit for them all."""
        places = Places()
        located = [(*file, places.names(file[0])) for file in files[:-1]]

        async def report() -> None:
            for count, file in enumerate(located):
                self.step.report_output(*file)
                if count % 1000 == 999:
                    await asyncio.sleep(0)
            await self.step.produces(*files[-1])

        if files:
            self.ask(report())

    def expect(self, total: float, passes: int = 1, unit: str = "bytes") -> None:
        """Progress runs up to `total` once, however many times the work goes over it."""
        self._total, self._passes, self._done, self._unit = total, passes, 0, unit

    def advance(self, amount: float) -> None:
        self.check()
        self._done += amount
        if self._total and (now := time.monotonic()) - self._reported_at > TICK_SECONDS:
            self._reported_at = now
            done = min(self._done // self._passes, self._total)
            self.tell(self.step.progress, done, self._total, self._unit)


async def in_thread(step: StepRun, function: Callable[[Work], T], uses: Iterable[str] = ()) -> T:
    """An OSError becomes the step's failure. Any failure becomes a wait if a storage has gone meanwhile."""
    work = Work(step)

    def run() -> T:
        try:
            work.uses(*uses)
            return function(work)
        except StepFailed as failure:
            work.require_storages()
            # Clients and libraries take a read that fails for a file that is missing or cut short.
            if failure.kind in (ErrorKind.NOT_FOUND, ErrorKind.VERIFICATION_FAILED):
                work.require_servers()
            raise
        except OSError as error:
            work.require_storages()
            raise failure_of(error) from error

    outcome = start_thread(run)
    try:
        await asyncio.wait([outcome])
    except asyncio.CancelledError:
        work.stop.set()
        await asyncio.wait([outcome], timeout=_TIDY_SECONDS)
        raise
    return outcome.result()


def failure_of(error: OSError) -> StepFailed:
    number = error.errno or 0
    kind = _KINDS.get(number, ErrorKind.UNAVAILABLE)
    paths = " to ".join(str(path) for path in (error.filename, error.filename2) if path)
    cause = error.strerror or str(error)
    return StepFailed(kind, (f"{cause}: {paths}." if paths else f"{cause}.") + _ADVICE.get(number, ""))
