from contextlib import aclosing

from relay.connectors.failures import Refused
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.s3.bucket import CHECKSUM_KEY, Bucket, Json, code_of, is_archived
from relay.connectors.transfer.receiving import Remote, Sink, changed_there, receive
from relay.shared import clock
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.steps.types.delivery import Downloaded, S3Download

_RESTORED_DAYS = 2
_LOOK_AGAIN_SECONDS = {"expedited": 60, "standard": 900, "bulk": 900}


async def download_object(step: RemoteStep, bucket: Bucket, settings: S3Download) -> Downloaded:
    recovery, key = Recovery(step, settings.retry_window), settings.key
    location = bucket.location(key)
    head = await recovery.read(f"Looking at {location}", lambda: bucket.call("head_object", Key=key))
    if is_archived(head):
        if settings.restore == "never":
            raise StepFailed(ErrorKind.UNAVAILABLE, f"{location} is archived, and `restore` is never.")
        if "Restore" not in head:
            await recovery.read(f"Restoring {location}", lambda: _restore(bucket, settings, head))
        until = clock.now() + _LOOK_AGAIN_SECONDS[settings.restore]
        raise StepWaits("restore", f"Waiting for S3 to bring {location} back from its archive.", until=until)

    async def fetch(sink: Sink) -> None:
        try:
            async with aclosing(bucket.content(key, sink.offset, IfMatch=head["ETag"])) as pieces:
                async for piece in pieces:
                    await sink.write(piece)
        except Refused as failure:
            if code_of(failure) == "PreconditionFailed":
                raise changed_there(location) from None
            raise

    remote = Remote(location, key, head["ContentLength"], head["Metadata"].get(CHECKSUM_KEY, ""))
    return await receive(step, recovery, remote, settings.to, settings.if_exists, fetch)


async def _restore(bucket: Bucket, settings: S3Download, head: Json) -> None:
    # Intelligent-Tiering moves the object itself back, and refuses a number of days.
    days = {} if head.get("ArchiveStatus") else {"Days": _RESTORED_DAYS}
    request = {"GlacierJobParameters": {"Tier": settings.restore.title()}, **days}
    try:
        await bucket.call("restore_object", Key=settings.key, RestoreRequest=request)
    except Refused as failure:
        if code_of(failure) != "RestoreAlreadyInProgress":
            raise
