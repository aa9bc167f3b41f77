"""File patterns, as watch folders and file.list take them."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable


class Globs:
    """Globs in any letter case. One with a slash is tried on the path, any other on the name."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._globs = [_composed(glob).strip("/") for glob in globs]
        self._names = _compile(glob for glob in self._globs if "/" not in glob)
        path_globs = [glob for glob in self._globs if "/" in glob]
        # As in other tools, "**/" also stands for no folder at all.
        self._paths = _compile([*path_globs, *(glob.replace("**/", "") for glob in path_globs)])

    def match(self, path: str) -> bool:
        path = _composed(path)
        return bool(self._names.match(path.rpartition("/")[2]) or self._paths.match(path))

    def first_match(self, path: str) -> str | None:
        return next((glob for glob in self._globs if Globs([glob]).match(path)), None)


def _composed(text: str) -> str:
    # macOS writes accents as separate characters; people type them composed.
    return unicodedata.normalize("NFC", text)


def _compile(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)
