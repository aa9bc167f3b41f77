"""Fetching one file under a hidden name, going on after a broken connection, and checking it."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from relay.connectors.failures import MaybeApplied
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.transfer.reading import ALGORITHM, CHUNK, Meter
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import checksum_of, new_hash
from relay.shared.files.paths import target
from relay.shared.files.produce import produce
from relay.shared.files.syscalls import naming
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types.delivery import Downloaded


@dataclass(frozen=True)
class Remote:
    location: str
    name: str
    # None if the other side does not say.
    size: int | None
    # The checksum that it was given when it was uploaded, if any.
    checksum: str = ""


class Sink:
    """Where a fetch puts its bytes. The next one that it needs is at `offset`."""

    def __init__(self, step: RemoteStep, meter: Meter, path: str, final: str) -> None:
        self._step, self._meter, self._path, self._final = step, meter, path, final
        self.restart()

    def restart(self) -> None:
        self.offset = 0
        self.digest = new_hash(ALGORITHM)
        self._pending = bytearray()

    async def write(self, data: bytes) -> None:
        self._pending += data
        self.offset += len(data)
        self._meter.at(self.offset)
        if len(self._pending) >= CHUNK:
            await self.flush()

    async def flush(self) -> None:
        data, self._pending = self._pending, bytearray()

        def store(work: Work) -> None:
            with naming(self._final), open(self._path, "r+b", opener=_no_link) as file:
                file.seek(self.offset - len(data))
                file.write(data)
            self.digest.update(data)

        await in_thread(self._step, store, [self._final])


async def receive(
    step: RemoteStep,
    recovery: Recovery,
    remote: Remote,
    to: str,
    if_exists: str,
    fetch: Callable[[Sink], Awaitable[None]],
) -> Downloaded:
    """`fetch` makes one try at all that the sink still lacks, and raises SendFailed."""
    final = target(to, _plain_name(remote.name))

    async def write(path: str) -> None:
        sink = Sink(step, Meter(step, recovery, remote.size or 0), path, final)

        async def attempt() -> None:
            if remote.size is None or sink.offset < remote.size:
                await fetch(sink)
            if sink.offset < (remote.size or 0):
                raise MaybeApplied(
                    ErrorKind.TRANSPORT, f"Only {sink.offset:,} of {remote.size:,} bytes came."
                )

        # A parked step loses its hidden file, and a checksum that is half taken cannot be stored.
        with recovery.backoff.staying(lambda: sink.offset):
            await recovery.read(f"Fetching {remote.location}", attempt)
        await sink.flush()
        checksum = sink.digest.hexdigest()
        if remote.size not in (None, sink.offset) or remote.checksum not in ("", checksum):
            raise _not_kept(f"What came is not what is on record for {remote.location}")
        if await in_thread(step, lambda work: _read_back(work, path, sink.offset), [final]) != checksum:
            raise _not_kept(f"What the disk holds is not what came from {remote.location}")
        await step.remember("checksum", checksum)

    produced = await produce(step, final, if_exists, write, remote.size or 0, turn=await step.next_turn())
    checksum = "" if produced.skipped else await step.recall("checksum")
    if checksum:
        step.custody(
            "download",
            remote.location,
            produced.path,
            algorithm=ALGORITHM,
            checksum=checksum,
            size=produced.size,
        )
    return Downloaded(path=produced.path, size=produced.size, checksum=checksum, skipped=produced.skipped)


def changed_there(location: str) -> StepFailed:
    return _not_kept(f"{location} changed while Relay was fetching it")


def _not_kept(cause: str) -> StepFailed:
    return StepFailed(ErrorKind.VERIFICATION_FAILED, f"{cause}, so the file was not kept.")


def _plain_name(name: str) -> str:
    """The other side chose it, so it must not lead out of the folder."""
    last = name.replace("\\", "/").rpartition("/")[2].replace("\0", "")
    return last if last.strip(".") else "download"


def _read_back(work: Work, path: str, size: int) -> str:
    work.expect(size)
    return checksum_of(work, path, ALGORITHM, from_disk=True)


def _no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)
