"""A file's bytes as data, and data as a file's bytes."""

import codecs
import io
import json
import os
import re
from typing import Any

from relay.executor.data import markup, spreadsheets
from relay.shared import jsontext
from relay.shared.errors import ErrorKind, Invalid, StepFailed
from relay.shared.steps.types.files import DataFormat, ReadData, WriteFile
from relay.shared.workflow.load import LoadError, load

MOST_BYTES = 16 << 20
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
    kind = settings.format or _format_of(path)
    # A file that says what it is outranks the setting, which is meant for its supplier's older files.
    encoding = None if content.startswith(_BYTE_ORDER_MARKS) else settings.encoding
    try:
        if kind == "xml" and not encoding:
            return markup.parse(content, settings) if content.strip() else None
        text = _decoded(content, encoding)
        if not text.strip():
            return None
        if kind == "csv":
            return spreadsheets.parse(text, settings)
        if kind == "xml":
            return markup.parse(text, settings)
        return _json(text) if kind == "json" else load(text, keep_zeros=True).data
    except (Invalid, LoadError) as error:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{path} cannot be read. {error}") from None


def render(settings: WriteFile) -> bytes:
    try:
        return (settings.text if settings.text is not None else _structured(settings)).encode(
            settings.encoding, errors="surrogateescape"
        )
    except UnicodeEncodeError as error:
        cause = (
            f"The encoding {settings.encoding} has no {error.object[error.start]!r}. Set encoding to utf-8."
        )
    except Invalid as error:
        cause = str(error)
    raise StepFailed(ErrorKind.INVALID_REQUEST, f"{settings.to} was not written. {cause}")


def _structured(settings: WriteFile) -> str:
    kind = settings.format or _format_of(settings.to)
    if kind == "csv":
        usual = "\t" if settings.to.lower().endswith(".tsv") else ","
        return spreadsheets.render(settings.data, settings.delimiter or usual)
    if kind == "xml":
        return markup.render(settings.data, settings.encoding)
    if kind == "yaml":
        return _yaml(settings.data)
    # A file name's stray bytes become \u escapes, so the file is still JSON.
    text = json.dumps(settings.data, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode() + "\n"


def _json(text: str) -> Any:
    try:
        return jsontext.parse(text, "It")
    except Invalid as error:
        causes = (cause for shape, cause in _NOT_JSON.items() if re.search(shape, text, re.MULTILINE))
        raise Invalid(f"{error} {next(causes, '')}".rstrip()) from None


def _yaml(data: Any) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    def quoted(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key if _PLAIN_KEY.fullmatch(key) else quoted(key): quoted(each) for key, each in value.items()
            }
        if isinstance(value, list):
            return [quoted(each) for each in value]
        # A reader of YAML 1.1 takes a bare no for false, and a bare timecode for a number.
        return DoubleQuotedScalarString(value) if isinstance(value, str) else value

    writer, text = YAML(), io.StringIO()
    writer.width = MOST_BYTES
    writer.dump(quoted(data), text)
    return text.getvalue()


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
