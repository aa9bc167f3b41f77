"""Regular expressions, through the `regex` library because its searches can be given a time limit."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from jinja2 import StrictUndefined

from relay.shared import heavy
from relay.shared.expressions.budget import BUDGET, too_slow
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable, shorten

if TYPE_CHECKING:
    import regex

T = TypeVar("T")
_MAX_LENGTH = 2000
_MAX_UNROLLED = 100_000
_LONGEST_ON_LOOP, _MOST_UNROLLED_ON_LOOP = 200, 5000
# A search that had less of its time than this gets a longer timeout, up to this many times its budget.
_FAIR_SHARE, _MOST_STRETCH = 0.6, 8
_REPEAT = re.compile(r"([\w\].])?(?:\{([\d\s]+)|\+)")


def compile_pattern(pattern: Any, ignore_case: bool = False) -> "regex.Pattern[str]":
    return _compiled(as_text(pattern), bool(ignore_case))


@lru_cache(maxsize=64)
def _compiled(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    if len(pattern) > _MAX_LENGTH:
        raise Unusable(f"a regular expression has at most {_MAX_LENGTH:,} characters")
    if (unrolled := _unrolled_size(pattern)) > _MAX_UNROLLED:
        raise Unusable(f"a regular expression's repeats may stand for at most {_MAX_UNROLLED:,} characters")
    if len(pattern) > _LONGEST_ON_LOOP or unrolled > _MOST_UNROLLED_ON_LOOP:
        heavy.leave_loop()
    # Its tables take 2 MiB, which a node with no regular expression can save.
    with heavy.uncounted():
        import regex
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


def _in_time(search: Callable[..., T]) -> T:
    """Calls `search` with the library's `timeout` and `concurrent`, so that it keeps to the budget.

    The library's clock counts the processor time of all threads. A search that was stopped because others
    were busy is run again with more time.
    """
    budget = BUDGET.get()
    mark = _, seconds = budget.mark()
    try:
        if brief := heavy.checkpoint():
            with suppress(TimeoutError):
                return search(timeout=min(brief, seconds), concurrent=False)
            heavy.leave_loop()
        timeout = seconds
        while timeout:
            began = time.thread_time()
            with suppress(TimeoutError):
                return search(timeout=timeout, concurrent=True)
            had = max((time.thread_time() - began) / seconds, 1 / _MOST_STRETCH)
            budget.rewind(mark)
            longest = seconds * _MOST_STRETCH
            timeout = min(timeout / had, longest) if had < _FAIR_SHARE and timeout < longest else 0
    except MemoryError:
        pass
    raise too_slow()


def _first(value: Any, pattern: Any, ignore_case: bool) -> "regex.Match[str] | None":
    return _in_time(partial(compile_pattern(pattern, ignore_case).search, as_text(value)))


def matches(value: Any, pattern: Any, ignore_case: bool = False) -> bool:
    return _first(value, pattern, ignore_case) is not None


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
    if (match := _first(value, pattern, ignore_case)) is None:
        return StrictUndefined(f"nothing in {shorten(as_text(value), 60)!r} matches")
    return _found(match, group)


def find_all(
    value: Any, pattern: Any, group: int | str | None = None, ignore_case: bool = False
) -> Iterator[Any]:
    budget, compiled, text = BUDGET.get(), compile_pattern(pattern, ignore_case), as_text(value)

    def collect(**limits: Any) -> list[Any]:
        found, size = [], 0
        for match in compiled.finditer(text, **limits):
            found.append(_found(match, group))
            budget.expect(size := size + budget.size_of(found[-1]))
        return found

    return iter(_in_time(collect))


def substitute(
    value: Any, pattern: Any, replacement: Any = "", count: int = 0, ignore_case: bool = False
) -> str:
    import regex

    budget, template = BUDGET.get(), as_text(replacement)

    def expand(match: "regex.Match[str]") -> str:
        budget.expect(template.count("\\") * _longest_group(match))
        return budget.charge(match.expand(template))

    try:
        return _in_time(partial(compile_pattern(pattern, ignore_case).sub, expand, as_text(value), count))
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
