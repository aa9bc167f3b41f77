"""Filters on lists and objects."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

from jinja2 import Environment, Undefined, pass_context, pass_environment
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.filters import ignore_case, make_attrgetter, make_multi_attrgetter
from jinja2.runtime import Context

from relay.shared.expressions.budget import BUDGET, ITEM_SIZE
from relay.shared.expressions.conversion import as_number, as_text, describe
from relay.shared.expressions.errors import Unusable
from relay.shared.expressions.gaps import TRACE
from relay.shared.expressions.truth import is_flag, is_true

_SORTED_AT_ONCE = 20_000


def present(value: Any) -> Any:
    """The value itself, unless it is Jinja's stand-in for a missing one."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise Unusable(f"the value is {describe(value)}, and a list is needed here")
    return list(value)


def _as_object(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise Unusable(f"the value is {describe(value)}, and an object is needed here")
    return value


def _picked(environment: Environment, value: Any, attribute: str | int | None) -> list[Any]:
    items = _as_list(value)
    return items if attribute is None else list(map(make_attrgetter(environment, attribute, present), items))


@pass_environment
def join(environment: Environment, value: Any, d: Any = "", attribute: str | int | None = None) -> str:
    texts = [as_text(item) for item in _picked(environment, value, attribute)]
    BUDGET.get().expect(len(texts) * len(as_text(d)))
    if trace := TRACE.get():
        trace.joined(texts, as_text(d))
    return as_text(d).join(texts)


@pass_environment
def total(environment: Environment, value: Any, attribute: str | int | None = None, start: Any = 0) -> Any:
    return sum(map(as_number, _picked(environment, value, attribute)), as_number(start))


def _sorted(items: list[Any], key: Callable[[Any], Any], reverse: bool = False) -> list[Any]:
    """Merges sorted runs, since one sort of a long list would keep the interpreter's lock for seconds."""
    if len(items) <= _SORTED_AT_ONCE:
        return sorted(items, key=key, reverse=reverse)
    budget, keys, runs = BUDGET.get(), list[Any](), []
    for start in range(0, len(items), _SORTED_AT_ONCE):
        budget.seconds_left()
        keys += map(key, items[start : start + _SORTED_AT_ONCE])
        runs.append(sorted(range(start, len(keys)), key=keys.__getitem__, reverse=reverse))
    merged = []
    for index in heapq.merge(*runs, key=keys.__getitem__, reverse=reverse):
        merged.append(items[index])
        if len(merged) % _SORTED_AT_ONCE == 0:
            budget.seconds_left()
    return merged


@pass_environment
def sort(
    environment: Environment,
    value: Any,
    reverse: bool = False,
    case_sensitive: bool = False,
    attribute: str | int | None = None,
) -> list[Any]:
    key = make_multi_attrgetter(environment, attribute, None if case_sensitive else ignore_case)
    return _sorted(_as_list(value), key, reverse)


@pass_environment
def group_by(environment: Environment, value: Any, attribute: str | int, default: Any = None) -> list[Any]:
    """Ignores letter case, and names each group as its first item spells it."""
    key = make_attrgetter(environment, attribute, ignore_case, default)
    name = make_attrgetter(environment, attribute, default=default)
    groups = (list(items) for _, items in groupby(_sorted(_as_list(value), key), key))
    return [{"grouper": present(name(items[0])), "list": items} for items in groups]


def sort_object(
    value: Any, case_sensitive: bool = False, by: Any = "key", reverse: bool = False
) -> Iterator[Any]:
    if by not in ("key", "value"):
        raise Unusable("an object is sorted by 'key' or by 'value'")
    part = int(by == "value")
    pairs = list(_as_object(value).items())
    return iter(
        _sorted(pairs, lambda pair: pair[part] if case_sensitive else ignore_case(pair[part]), reverse)
    )


def batch(value: Any, size: int) -> list[list[Any]]:
    if size < 1:
        raise Unusable("a batch holds at least one item")
    items = _as_list(value)
    return [items[start : start + size] for start in range(0, len(items), size)]


def flatten(value: Any) -> list[Any]:
    """One level."""
    return [inner for item in _as_list(value) for inner in (item if isinstance(item, list) else [item])]


def _selecting(name: str, keeps: bool) -> Callable[..., Iterator[Any]]:
    """`select` or `reject`. With no test, `no` and `0` are false among other flags, and data among data."""
    jinjas: Callable[..., Iterator[Any]] = JINJA_FILTERS[name]

    @pass_context
    def run(context: Context, value: Any, *test: Any, **named: Any) -> Iterator[Any]:
        if test or not isinstance(value, list) or not all(each is None or is_flag(each) for each in value):
            return jinjas(context, value, *test, **named)
        return (each for each in value if is_true(each) == keeps)

    return run


def _selecting_by(name: str, keeps: bool) -> Callable[..., Iterator[Any]]:
    """`selectattr` or `rejectattr`. With no test, the attribute is a condition."""
    jinjas: Callable[..., Iterator[Any]] = JINJA_FILTERS[name]

    @pass_context
    def run(context: Context, value: Any, attribute: Any, *test: Any, **named: Any) -> Iterator[Any]:
        if test:
            return jinjas(context, value, attribute, *test, **named)
        pick = make_attrgetter(context.environment, attribute)
        return (each for each in value or () if is_true(pick(each)) == keeps)

    return run


def to_list(value: Any) -> list[Any]:
    BUDGET.get().expect(len(value) * ITEM_SIZE)
    return list(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "batch": batch,
    "combine": lambda value, other: {**_as_object(value), **_as_object(other)},
    "dictsort": sort_object,
    "flatten": flatten,
    "groupby": group_by,
    "join": join,
    "keys": lambda value: list(_as_object(value)),
    "list": to_list,
    "reject": _selecting("reject", keeps=False),
    "rejectattr": _selecting_by("rejectattr", keeps=False),
    "select": _selecting("select", keeps=True),
    "selectattr": _selecting_by("selectattr", keeps=True),
    "sort": sort,
    "sum": total,
    "values": lambda value: list(_as_object(value).values()),
}
