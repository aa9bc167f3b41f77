"""Regular expressions, through the `regex` library because its searches can be given a time limit."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import regex
from jinja2 import StrictUndefined

from relay.shared.expressions.budget import BUDGET, too_slow
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable, shorten

_MAX_LENGTH = 2000
_MAX_UNROLLED = 100_000
_REPEAT = re.compile(r"([\w\].])?(?:\{([\d\s]+)|\+)")


def compile_pattern(pattern: Any, ignore_case: bool = False) -> "regex.Pattern[str]":
    return _compiled(as_text(pattern), bool(ignore_case))


@lru_cache(maxsize=64)
def _compiled(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    if len(pattern) > _MAX_LENGTH or _unrolled_size(pattern) > _MAX_UNROLLED:
        raise Unusable("the regular expression is too long, or repeats too much")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise Unusable(f"{shorten(pattern, 60)!r} is not a regular expression ({error})") from error


def _unrolled_size(pattern: str) -> int:
    """An upper bound. The library writes out a repeat's minimum when it compiles, with no time limit."""
    single, groups = [1], [1]
    for atom, digits in _REPEAT.findall(pattern):
        (single if atom else groups).append(int("".join(digits.split()) or 1) + 1)
    return (len(pattern) + sum(single)) * math.prod(groups)


@contextmanager
def _time_limit() -> Iterator[float]:
    try:
        yield BUDGET.get().seconds_left()
    except (TimeoutError, MemoryError):
        raise too_slow() from None


def matches(value: Any, pattern: Any, ignore_case: bool = False) -> bool:
    with _time_limit() as seconds:
        return compile_pattern(pattern, ignore_case).search(as_text(value), timeout=seconds) is not None


def _found(match: "regex.Match[str]", group: int | str | None) -> Any:
    if group is not None:
        return match.group(group)
    BUDGET.get().expect(match.re.groups * _longest_group(match))
    if match.re.groupindex:
        return match.groupdict()
    return list(match.groups()) if match.re.groups > 1 else match.group(match.re.groups)


def _longest_group(match: "regex.Match[str]") -> int:
    return max(end - start for start, end in match.regs)


def search(value: Any, pattern: Any, group: int | str | None = None, ignore_case: bool = False) -> Any:
    """The match, its one group, a list of several or an object of named ones. No match is a missing value."""
    with _time_limit() as seconds:
        match = compile_pattern(pattern, ignore_case).search(as_text(value), timeout=seconds)
    if match is None:
        return StrictUndefined(f"nothing in {shorten(as_text(value), 60)!r} matches")
    return _found(match, group)


def find_all(
    value: Any, pattern: Any, group: int | str | None = None, ignore_case: bool = False
) -> Iterator[Any]:
    with _time_limit() as seconds:
        for match in compile_pattern(pattern, ignore_case).finditer(as_text(value), timeout=seconds):
            yield _found(match, group)


def substitute(
    value: Any, pattern: Any, replacement: Any = "", count: int = 0, ignore_case: bool = False
) -> str:
    budget, template = BUDGET.get(), as_text(replacement)

    def expand(match: "regex.Match[str]") -> str:
        budget.expect(template.count("\\") * _longest_group(match))
        return budget.charge(match.expand(template))

    try:
        with _time_limit() as seconds:
            return compile_pattern(pattern, ignore_case).sub(expand, as_text(value), count, timeout=seconds)
    except (regex.error, IndexError) as error:
        raise Unusable(f"the replacement does not fit the regular expression ({error})") from error


FILTERS: dict[str, Callable[..., Any]] = {
    "regex_escape": lambda value: re.escape(as_text(value)),
    "regex_findall": find_all,
    "regex_match": matches,
    "regex_replace": substitute,
    "regex_search": search,
}

PATTERN_USERS = frozenset({"matching", "regex_findall", "regex_match", "regex_replace", "regex_search"})
"""Filters and tests whose first argument is a regular expression."""
