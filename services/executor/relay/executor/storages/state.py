"""Looking at a storage without hanging along with it."""

import asyncio
import shutil
from dataclasses import dataclass

from relay.shared.files.storages import GB, absence
from relay.shared.node_settings import Storage
from relay.shared.threads import start_thread

_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class State:
    present: bool
    problem: str = ""
    free: int = 0
    total: int = 0


# One look at a time for each storage, so a share that hangs costs one thread however many steps wait.
_looks: dict[str, asyncio.Future[State]] = {}


async def state_of(storage: Storage) -> State:
    key = storage.model_dump_json()
    if (look := _looks.get(key)) is None:
        look = _looks[key] = start_thread(lambda: _look(storage))
        look.add_done_callback(lambda _: _looks.pop(key))
    await asyncio.wait([look], timeout=_PATIENCE_SECONDS)
    return look.result() if look.done() else State(False, f"{storage.path} does not answer")


def _look(storage: Storage) -> State:
    if cause := absence(storage):
        return State(False, cause)
    try:
        total, _, free = shutil.disk_usage(storage.path)
    except OSError as error:
        return State(False, f"{storage.path} cannot be read ({error.strerror})")
    low = total and free < storage.min_free_gb * GB
    problem = f"it has {free / GB:.1f} GB free and must keep {storage.min_free_gb:g} GB" if low else ""
    return State(True, problem, free, total)
