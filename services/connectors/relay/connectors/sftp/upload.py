"""A file is written under a hidden name, read back, and renamed."""

import posixpath
from contextlib import suppress

import asyncssh

from relay.connectors.failures import Refused
from relay.connectors.remote_step import RemoteStep
from relay.connectors.sftp.session import Session, is_break, pieces
from relay.connectors.transfer.reading import ALGORITHM, CHUNK, stream
from relay.connectors.transfer.sending import Found, NameTaken, Sending, note_name
from relay.shared.errors import ErrorKind
from relay.shared.files.checksums import new_hash, source_checksum
from relay.shared.files.sources import SourceFile
from relay.shared.files.work import Work
from relay.shared.steps.types.delivery import SftpUpload


class SftpSending(Sending):
    def __init__(self, step: RemoteStep, settings: SftpUpload, session: Session) -> None:
        super().__init__(step, settings)
        self._session = session
        self._verify = settings.verify

    def location(self, path: str) -> str:
        return self._session.location(path)

    def read(self, work: Work, file: SourceFile) -> None:
        source_checksum(work, file, ALGORITHM)

    async def compare(self, file: SourceFile, path: str) -> Found:
        async with self._session.about(path) as client:
            if (there := await _status(client, path)) is None:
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
            return await _status(client, path) is not None

    async def put(self, file: SourceFile, path: str, replace: bool) -> bool:
        hidden = self._hidden(path)
        async with self._session.about(path) as client:
            if await self._was_delivered(client, file, path):
                return self._verify
            await self._write(client, file, path)
            await self._check(client, file, path)
            await self.step.remember(note_name(path), {"checksum": file.checksum, "whole": True})
            try:
                await (_replace(client, hidden, path) if replace else client.rename(hidden, path))
            except asyncssh.SFTPError as error:
                if not is_break(error) and not replace and await _status(client, path):
                    raise NameTaken from None
                raise
        return self._verify

    async def discard(self, path: str) -> None:
        async with self._session.about(path) as client:
            if await _status(client, self._hidden(path)):
                # First, or the missing file would pass for one that has been renamed.
                await self.step.remember(note_name(path), None)
                await client.remove(self._hidden(path))

    async def _was_delivered(self, client: asyncssh.SFTPClient, file: SourceFile, path: str) -> bool:
        """A drop folder may have taken the file away since, and must not get it a second time."""
        whole = await self.step.recall(note_name(path)) == {"checksum": file.checksum, "whole": True}
        return whole and await _status(client, self._hidden(path)) is None

    async def _write(self, client: asyncssh.SFTPClient, file: SourceFile, path: str) -> None:
        hidden, offset = self._hidden(path), 0
        begun = await self.step.recall(note_name(path))
        if begun and begun["checksum"] == file.checksum and (there := await _status(client, hidden)):
            # The writes within a chunk can land in any order, so the last chunk may have holes.
            offset = max((there.size or 0) - 1, 0) // CHUNK * CHUNK
        if (folder := posixpath.dirname(path)) and await _status(client, folder) is None:
            await client.makedirs(folder, exist_ok=True)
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


async def _status(client: asyncssh.SFTPClient, path: str) -> asyncssh.SFTPAttrs | None:
    try:
        return await client.lstat(path)
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        return None


async def _replace(client: asyncssh.SFTPClient, hidden: str, path: str) -> None:
    try:
        await client.posix_rename(hidden, path)
    except asyncssh.SFTPOpUnsupported:
        with suppress(asyncssh.SFTPNoSuchFile):
            await client.remove(path)
        await client.rename(hidden, path)
