"""What every writer of files needs of the system: errors that name their path, and a sync that holds."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_NOT_OFFERED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Makes an OSError name this path, in place of a temporary one or none."""
    try:
        yield
    except OSError as error:
        error.filename, error.filename2 = path, None
        raise


@contextmanager
def if_offered(*also: int) -> Iterator[None]:
    """For calls that some file systems do not have."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*_NOT_OFFERED, *also):
            raise


def sync(descriptor: int) -> None:
    # On macOS fsync leaves the data in the drive's own cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    with if_offered(errno.EROFS):
        os.fsync(descriptor)


def sync_path(path: str) -> None:
    # A drop folder may be written but not read.
    with if_offered(errno.EACCES), naming(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def bypass_cache(descriptor: int, wanted: bool) -> None:
    """Where the system offers it. Reads must then be of whole blocks, into memory that starts on a page."""
    direct, flags = getattr(os, "O_DIRECT", 0), fcntl.fcntl(descriptor, fcntl.F_GETFL)
    with if_offered():
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | direct if wanted else flags & ~direct)


def exists(path: str) -> bool:
    """Unlike `os.path.lexists`, this does not take a share that fails for a file that is gone."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


@contextmanager
def locked(folder: str, while_waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Keeps other jobs' turns at the folder out. The system frees the lock of a process that dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with if_offered(errno.ENOLCK, errno.EBADF):
            while not _take_lock(descriptor):
                while_waiting()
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
