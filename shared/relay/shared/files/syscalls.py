"""What every writer of files needs of the system: errors that name their path, and a sync that holds."""

import errno
import fcntl
import os
from collections.abc import Iterator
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
