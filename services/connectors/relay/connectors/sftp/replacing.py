"""Putting a new file in the place of an old one, so that the old one lasts until the new one has its name."""

import posixpath
from collections.abc import Awaitable

import asyncssh

from relay.connectors.failures import Refused
from relay.connectors.remote_step import RemoteStep
from relay.connectors.sftp.session import is_break, status
from relay.connectors.transfer.sending import note_name
from relay.shared.errors import ErrorKind
from relay.shared.files.removal import remove_remote, rename_remote

# With four bytes to a letter, and the suffix, this still fits in a name.
_LONGEST_STEM = 55


class Replacement:
    """With posix-rename it is one request. Without, the old file is renamed aside, and removed last.

    The name aside is visible and is no temporary name, so that nothing cleans it up.
    """

    def __init__(self, step: RemoteStep, client: asyncssh.SFTPClient, new: str, path: str) -> None:
        self._step, self._client, self._new, self._path = step, client, new, path
        self._note = f"replacing:{note_name(path)}"
        folder, name = posixpath.split(path)
        self._aside = posixpath.join(
            folder, f"{name[:_LONGEST_STEM]}.replaced-{note_name(step.key + path)[:12]}"
        )

    async def run(self) -> None:
        if (old := await status(self._client, self._path)) is None:
            await rename_remote(self._client, self._new, self._path)
            return
        await self._step.remember(self._note, [old.size, old.mtime])
        try:
            await rename_remote(self._client, self._new, self._path, replace=True)
        except asyncssh.SFTPOpUnsupported:
            await self._run_in_steps()

    async def settle(self) -> None:
        """Ends a replacement that was cut short: the old file goes only if the new one has its place."""
        if not await self._step.recall(self._note) or await status(self._client, self._aside) is None:
            return
        if await status(self._client, self._path) is None:
            if not await _granted(rename_remote(self._client, self._aside, self._path)):
                message = f"The SFTP server lets no file be renamed to {self._path}. {self._where()}"
                raise Refused(ErrorKind.PERMISSION, message)
            return
        delivered = await status(self._client, self._new) is None
        if not (delivered and await _granted(remove_remote(self._client, self._aside))):
            self._step.log(f"{self._path} is another file now. {self._where()}", "warning")
            await self._step.remember(self._note, None)

    async def is_undone(self) -> bool:
        """Whether one was begun, and the old file has the name all the same."""
        old = await self._step.recall(self._note)
        there = await status(self._client, self._path) if old else None
        return there is not None and [there.size, there.mtime] == old

    async def _run_in_steps(self) -> None:
        self._step.log(
            f"This server cannot replace in one step, so {self._path} is first renamed {self._aside}."
        )
        await rename_remote(self._client, self._path, self._aside)
        try:
            await rename_remote(self._client, self._new, self._path)
        except asyncssh.SFTPError as error:
            if not is_break(error):
                await self.settle()
            raise
        await self.settle()

    def _where(self) -> str:
        return f"The old file is now {self._aside}."


async def _granted(request: Awaitable[None]) -> bool:
    try:
        await request
    except asyncssh.SFTPError as error:
        if is_break(error):
            raise
        return False
    return True
