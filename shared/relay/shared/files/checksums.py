"""Reading files through, and telling whether two hold the same content."""

import hashlib
import html
import io
import mmap
import os
import stat
from collections.abc import Iterator
from typing import Any, Protocol

import xxhash

from relay.shared import system
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.sources import SourceFile, Stamp, Tree, open_source
from relay.shared.files.syscalls import bypass_cache, if_offered, naming, sync
from relay.shared.files.work import Work

# The database's syncs queue behind each read, and larger ones are no quicker.
_CHUNK = 2 << 20


class Hash(Protocol):
    def update(self, data: Any, /) -> None: ...
    def hexdigest(self) -> str: ...


def new_hash(algorithm: str) -> Hash:
    if algorithm == "xxh64":
        return xxhash.xxh64()
    if algorithm == "xxh128":
        return xxhash.xxh128()
    return hashlib.new(algorithm, usedforsecurity=False)


def chunks(work: Work, file: io.FileIO) -> Iterator[memoryview]:
    """Each chunk is valid only until the next is asked for."""
    buffer = memoryview(bytearray(min(_CHUNK, os.fstat(file.fileno()).st_size + 4096)))
    while True:
        with naming(str(file.name)):
            count = file.readinto(buffer)
        if not count:
            return
        yield buffer[:count]
        work.advance(count)


def samples_of(file: io.FileIO, size: int, count: int, length: int) -> list[bytes]:
    """Up to `count` pieces of a file of that size, evenly spread from its start to its end."""
    last = max(size - length, 0)
    offsets = sorted({last * number // (count - 1) for number in range(count)})
    return [os.pread(file.fileno(), length, offset) for offset in offsets]


def _chunks_from_disk(work: Work, file: io.FileIO) -> Iterator[memoryview]:
    """Reading past the cache takes less processor time, and pushes nothing else out of it."""
    with naming(str(file.name)):
        sync(file.fileno())
        system.release_cache(file.fileno())
        if os.fstat(file.fileno()).st_size >= _CHUNK:
            buffer = memoryview(mmap.mmap(-1, _CHUNK))
            bypass_cache(file.fileno(), True)
            # Some file systems take the flag and refuse the read, or only the odd bytes at the end.
            with if_offered():
                while count := file.readinto(buffer):
                    yield buffer[:count]
                    work.advance(count)
            bypass_cache(file.fileno(), False)
    yield from chunks(work, file)


def checksum_of(work: Work, path: str, algorithm: str, from_disk: bool = False) -> str:
    """`from_disk` is for a copy that is to be relied on: the system's cache of it proves nothing."""
    digest = new_hash(algorithm)
    with open_source(path) as file:
        for chunk in (_chunks_from_disk if from_disk else chunks)(work, file):
            digest.update(chunk)
    return digest.hexdigest()


def source_checksum(work: Work, file: SourceFile, algorithm: str) -> str:
    """Reads the file only if that has not been done yet."""
    if not file.checksum:
        file.checksum = checksum_of(work, file.path, algorithm)
    return file.checksum


def tree_checksum(tree: Tree, algorithm: str) -> str:
    """A lone file's own checksum, or that of a folder's sorted `checksum  name` lines."""
    if not tree.is_folder:
        return tree.files[-1].checksum
    digest = new_hash(algorithm)
    for file in tree.files:
        if not file.is_disposable:
            digest.update(os.fsencode(f"{file.checksum}  {file.name}\n"))
    return digest.hexdigest()


def holds(work: Work, other: str, file: SourceFile, algorithm: str) -> bool:
    """Whether `other` is a plain file that has the source file's content, safely on its disk."""
    try:
        status = os.lstat(other)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not stat.S_ISREG(status.st_mode):
        return False
    if file.is_disposable:
        return True
    if status.st_size == file.size and (
        source_checksum(work, file, algorithm) == checksum_of(work, other, algorithm, from_disk=True)
    ):
        return True
    if not file.hash_lists:
        return False
    # An ASC MHL chain grows with each copy that is sealed, and still holds all that the source's does.
    with open_source(other) as chain:
        listed = html.unescape(os.fsdecode(chain.read(16 << 20)))
    return all(name in listed for name in file.hash_lists)


def require_unchanged(work: Work, file: SourceFile, algorithm: str) -> None:
    """Fails if the file no longer has the content that was read."""
    if file.is_disposable or (now := Stamp.of(os.lstat(file.path))) == file.stamp:
        return
    # A new tag or permission moves the change time too, so only the content can tell.
    if now[:2] != file.stamp[:2] or checksum_of(work, file.path, algorithm) != file.checksum:
        raise changed_meanwhile(file.path)
    file.stamp = now


def changed_meanwhile(path: str) -> StepFailed:
    return StepFailed(
        ErrorKind.VERIFICATION_FAILED,
        f"{path} changed while Relay was working on it, so it was left alone. "
        "Run the job again once nothing writes to it.",
    )
