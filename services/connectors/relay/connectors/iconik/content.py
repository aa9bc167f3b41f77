"""A file's bytes on their way to each kind of cloud storage.

They go to one fixed name there, so sending them again makes nothing twice, and they recover like a read.
"""

import asyncio
import html
import itertools
from urllib.parse import quote

from relay.connectors.failures import MaybeApplied, Refused, SendFailed
from relay.connectors.iconik import storage
from relay.connectors.iconik.api import PAGE_SIZE, Call, Json, StepApi
from relay.connectors.network.answer import Answer
from relay.connectors.transfer.reading import (
    ALGORITHM,
    Meter,
    etag_of_parts,
    part_size,
    stream,
    take_checksums,
)
from relay.connectors.transfer.sending import tidy
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import new_hash
from relay.shared.files.sources import SourceFile, Stamp
from relay.shared.files.work import Work
from relay.shared.hiding import hider

METHODS = ("S3", "GCS", "AZURE", "B2")
# What S3, Azure and B2 take in one request.
LARGEST_REQUEST = 5 * 10**9
SMALLEST_PART = 256 << 20


class Content:
    def __init__(self, api: StepApi, file: SourceFile, method: str) -> None:
        if method in ("AZURE", "B2") and file.size > LARGEST_REQUEST:
            message = f"Relay sends at most 5 GB to an Iconik storage on {method}, and {file.path} is larger."
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)
        # The addresses that came with the file's record. Each later try asks for new ones.
        self.addresses: Json | None = None
        # The mark by which the storage shows this content, once the file has been read.
        self.version = ""
        self._api, self._step, self._file, self._method = api, api.step, file, method
        self._meter = Meter(api.step, api.recovery, file.size)
        in_parts = method == "S3" and file.size > LARGEST_REQUEST
        self._part = part_size(file.size, SMALLEST_PART) if in_parts else file.size
        self._digests: list[str] = []
        # Whether the storage vouched for what it was sent. None until all has been sent.
        self._vouched: bool | None = None
        self._has_parts = False
        kept = api.recovery.keep("content", lambda: [file.stamp, file.checksum, self._digests, self._vouched])
        if kept and file.stamp.matches(Stamp(*kept[0])):
            _, file.checksum, self._digests, self._vouched = kept

    def read(self, work: Work) -> None:
        if not self._digests:
            work.expect(self._file.size)
            algorithm = "sha1" if self._method == "B2" else "md5"
            self._digests = take_checksums(work, self._file, algorithm, self._part)
        self.version = etag_of_parts(self._digests)

    async def send(self, path: str) -> bool:
        """Says whether the storage was seen to hold the same. `path` is that of the file's record."""
        if self._vouched is None:
            # A parked job that is cancelled is not run again, and so could not abort its upload.
            with self._step.backoff.staying(lambda: self._has_parts):
                self._vouched = await self._send(path)
        try:
            if self._vouched or await self.is_at(path):
                return True
        except StepFailed as failure:
            self._step.log(f"The upload could not be read back to check it. {failure.message}", "warning")
            return False
        message = (
            f"Iconik's storage does not hold what was sent of {self._file.path}, so the file was left open."
        )
        raise StepFailed(ErrorKind.VERIFICATION_FAILED, message)

    async def is_at(self, path: str) -> bool:
        stored, digest, done = storage.StoredFile(self._api, path), new_hash(ALGORITHM), 0

        async def take(piece: bytes) -> None:
            nonlocal done
            digest.update(piece)
            self._meter.at(done := done + len(piece))

        # A checksum that is half taken cannot be stored.
        with self._step.backoff.staying(lambda: done):
            await self._api.recovery.read("Reading it back", lambda: stored.fetch(done, take))
        self.version = stored.version
        return digest.hexdigest() == self._file.checksum

    async def _send(self, path: str) -> bool:
        attempt = self._send_whole if len(self._digests) == 1 else self._send_parts
        try:
            return await self._api.recovery.read("Sending to Iconik's storage", lambda: attempt(path))
        except (StepFailed, asyncio.CancelledError) as error:
            if isinstance(error, StepFailed) or self._step.stopping:
                with self._step.backoff.staying():
                    await tidy(self._abort(path))
            raise

    async def _send_whole(self, path: str) -> bool:
        record = await self._take_addresses(path)
        url, method, headers = record.get("upload_url"), "PUT", {}
        if self._method == "GCS":
            started = await storage.send(self._api, "POST", url, {"x-goog-resumable": "start"})
            url = started.headers.get("location")
        elif self._method == "AZURE":
            # Older versions of its API take only 256 MiB in one request.
            headers = {"x-ms-blob-type": "BlockBlob", "x-ms-version": "2019-12-12"}
        elif self._method == "B2":
            token = str((record.get("upload_credentials") or {}).get("authorizationToken"))
            hider.add_passing(token)
            method = "POST"
            headers = {
                "Authorization": token,
                "Content-Type": "b2/x-auto",
                "X-Bz-File-Name": quote(str(record.get("upload_filename"))),
                "X-Bz-Content-Sha1": self._digests[0],
            }
        answer = await self._send_range(method, url, headers, 0)
        # B2 refuses bytes that do not have the checksum.
        return self._method == "B2" or _is_md5(answer.headers.get("etag", ""), self._digests[0])

    async def _send_parts(self, path: str) -> bool:
        state = await self._step.recall("parts")
        if not state or state["checksum"] != self._file.checksum:
            await tidy(self._abort(path))
            started = await storage.send(
                self._api, "POST", (await self._take_addresses(path)).get("multipart_upload_url")
            )
            if not (upload_id := storage.element(started, "UploadId")):
                raise Refused(ErrorKind.BAD_RESPONSE, "Iconik's storage did not begin an upload in parts.")
            await self._step.remember(
                "parts", state := {"id": upload_id, "checksum": self._file.checksum, "etags": []}
            )
        self._has_parts = True
        etags: list[str] = state["etags"]
        try:
            while len(etags) < len(self._digests):
                await self._send_next_parts(path, state)
            await self._complete(path, state)
        except Refused as failure:
            if failure.details.get("iconik", {}).get("errors") != ["NoSuchUpload"]:
                raise
            await self._step.remember("parts", None)
            # An earlier try has joined the parts, with only its answer lost; reading back will tell.
            if len(etags) == len(self._digests):
                return False
            raise MaybeApplied(
                ErrorKind.UNAVAILABLE, "Iconik's storage has dropped the parts so far."
            ) from None
        return all(map(_is_md5, etags, self._digests))

    async def _send_next_parts(self, path: str, state: Json) -> None:
        """Goes on until the addresses expire, which a long upload outlasts many times."""
        urls, etags = await self._part_urls(path, state["id"]), state["etags"]
        before = len(etags)
        for index in range(before, len(self._digests)):
            try:
                answer = await self._send_range("PUT", urls.get(index + 1), {}, index * self._part)
            except SendFailed as failure:
                if failure.kind is ErrorKind.PERMISSION and index > before:
                    return
                raise
            etags.append(answer.headers.get("etag", ""))
            await self._step.remember("parts", state)

    async def _part_urls(self, path: str, upload_id: str) -> dict[int, str]:
        urls: dict[int, str] = {}
        query = {"upload_id": upload_id, "parts_num": len(self._digests), "per_page": PAGE_SIZE}
        for page in itertools.count(1):
            listed = await self._api.once(
                Call("GET", f"{path}/multipart_url/part", query=query | {"page": page})
            )
            known = len(urls)
            urls |= {part["number"]: part["url"] for part in listed.get("objects") or []}
            if len(urls) in (known, len(self._digests)):
                break
        return urls

    async def _complete(self, path: str, state: Json) -> None:
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{html.escape(etag, quote=False)}</ETag></Part>"
            for number, etag in enumerate(state["etags"], 1)
        )
        body = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
        answer = await storage.send(self._api, "POST", await self._url(path, state, "complete_url"), {}, body)
        # S3 sends its 200 before it has joined the parts.
        if b"<CompleteMultipartUploadResult" not in answer.content:
            raise MaybeApplied(ErrorKind.UNAVAILABLE, "Iconik's storage could not join the parts.")

    async def _abort(self, path: str) -> None:
        if state := await self._step.recall("parts"):
            await self._step.remember("parts", None)
            await storage.send(self._api, "DELETE", await self._url(path, state, "abort_url"))

    async def _url(self, path: str, state: Json, name: str) -> object:
        query = {"upload_id": state["id"], "type": name}
        return (await self._api.once(Call("GET", f"{path}/multipart_url", query=query))).get(name)

    async def _take_addresses(self, path: str) -> Json:
        addresses, self.addresses = self.addresses, None
        renew = Call("GET", path, "such file", {"generate_signed_post_url": "true"})
        return addresses or await self._api.once(renew)

    async def _send_range(self, method: str, url: object, headers: dict[str, str], start: int) -> Answer:
        end = min(start + self._part, self._file.size)
        body = stream(self._step, self._file, start, end, self._meter.at)
        return await storage.send(
            self._api, method, url, headers | {"Content-Length": str(end - start)}, body
        )


def _is_md5(etag: str, md5: str) -> bool:
    return etag.strip('"').lower() == md5
