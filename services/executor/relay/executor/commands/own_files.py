"""Files that a command writes at paths named in its settings count as its workflow's own output."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from relay.executor.local_step import LocalStep
from relay.shared.files.access import ShareHangs, reach, touch

# Under any usual settle time, since a command may go on long after it has finished a file.
_EVERY_SECONDS = 0.1
_MOST_PATHS = 200
Stamps = dict[str, tuple[int, int]]


def named_paths(values: Iterable[str], cwd: str) -> list[str]:
    """Each argument or variable, taken as a path."""
    # Also what follows the = in --output=/media/in/a.mov.
    texts = (text for value in values for text in (value, value.partition("=")[2]) if 0 < len(text) < 4096)
    return list(dict.fromkeys(os.path.normpath(os.path.join(cwd, text)) for text in texts))[-_MOST_PATHS:]


@asynccontextmanager
async def noting_own_files(step: LocalStep, paths: list[str]) -> AsyncIterator[None]:
    if not paths:
        yield
        return
    noted = await touch(paths, lambda: _stamps(paths))

    async def stamps_now() -> Stamps:
        """Once it has begun, a share that hangs must not park the step, which would run the command again."""
        with suppress(ShareHangs):
            return await touch([], lambda: _stamps(paths))
        return {}

    async def note(stamps: Stamps) -> None:
        for path, stamp in stamps.items():
            if noted.get(path) != stamp:
                with suppress(ShareHangs):
                    await step.produces(path, *stamp)
                    noted[path] = stamp

    async def follow() -> None:
        before: Stamps = {}
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            now = await stamps_now()
            await note({path: stamp for path, stamp in now.items() if before.get(path) == stamp})
            before = now

    follower = asyncio.create_task(follow())
    # If the job has been taken away, the step learns that from its own next commit.
    follower.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        try:
            yield
        finally:
            follower.cancel()
    except Exception:
        await note(await stamps_now())
        raise
    await note(await stamps_now())


def _stamps(paths: list[str]) -> Stamps:
    stamps = {}
    for path in paths:
        with suppress(OSError, ValueError, ShareHangs):
            reach(path)
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                stamps[path] = status.st_size, status.st_mtime_ns
    return stamps
