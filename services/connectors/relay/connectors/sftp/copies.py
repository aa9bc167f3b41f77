"""Uploads by SFTP as proof. A server keeps no checksum and a date can be set, so each file is read back."""

import os

import asyncssh

from relay.api.v1.actions_pb2 import RecordedUpload
from relay.connectors.failures import Refused
from relay.connectors.sftp.session import Session, pieces
from relay.connectors.transfer.reading import ALGORITHM
from relay.connectors.transfer.remote_copies import RemoteCopies, RemoteState, Take
from relay.shared.errors import ErrorKind
from relay.shared.files.checksums import new_hash

_SAMPLE_BYTES = 32 << 10


class SftpCopies(RemoteCopies):
    def __init__(self, session: Session) -> None:
        self._session = session

    async def look(self, upload: RecordedUpload) -> RemoteState:
        path, sample = self._session.path_of(os.fsdecode(upload.location)), new_hash(ALGORITHM)
        async with self._session.about(path) as client:
            there = await client.lstat(path)
            if there.type != asyncssh.FILEXFER_TYPE_REGULAR or there.size is None:
                raise Refused(ErrorKind.VERIFICATION_FAILED, "It is no longer a plain file.")
            # A server that exports a mounted share may answer lstat from its cache, and dates are in seconds.
            async for piece in pieces(client, path, 0, min(there.size, _SAMPLE_BYTES)):
                sample.update(piece)
        return RemoteState(there.size, details=f"{there.mtime} {sample.hexdigest()}")

    async def read(self, upload: RecordedUpload, offset: int, take: Take) -> None:
        path = self._session.path_of(os.fsdecode(upload.location))
        async with self._session.about(path) as client:
            async for piece in pieces(client, path, offset, upload.size):
                await take(piece)

    def close(self) -> None:
        self._session.hang_up()
