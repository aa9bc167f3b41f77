"""Looking at a storage without hanging along with it."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace

from relay.shared.files.storages import AUTOMOUNTER, GB, absence
from relay.shared.mounts import MountTable, resolved
from relay.shared.node_settings import Storage
from relay.shared.threads import start_thread

_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class State:
    present: bool
    problem: str = ""
    free: int = 0
    total: int = 0
    # Where the volume that now holds its path is mounted.
    mount: str = "/"


# One look at a time for each storage, so a share that hangs costs one thread however many steps wait.
_looks: dict[str, asyncio.Future[State]] = {}


async def state_of(storage: Storage) -> State:
    key = storage.model_dump_json()
    if (look := _looks.get(key)) is None:
        look = _looks[key] = start_thread(lambda: _look(storage))
        look.add_done_callback(lambda _: _looks.pop(key))
    await asyncio.wait([look], timeout=_PATIENCE_SECONDS)
    if look.done():
        return look.result()
    return State(
        False, f"{storage.path} does not answer", mount=_mount_holding(os.path.abspath(storage.path))
    )


def _look(storage: Storage) -> State:
    mount = _mount_holding(resolved(storage.path))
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
