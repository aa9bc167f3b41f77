"""A step's blocking work, in a thread of its own that stops when the step is cancelled or its share hangs."""

import asyncio
import concurrent.futures
import errno
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import Call, ShareHangs, reach
from relay.shared.files.storages import lies_in, require_present, server_error, storages_of, waiting_for
from relay.shared.node_settings import NodeSettings, Storage
from relay.shared.places import Places
from relay.shared.steps.run import StepRun
from relay.shared.threads import awaitable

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
# The threads that steps have left behind, until they end.
_left_behind: dict[Call[Any], StepRun] = {}


class Stopped(BaseException):
    """Unwinds the thread of a step that has been cancelled, or has parked without it."""


class Work:
    """The thread's side of a step. Of the step itself, the thread may only read plain attributes."""

    def __init__(self, step: StepRun) -> None:
        self.step = step
        self.node = step.context.node
        self.private = step.private_files()
        self.stop = threading.Event()
        # The step has parked without this thread, which must do nothing more than undo its own work.
        self.left_behind = False
        self.on_progress: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._storages: dict[str, Storage] = {}
        self.paths: set[str] = set()
        self._total, self._passes, self._done = 0.0, 1, 0.0
        self._unit = "bytes"
        self._reported_at = 0.0

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def check_not_left_behind(self) -> None:
        """For work that a cancel lets finish, but that must not go on from what it knew before a hang."""
        if self.left_behind:
            raise Stopped

    def uses(self, *paths: str) -> None:
        """Notes the mounts and storages that the paths lie on, and requires them now."""
        self.paths.update(paths)
        self._storages |= {each.name: each for path in paths for each in storages_of(self.node, path)}
        reach(*paths)
        self.require_storages()

    def require_storages(self) -> None:
        require_present(self._storages.values())
        self.check_not_left_behind()

    def require_servers(self) -> None:
        """Fails if a path lies on a share whose server is down, be it a storage or not."""
        # A path may be a file, or the top of its share.
        for folder in sorted({*self.paths, *map(os.path.dirname, self.paths)}):
            if cause := server_error(folder):
                message = f"{folder} cannot be read ({cause}). Resume the job once its server is back."
                raise StepFailed(ErrorKind.UNAVAILABLE, message)

    def ask(self, question: Awaitable[T]) -> T:
        """Runs one of the step's coroutines on the event loop and waits for it."""

        async def asking() -> T:
            return await question

        if self.left_behind and isinstance(question, Coroutine):
            question.close()
        self.check_not_left_behind()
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
        if amount:
            self.on_progress()
        if self._total and (now := time.monotonic()) - self._reported_at > TICK_SECONDS:
            self._reported_at = now
            done = min(self._done // self._passes, self._total)
            self.tell(self.step.progress, done, self._total, self._unit)


async def in_thread(step: StepRun, function: Callable[[Work], T], uses: Iterable[str] = ()) -> T:
    """Runs a step's work on the paths in `uses`, and on those that it gives to `Work.uses`.

    An OSError becomes the step's failure. Any failure becomes a wait if a storage has gone meanwhile.
    If a share hangs, this raises ShareHangs, and the step's next try waits here for the thread to end.
    """
    work, uses = Work(step), list(uses)

    def explain(failure: StepFailed) -> None:
        work.require_storages()
        # Clients and libraries take a call that fails for a file that is missing, cut short or in the way.
        if failure.kind in (ErrorKind.NOT_FOUND, ErrorKind.VERIFICATION_FAILED, ErrorKind.CONFLICT):
            work.require_servers()

    def run() -> T:
        try:
            work.uses(*uses)
            return function(work)
        except StepFailed as failure:
            explain(failure)
            raise
        except OSError as error:
            explain(failed := failure_of(error))
            raise failed from error

    call = Call(uses, run, step.patience)
    work.on_progress = call.moved
    try:
        for earlier, its_step in list(_left_behind.items()):
            if its_step is not step and (its_step.job_id, its_step.visit) == (step.job_id, step.visit):
                await earlier.ended()
        return await call.result()
    except ShareHangs as hang:
        work.left_behind = True
        work.stop.set()
        if call.outcome:
            step.patience.run_out()
        raise naming_storage(hang, work.node, [*uses, *work.paths]) from None
    except asyncio.CancelledError:
        work.stop.set()
        if call.outcome:
            await asyncio.wait([awaitable(call.outcome)], timeout=_TIDY_SECONDS)
        # Whatever it knows will be stale by the time that it gets out.
        work.left_behind = True
        raise
    finally:
        # The cycle would keep the result, such as each piece of an upload, until the collector next runs.
        work.on_progress = lambda: None
        _note_if_running(call, step)


async def tidy_up(step: StepRun, function: Callable[[], object], paths: Iterable[str]) -> None:
    """Removes a step's hidden files, unless their share hangs. The next try or the executor does it then."""
    call, task = Call(paths, function), asyncio.current_task()
    try:
        with suppress(ShareHangs, TimeoutError):
            await asyncio.wait_for(call.result(), _TIDY_SECONDS if task and task.cancelling() else None)
    finally:
        _note_if_running(call, step)


def _note_if_running(call: Call[Any], step: StepRun) -> None:
    if call.outcome and not call.outcome.done():
        _left_behind[call] = step
        awaitable(call.outcome).add_done_callback(lambda _: _left_behind.pop(call))


def naming_storage(hang: ShareHangs, node: NodeSettings, paths: Iterable[str]) -> ShareHangs:
    """The same wait, in the name of a storage on that mount that holds one of the paths."""
    for storage in (each for path in paths for each in storages_of(node, path)):
        if lies_in(storage.path, hang.point):
            return ShareHangs(hang.point, waiting_for(storage, f"{storage.path} does not answer").message)
    return hang


def failure_of(error: OSError) -> StepFailed:
    number = error.errno or 0
    kind = _KINDS.get(number, ErrorKind.UNAVAILABLE)
    named = (error.filename, error.filename2)
    paths = " to ".join(os.fsdecode(path) if isinstance(path, bytes) else str(path) for path in named if path)
    cause = error.strerror or str(error)
    return StepFailed(kind, (f"{cause}: {paths}." if paths else f"{cause}.") + _ADVICE.get(number, ""))
