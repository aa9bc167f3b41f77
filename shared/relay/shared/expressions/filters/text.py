"""Filters on text. Numbers and booleans count as text; lists, objects and null do not."""

import html
import re
from collections.abc import Callable
from typing import Any

from jinja2.filters import do_title

from relay.shared.expressions.budget import BUDGET, ITEM_SIZE
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable

_PLACEHOLDER = re.compile(r"%[-+ #0]*+(\d*+)(?:\.(\d*+))?(.?)", re.DOTALL)


def format_text(template: Any, *values: Any) -> str:
    """printf-style: `'%03d' | format(7)`."""
    template = as_text(template)
    budget = BUDGET.get()
    budget.expect(template.count("%") * ITEM_SIZE * 16)
    placeholders = _PLACEHOLDER.findall(template)
    if any(kind not in "sdifFeEgGxXo%" for _, _, kind in placeholders):
        raise Unusable("a format takes %s, %d, %f, %e, %g, %x and %o, with a width and a precision")
    budget.expect(sum(int(digits[:12] or 0) for *sizes, _ in placeholders for digits in sizes))
    arguments = tuple(value if type(value) in (int, float) else as_text(value) for value in values)
    budget.size_of(arguments)
    return str(template % arguments)


def replace(value: Any, old: Any, new: Any, count: int = -1) -> str:
    value, old, new = as_text(value), as_text(old), as_text(new)
    BUDGET.get().expect(value.count(old) * len(new))
    return str(value.replace(old, new, count))


def split(value: Any, separator: str | None = None, limit: int = -1) -> list[str]:
    text = as_text(value)
    BUDGET.get().expect(ITEM_SIZE * (text.count(separator) if separator else len(text) // 4))
    return text.split(separator, limit)


def lines(value: Any) -> list[str]:
    text = as_text(value).replace("\r\n", "\n").removesuffix("\n")
    return split(text, "\n") if text else []


def trim(value: Any, chars: str | None = None) -> str:
    return as_text(value).strip(chars and "".join(set(chars)))


def truncate(value: Any, length: int = 255, killwords: bool = False, end: str = "...") -> str:
    """Never longer than `length`, where Jinja's allows five characters more."""
    text = as_text(value)
    if len(text) <= length:
        return text
    if length < len(end):
        raise Unusable(f"{length} characters leave no room for the ending {end!r}")
    kept = text[: length - len(end)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


def zfill(value: Any, width: int) -> str:
    BUDGET.get().expect(width)
    return as_text(value).zfill(width)


def center(value: Any, width: int = 80) -> str:
    BUDGET.get().expect(width)
    return as_text(value).center(width)


def indent(value: Any, width: int = 4, first: bool = False) -> str:
    BUDGET.get().expect(width)
    return (" " * width if first else "") + replace(value, "\n", "\n" + " " * width)


def _choices(value: Any) -> tuple[str, ...]:
    return tuple(map(as_text, value if isinstance(value, list) else [value]))


def starts_with(value: Any, start: Any) -> bool:
    return as_text(value).startswith(_choices(start))


def ends_with(value: Any, end: Any) -> bool:
    return as_text(value).endswith(_choices(end))


def _on_text(function: Callable[[str], Any], cost: int = 1) -> Callable[[Any], Any]:
    """`cost` is the most that the function builds for each character that it reads."""

    def run(value: Any) -> Any:
        text = as_text(value)
        BUDGET.get().expect(len(text) * cost)
        return function(text)

    return run


FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize": _on_text(str.capitalize),
    "center": center,
    "e": _on_text(html.escape, cost=6),
    "endswith": ends_with,
    "escape": _on_text(html.escape, cost=6),
    "format": format_text,
    "indent": indent,
    "lines": lines,
    "lower": _on_text(str.lower),
    "replace": replace,
    "split": split,
    "startswith": starts_with,
    "string": as_text,
    "title": _on_text(do_title, cost=64),
    "trim": trim,
    "truncate": truncate,
    "upper": _on_text(str.upper),
    "wordcount": lambda value: len(split(value)),
    "zfill": zfill,
}
