"""Calls that differ between systems. Where one is not offered, the answer says so."""

import ctypes
import errno
import fcntl
import os
import signal
import struct
import sys
from contextlib import suppress
from functools import cache

from relay.shared.mounts import mount_of

# Whether file events tell when a writer closes a file.
ANNOUNCES_CLOSING = sys.platform == "linux"

# From statx(2).
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_AT_STATX_FORCE_SYNC = 0x2000
_STATX_BASIC_STATS = 0x7FF
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_STATX_MASK_AND_BTIME = struct.Struct("=I76xqI")
# From renameat2(2) on Linux, and renamex_np(2) on macOS.
_RENAME_NOREPLACE = 1
_RENAME_EXCL = 4


def is_open_for_writing(path: str) -> bool | None:
    """Whether any process has the file open for writing; None when the system will not say.

    The kernel refuses a read lease on such a file, whichever user or container the writer is in. Only the
    file's owner, or a process with CAP_LEASE, may ask.
    """
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except BlockingIOError:
        return True  # Someone holds a write lease, as Samba does for a client that is writing.
    except OSError:
        return None
    try:
        # A writer that arrives during the lease has us signalled, and the default SIGIO is fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        # NFS and SMB clients also refuse a lease whenever their server has granted them none.
        mount = mount_of(path)
        return True if mount.kind == "local" or mount.type.startswith("fuse") else None
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False


def refresh_status(path: str) -> None:
    """Has a share's client ask its server for the file's size and times, which it may have cached.

    Raises OSError if the server does not answer, or will not have the file opened just now.
    """
    # NFS and sshfs ask when a file is opened. The kernel keeps a cache of its own above them.
    with suppress(PermissionError):
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
    _ask_server(_AT_FDCWD, path, _AT_SYMLINK_NOFOLLOW)


def fresh_status(descriptor: int) -> os.stat_result:
    """As the server has it now, where the system can be made to ask."""
    _ask_server(descriptor, "", _AT_EMPTY_PATH)
    return os.fstat(descriptor)


def _ask_server(descriptor: int, path: str, flags: int) -> None:
    if statx := getattr(_libc(), "statx", None):
        answer = ctypes.create_string_buffer(_STATX_SIZE)
        statx(descriptor, os.fsencode(path), flags | _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS, answer)


def birth_time_ns(path: str) -> int:
    """When the file's inode was made, or 0 if unknown. It tells a reused inode number from the old file."""
    if sys.platform != "linux":
        try:
            return int(getattr(os.lstat(path), "st_birthtime", 0) * 1e9)
        except OSError:
            return 0
    statx = getattr(_libc(), "statx", None)
    answer = ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
        return 0
    mask, seconds, nanoseconds = _STATX_MASK_AND_BTIME.unpack_from(answer)
    return int(seconds * 1_000_000_000 + nanoseconds) if mask & _STATX_BTIME else 0


def rename_if_free(old: str, new: str) -> bool:
    """Renames in one atomic call, or raises FileExistsError. False means that this system cannot."""
    names = os.fsencode(old), os.fsencode(new)
    if call := getattr(_libc(), "renameat2", None):
        failed = call(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _RENAME_NOREPLACE)
    elif call := getattr(_libc(), "renamex_np", None):
        failed = call(*names, _RENAME_EXCL)
    else:
        return False
    if not failed:
        return True
    if (number := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise OSError(number, os.strerror(number), old, None, new)


def release_cache(descriptor: int, offset: int = 0, length: int = 0) -> None:
    """Starts writing this part of a file out, and drops what is written, so a later read asks the disk."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)
    elif sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
