"""boto3 calls, each in a thread of its own and with its failures sorted."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import lru_cache
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from botocore import exceptions

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import (
    MaybeApplied,
    NotApplied,
    Refused,
    SendFailed,
    failure_of_status,
    silent_if,
)
from relay.connectors.network.addresses import refuse_link_local, resolve
from relay.connectors.subject import Core
from relay.connectors.transfer.reading import ALGORITHM
from relay.shared.aws import aws_client
from relay.shared.credential_kinds import AwsValues
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.files.checksums import new_hash
from relay.shared.threads import start_thread

T = TypeVar("T")
Json = dict[str, Any]
# The user metadata in which an upload leaves its checksum.
CHECKSUM_KEY = f"relay-{ALGORITHM}"
_PIECE = 1 << 20
_WRONG_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_TRY_LATER = ("SlowDown", "RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "BadDigest")
# For each credential.
MOST_THREADS = 128
_rooms: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


class Bucket:
    def __init__(self, client: Any, credential_id: str, name: str) -> None:
        self.client = client
        self.name = name
        self._credential_id = credential_id

    @classmethod
    async def open(cls, core: Core, credential: Credential[AwsValues], name: str) -> Self:
        host = urlsplit(credential.values.endpoint).hostname
        if host and not core.network.allow_link_local:
            try:
                refuse_link_local(host)
                # Behind a proxy the name need not resolve here; boto3 reports one that matters.
                with suppress(NotApplied):
                    await resolve(host, 0, allow_link_local=False)
            except Refused as failure:
                if failure.kind is ErrorKind.PERMISSION:
                    raise StepFailed(failure.kind, failure.message) from None
        try:
            client = await start_thread(lambda: _client(credential.values))
        except (exceptions.BotoCoreError, ValueError):
            message = f"Credential '{credential.id}' has a region or an endpoint that cannot be used."
            raise StepFailed(ErrorKind.CONFIGURATION, message) from None
        return cls(client, credential.id, name)

    @property
    def is_aws(self) -> bool:
        return str(urlsplit(self.client.meta.endpoint_url).hostname).endswith(".amazonaws.com")

    def sibling(self, name: str) -> "Bucket":
        """Another bucket of the same account."""
        return Bucket(self.client, self._credential_id, name)

    def location(self, key: str) -> str:
        return f"s3://{self.name}/{key}"

    async def call(self, operation: str, **arguments: Any) -> Json:
        about = self.location(arguments.get("Key", ""))
        method: Callable[..., Json] = getattr(self.client, operation)
        return await self.run(about, lambda: method(Bucket=self.name, **arguments))

    async def run(self, about: str, function: Callable[[], T]) -> T:
        # A thread outlives a step that is cancelled or times out, so it is the thread that holds the room.
        room = _rooms.setdefault(self._credential_id, asyncio.Semaphore(MOST_THREADS))
        await room.acquire()
        try:
            running = start_thread(function)
        except BaseException:
            room.release()
            raise
        running.add_done_callback(lambda _: room.release())
        try:
            return await asyncio.shield(running)
        except exceptions.ClientError as error:
            raise self._refusal(about, error.response) from None
        except exceptions.BotoCoreError as error:
            # What the request's body raised comes back wrapped.
            if isinstance(cause := error.kwargs.get("error"), StepFailed | StepWaits):
                raise cause from None
            raise self._fault(error) from None
        except UnicodeEncodeError:
            raise Refused(
                ErrorKind.INVALID_REQUEST, f"S3 takes only UTF-8 names, and {about} is not."
            ) from None

    async def content(self, key: str, offset: int = 0, **arguments: Any) -> AsyncGenerator[bytes, None]:
        rest = {"Range": f"bytes={offset}-"} if offset else {}
        body = (await self.call("get_object", Key=key, **rest, **arguments))["Body"]
        try:
            while piece := await self.run(self.location(key), lambda: body.read(_PIECE)):
                yield piece
        finally:
            # Closing waits for a read that is under way.
            start_thread(body.close)

    async def checksum(self, key: str, reached: Callable[[int], None]) -> str:
        digest, done = new_hash(ALGORITHM), 0
        async with aclosing(self.content(key)) as pieces:
            async for piece in pieces:
                digest.update(piece)
                reached(done := done + len(piece))
        return digest.hexdigest()

    def _refusal(self, about: str, response: Any) -> SendFailed:
        status, code = response["ResponseMetadata"]["HTTPStatusCode"], response["Error"].get("Code") or ""
        details = {"s3": {"status": status, "code": code}}
        fix = f"Check credential '{self._credential_id}'."
        if code in _WRONG_KEYS:
            return Refused(ErrorKind.AUTHENTICATION, f"S3 did not accept the keys ({code}). {fix}", details)
        said = str(response["Error"].get("Message") or code).rstrip(".")
        message = {
            301: f"Bucket {self.name} is in another region. {fix}",
            403: f"S3 does not permit that for {about} ({code}). {fix}",
            404: f"There is no bucket {self.name}." if code == "NoSuchBucket" else f"There is no {about}.",
        }.get(status, f"S3 answered {status} for {about}: {said}.")
        if code in _TRY_LATER:
            return NotApplied(ErrorKind.UNAVAILABLE, message, details)
        headers = response["ResponseMetadata"].get("HTTPHeaders", {})
        return failure_of_status(status, headers, message, details)

    def _fault(self, error: Exception) -> SendFailed:
        fix = f"Check credential '{self._credential_id}'."
        if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Refused(ErrorKind.TRANSPORT, f"The storage's certificate cannot be trusted. {fix}")
        health = silent_if(isinstance(error, exceptions.ConnectTimeoutError | exceptions.ReadTimeoutError))
        if isinstance(error, exceptions.ConnectionError):
            return NotApplied(ErrorKind.TRANSPORT, "The storage could not be reached.", health=health)
        if isinstance(error, exceptions.HTTPClientError | exceptions.IncompleteReadError):
            return MaybeApplied(ErrorKind.TRANSPORT, "The connection to the storage broke.", health=health)
        if isinstance(error, exceptions.FlexibleChecksumError):
            return Refused(
                ErrorKind.VERIFICATION_FAILED, "What came does not have the checksum that S3 gave."
            )
        if isinstance(error, exceptions.NoCredentialsError):
            return Refused(ErrorKind.AUTHENTICATION, f"It has no keys, and this machine has no role. {fix}")
        if isinstance(error, exceptions.ParamValidationError):
            return Refused(
                ErrorKind.CONFIGURATION, "Give the bucket's bare name, with no s3:// or /, and a key."
            )
        return Refused(
            ErrorKind.CONFIGURATION, f"boto3 could not make the request ({type(error).__name__}). {fix}"
        )


def code_of(failure: SendFailed) -> str:
    return str(failure.details.get("s3", {}).get("code", ""))


def etag_of(answer: Json) -> str:
    return str(answer.get("ETag", "")).strip('"').lower()


def is_archived(head: Json) -> bool:
    """Whether the object must be restored before it can be read."""
    cold = head.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE") or head.get("ArchiveStatus")
    return bool(cold) and 'ongoing-request="false"' not in head.get("Restore", "")


@lru_cache(maxsize=8)
def _client(values: AwsValues) -> Any:
    return aws_client(
        values,
        "s3",
        signature_version="s3v4",
        s3={"addressing_style": "path" if values.endpoint else "auto"},
        max_pool_connections=32,
        # Uploads carry Content-MD5, which every compatible storage knows; boto3's newer trailers are not.
        request_checksum_calculation="when_required",
    )
