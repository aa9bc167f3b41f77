"""botocore is slow to import, so the modules that need it are loaded at first use."""

from typing import TYPE_CHECKING

from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep, runs
from relay.shared import clock
from relay.shared.credential_kinds import AwsValues
from relay.shared.steps.types import delivery as declared

if TYPE_CHECKING:
    from relay.connectors.s3.bucket import Bucket


@runs(declared.S3_UPLOAD)
async def upload(settings: declared.S3Upload, step: RemoteStep) -> declared.S3Uploaded:
    from relay.connectors.s3.upload import S3Sending

    key, outputs = await S3Sending(step, settings, await _bucket(settings, step)).run(settings.key)
    return declared.S3Uploaded(bucket=settings.bucket, key=key, **outputs)


@runs(declared.S3_DOWNLOAD)
async def download(settings: declared.S3Download, step: RemoteStep) -> declared.Downloaded:
    from relay.connectors.s3.download import download_object

    return await download_object(step, await _bucket(settings, step), settings)


@runs(declared.S3_PRESIGN)
async def presign(settings: declared.S3Presign, step: RemoteStep) -> declared.Presigned:
    bucket, seconds = await _bucket(settings, step), int(settings.expires)
    location = bucket.location(settings.key)

    def sign() -> str:
        names = {"Bucket": bucket.name, "Key": settings.key}
        return str(bucket.client.generate_presigned_url(f"{settings.method.lower()}_object", names, seconds))

    recovery = Recovery(step, settings.retry_window)
    url = await recovery.read(f"Signing a link to {location}", lambda: bucket.run(location, sign))
    return declared.Presigned(url=url, expires_at=clock.iso(clock.now() + seconds))


async def _bucket(settings: declared.InBucket, step: RemoteStep) -> "Bucket":
    from relay.connectors.s3.bucket import Bucket

    return await Bucket.open(
        step.core, await step.credential(settings.credential, AwsValues), settings.bucket
    )
