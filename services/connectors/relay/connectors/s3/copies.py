"""Uploads to S3 as proof. An ETag changes with the content, so an object is seldom read back."""

import os
from contextlib import aclosing

from relay.api.v1.actions_pb2 import RecordedUpload
from relay.connectors.s3.bucket import CHECKSUM_KEY, Bucket, etag_of, is_archived
from relay.connectors.transfer.remote_copies import RemoteCopies, RemoteState, Take


class S3Copies(RemoteCopies):
    def __init__(self, account: Bucket) -> None:
        self._account = account

    async def look(self, upload: RecordedUpload) -> RemoteState:
        bucket, key = self._find(upload)
        head = await bucket.call("head_object", Key=key)
        written_at = head["LastModified"].timestamp() if "LastModified" in head else float("inf")
        return RemoteState(
            size=head["ContentLength"],
            version=etag_of(head),
            details=str(written_at),
            archived=is_archived(head),
            written_at=written_at,
            stated_checksum=head["Metadata"].get(CHECKSUM_KEY, ""),
        )

    async def read(self, upload: RecordedUpload, offset: int, take: Take) -> None:
        bucket, key = self._find(upload)
        async with aclosing(bucket.content(key, offset)) as pieces:
            async for piece in pieces:
                await take(piece)

    def _find(self, upload: RecordedUpload) -> tuple[Bucket, str]:
        name, _, key = os.fsdecode(upload.location).removeprefix("s3://").partition("/")
        return self._account.sibling(name), key
