"""The last look before a delete: while the source is aside, is each copy still there, and still a copy?"""

import errno
import os
from typing import NamedTuple

from relay.shared import system
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.aliases import folded
from relay.shared.files.attributes import resource_fork
from relay.shared.files.checksums import changed_meanwhile, checksum_of, holds, samples_of
from relay.shared.files.sources import SourceFile, Stamp, open_source
from relay.shared.files.syscalls import exists, naming
from relay.shared.files.work import Work

_SAMPLE_BYTES = 256 << 10
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ESTALE, errno.ELOOP)


class Witness(NamedTuple):
    """A copy, and its stamp from before it was read and found good."""

    path: str
    stamp: Stamp


class _Glance(NamedTuple):
    stamp: Stamp
    # The start, the middle and the end.
    samples: list[bytes]


def require_closed(path: str, shown_as: str) -> None:
    if system.is_open_for_writing(path):
        message = f"{shown_as} is still open for writing, so it was not deleted. Let its writer finish first."
        raise StepFailed(ErrorKind.CONFLICT, message)


def require_resource_fork(source: str, copy: str, file: SourceFile, place: str) -> None:
    """`source` and `copy` are the names that the file and its copy for `place` have just now."""
    if (fork := resource_fork(source)) and not (copy and resource_fork(copy) == fork):
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"{file.path} was kept, because {place} does not hold its resource fork. "
            "Copy it to a volume that has extended attributes.",
        )


def look(
    work: Work, file: SourceFile, aside: str, witnesses: list[Witness], algorithm: str, is_first: bool
) -> bool:
    """Fails unless the file is unchanged and every copy stands. Returns whether it read any in full.

    A witness that had to be read again is replaced in the list. Only the first look minds inodes: to read a
    large card again is to push its files out of the cache, so that they would never stop changing.
    """
    require_closed(aside, file.path)
    source = _glance(aside)
    if source.stamp[:2] != file.stamp[:2]:
        raise changed_meanwhile(file.path)
    # Setting it aside has moved its change time.
    if read := is_first and source.stamp.inode != file.stamp.inode:
        if checksum_of(work, aside, algorithm) != file.checksum:
            raise changed_meanwhile(file.path)
        file.stamp = source.stamp
    for index, (place, stamp) in enumerate(witnesses):
        if _is_the_source(file, aside, place):
            raise _lost(file, place, "is the source itself under another name")
        try:
            copy = _glance(place)
            if not copy.stamp.matches(stamp) or (is_first and copy.stamp.inode != stamp.inode):
                read, witnesses[index] = True, Witness(place, copy.stamp)
                if not holds(work, place, file, algorithm):
                    raise _lost(file, place, "has changed since it was checked")
        except OSError as error:
            if error.errno not in _GONE:
                raise
            raise _lost(file, place, "is gone, or is the source itself under another name") from None
        # A copy's chain of hash lists may have grown.
        if copy.samples != source.samples and not file.hash_lists:
            raise _lost(file, place, "has changed since it was checked")
        require_resource_fork(aside, place, file, place)
    return read


def _glance(path: str) -> _Glance:
    """Opening and reading reach a share's server, where a look-up may be answered from a cache."""
    with open_source(path) as file, naming(path):
        system.release_cache(file.fileno())
        stamp = Stamp.of(system.fresh_status(file.fileno()))
        return _Glance(stamp, samples_of(file, stamp.size, 3, _SAMPLE_BYTES))


def _is_the_source(file: SourceFile, aside: str, place: str) -> bool:
    """Some clients can still open a file by a name that it has lost. None has cached the new name."""
    (folder, name), (home, own_name) = os.path.split(place), os.path.split(file.path)
    if folded(name) != folded(own_name) or not exists(os.path.join(folder, os.path.basename(aside))):
        return False
    return name == own_name or name not in os.listdir(home)


def _lost(file: SourceFile, place: str, cause: str) -> StepFailed:
    return StepFailed(
        ErrorKind.VERIFICATION_FAILED,
        f"{file.path} was kept, because its copy {place} {cause}. Make another copy, and run the job again.",
    )
