"""What a protocol provides so that an upload to it can be proof for a delete."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from relay.api.v1.actions_pb2 import RecordedUpload

Take = Callable[[bytes], Awaitable[object]]


@dataclass(frozen=True)
class RemoteState:
    """What a server shows of a file without sending all of it."""

    size: int
    # The server's own mark of the content, such as an ETag. Empty if it keeps none that can be trusted.
    version: str = ""
    # Whatever else would differ after a change, such as the date.
    details: str = ""
    # It is in cold storage, and cannot be read.
    archived: bool = False
    # When it was written, by the server's clock, and the checksum that its writer left with it.
    written_at: float = 0
    stated_checksum: str = ""


class RemoteCopies(ABC):
    """One credential's uploaded files. Each method tries once, and raises SendFailed or StepFailed."""

    @abstractmethod
    async def look(self, upload: RecordedUpload) -> RemoteState: ...

    @abstractmethod
    async def read(self, upload: RecordedUpload, offset: int, take: Take) -> None:
        """Passes on the bytes from `offset` of the file that `look` has just found."""

    def close(self) -> None:  # noqa: B027
        """Ends the connection, if there is one."""
