"""Reading a local file that is being sent somewhere."""

import os
from collections.abc import AsyncIterator, Callable

from relay.connectors.recovery import Recovery
from relay.shared.files.checksums import changed_meanwhile, chunks, new_hash
from relay.shared.files.sources import SourceFile, Stamp, open_source
from relay.shared.files.syscalls import naming
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.run import StepRun

ALGORITHM = "xxh64"
CHUNK = 4 << 20
_MOST_PARTS = 10_000


class Meter:
    """Progress over a whole step. Bytes that move also keep its retry window open."""

    def __init__(self, step: StepRun, recovery: Recovery, total: int) -> None:
        self.total = total
        # The bytes of the files before the present one.
        self.finished = 0
        self._step = step
        self._recovery = recovery

    def at(self, done: int) -> None:
        self._recovery.progressed()
        self._step.progress(self.finished + done, self.total)


def part_size(size: int, smallest: int) -> int:
    """S3 takes at most 10,000 parts."""
    return max(smallest, -(-size // _MOST_PARTS))


def take_checksums(work: Work, file: SourceFile, algorithm: str, part: int) -> list[str]:
    """Sets the file's own checksum and, from the same read, returns one for each `part` bytes."""
    whole, parts, room = new_hash(ALGORITHM), [new_hash(algorithm)], part
    with open_source(file.path) as opened:
        for chunk in chunks(work, opened):
            whole.update(chunk)
            while len(chunk) > room:
                parts[-1].update(chunk[:room])
                parts.append(new_hash(algorithm))
                chunk, room = chunk[room:], part
            parts[-1].update(chunk)
            room -= len(chunk)
        _require_as_scanned(file, opened.fileno())
    file.checksum = whole.hexdigest()
    return [each.hexdigest() for each in parts]


def etag_of_parts(digests: list[str]) -> str:
    """The ETag that S3 gives an object whose parts have these MD5s."""
    joined = new_hash("md5")
    joined.update(bytes.fromhex("".join(digests)))
    return digests[0] if len(digests) == 1 else f"{joined.hexdigest()}-{len(digests)}"


def _read_at(file: SourceFile, offset: int, count: int) -> bytes:
    """Blocks. It holds the file open no longer than this, so a cancelled step has nothing to close."""
    with open_source(file.path) as opened, naming(file.path):
        data = os.pread(opened.fileno(), count, offset)
        _require_as_scanned(file, opened.fileno())
    if len(data) != count:
        raise changed_meanwhile(file.path)
    return data


async def read_piece(step: StepRun, file: SourceFile, offset: int, count: int) -> bytes:
    return await in_thread(step, lambda _: _read_at(file, offset, count), [file.path])


async def stream(
    step: StepRun, file: SourceFile, start: int, end: int, reached: Callable[[int], None]
) -> AsyncIterator[bytes]:
    for offset in range(start, end, CHUNK):
        yield await read_piece(step, file, offset, min(CHUNK, end - offset))
        reached(min(offset + CHUNK, end))


def _require_as_scanned(file: SourceFile, descriptor: int) -> None:
    if Stamp.of(os.fstat(descriptor))[:2] != file.stamp[:2]:
        raise changed_meanwhile(file.path)
