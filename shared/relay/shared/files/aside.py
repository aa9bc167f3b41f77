"""The names that a file gets beside its own: aside during the last look at its copies, or numbered."""

import os
import re

_ASIDE = re.compile(r".*\.[0-9a-f]{12}\.relay-aside", re.DOTALL)
# In bytes.
_LONGEST_NAME = 255


def is_aside(name: str) -> bool:
    """Such a file may be the last copy. It starts no job, is not listed, and no clean-up removes it."""
    return name.endswith(".relay-aside") and _ASIDE.fullmatch(name) is not None


def aside_name(name: str, mark: str) -> str:
    """`mark` is twelve hexadecimal digits that no other file of the folder gets."""
    return _fitted(name.lstrip(".") or "file", f".{mark}.relay-aside")


def numbered(path: str, number: int, is_folder: bool = False) -> str:
    """As in `a (2).mov`."""
    folder, name = os.path.split(path)
    stem, extension = (name, "") if is_folder else os.path.splitext(name)
    return os.path.join(folder, _fitted(stem, f" ({number}){extension}"))


def _fitted(start: str, ending: str) -> str:
    while start and len(os.fsencode(start + ending)) > _LONGEST_NAME:
        start = start[:-1]
    return start + ending
