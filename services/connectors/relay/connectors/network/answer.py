"""A server's answer, with a body that is unpacked a bounded piece at a time."""

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

import httpx

from relay.connectors.failures import MaybeApplied, Refused, Unusable
from relay.shared import heavy, jsontext
from relay.shared.errors import ErrorKind, Invalid

LARGEST_BODY = 16 << 20
_PIECE = 256 << 10
# Pieces that are at hand come with no turn of the event loop between them.
_PIECES_PER_TURN = 100


class Answer:
    def __init__(self, status: int, headers: httpx.Headers, raw: AsyncIterable[bytes]) -> None:
        self.status = status
        self.headers = headers
        # The body as it was sent, packed or not.
        self.raw = raw
        # Filled in by `read`.
        self.content = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    async def json(self) -> Any:
        """What has been read, or None if it is not JSON."""
        try:
            return await heavy.run(lambda: jsontext.parse(self.content))
        except Invalid:
            return None

    def chunks(self) -> AsyncIterable[bytes]:
        encoding = self.headers.get("content-encoding", "").strip().lower()
        return self.raw if encoding in ("", "identity") else self._unpacked(encoding)

    async def read(self, limit: int = LARGEST_BODY, advice: str = "") -> bytes:
        content, count = bytearray(), 0
        async for piece in self.chunks():
            content += piece
            if (count := count + 1) % _PIECES_PER_TURN == 0:
                await asyncio.sleep(0)
            if len(content) > limit:
                raise self._unusable(f"The answer is larger than {limit >> 20} MiB. {advice}".strip())
        self.content = bytes(content)
        return self.content

    async def _unpacked(self, encoding: str) -> AsyncIterator[bytes]:
        # httpx unpacks each chunk whole, and a small one can hold gigabytes.
        unpacker = None
        async for packed in self.raw:
            if encoding not in ("gzip", "x-gzip", "deflate"):
                raise self._unusable("The answer has a Content-Encoding other than gzip or deflate.")
            while packed:
                if unpacker is None or unpacker.eof:
                    # Some servers leave the zlib header off a deflate stream.
                    bare = encoding == "deflate" and packed[0] & 0x0F != zlib.DEFLATED
                    unpacker = zlib.decompressobj(-zlib.MAX_WBITS if bare else zlib.MAX_WBITS | 32)
                try:
                    yield unpacker.decompress(packed, _PIECE)
                    packed = unpacker.unused_data or unpacker.unconsumed_tail
                    while not packed and not unpacker.eof and (rest := unpacker.decompress(b"", _PIECE)):
                        yield rest
                except zlib.error:
                    raise self._unusable(f"The answer cannot be decoded as {encoding}.") from None
        if unpacker and not unpacker.eof:
            raise MaybeApplied(ErrorKind.TRANSPORT, "The answer was cut short.")

    def _unusable(self, message: str) -> Refused:
        return (Unusable if self.status < 400 else Refused)(ErrorKind.BAD_RESPONSE, message)
