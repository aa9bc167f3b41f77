"""Which storage a path lies in, and whether that storage is there."""

import errno
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Iterable

from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.jsontext import printable
from relay.shared.mounts import MountTable, mount_of, resolved
from relay.shared.node_settings import NodeSettings, Storage

GB = 10**9
STORAGE_LINE = "storage:"
_RECOVERY_SECONDS = 0.05
# What a server that is up may say of a name.
_ANSWERS = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENAMETOOLONG)
# The type of the placeholder that stands where a volume is mounted on demand.
AUTOMOUNTER = "autofs"


def lies_in(path: str, folder: str) -> bool:
    """By name alone. A folder lies in itself."""
    return (os.path.abspath(path) + "/").startswith(os.path.abspath(folder).rstrip("/") + "/")


def storages_of(node: NodeSettings, path: str) -> list[Storage]:
    """Those that hold the path by name, the innermost first."""
    holders = [storage for storage in node.storages if lies_in(path, storage.path)]
    return sorted(holders, key=lambda storage: -len(storage.path))


def is_listed_mount(folder: str) -> bool:
    """Whether the system's table has a volume at this very name. It never blocks."""
    mount = MountTable.read().holding(folder)
    return mount.point == folder and mount.type != AUTOMOUNTER


def is_mounted(folder: str) -> bool:
    """Unlike `is_listed_mount`, it follows links and sets an automounter to work, so it may block."""
    real = resolved(folder)
    mount = MountTable.read().holding(real)
    # `ismount` misses a bind mount within one disk, and the table misses a Btrfs subvolume.
    return mount.type != AUTOMOUNTER and (mount.point == real or os.path.ismount(real))


def server_error(folder: str) -> str:
    """A share whose server is down still answers from its cache, so this asks for a name that none holds."""
    if mount_of(folder).kind == "local":
        return ""
    # A client may fail once, just after its server has come back or refused something else.
    for pause in (0, _RECOVERY_SECONDS):
        time.sleep(pause)
        try:
            os.lstat(os.path.join(folder, f".relay-{secrets.token_hex(8)}"))
        except OSError as error:
            if error.errno in _ANSWERS:
                break
            if pause:
                return error.strerror or str(error)
    return ""


def absence(storage: Storage) -> str:
    """Why the storage cannot be trusted to be mounted, or blank if it can. It may block."""
    if storage.mount_point and not is_mounted(storage.mount_point):
        command = f"relay storages forget-mount {shlex.quote(storage.name)}"
        return f"nothing is mounted at {storage.mount_point} (if the folder is now local, run `{command}`)"
    if (storage.marker or storage.mount_point) and (error := server_error(storage.path)):
        return f"{storage.path} cannot be read ({error})"
    if not os.path.isdir(storage.path):
        return f"the folder {storage.path} is missing"
    if storage.marker and not os.path.exists(marker := os.path.join(storage.path, storage.marker)):
        return f"its marker {marker} is missing"
    return ""


def line_for(storage: Storage) -> str:
    return STORAGE_LINE + printable(storage.name)


def waiting_for(storage: Storage, cause: str) -> StepWaits:
    message = f"Waiting for storage '{storage.name}': {cause}."
    return StepWaits("storage", message, line=line_for(storage))


def require_present(storages: Iterable[Storage]) -> None:
    for storage in storages:
        if cause := absence(storage):
            raise waiting_for(storage, cause)


def require_space(node: NodeSettings, path: str, needed: int) -> None:
    """Fails before anything is written if `needed` bytes at the path would not fit."""
    free = shutil.disk_usage(nearest_folder(path))
    # Some FUSE and network file systems report no figures at all.
    if not free.total:
        return
    if needed > free.free:
        message = f"{path} needs {needed:,} bytes, and its disk has only {free.free:,} free."
        raise StepFailed(ErrorKind.NO_SPACE, message)
    for storage in storages_of(node, path)[:1]:
        if free.free - needed < storage.min_free_gb * GB:
            raise StepFailed(
                ErrorKind.NO_SPACE,
                f"Writing {path} would leave storage '{storage.name}' {(free.free - needed) / GB:.3f} GB "
                f"free, and it must keep {storage.min_free_gb:g} GB.",
            )


def nearest_folder(path: str) -> str:
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
