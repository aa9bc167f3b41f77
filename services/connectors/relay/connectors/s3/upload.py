"""Each request carries the MD5 of its bytes, and a free name is claimed with If-None-Match."""

import asyncio
import base64
import io
import mimetypes
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from relay.connectors.failures import MaybeApplied, Refused, SendFailed
from relay.connectors.remote_step import RemoteStep
from relay.connectors.s3.bucket import CHECKSUM_KEY, Bucket, Json, code_of, etag_of, is_archived
from relay.connectors.transfer.reading import etag_of_parts, part_size, read_piece, take_checksums
from relay.connectors.transfer.sending import Found, NameTaken, Sending, note_name
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.sources import SourceFile
from relay.shared.files.work import Work
from relay.shared.steps.types.delivery import S3Upload

SMALLEST_PART = 16 << 20
_PARTS_AT_ONCE = 4
_PIECE = 1 << 20
_MD5_ETAG = re.compile(r"[0-9a-f]{32}(-[0-9]+)?")
# By location: held by the step of this process that is about to take that name.
_claims: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class _Slice(io.RawIOBase):
    """Part of a file as a request's body. boto3 reads it in a thread, which closing it stops."""

    def __init__(
        self, step: RemoteStep, file: SourceFile, start: int, size: int, reached: Callable[[int], object]
    ) -> None:
        self._step, self._loop = step, asyncio.get_running_loop()
        self._file, self._start, self._size, self._reached = file, start, size, reached
        self._at = 0

    def __len__(self) -> int:
        return self._size

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        """http.client asks for a few KB at a time, and takes whatever it gets."""
        if self.closed:
            raise StepFailed(ErrorKind.TRANSPORT, "The upload was stopped.")
        if self._at >= self._size:
            return b""
        # Not in this thread, which a share that hangs would keep from the credential's other steps.
        reading = read_piece(
            self._step, self._file, self._start + self._at, min(_PIECE, self._size - self._at)
        )
        data = asyncio.run_coroutine_threadsafe(reading, self._loop).result()
        self._at += len(data)
        self._loop.call_soon_threadsafe(self._reached, self._at)
        return data


class S3Sending(Sending):
    def __init__(self, step: RemoteStep, settings: S3Upload, bucket: Bucket) -> None:
        super().__init__(step, settings)
        self._bucket = bucket
        self._storage_class = (settings.storage_class or "").strip().upper()
        self._starting: asyncio.Task[str] | None = None
        self._conditional = True
        # The keys of which the storage would not say whether they are free.
        self._unseen: set[str] = set()

    def location(self, path: str) -> str:
        return self._bucket.location(path)

    def read(self, work: Work, file: SourceFile) -> list[str]:
        return take_checksums(work, file, "md5", part_size(file.size, SMALLEST_PART))

    async def compare(self, file: SourceFile, path: str) -> Found:
        if (head := await self._head(path)) is None:
            return Found.NOTHING
        if head["ContentLength"] != file.size:
            return Found.OTHER
        self.versions[path] = etag_of(head)
        if self._has_own_etag(file, head):
            return Found.SAME
        if not is_archived(head):
            held = await self._bucket.checksum(path, self.meter.at)
        elif self._has_comparable_etag(file, head):
            # Some tools keep the metadata when they write new content.
            return Found.OTHER
        else:
            held = head["Metadata"].get(CHECKSUM_KEY)
        return Found.SAME if held == file.checksum else Found.OTHER

    async def make_folder(self, path: str) -> None:
        # An empty object whose key ends in a slash is how S3's console and most tools show a folder.
        if await self._head(f"{path}/") is None:
            await self._bucket.call("put_object", Key=f"{path}/")

    async def has_folder(self, path: str) -> bool:
        return bool(
            (await self._bucket.call("list_objects_v2", Prefix=f"{path}/", MaxKeys=1)).get("Contents")
        )

    async def put(self, file: SourceFile, path: str, replace: bool) -> bool:
        replace = replace or (path in self._unseen and self.if_exists == "overwrite")
        try:
            if len(self.parts_of(file)) == 1:
                async with self._claim(path, replace) as condition:
                    answer = await self._send_part(
                        file, 1, {}, "put_object", **self._object(file, path), **condition
                    )
            else:
                answer = await self._put_in_parts(file, path, replace)
        except SendFailed as failure:
            if code_of(failure) == "NotImplemented" and self._conditional and not replace:
                self._conditional = False
                return await self.put(file, path, replace)
            if code_of(failure) == "NoSuchUpload":
                await self.step.remember(note_name(path), None)
                raise MaybeApplied(
                    ErrorKind.UNAVAILABLE, "The storage has dropped the parts so far."
                ) from None
            if code_of(failure) != "PreconditionFailed":
                raise
            if await self.compare(file, path) is Found.NOTHING:
                message = f"{self.location(path)} already exists, and the credential may not read it."
                raise Refused(ErrorKind.CONFLICT, message) from None
            raise NameTaken from None
        return await self._verify(file, path, answer)

    async def discard(self, path: str) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        if begun := await self.step.recall(note_name(path)):
            await self._bucket.call("abort_multipart_upload", Key=path, UploadId=begun["id"])
            await self.step.remember(note_name(path), None)

    async def _head(self, path: str) -> Json | None:
        try:
            return await self._bucket.call("head_object", Key=path)
        except Refused as failure:
            # S3 answers 403 for a free name too, to an account that may not list the bucket.
            if failure.kind is ErrorKind.PERMISSION:
                self._unseen.add(path)
            elif failure.kind is not ErrorKind.NOT_FOUND:
                raise
        return None

    @asynccontextmanager
    async def _claim(self, path: str, replace: bool) -> AsyncIterator[dict[str, str]]:
        """Goes around the request that makes the object, and gives that request's condition.

        Other storages may refuse or ignore If-None-Match, so there steps take turns, and each looks first.
        """
        condition = {"IfNoneMatch": "*"} if self._conditional and not replace else {}
        if replace or (condition and self._bucket.is_aws):
            yield condition
            return
        async with _claims.setdefault(self.location(path), asyncio.Lock()):
            if await self._head(path) is not None:
                raise NameTaken
            if not condition and path in self._unseen:
                raise Refused(
                    ErrorKind.PERMISSION,
                    f"Relay cannot tell whether {self.location(path)} exists, and this storage would replace "
                    "it. Let the credential read and list the bucket, or set if_exists to overwrite.",
                )
            yield condition

    async def _verify(self, file: SourceFile, path: str, answer: Json) -> bool:
        self.versions[path] = etag_of(answer)
        # Under KMS an ETag is no MD5. S3 itself has then compared each part with its Content-MD5.
        if self._has_own_etag(file, answer) or _is_under_kms(answer):
            return True
        found = await self.compare(file, path)
        if found is Found.OTHER:
            message = f"{self.location(path)} does not hold what was sent to it. Do not rely on that object."
            raise Refused(ErrorKind.VERIFICATION_FAILED, message)
        return found is Found.SAME

    async def _put_in_parts(self, file: SourceFile, path: str, replace: bool) -> Json:
        upload, etags = await self._begin(file, path)
        numbers = range(1, len(self.parts_of(file)) + 1)
        waiting = [number for number in reversed(numbers) if number not in etags]
        sent = dict.fromkeys(etags, part_size(file.size, SMALLEST_PART))

        async def lane() -> None:
            while waiting:
                number = waiting.pop()
                answer = await self._send_part(file, number, sent, "upload_part", PartNumber=number, **upload)
                etags[number] = answer["ETag"]

        lanes = [asyncio.create_task(lane()) for _ in range(_PARTS_AT_ONCE)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for each in lanes:
                each.cancel()
        parts = {"Parts": [{"PartNumber": number, "ETag": etags[number]} for number in numbers]}
        async with self._claim(path, replace) as condition:
            answer = await self._bucket.call(
                "complete_multipart_upload", MultipartUpload=parts, **upload, **condition
            )
        await self.step.remember(note_name(path), None)
        return answer

    async def _begin(self, file: SourceFile, path: str) -> tuple[Json, dict[int, str]]:
        """What names the upload in each request, and the ETags of the parts that it has already."""
        begun = await self.step.recall(note_name(path))
        if begun and begun["checksum"] == file.checksum:
            self.unfinished, upload = True, {"Key": path, "UploadId": begun["id"]}
            return upload, await self._parts_there(upload)
        await self.discard(path)

        async def start() -> str:
            answer = await self._bucket.call("create_multipart_upload", **self._object(file, path))
            self.unfinished = True
            await self.step.remember(note_name(path), {"id": answer["UploadId"], "checksum": file.checksum})
            return str(answer["UploadId"])

        # A cancel must learn the id, or it could not abort the upload.
        self._starting = asyncio.create_task(start())
        return {"Key": path, "UploadId": await asyncio.shield(self._starting)}, {}

    async def _parts_there(self, upload: Json) -> dict[int, str]:
        etags: dict[int, str] = {}
        while True:
            try:
                page = await self._bucket.call("list_parts", PartNumberMarker=max(etags, default=0), **upload)
            except Refused as failure:
                if failure.kind is ErrorKind.PERMISSION:
                    return etags
                raise
            etags |= {part["PartNumber"]: part["ETag"] for part in page.get("Parts", [])}
            if not page.get("IsTruncated"):
                return etags

    async def _send_part(
        self, file: SourceFile, number: int, sent: dict[int, int], operation: str, **arguments: Any
    ) -> Json:
        size = part_size(file.size, SMALLEST_PART)

        def reached(count: int) -> None:
            sent[number] = max(count, sent.get(number, 0))
            self.meter.at(min(sum(sent.values()), file.size))

        start = (number - 1) * size
        md5 = base64.b64encode(bytes.fromhex(self.parts_of(file)[number - 1])).decode()
        with _Slice(self.step, file, start, min(size, file.size - start), reached) as body:
            return await self._bucket.call(operation, Body=body, ContentMD5=md5, **arguments)

    def _object(self, file: SourceFile, path: str) -> Json:
        kind, packed = mimetypes.guess_type(file.path)
        return {
            "Key": path,
            "ContentType": kind if kind and not packed else "application/octet-stream",
            "Metadata": {CHECKSUM_KEY: file.checksum},
            **({"StorageClass": self._storage_class} if self._storage_class else {}),
        }

    def _has_own_etag(self, file: SourceFile, answer: Json) -> bool:
        return etag_of(answer) == etag_of_parts(self.parts_of(file))

    def _has_comparable_etag(self, file: SourceFile, head: Json) -> bool:
        """Whether its ETag is made of as many MD5s as the file's would be."""
        theirs, own = etag_of(head), etag_of_parts(self.parts_of(file))
        return bool(_MD5_ETAG.fullmatch(theirs)) and theirs[32:] == own[32:] and not _is_under_kms(head)


def _is_under_kms(answer: Json) -> bool:
    return str(answer.get("ServerSideEncryption", "")).startswith("aws:kms")
