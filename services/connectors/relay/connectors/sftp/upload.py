"""A file is written under a hidden name, read back, and renamed."""

import asyncio
import os
import posixpath
from collections import defaultdict
from contextlib import suppress

import asyncssh

from relay.connectors.failures import Refused
from relay.connectors.remote_step import RemoteStep
from relay.connectors.sftp.collisions import NameProbe, folded, lookalikes
from relay.connectors.sftp.replacing import Replacement
from relay.connectors.sftp.session import Session, is_break, pieces, status
from relay.connectors.transfer.reading import ALGORITHM, CHUNK, stream
from relay.connectors.transfer.sending import Found, NameTaken, Sending, note_name
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import new_hash, source_checksum
from relay.shared.files.removal import remove_remote, rename_remote
from relay.shared.files.sources import SourceFile, Tree
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types.delivery import SftpUpload


class SftpSending(Sending):
    def __init__(self, step: RemoteStep, settings: SftpUpload, session: Session) -> None:
        super().__init__(step, settings)
        self._session = session
        self._verify = settings.verify
        # The sources' paths, by their folded names.
        self._sources: dict[str, list[str]] = defaultdict(list)

    def location(self, path: str) -> str:
        return self._session.location(path)

    def read(self, work: Work, file: SourceFile) -> list[str]:
        source_checksum(work, file, ALGORITHM)
        return []

    async def admit(self, tree: Tree, wanted: str) -> None:
        async def try_names() -> None:
            async with self._session.about(wanted) as client:
                probe = NameProbe(client, wanted, posixpath.basename(self._hidden(wanted)))
                for one, other in pairs:
                    if await probe.collide(one, other):
                        raise Refused(
                            ErrorKind.CONFLICT,
                            f"{one} and {other} in {tree.path} would have one name on the server's disk, "
                            "so nothing was sent. Rename one of them.",
                        )

        def sort_names() -> list[tuple[str, str]]:
            for file in tree.files:
                self._sources[folded(os.path.basename(file.path))].append(file.path)
            return list(lookalikes(tree))

        if pairs := await asyncio.to_thread(sort_names):
            await self.recovery.read(f"Trying names at {self.location(wanted)}", try_names)

    async def compare(self, file: SourceFile, path: str) -> Found:
        async with self._session.about(path) as client:
            await self._replacement(client, path).settle()
            if (there := await status(client, path)) is None:
                return Found.NOTHING
            if there.type != asyncssh.FILEXFER_TYPE_REGULAR:
                message = f"{path} exists and is not a file. To write into a folder, end `to` with a /."
                raise Refused(ErrorKind.CONFLICT, message)
            with suppress(asyncssh.SFTPPermissionDenied):
                if there.size == file.size and await self._checksum(client, path, file.size) == file.checksum:
                    return Found.SAME
            # On a server that lets nothing be read, this step's own delivery is all that can be recognised.
            return Found.NOTHING if await self._was_delivered(client, file, path) else Found.OTHER

    async def has_folder(self, path: str) -> bool:
        async with self._session.about(path) as client:
            return await status(client, path) is not None

    async def make_folder(self, path: str) -> None:
        async with self._session.about(path) as client:
            await client.makedirs(path, exist_ok=True)

    async def put(self, file: SourceFile, path: str, replace: bool) -> bool:
        async with self._session.about(path) as client:
            if await self._was_delivered(client, file, path):
                return self._verify
            await self._write(client, file, path)
            await self._check(client, file, path)
            if replace:
                await in_thread(self.step, lambda work: self._refuse_source(path), [file.path])
            await self.step.remember(note_name(path), {"checksum": file.checksum, "whole": True})
            await (self._replacement(client, path).run() if replace else self._take_name(client, path))
        return self._verify

    async def discard(self, path: str) -> None:
        async with self._session.about(path) as client:
            await self._replacement(client, path).settle()
            if await status(client, self._hidden(path)):
                # First, or the missing file would pass for one that has been renamed.
                await self.step.remember(note_name(path), None)
                await remove_remote(client, self._hidden(path))

    async def _take_name(self, client: asyncssh.SFTPClient, path: str) -> None:
        # The protocol says that a rename onto a file fails, but some servers replace it.
        if await status(client, path):
            raise NameTaken
        try:
            await rename_remote(client, self._hidden(path), path)
        except asyncssh.SFTPError as error:
            if not is_break(error) and await status(client, path):
                raise NameTaken from None
            raise

    def _refuse_source(self, path: str) -> None:
        """If the hidden file has turned up beside a source of that name, the server's file is that source."""
        for source in self._sources.get(folded(posixpath.basename(path)), ()):
            if os.path.lexists(os.path.join(os.path.dirname(source), posixpath.basename(self._hidden(path)))):
                message = f"{self.location(path)} is the source {source} itself, so it was not replaced."
                raise StepFailed(ErrorKind.INVALID_REQUEST, f"{message} Upload to another folder.")

    async def _was_delivered(self, client: asyncssh.SFTPClient, file: SourceFile, path: str) -> bool:
        """A drop folder may have taken the file away since, and must not get it a second time."""
        return (
            await self.step.recall(note_name(path)) == {"checksum": file.checksum, "whole": True}
            and await status(client, self._hidden(path)) is None
            and not await self._replacement(client, path).is_undone()
        )

    def _replacement(self, client: asyncssh.SFTPClient, path: str) -> Replacement:
        return Replacement(self.step, client, self._hidden(path), path)

    async def _write(self, client: asyncssh.SFTPClient, file: SourceFile, path: str) -> None:
        hidden, offset = self._hidden(path), 0
        begun = await self.step.recall(note_name(path))
        if begun and begun["checksum"] == file.checksum and (there := await status(client, hidden)):
            # The writes within a chunk can land in any order, so the last chunk may have holes.
            offset = max((there.size or 0) - 1, 0) // CHUNK * CHUNK
        if (folder := posixpath.dirname(path)) and await status(client, folder) is None:
            await client.makedirs(folder, exist_ok=True)
        self.unfinished = True
        remote = await client.open(hidden, "r+b" if offset else "wb")
        await self.step.remember(note_name(path), {"checksum": file.checksum, "whole": False})
        async for chunk in stream(self.step, file, offset, file.size, self.meter.at):
            await remote.write(chunk, offset)
            offset += len(chunk)
        with suppress(asyncssh.SFTPOpUnsupported):
            await remote.fsync()
        await remote.close()

    async def _check(self, client: asyncssh.SFTPClient, file: SourceFile, path: str) -> None:
        hidden = self._hidden(path)
        try:
            whole = (await client.stat(hidden)).size == file.size and (
                not self._verify or await self._checksum(client, hidden, file.size) == file.checksum
            )
        except asyncssh.SFTPPermissionDenied:
            if not self._verify:
                return
            message = f"The server does not let {path} be read back. To send it unchecked, set verify: false."
            raise Refused(ErrorKind.PERMISSION, message) from None
        if not whole:
            raise Refused(ErrorKind.VERIFICATION_FAILED, f"The server's copy of {file.path} is not the same.")

    async def _checksum(self, client: asyncssh.SFTPClient, path: str, size: int) -> str:
        digest, done = new_hash(ALGORITHM), 0
        async for piece in pieces(client, path, 0, size):
            digest.update(piece)
            self.meter.at(done := done + len(piece))
        return digest.hexdigest()

    def _hidden(self, path: str) -> str:
        return posixpath.join(posixpath.dirname(path), f".relay-{note_name(self.step.key + path)}-0.part")
