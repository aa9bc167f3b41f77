"""Which values may stand as text, and how they read."""

from collections.abc import Mapping
from typing import Any

from relay.shared.expressions.errors import Unusable


def describe(value: Any) -> str:
    """A value's type in the words of JSON."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    return "an object" if isinstance(value, Mapping) else "a list"


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    fix = "Pick a nested value, or add | tojson."
    if value is None:
        fix = "Give it a stand-in with | default('…', true), pick a nested value, or add | tojson."
    raise Unusable(f"the value is {describe(value)}, and text is needed here", fix)


def as_number(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        fix = "Convert text with | int or | float." if isinstance(value, str) else ""
        raise Unusable(f"the value is {describe(value)}, and a number is needed here", fix)
    return value
