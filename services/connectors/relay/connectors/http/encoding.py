"""A request's address, headers and body as they go on the wire."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from mimetypes import guess_type
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

import httpx

from relay.connectors.failures import MaybeApplied, Refused
from relay.connectors.http.unsent import waiting_unsent
from relay.connectors.remote_step import RemoteStep
from relay.shared import jsontext
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import Call, ShareHangs, touch_when_possible
from relay.shared.files.paths import absolute
from relay.shared.files.sources import empty_source, open_source
from relay.shared.files.work import failure_of
from relay.shared.steps.types.http import HttpRequest

Content = bytes | AsyncIterator[bytes] | None
_PIECE = 1 << 20


def address(settings: HttpRequest) -> httpx.URL:
    url = _parsed(settings.url.strip())
    if query := _form_encoded(settings.query):
        return url.copy_with(query=b"&".join(filter(None, [url.query, query])))
    return url


@lru_cache(maxsize=256)
def _parsed(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        whole = url.scheme in ("http", "https") and url.host
    except (httpx.InvalidURL, ValueError) as error:
        raise StepFailed(ErrorKind.CONFIGURATION, f"The url cannot be used: {error}.") from None
    if not whole:
        raise StepFailed(ErrorKind.CONFIGURATION, "The url must start with http:// or https:// and a host.")
    if url.userinfo:
        raise StepFailed(ErrorKind.CONFIGURATION, "The url holds a name or password. Use a credential.")
    return url


def as_bytes(text: str) -> bytes:
    """A file name that is not UTF-8 goes out as the bytes that it is."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        message = "A value holds half of a Unicode character, which only a json body can carry."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message) from None


def sends_files(settings: HttpRequest) -> bool:
    return settings.file is not None or bool(settings.multipart_files)


def plain_body(settings: HttpRequest) -> tuple[dict[str, str], Content]:
    """The headers and content of a body that holds no file."""
    if settings.form is not None:
        return {"Content-Type": "application/x-www-form-urlencoded"}, _form_encoded(settings.form)
    if settings.text is not None:
        return {"Content-Type": "text/plain; charset=utf-8"}, as_bytes(settings.text)
    if settings.multipart is not None:
        headers, pieces = _multipart(settings, {})
        return headers, b"".join(pieces)
    if settings.json_body is not None or ("json_body" in settings.model_fields_set and not settings.reads):
        return {"Content-Type": "application/json"}, jsontext.dumps(settings.json_body).encode()
    return {}, None


async def file_body(
    settings: HttpRequest, step: RemoteStep, files: ExitStack
) -> tuple[dict[str, str], Content]:
    """The same for a body that is streamed from files. They stay open until `files` is closed."""
    paths = list(settings.multipart_files.values()) if settings.file is None else [settings.file]
    opened = ExitStack()
    # Closing a file asks its server, too.
    files.callback(touch_when_possible, paths, opened.close)

    def prepare() -> tuple[dict[str, str], Iterator[bytes]]:
        if settings.file is None:
            named = settings.multipart_files.items()
            return _multipart(settings, {name: _open(path, settings, opened) for name, path in named})
        file = _open(settings.file, settings, opened)
        headers = {
            "Content-Type": guess_type(settings.file)[0] or "application/octet-stream",
            "Content-Length": str(os.fstat(file.fileno()).st_size),
        }
        return headers, iter(lambda: file.read(_PIECE), b"")

    with waiting_unsent():
        headers, pieces = await Call(paths, prepare, step.patience).result()
    # From here on, to give up is to break off the request.
    patience = max(step.patience(), settings.timeout)
    return headers, _streamed(pieces, int(headers["Content-Length"]), step, paths, patience)


def _open(path: str, settings: HttpRequest, files: ExitStack) -> BinaryIO:
    try:
        file = files.enter_context(open_source(absolute(path)))
        if not os.fstat(file.fileno()).st_size and not settings.allow_empty:
            raise empty_source(path)
    except (OSError, StepFailed) as error:
        failure = failure_of(error) if isinstance(error, OSError) else error
        raise Refused(failure.kind, failure.message) from None
    return file


def _multipart(settings: HttpRequest, files: dict[str, BinaryIO]) -> tuple[dict[str, str], Iterator[bytes]]:
    parts: list[Any] = [
        (jsontext.printable(name), (None, as_bytes(value)))
        for name, value in _pairs(settings.multipart or {})
    ]
    for name, file in files.items():
        parts.append((jsontext.printable(name), (jsontext.printable(os.path.basename(file.name)), file)))
    # Only its encoder is used.
    encoded = httpx.Request("POST", "/", files=parts)
    assert isinstance(encoded.stream, Iterable)
    return {name.title(): value for name, value in encoded.headers.items()}, iter(encoded.stream)


async def _streamed(
    pieces: Iterator[bytes], size: int, step: RemoteStep, paths: list[str], patience: float
) -> AsyncIterator[bytes]:
    def gather() -> bytes:
        gathered = bytearray()
        while len(gathered) < _PIECE and (piece := next(pieces, None)) is not None:
            gathered += piece
        return bytes(gathered)

    async def read_on() -> bytes:
        return await Call(paths, gather, lambda: patience).result()

    done = 0
    try:
        while (data := await read_on()) and (done := done + len(data)) <= size:
            yield data
            step.progress(done, size)
    except (OSError, ShareHangs) as error:
        cause = (
            error.strerror if isinstance(error, OSError) else f"the share at {error.point} does not answer"
        )
        failure = MaybeApplied(ErrorKind.TRANSPORT, f"The file could not be read on: {cause}.")
        # It says nothing of the server.
        failure.health = None
        raise failure from None
    if done != size:
        raise MaybeApplied(ErrorKind.CONFLICT, "The file changed in size while it was being sent.")


def _form_encoded(fields: dict[str, Any]) -> bytes:
    pairs = [(as_bytes(name), as_bytes(value)) for name, value in _pairs(fields)]
    return urlencode(pairs, quote_via=quote).encode()


def _pairs(fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not None:
                yield name, each if isinstance(each, str) else jsontext.dumps(each)
