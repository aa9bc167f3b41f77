"""The cloud storage behind Iconik. Its signed addresses are secrets, and it never gets Iconik's headers."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx

from relay.connectors.failures import NotApplied, Refused, SendFailed, describe_status, failure_of_status
from relay.connectors.iconik.api import Api, Call
from relay.connectors.network.answer import Answer
from relay.shared.errors import ErrorKind

# Joining the parts of a large file takes a storage minutes.
_SILENCE_SECONDS = 300
_LARGEST_ANSWER = 1 << 20
_EXPIRED = re.compile(rb"(?i)expired|specified time frame")


async def send(
    api: Api,
    method: str,
    url: Any,
    headers: dict[str, str] | None = None,
    content: bytes | AsyncIterable[bytes] = b"",
) -> Answer:
    async with _open(api, method, url, headers or {}, content) as answer:
        await answer.read(_LARGEST_ANSWER)
    return answer


class StoredFile:
    """The bytes behind a file's record. Each method tries once, through a new address."""

    def __init__(self, api: Api, file_path: str) -> None:
        self._api, self._path = api, file_path
        # The storage's own mark of the content, once it has answered. Empty if it gives none.
        self.version = ""

    async def measure(self) -> int:
        """Its size. A signed address is good for GET alone, so this asks for one byte."""
        try:
            async with self._get({"Range": "bytes=0-0"}) as answer:
                size = answer.headers.get("content-range" if answer.status == 206 else "content-length", "")
        except Refused as failure:
            # An empty file has no first byte.
            if failure.details.get("iconik", {}).get("status") == 416:
                return 0
            raise
        if not (size := size.rpartition("/")[2]).isdecimal():
            raise Refused(ErrorKind.BAD_RESPONSE, "Iconik's storage does not say how large the file is.")
        return int(size)

    async def fetch(self, offset: int, take: Callable[[bytes], Awaitable[object]]) -> None:
        """Its bytes from `offset` on."""
        async with self._get({"Range": f"bytes={offset}-"} if offset else {}) as answer:
            # A storage may ignore the range and start again.
            start = re.match(r"bytes (\d+)-", answer.headers.get("content-range", ""))
            unwanted = offset - (int(start[1]) if start else 0)
            if unwanted < 0:
                raise Refused(
                    ErrorKind.BAD_RESPONSE, "Iconik's storage sent another range than was asked for."
                )
            async for piece in answer.raw:
                if unwanted < len(piece):
                    await take(piece[unwanted:])
                unwanted = max(unwanted - len(piece), 0)

    @asynccontextmanager
    async def _get(self, headers: dict[str, str]) -> AsyncIterator[Answer]:
        url = (await self._api.once(Call("GET", f"{self._path}/download_url", "such file"))).get("url")
        async with _open(self._api, "GET", url, {"Accept-Encoding": "identity"} | headers, b"") as answer:
            # B2 has no ETag, and says "none" for the SHA-1 of a file that was sent in parts.
            sha1 = answer.headers.get("x-bz-content-sha1", "").removeprefix("none")
            version = (answer.headers.get("etag") or sha1).strip('"').lower()
            if self.version not in ("", version):
                raise Refused(
                    ErrorKind.VERIFICATION_FAILED,
                    "The file in Iconik's storage changed while Relay was reading it.",
                )
            self.version = version
            yield answer


def element(answer: Answer, name: str) -> str:
    """The text of a plain element in S3's XML, or ""."""
    found = re.search(rf"<{name}>([^<&]+)</{name}>", answer.content.decode(errors="replace"))
    return found[1] if found else ""


@asynccontextmanager
async def _open(
    api: Api, method: str, url: Any, headers: dict[str, str], content: bytes | AsyncIterable[bytes]
) -> AsyncIterator[Answer]:
    try:
        request = httpx.Request(method, url or "", headers=headers, content=content)
    except (httpx.InvalidURL, TypeError):
        request = None
    if request is None or not request.url.host:
        raise Refused(
            ErrorKind.BAD_RESPONSE, "Iconik gave no address for the file. Is it in a cloud storage?"
        )
    authority = api.credential.values.ca_certificate
    async with api.core.network.open(request, timeout=_SILENCE_SECONDS, authority=authority) as answer:
        if not answer.ok:
            await answer.read(_LARGEST_ANSWER)
            raise _failure(answer)
        yield answer


def _failure(answer: Answer) -> SendFailed:
    if answer.status in (400, 401, 403) and _EXPIRED.search(answer.content):
        return NotApplied(ErrorKind.PERMISSION, "The signed address of Iconik's storage had expired.")
    # The rest of its answer can quote the signature.
    code = element(answer, "Code")[:60]
    message = f"Iconik's storage answered {describe_status(answer.status)}" + (f" ({code})." if code else ".")
    details = {"iconik": {"status": answer.status, "errors": [code] if code else []}}
    return failure_of_status(answer.status, answer.headers, message, details, refusals={429})
