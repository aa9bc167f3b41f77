"""Filters on file paths. They work on the text alone and never touch a disk."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import quote, unquote

from jinja2 import pass_context
from jinja2.runtime import Context

from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable, shorten

_MAX_PATH = 32_768
_MAX_NAME_BYTES = 255
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:|\\\\")


def _text(value: Any) -> str:
    text = as_text(value)
    if len(text) > _MAX_PATH:
        raise Unusable(f"a path has at most {_MAX_PATH:,} characters")
    return text


def file_name(value: Any) -> str:
    return posixpath.basename(_text(value).rstrip("/"))


def with_extension(value: Any, extension: Any) -> str:
    ending = _text(extension).removeprefix(".")
    return posixpath.splitext(_text(value))[0] + (f".{ending}" if ending else "")


def relative_to(value: Any, folder: Any) -> str:
    path, base = (PurePosixPath(posixpath.normpath(_text(each))) for each in (value, folder))
    if not path.is_relative_to(base):
        raise Unusable(f"{shorten(str(path))} is not inside {shorten(str(base))}")
    return "/".join(path.relative_to(base).parts)


def safe_name(value: Any, replacement: str = "_") -> str:
    """One visible name that Linux, macOS and Windows shares all accept."""
    if len(replacement) > 1 or _UNSAFE.search(replacement) or replacement == ".":
        raise Unusable(f"{shorten(replacement, 20)!r} cannot stand in for a character of a file name")
    name = unicodedata.normalize("NFC", _UNSAFE.sub(replacement, as_text(value)[:_MAX_PATH]))
    name = name.lstrip(". -").rstrip(". ")
    if _RESERVED_ON_WINDOWS.match(name):
        name = f"_{name}"
    stem, extension = posixpath.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    stem = stem.encode()[: _MAX_NAME_BYTES - len(extension.encode())].decode(errors="ignore")
    return (stem + extension).rstrip(". ") or "_"


def _storages(context: Context) -> list[Mapping[str, Any]]:
    return list(context["scope"].get("_storages", ()))


@pass_context
def path_on(context: Context, value: Any, machine: str) -> str:
    """What the machines labelled `machine` call a path in one of this node's storages."""
    path = PurePosixPath(posixpath.normpath(_text(value)))
    holders = [storage for storage in _storages(context) if path.is_relative_to(storage["path"])]
    if not holders:
        raise Unusable(f"{shorten(str(path))} is in none of this node's storages", "Add one under Settings.")
    holders.sort(key=lambda storage: len(storage["path"]), reverse=True)
    for storage in holders:
        if alias := storage.get("aliases", {}).get(machine):
            parts = path.relative_to(storage["path"]).parts
            if "://" in alias:
                parts = tuple(quote(part, errors="surrogateescape") for part in parts)
            separator = "\\" if _WINDOWS_ROOT.match(alias) and "/" not in alias else "/"
            return separator.join([alias.rstrip(separator), *parts]) if parts else str(alias)
    known = ", ".join(sorted(holders[0].get("aliases", {})))
    raise Unusable(
        f"the storage {holders[0]['name']} has no path for {machine!r}", f"It has: {known}." if known else ""
    )


@pass_context
def local_path(context: Context, value: Any) -> str:
    """What this node calls a path that another machine wrote."""
    text = _text(value)
    roots = [
        (root, storage["path"])
        for storage in _storages(context)
        for root in (storage["path"], *storage.get("aliases", {}).values())
    ]
    for root, local in sorted(roots, key=lambda pair: len(pair[0]), reverse=True):
        flavour = PureWindowsPath if _WINDOWS_ROOT.match(root) else PurePosixPath
        path = flavour(unquote(text, errors="surrogateescape") if "://" in root else text)
        if path.is_relative_to(root) and ".." not in path.parts:
            return str(PurePosixPath(local, *path.relative_to(root).parts))
    raise Unusable(f"{shorten(text)} is in none of this node's storages, by any of their names")


FILTERS: dict[str, Callable[..., Any]] = {
    "basename": lambda value: posixpath.splitext(file_name(value))[0],
    "dirname": lambda value: posixpath.dirname(_text(value).rstrip("/") or _text(value)),
    "ext": lambda value: posixpath.splitext(file_name(value))[1],
    "filename": file_name,
    "local_path": local_path,
    "path_on": path_on,
    "relative_to": relative_to,
    "safe_name": safe_name,
    "with_ext": with_extension,
}
