"""Asking a server whether it still holds what was uploaded to it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import closing

from relay.api.v1.actions_pb2 import CheckUploadsRequest, CheckUploadsResponse, RecordedUpload
from relay.connectors.failures import MaybeApplied
from relay.connectors.recovery import Recovery
from relay.connectors.subject import Core
from relay.connectors.transfer.reading import ALGORITHM, CHUNK
from relay.connectors.transfer.remote_copies import RemoteCopies, RemoteState
from relay.shared import jsontext, rpc
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import new_hash
from relay.shared.hiding import hider

Answer = Callable[[CheckUploadsResponse], Awaitable[object]]
# Short, because the source may be set aside meanwhile, and a refused delete can be resumed.
RETRY_SECONDS = 10.0
_LOOK_SECONDS = 120
_UPLOAD_AGAIN = "Upload it again."
_ADVICE = {
    ErrorKind.NOT_FOUND: _UPLOAD_AGAIN,
    ErrorKind.VERIFICATION_FAILED: _UPLOAD_AGAIN,
    ErrorKind.PERMISSION: "An upload is proof only while its credential may read it.",
}


async def check_uploads(core: Core, request: CheckUploadsRequest, answer: Answer) -> None:
    if not request.uploads:
        return
    core.network.allow_link_local = request.allow_link_local
    try:
        with closing(await _open(core, request)) as copies:
            for upload in request.uploads:
                await answer(CheckUploadsResponse(fingerprint=await _check(copies, upload, answer)))
    except StepFailed as failure:
        advice = _ADVICE.get(failure.kind, "Once that is put right, resume the job.")
        await answer(
            CheckUploadsResponse(problem=jsontext.printable(hider.hide(f"{failure.message} {advice}")))
        )


async def _open(core: Core, request: CheckUploadsRequest) -> RemoteCopies:
    scheme = os.fsdecode(request.uploads[0].location).partition("://")[0]
    for subject in core.subjects:
        if subject.scheme == scheme:
            return await subject.remote_copies(request.credential_id)
    raise StepFailed(ErrorKind.CONFIGURATION, f"This version of connectors cannot check {scheme} uploads.")


async def _check(copies: RemoteCopies, upload: RecordedUpload, answer: Answer) -> str:
    """Returns the file's fingerprint, if it has the recorded content."""
    state = await _look(copies, upload)
    if state.size != upload.size:
        raise _differs(f"It has {state.size:,} bytes now, not {upload.size:,}.")
    if upload.fingerprint:
        if _fingerprint(state) != upload.fingerprint:
            raise _differs("It has changed since it was checked.")
    elif not (upload.version and state.version == upload.version):
        if state.archived:
            _require_untouched(upload, state)
        elif await _checksum(copies, upload, answer) != upload.checksum:
            raise _differs("It has other content now.")
        elif await _look(copies, upload) != state:
            raise _differs("It changed while it was read back.")
    return _fingerprint(state)


async def _look(copies: RemoteCopies, upload: RecordedUpload) -> RemoteState:
    try:
        async with asyncio.timeout(_LOOK_SECONDS):
            return await Recovery(window=RETRY_SECONDS).read("Looking", lambda: copies.look(upload))
    except TimeoutError:
        raise StepFailed(ErrorKind.TIMEOUT, "The server did not answer.") from None


def _require_untouched(upload: RecordedUpload, state: RemoteState) -> None:
    """For a file that cannot be read. With no version on record, its date must show it untouched."""
    written_since = state.written_at > rpc.moment_of(upload.verified_at)
    if upload.version or written_since or state.stated_checksum != upload.checksum:
        raise _differs("It has been written since, and cannot be read back from cold storage.")


async def _checksum(copies: RemoteCopies, upload: RecordedUpload, answer: Answer) -> str:
    recovery, digest = Recovery(window=RETRY_SECONDS), new_hash(ALGORITHM)
    done = reported = 0

    async def take(piece: bytes) -> None:
        nonlocal done, reported
        digest.update(piece)
        done += len(piece)
        recovery.progressed()
        if done - reported >= CHUNK or done == upload.size:
            await answer(CheckUploadsResponse(read_bytes=done - reported))
            reported = done

    async def attempt() -> None:
        if done < upload.size:
            await copies.read(upload, done, take)
        if done < upload.size:
            raise MaybeApplied(ErrorKind.TRANSPORT, f"Only {done:,} of its {upload.size:,} bytes came.")

    await recovery.read("Reading back", attempt)
    return digest.hexdigest()


def _fingerprint(state: RemoteState) -> str:
    return jsontext.digest(state.size, state.version, state.details)


def _differs(how: str) -> StepFailed:
    return StepFailed(ErrorKind.VERIFICATION_FAILED, how)
