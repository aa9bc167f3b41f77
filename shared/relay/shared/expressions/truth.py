"""What counts as true. Query strings, spreadsheets and XML have only text, so they say `false` or `no`."""

from collections.abc import Callable
from typing import Any

WORDS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0", ""), False
)


def as_flag(value: Any) -> Any:
    """The boolean that a text spells, or else the value itself."""
    return WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value


def is_true(value: Any) -> bool:
    return bool(as_flag(value))


def is_flag(value: Any) -> bool:
    return isinstance(as_flag(value), bool)


def equal(value: Any, other: Any) -> bool:
    """Beside a boolean, a text stands for the boolean that it spells."""
    if isinstance(value, bool) or isinstance(other, bool):
        value, other = as_flag(value), as_flag(other)
    return bool(value == other)


def either(left: Any, right: Callable[[], Any]) -> Any:
    """`or`, where the result is a value. In `language or 'en'`, `no` is Norwegian and stays."""
    if not left:
        return right()
    if is_true(left):
        return left
    other = right()
    # In `take or '1'`, both are numbers.
    is_logic = is_flag(other) and not (isinstance(other, str) and other.strip() in ("", "0", "1"))
    return other if is_logic else left


def both(left: Any, right: Callable[[], Any]) -> Any:
    """`and`, where the result is a value. In `take and take ~ '.wav'`, `0` is a take like any other."""
    if not left:
        return left
    other = right()
    return left if not is_true(left) and is_flag(other) else other
