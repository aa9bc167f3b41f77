"""System calls, wrapped so that what they did survives a power cut and overwrites nothing."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from relay.shared import system
from relay.shared.files.storages import storages_of
from relay.shared.files.syscalls import if_offered, sync_path
from relay.shared.files.work import Work
from relay.shared.node_settings import NodeSettings


def bypass_cache(descriptor: int, wanted: bool) -> None:
    """Where the system offers it. Reads must then be of whole blocks, into memory that starts on a page."""
    direct, flags = getattr(os, "O_DIRECT", 0), fcntl.fcntl(descriptor, fcntl.F_GETFL)
    with if_offered():
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | direct if wanted else flags & ~direct)


def apply_mode(node: NodeSettings, path: str, is_folder: bool = False) -> None:
    """Gives something new the permissions that its storage asks for."""
    if written := next((each.file_mode for each in storages_of(node, path) if each.file_mode), ""):
        mode = int(written, 8)
        if is_folder:
            # Whoever may read may enter, and a group that is handed down stays so.
            mode |= 0o700 | (mode & 0o044) >> 2 | os.stat(path).st_mode & 0o2000
        with if_offered(errno.EPERM):
            os.chmod(path, mode)


def make_folders(work: Work, folder: str) -> list[str]:
    """Returns those that it made, parents first."""
    missing = []
    while not os.path.isdir(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    # Looked at after the folders: a share that has just gone is why they would be missing.
    work.require_storages()
    made = []
    for folder in reversed(missing):
        try:
            os.mkdir(folder)
        except FileExistsError:
            if os.path.isdir(folder):
                continue
            raise NotADirectoryError(
                errno.ENOTDIR, "A file stands where a folder is needed", folder
            ) from None
        made.append(folder)
        apply_mode(work.node, folder, is_folder=True)
        sync_path(os.path.dirname(folder))
    return made


def rename_new(old: str, new: str) -> None:
    """Renames, or raises FileExistsError. Of several racing for one name, one wins."""
    if system.rename_if_free(old, new):
        return
    # NFS has no such rename, but it has links; FAT and some FUSE file systems have neither.
    linked = False
    if not os.path.isdir(old):
        with if_offered(errno.EPERM, errno.EMLINK):
            os.link(old, new)
            linked = True
    if linked:
        with suppress(FileNotFoundError):
            os.unlink(old)
        return
    with locked(os.path.dirname(new)):
        if os.path.lexists(new):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new)
        try:
            os.rename(old, new)
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new) from None
            raise


@contextmanager
def locked(folder: str, work: Work | None = None) -> Iterator[None]:
    """Keeps other jobs' turns at the folder out. The system frees the lock of a process that dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with if_offered(errno.ENOLCK, errno.EBADF):
            while not _take_lock(descriptor):
                if work:
                    work.check()
                time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def _take_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
