"""Paths into a job's values. Only keys and positions are followed, never Python attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from relay.shared.expressions.errors import ExpressionError, shorten

Key = str | int
Scope = Mapping[str, Any]

ABSENT: Final[Any] = object()


@dataclass(frozen=True, slots=True)
class Reference:
    """A path that a value reads, as far as it is known without running anything."""

    path: tuple[Key, ...]
    guarded: bool = False
    """It may be missing: `default` or `is defined` covers it."""
    location: tuple[Key, ...] = ()
    """Where its text is in the list or mapping that was compiled."""
    compared_with: tuple[str, ...] = ()
    """Fixed texts that it is tested against with `==`, `!=` or `in`."""
    only_decides: bool = False
    """It chooses between other values and is no part of the result."""

    def __str__(self) -> str:
        return spell_path(self.path)


def spell_path(path: Sequence[Any]) -> str:
    """A path as an author would write it: `steps.read.fields['shot.type'].0`."""
    spelled = ""
    for key in path:
        if (isinstance(key, str) and key.isidentifier()) or (type(key) is int and key >= 0):
            spelled += f".{key}" if spelled else str(key)
        else:
            spelled += f"[{shorten(repr(key))}]"
    return spelled


def child(value: Any, key: Any) -> Any:
    if type(value) is dict or isinstance(value, Mapping):
        if isinstance(key, str):
            return value.get(key, ABSENT)
        # JSON keys are always text, so `codes.404` means the key "404".
        return value.get(str(key), ABSENT) if type(key) is int else ABSENT
    if isinstance(value, list | tuple | str) and type(key) is int and -len(value) <= key < len(value):
        return value[key]
    return ABSENT


def find(scope: Scope, path: Sequence[Any]) -> Any:
    """The value at `path`, or ABSENT. A field that a webhook's body lacks may come from its query string."""
    value = descend(scope, path)
    if value is ABSENT and len(path) > 2 and path[0] == "trigger" and path[1] == "payload":
        in_body = descend(scope, path[:3]) is not ABSENT
        return ABSENT if in_body else descend(scope, ("trigger", "query", *path[2:]))
    return value


def descend(value: Any, path: Sequence[Any]) -> Any:
    for key in path:
        value = child(value, key)
        if value is ABSENT:
            break
    return value


def require(scope: Scope, path: Sequence[Any]) -> Any:
    value = find(scope, path)
    if value is ABSENT:
        raise _missing(scope, path)
    return value


def _missing(scope: Scope, path: Sequence[Any]) -> ExpressionError:
    from difflib import get_close_matches

    known = next(size for size in reversed(range(len(path))) if find(scope, path[:size]) is not ABSENT)
    parent, key = find(scope, path[:known]), path[known]
    fix = "If it is optional, add | default(…)."
    if isinstance(parent, Mapping) and isinstance(key, str) and len(parent) <= 1000:
        for match in get_close_matches(key[:100], [str(name) for name in parent], n=1, cutoff=0.75):
            fix = f"Did you mean {spell_path([*path[:known], match, *path[known + 1 :]])}?"
    return ExpressionError("missing_value", f"There is no value for {spell_path(path)}.", fix)
