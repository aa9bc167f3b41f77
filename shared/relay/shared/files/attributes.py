"""What a copy gets of its source beside the content: permissions, owner and extended attributes."""

import errno
import os
import stat
from contextlib import suppress

import xattr

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.disk import apply_mode, storage_mode
from relay.shared.files.syscalls import if_offered
from relay.shared.files.work import Work

# A Mac file's second content, as macOS, Linux, Samba and Netatalk name it.
_RESOURCE_FORKS = (
    "com.apple.ResourceFork",
    "user.com.apple.ResourceFork",
    "user.DosStream.AFP_Resource:$DATA",
    "user.org.netatalk.ResourceFork",
)
# Linux's namespaces for access control and the system's own notes.
_OF_THE_SYSTEM = ("system.", "security.", "trusted.")
_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")


def first_mode(source: os.stat_result) -> int:
    """To make a copy with, so that it is never open to more people than its source. Relay must write it."""
    return source.st_mode & 0o777 | (0o700 if stat.S_ISDIR(source.st_mode) else 0o600)


def copy_attributes(work: Work, source: str, copy: str, moving: bool) -> list[str]:
    """Adds the extended attributes that the copy lacks, and returns those that its volume will not hold."""
    names = _names(source)
    with_access = moving and not storage_mode(work.node, copy)
    present, lost = _names(copy) if names else [], []
    # An access list comes last, since it may forbid writing the others.
    for name in sorted(names, key=lambda name: name in _ACCESS_LISTS):
        of_the_system = name.startswith(_OF_THE_SYSTEM)
        if of_the_system and not (with_access and name in _ACCESS_LISTS):
            continue
        try:
            if name not in present or of_the_system:
                xattr.setxattr(os.fsencode(copy), name, _value(source, name), symlink=True)
        except OSError:
            lost.append(name)
    return lost


def copy_access(work: Work, source: str, copy: str, moving: bool) -> None:
    """A move keeps owner and mode where it may, and a copy gets no more than its source gives.

    A storage's `file_mode` outranks both. Relay keeps its own way into a folder, which it has yet to fill.
    """
    given, made = os.lstat(source), os.lstat(copy)
    is_folder = stat.S_ISDIR(given.st_mode)
    if storage_mode(work.node, copy):
        return apply_mode(work.node, copy, is_folder)
    # The bits that run a program as its owner are left out, since that may be another user now.
    mode = given.st_mode & (0o3777 if is_folder else 0o777)
    if not moving:
        mode &= made.st_mode
    elif (given.st_uid, given.st_gid) != (made.st_uid, made.st_gid):
        # Only root may give a file away, but anyone may give it to a group of theirs.
        for owner in ((-1, given.st_gid), (given.st_uid, -1)):
            with suppress(OSError):
                os.chown(copy, *owner, follow_symlinks=False)
    if is_folder:
        mode |= 0o700 | made.st_mode & 0o2000
    elif not mode & 0o400 and os.lstat(copy).st_uid != given.st_uid:
        # Relay read the source as one of its group, and must read the copy back as its owner.
        mode |= 0o400
    if mode != stat.S_IMODE(made.st_mode):
        with if_offered(errno.EPERM, errno.EACCES):
            os.chmod(copy, mode)
    return None


def resource_fork(path: str) -> bytes:
    """Empty for a file that has none."""
    return next((_value(path, name) for name in _names(path) if name in _RESOURCE_FORKS), b"")


def _names(path: str) -> list[str]:
    try:
        with if_offered():
            # Where there are none, asking for one says so plainly. Listing them can fail in other ways.
            xattr.xattr(os.fsencode(path), xattr.XATTR_NOFOLLOW).get(_RESOURCE_FORKS[1], default=None)
            return list(xattr.listxattr(os.fsencode(path), symlink=True))
    except UnicodeDecodeError:
        message = f"{path} has an extended attribute whose name is not UTF-8. Remove that attribute."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message) from None
    return []


def _value(path: str, name: str) -> bytes:
    return bytes(xattr.getxattr(os.fsencode(path), name, symlink=True))
