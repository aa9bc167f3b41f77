"""Looking at a storage without hanging along with it."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace

from relay.shared.files.access import HANG_SECONDS, ShareHangs, touch
from relay.shared.files.storages import AUTOMOUNTER, GB, absence
from relay.shared.mounts import MountTable, resolved
from relay.shared.node_settings import Storage

_PATIENCE_SECONDS = 3 * HANG_SECONDS
_FIRST_LOOK_SECONDS = 2


@dataclass(frozen=True)
class State:
    present: bool
    problem: str = ""
    free: int = 0
    total: int = 0
    # Where the volume that now holds its path is mounted.
    mount: str = "/"
    # It is not present because `mount` does not answer.
    hangs: bool = False


# One look at a time for each storage, however many steps ask.
_looks: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Task[State]] = {}
# By the storage's path: where its links led at the last look.
_real_paths: dict[str, str] = {}


async def state_of(storage: Storage) -> State:
    """Answers at once while the storage's mount is known to hang."""
    await asyncio.wait([look := _look_at(storage)], timeout=_PATIENCE_SECONDS)
    if look.done():
        return look.result()
    # Its mount answers probes, so it is only this look that is stuck.
    return State(False, _silence(storage), mount=_mount_holding(os.path.abspath(storage.path)))


async def last_seen_at(storage: Storage) -> str:
    """Its path without links, as of the last look, so that a step need not touch a storage to rule it out."""
    if storage.path not in _real_paths:
        await asyncio.wait([_look_at(storage)], timeout=_FIRST_LOOK_SECONDS)
    return _real_paths.get(storage.path, storage.path)


def _look_at(storage: Storage) -> asyncio.Task[State]:
    key = asyncio.get_running_loop(), storage.model_dump_json()
    if (look := _looks.get(key)) is None:
        look = _looks[key] = asyncio.create_task(_ask(storage))
        look.add_done_callback(lambda _: _looks.pop(key))
    return look


async def _ask(storage: Storage) -> State:
    try:
        return await touch([storage.path, storage.mount_point], lambda: _look(storage))
    except ShareHangs as hang:
        return State(False, _silence(storage), mount=hang.point, hangs=True)


def _silence(storage: Storage) -> str:
    return f"{storage.path} does not answer"


def _look(storage: Storage) -> State:
    real = _real_paths[storage.path] = resolved(storage.path)
    mount = _mount_holding(real)
    return replace(_condition(storage), mount=mount)


def _mount_holding(path: str) -> str:
    mount = MountTable.read().holding(path)
    return "/" if mount.type == AUTOMOUNTER else mount.point


def _condition(storage: Storage) -> State:
    if cause := absence(storage):
        return State(False, cause)
    try:
        total, _, free = shutil.disk_usage(storage.path)
    except OSError as error:
        return State(False, f"{storage.path} cannot be read ({error.strerror})")
    low = total and free < storage.min_free_gb * GB
    problem = f"it has {free / GB:.1f} GB free and must keep {storage.min_free_gb:g} GB" if low else ""
    return State(True, problem, free, total)
