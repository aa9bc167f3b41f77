"""An upload as proof for a delete: the custody record says what was sent, and connectors what is there."""

import asyncio
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from relay.api.v1.actions_pb2 import CheckUploadsRequest, RecordedUpload
from relay.executor.custody import store
from relay.executor.custody.older_uploads import credential_of
from relay.executor.local_step import LocalStep
from relay.shared import clock, rpc
from relay.shared.database import Tx
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.files.checksums import source_checksum
from relay.shared.files.sources import SourceFile, Tree
from relay.shared.files.work import Work

# Calls go to each replica in turn, so a few tries get past one that is old or is stopping.
_TRIES = 8
_PAUSE_SECONDS = 0.05
_WAIT_SECONDS = 5
_WAITS = {
    grpc.StatusCode.UNAVAILABLE: "Waiting for the connectors service.",
    grpc.StatusCode.CANCELLED: "Waiting for the connectors service.",
    grpc.StatusCode.UNIMPLEMENTED: "Waiting for connectors to be upgraded: this one cannot check an upload.",
}


@dataclass
class _Copy:
    credential: str
    upload: RecordedUpload


class UploadProof:
    """Its methods block, and are for the step's thread.

    They raise StepFailed for a copy that is gone, has changed or cannot be asked about, and StepWaits while
    connectors cannot do the asking.
    """

    # That of all uploads.
    algorithm = "xxh64"

    def __init__(self, work: Work, step: LocalStep, outputs: dict[str, Any]) -> None:
        self._work, self._step, self._outputs = work, step, outputs
        self._source = ""
        # By the file's name.
        self._copies: dict[str, _Copy] = {}
        self._asking: asyncio.Task[Any] | None = None
        self._read_bytes = self._total_bytes = 0
        # What was wrong with the last call, if it was no outage.
        self._fault = ""

    def prove(self, tree: Tree, files: Sequence[SourceFile]) -> dict[str, str]:
        """Sets each file's checksum, and returns the location of its copy by its name."""
        self._source, top = tree.path, self._outputs["location"]
        places = {file.name: f"{top.rstrip('/')}/{file.name}" if tree.is_folder else top for file in files}
        self._copies = self._work.ask(self._step.database.read(lambda tx: self._recorded(tx, places)))
        self._total_bytes = sum(file.size for file in files)
        # First the other side, so that a step that has to wait does not read the source each time.
        self._check(files)
        self._work.expect(self._total_bytes)
        for file in files:
            upload = self._copies[file.name].upload
            if upload.size != file.size or upload.checksum != source_checksum(
                self._work, file, self.algorithm
            ):
                raise self._refusal(
                    f"what was last uploaded to {places[file.name]} is not what {file.path} holds."
                )
        return places

    def look_again(self, files: Sequence[SourceFile]) -> None:
        """Asks whether the proven files' copies are unchanged, without reading them back.

        Call it while the sources are set aside: a copy that is a source under another name is missing then.
        """
        self._check(files)

    def _recorded(self, tx: Tx, places: dict[str, str]) -> dict[str, _Copy]:
        """Outputs could have been typed or sent by anyone, so the custody record decides."""
        copies, of_jobs = {}, dict[str, str]()
        for (name, place), row in zip(
            places.items(), store.last_uploads(tx, [*places.values()]), strict=True
        ):
            if row is None or self._outputs.get("verified") is False:
                raise self._refusal(f"the custody record has no verified upload to {place}.")
            if not row.credential and row.job_id not in of_jobs:
                of_jobs[row.job_id] = credential_of(tx, row)
            if not (credential := row.credential or of_jobs[row.job_id]):
                raise self._refusal(
                    f"Relay cannot tell which credential reaches {place}. Run the upload again, "
                    "which sends nothing that is there already."
                )
            upload = RecordedUpload(
                location=os.fsencode(place),
                size=row.size,
                checksum=row.checksum,
                version=row.version,
                verified_at=rpc.stamp(row.at),
            )
            copies[name] = _Copy(credential, upload)
        return copies

    def _check(self, files: Sequence[SourceFile]) -> None:
        by_credential = defaultdict(list)
        for file in files:
            copy = self._copies[file.name]
            by_credential[copy.credential].append(copy.upload)
        try:
            for credential, uploads in by_credential.items():
                self._work.ask(self._ask(credential, uploads))
        finally:
            # A step that is stopped only stops waiting, and connectors would go on reading.
            if self._asking:
                self._work.tell(self._asking.cancel)

    async def _ask(self, credential: str, uploads: list[RecordedUpload]) -> None:
        self._asking = asyncio.current_task()
        # The next one is last.
        unanswered = uploads[::-1]
        for tries in itertools.count(1):
            status = await self._call(credential, unanswered)
            if not unanswered:
                return
            if status not in _WAITS:
                raise self._refusal(f"connectors failed to check its upload ({status.name}). See its log.")
            if tries == _TRIES:
                message = f"{_WAITS[status]} {self._fault}".strip()
                raise StepWaits("connectors", message, until=clock.now() + _WAIT_SECONDS)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _call(self, credential: str, unanswered: list[RecordedUpload]) -> grpc.StatusCode:
        """Gives each upload that is found good its fingerprint, and takes it off the list."""
        request = CheckUploadsRequest(
            credential_id=credential,
            uploads=unanswered[::-1],
            allow_link_local=self._work.node.allow_link_local,
        )
        call = self._step.connectors.CheckUploads(request)
        try:
            async for answer in call:
                if answer.HasField("problem"):
                    place = os.fsdecode(unanswered[-1].location)
                    raise self._refusal(f"its upload {place} is no proof. {answer.problem}")
                if answer.fingerprint:
                    unanswered.pop().fingerprint = answer.fingerprint
                else:
                    self._read_bytes += answer.read_bytes
                    self._step.progress(min(self._read_bytes, self._total_bytes), self._total_bytes)
        except grpc.aio.AioRpcError as error:
            self._fault = "" if rpc.is_outage(error) else rpc.report(error)
            return error.code()
        finally:
            call.cancel()
        return grpc.StatusCode.OK

    def _refusal(self, cause: str) -> StepFailed:
        return StepFailed(ErrorKind.VERIFICATION_FAILED, f"{self._source} was not deleted: {cause}")
