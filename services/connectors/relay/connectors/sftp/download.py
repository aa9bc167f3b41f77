import asyncssh

from relay.connectors.failures import MaybeApplied
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.sftp.session import Session, checked_path, pieces
from relay.connectors.transfer.receiving import Remote, Sink, changed_there, receive
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types.delivery import Downloaded, SftpDownload


async def download_file(step: RemoteStep, session: Session, settings: SftpDownload) -> Downloaded:
    recovery, path = Recovery(step, settings.retry_window), checked_path("remote_path", settings.remote_path)
    location = session.location(path)

    async def look() -> tuple[int, int | None]:
        async with session.about(path) as client:
            there = await client.stat(path)
        if there.type != asyncssh.FILEXFER_TYPE_REGULAR or there.size is None:
            raise StepFailed(ErrorKind.INVALID_REQUEST, f"{location} is not a file.")
        return there.size, there.mtime

    size, _ = first = await recovery.read(f"Looking at {location}", look)

    async def fetch(sink: Sink) -> None:
        try:
            async with session.about(path) as client:
                async for piece in pieces(client, path, sink.offset, size):
                    await sink.write(piece)
        except MaybeApplied:
            # With all its bytes here there is no further try, so this one must still take the last look.
            if sink.offset < size:
                raise
        if await recovery.read(f"Looking at {location}", look) != first:
            raise changed_there(location)

    return await receive(step, recovery, Remote(location, path, size), settings.to, settings.if_exists, fetch)
