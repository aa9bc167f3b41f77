from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from relay.shared.expressions import Mode
from relay.shared.steps.declare import (
    ADVANCED,
    ONE_OR_MORE,
    Carry,
    CredentialOf,
    Duration,
    Effect,
    LongText,
    Outputs,
    PathText,
    RetryWindow,
    Settings,
    StepType,
    widget,
)
from relay.shared.steps.types.files import WhenTaken

_storage_step = partial(StepType, group="Storage", remote=True)
_message_step = partial(StepType, group="Messages", remote=True)

Source = Annotated[PathText | None, Field(description="The file or folder. Default: the carried one.")]
LocalTarget = Annotated[PathText, Field(description="Where to put it. A trailing / means into this folder.")]
AllowEmpty = Annotated[bool, Field(description="Takes an empty file.", json_schema_extra=ADVANCED)]


def _link_life(seconds: float) -> float:
    if not 1 <= seconds <= 7 * 86400:
        raise ValueError("should be between 1s and 7d")
    return seconds


class DeliverySettings(Settings):
    retry_window: RetryWindow = 120


class UploadedFile(Outputs):
    path: str = Field(description="Its path inside the folder, or the name of a single file.")
    location: str = Field(description="Where it is now.")
    size: int = Field(description="Its size in bytes.")
    checksum: str = Field(description="Its checksum.")


class Uploaded(Outputs):
    location: str = Field(description="Where it is now, as a URL.", examples=["s3://archive/clip.mov"])
    size: int = Field(description="Its size in bytes.")
    checksum: str = Field(
        description="The checksum of the file, or of a folder's listing.", examples=["ef46db3751d8e999"]
    )
    algorithm: str = Field(description="The kind of checksum.", examples=["xxh64"])
    verified: bool = Field(description="Whether the other side holds the same content.", examples=[True])
    skipped: bool = Field(description="Whether another file had a name, and was left there.")
    files: list[UploadedFile] = Field(description="Each file that is there now.")


class Downloaded(Outputs):
    path: str = Field(description="Where the file is now.", examples=["/media/clip.mov"])
    size: int = Field(description="Its size in bytes.")
    checksum: str = Field(description="Its xxh64 checksum; empty if skipped.", examples=["ef46db3751d8e999"])
    skipped: bool = Field(description="Whether another file had the name, and was left there.")


class InBucket(DeliverySettings):
    credential: Annotated[str, CredentialOf(("aws",))] = Field(description="The account and endpoint.")
    bucket: str = Field(description="The bucket's name.")


class S3Upload(InBucket):
    key: str = Field("", description="The object's key. A trailing / or none at all keeps the file's name.")
    source: Source = None
    storage_class: str | None = Field(None, description="Such as STANDARD_IA, GLACIER_IR or DEEP_ARCHIVE.")
    if_exists: WhenTaken = "fail"
    allow_empty: AllowEmpty = False


class S3Uploaded(Uploaded):
    bucket: str = Field(description="The bucket's name.", examples=["archive"])
    key: str = Field(description="The object's key, or a folder's prefix.", examples=["clip.mov"])


S3_UPLOAD = _storage_step(
    "s3.upload",
    "Upload to S3",
    "Sends a file or folder to an S3 bucket, checksummed, in parts if it is large.",
    S3Upload,
    S3Uploaded,
    uses_item=True,
)


class S3Download(InBucket):
    key: str = Field(description="The object's key.")
    to: LocalTarget
    if_exists: WhenTaken = "fail"
    carry: Carry = True
    restore: Literal["standard", "bulk", "expedited", "never"] = Field(
        "standard",
        description="How to get an object back from Glacier or Deep Archive. The job waits for it.",
        json_schema_extra=ADVANCED,
    )


S3_DOWNLOAD = _storage_step(
    "s3.download",
    "Download from S3",
    "Fetches an object, and carries it onward.",
    S3Download,
    Downloaded,
    destinations=("to",),
)


class S3Presign(InBucket):
    key: str = Field(description="The object's key.")
    expires: Annotated[Duration, AfterValidator(_link_life)] = Field(
        86400, description="How long it works; 7d at most."
    )
    method: Literal["GET", "PUT"] = Field("GET", description="GET for a download, PUT for an upload.")


class Presigned(Outputs):
    url: str = Field(description="The link.", examples=["https://archive.s3.example/clip.mov"])
    expires_at: str = Field(description="When it stops working, in UTC.")


S3_PRESIGN = _storage_step(
    "s3.presign",
    "Make an S3 link",
    "Makes a link to one object that works for a while with no sign-in.",
    S3Presign,
    Presigned,
    effect=Effect.READ,
)


class OnSftpServer(DeliverySettings):
    credential: Annotated[str, CredentialOf(("sftp",))] = Field(description="The server and account.")


class SftpUpload(OnSftpServer):
    to: str = Field("", description="The path on the server. A trailing / means into this folder.")
    source: Source = None
    if_exists: WhenTaken = "fail"
    verify: bool = Field(True, description="Reads the copy back before it gets its name.")
    allow_empty: AllowEmpty = False


class SftpUploaded(Uploaded):
    remote_path: str = Field(description="Its path on the server.", examples=["/incoming/clip.mov"])


SFTP_UPLOAD = _storage_step(
    "sftp.upload",
    "Upload by SFTP",
    "Sends a file or folder under a temporary name, and renames it when it is whole.",
    SftpUpload,
    SftpUploaded,
    uses_item=True,
)


class SftpDownload(OnSftpServer):
    remote_path: str = Field(description="The file's path on the server.")
    to: LocalTarget
    if_exists: WhenTaken = "fail"
    carry: Carry = True


SFTP_DOWNLOAD = _storage_step(
    "sftp.download",
    "Download by SFTP",
    "Fetches a file, and carries it onward.",
    SftpDownload,
    Downloaded,
    destinations=("to",),
)

Addresses = Annotated[list[str] | str, ONE_OR_MORE, widget("text")]


class SendEmail(DeliverySettings):
    credential: Annotated[str, CredentialOf(("smtp",))] = Field(description="The mail server and account.")
    to: Addresses = Field(description="The recipients: a list, or text with commas between them.")
    subject: str = Field(description="The subject line.")
    text: LongText = Field("", description="The message, as plain text.")
    attachments: Annotated[list[PathText] | PathText, ONE_OR_MORE] = Field([], description="Files to attach.")
    cc: Addresses = Field([], description="Who gets a copy.", json_schema_extra=ADVANCED)
    bcc: Addresses = Field([], description="Who gets a hidden copy.", json_schema_extra=ADVANCED)
    sender: str | None = Field(None, description="Default: the credential's.", json_schema_extra=ADVANCED)
    reply_to: Addresses = Field([], description="Where answers go.", json_schema_extra=ADVANCED)


class EmailSent(Outputs):
    message_id: str = Field(description="The Message-ID header.", examples=["<sample@relay.example>"])
    recipients: list[str] = Field(description="The addresses that the server took it for.")


EMAIL_SEND = _message_step(
    "email.send", "Send an e-mail", "Sends one message, at most once.", SendEmail, EmailSent
)


class PostMessage(DeliverySettings):
    credential: Annotated[str, CredentialOf(("chat",))] = Field(description="The channel's incoming webhook.")
    text: LongText = Field(description="The message. It shows exactly as written, with no markup.")
    title: str = Field("", description="A heading.")
    link: Annotated[str, Mode.URL] = Field("", description="An address to offer, such as ${job.url}.")
    mention: Annotated[list[str] | str, ONE_OR_MORE, Mode.RAW, widget("text")] = Field(
        [],
        description="Whom to notify. Slack: here, channel, or a member or group id. Teams: addresses.",
    )


class Posted(Outputs):
    truncated: bool = Field(description="Whether the text was cut to fit the service's limit.")


CHAT_POST = _message_step(
    "chat.post", "Post to chat", "Posts to a Slack or Teams channel, at most once.", PostMessage, Posted
)
