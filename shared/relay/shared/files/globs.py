"""File patterns, as watch folders and file.list take them."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

MOST_ALTERNATIVES = 1000
"""How many globs the braces in one list may stand for."""
LONGEST_GLOB = 1024


class Globs:
    """Globs in any letter case. One with a slash inside is tried on the path, any other on the name.

    Paths are given below `root`, and a glob may begin with it.
    """

    def __init__(self, globs: Iterable[str], root: str = "") -> None:
        self._globs, self._root = tuple(globs), root

    @cached_property
    def _compiled(self) -> tuple[re.Pattern[str] | None, re.Pattern[str] | None]:
        return _compile(self._globs, self._root)

    def match(self, path: str) -> bool:
        names, paths = self._compiled
        path = _composed(path)
        return bool((names and names.match(path.rpartition("/")[2])) or (paths and paths.match(path)))

    def first_match(self, path: str) -> str | None:
        return next((glob for glob in self._globs if Globs([glob], self._root).match(path)), None)


def check_globs(globs: list[str]) -> list[str]:
    """Validates a setting: raises ValueError if a glob is too long, or its braces stand for too many."""
    if any(len(glob) > LONGEST_GLOB for glob in globs):
        raise ValueError(f"a glob has at most {LONGEST_GLOB:,} characters")
    _expanded(globs)
    return globs


def _composed(text: str) -> str:
    # macOS writes accents as separate characters; people type them composed.
    return unicodedata.normalize("NFC", text)


def _expanded(globs: Iterable[str]) -> list[str]:
    """Each glob as written, since a name may have braces too, and all that its braces stand for."""
    written = list(globs)
    alternatives: list[str] = []
    for glob in (each for each in written if "{" in each):
        import bracex

        try:
            alternatives += bracex.expand(glob, keep_escapes=True, limit=MOST_ALTERNATIVES)
            if len(alternatives) > MOST_ALTERNATIVES:
                raise bracex.ExpansionLimitException
        except (bracex.ExpansionLimitException, RecursionError):
            raise ValueError(
                f"the braces stand for more than {MOST_ALTERNATIVES:,} globs; use * or [0-9] instead"
            ) from None
    return written + alternatives


def _readings(globs: Iterable[str], root: str) -> Iterator[tuple[str, bool]]:
    """Globs with no braces, each with whether it is for the path and not the name alone."""
    top = _composed(root).rstrip("/") + "/"
    for glob in _expanded(map(_composed, globs)):
        if root and top != "/" and glob[: len(top)].lower() == top.lower():
            glob = "./" + glob[len(top) :]
        parts = [part for part in glob.split("/") if part]
        if cleaned := "/".join(part for part in parts if part != "."):
            yield cleaned, len(parts) > 1
            # Whoever writes `Show [final]` means the folder of that name.
            yield re.sub(r"[\[\\]", r"\\\g<0>", cleaned), len(parts) > 1


@lru_cache(maxsize=128)
def _compile(globs: tuple[str, ...], root: str) -> tuple[re.Pattern[str] | None, re.Pattern[str] | None]:
    """One expression for names and one for paths, which scans faster than a list of them."""
    readings = dict.fromkeys(_readings(globs, root))
    return (
        _any_of([_translated(glob) for glob, is_path in readings if not is_path]),
        _any_of([_translated(glob, is_path) for glob, is_path in readings if is_path]),
    )


def _translated(glob: str, is_path: bool = False) -> str:
    if not is_path and "[" not in glob and "\\" not in glob:
        # Most globs are such as *.mov. Python's own expression means the same, and is three times as quick.
        return fnmatch.translate(glob)
    from wcmatch import glob as library

    (expression,), _ = library.translate(glob, flags=library.GLOBSTAR | library.DOTGLOB | library.FORCEUNIX)
    return str(expression)


def _any_of(expressions: list[str]) -> re.Pattern[str] | None:
    return re.compile("|".join(expressions), re.IGNORECASE) if expressions else None
