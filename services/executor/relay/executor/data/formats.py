"""A file's bytes as data, and data as a file's bytes."""

import codecs
import io
import json
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO, cast

from relay.executor.data import markup, spreadsheets
from relay.executor.data.room import Room
from relay.executor.interpreter.interpreter import MOST_OUTPUT_BYTES
from relay.shared import heavy, jsontext
from relay.shared.errors import ErrorKind, Invalid, StepFailed
from relay.shared.steps.types.files import DataFormat, ReadData, WriteFile
from relay.shared.workflow.load import LoadError, load, plain_value

MOST_BYTES = 16 << 20
MOST_WRITTEN_BYTES = 128 << 20
_TOO_MUCH_DATA = (
    f"As data it is over the limit of {MOST_OUTPUT_BYTES >> 20} MiB on a step's outputs. "
    "Split the file, or read it in a script."
)
_TOO_MUCH_WRITTEN = (
    f"It would be larger than {MOST_WRITTEN_BYTES >> 20} MiB, the most that is made from data."
)
_PIECE = 64 << 10
# The YAML library spends microseconds on each character, with no way to break it off.
_LONG_TEXT = 2000
_BY_EXTENSION: dict[str, DataFormat] = {
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".xml": "xml",
    ".xmp": "xml",
    ".csv": "csv",
    ".tsv": "csv",
}
_NOT_JSON = {
    r"^```": "Remove the ``` lines around it.",
    r"^[ \t]*(//|/\*|#)": "JSON has no comments.",
    r",\s*[}\]]": "JSON has no comma after a last item.",
}
_PLAIN_KEY = re.compile(r"(?!(y|n|yes|no|on|off)$)[a-z_][a-z0-9_]*", re.IGNORECASE)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def parse(path: str, content: bytes, settings: ReadData) -> Any:
    """None for a file that holds nothing."""
    if len(content) > _PIECE:
        heavy.leave_loop()
    room = Room(MOST_OUTPUT_BYTES, _TOO_MUCH_DATA)
    kind = settings.format or _format_of(path)
    # A file that says what it is outranks the setting, which is meant for its supplier's older files.
    encoding = None if content.startswith(_BYTE_ORDER_MARKS) else settings.encoding
    try:
        if kind == "xml" and not encoding:
            return markup.parse(content, settings, room) if content.strip() else None
        text = _decoded(content, encoding)
        if not text.strip():
            return None
        if kind == "csv":
            return spreadsheets.parse(text, settings, room)
        if kind == "xml":
            return markup.parse(text, settings, room)
        if kind == "json":
            return _json(text)
        if len(text) > _LONG_TEXT:
            heavy.leave_loop()
        return load(text, keep_zeros=True).data
    except (Invalid, LoadError) as error:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{path} cannot be read. {error}") from None


def render(settings: WriteFile) -> bytes:
    try:
        if settings.text is not None:
            if len(settings.text) > _PIECE:
                heavy.leave_loop()
            return settings.text.encode(settings.encoding, errors="surrogateescape")
        return _structured(settings, Room(MOST_WRITTEN_BYTES, _TOO_MUCH_WRITTEN))
    except UnicodeEncodeError as error:
        cause = (
            f"The encoding {settings.encoding} has no {error.object[error.start]!r}. Set encoding to utf-8."
        )
    except Invalid as error:
        cause = str(error)
    raise StepFailed(ErrorKind.INVALID_REQUEST, f"{settings.to} was not written. {cause}")


class _Output:
    """A text file in memory that refuses to outgrow its room."""

    def __init__(self, kind: DataFormat, encoding: str, room: Room) -> None:
        self.encoding = encoding
        self._kind, self._room = kind, room
        errors = "xmlcharrefreplace" if kind == "xml" else "surrogateescape"
        self._encoder = codecs.getincrementalencoder(encoding)(errors)
        self._content = io.BytesIO()
        self._pending: list[str] = []
        self._pending_size = 0

    def write(self, text: str) -> None:
        heavy.checkpoint()
        self._pending.append(text)
        self._pending_size += len(text)
        if self._pending_size > _PIECE:
            self._encode()

    def content(self) -> bytes:
        self._encode(final=True)
        return self._content.getvalue()

    def _encode(self, final: bool = False) -> None:
        text = "".join(self._pending)
        self._pending, self._pending_size = [], 0
        if self._kind == "xml":
            # A reader would turn a bare carriage return into a line feed.
            text = text.replace("\r", "&#13;")
        elif self._kind == "json":
            # A file name's stray bytes become \u escapes, so the file is still JSON.
            text = text.encode(errors="backslashreplace").decode()
        encoded = self._encoder.encode(text, final)
        self._room.take(len(encoded))
        self._content.write(encoded)


def _structured(settings: WriteFile, room: Room) -> bytes:
    kind = settings.format or _format_of(settings.to)
    output = _Output(kind, settings.encoding, room)
    file = cast(TextIO, output)
    if kind == "csv":
        usual = "\t" if settings.to.lower().endswith(".tsv") else ","
        spreadsheets.render(settings.data, settings.delimiter or usual, file)
    elif kind == "xml":
        markup.render(settings.data, settings.encoding, file)
    elif kind == "yaml":
        _yaml(settings.data, file)
    else:
        json.dump(settings.data, file, indent=2, ensure_ascii=False)
        file.write("\n")
    return output.content()


def _json(text: str) -> Any:
    try:
        return jsontext.parse(text, "It")
    except Invalid as error:
        causes = (cause for shape, cause in _NOT_JSON.items() if re.search(shape, text, re.MULTILINE))
        raise Invalid(f"{error} {next(causes, '')}".rstrip()) from None


def _yaml(data: Any, file: TextIO) -> None:
    """Hands the library one event at a time. Its `dump` would first build a large node for every value."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.tag import Tag

    writer = YAML()
    writer.width = MOST_BYTES
    unwritten = Tag(suffix="tag:yaml.org,2002:str")

    def told(value: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            yield events.MappingStartEvent(None, None, True, flow_style=False)
            for key, each in value.items():
                yield scalar(key, _quote_for(key))
                yield from told(each)
            yield events.MappingEndEvent()
        elif isinstance(value, list):
            yield events.SequenceStartEvent(None, None, True, flow_style=False)
            for each in value:
                yield from told(each)
            yield events.SequenceEndEvent()
        elif isinstance(value, str):
            # A reader of YAML 1.1 takes a bare no for false, and a bare timecode for a number.
            yield scalar(value, '"')
        else:
            yield scalar("" if value is None else str(value).lower(), None)

    def scalar(text: str, quote: str | None) -> Any:
        if len(text) > _LONG_TEXT:
            heavy.leave_loop()
        return events.ScalarEvent(None, unwritten, (True, True, True), text, style=quote)

    opening = [events.StreamStartEvent(), events.DocumentStartEvent()]
    writer.emit(chain(opening, told(data), [events.DocumentEndEvent(), events.StreamEndEvent()]), file)


def _quote_for(key: str) -> str | None:
    if not _PLAIN_KEY.fullmatch(key):
        return '"'
    return None if isinstance(plain_value(key), str) else "'"


def _format_of(path: str) -> DataFormat:
    extension = os.path.splitext(path)[1].lower()
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if extension in (".xlsx", ".xls", ".ods", ".numbers"):
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{path} is a workbook. Relay takes tables as CSV.")
    message = f"The name {path} does not show its format. Set format to json, yaml, xml or csv."
    raise StepFailed(ErrorKind.CONFIGURATION, message)


def _decoded(content: bytes, encoding: str | None) -> str:
    try:
        return content.decode(encoding or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"Line {line} is not {encoding or 'Unicode'} text. "
            "Set encoding: cp1252 is usual from Windows, and mac-roman from an old Mac."
        ) from None
