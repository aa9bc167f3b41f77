"""Filters on numbers. Text that is no number is an error, where Jinja would give 0."""

import math
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from jinja2.filters import do_filesizeformat, do_round

from relay.shared.expressions.conversion import as_number, describe
from relay.shared.expressions.errors import Unusable, shorten
from relay.shared.expressions.lookup import ABSENT
from relay.shared.expressions.truth import as_flag

MAX_DIGITS = 10_000
"""Longer whole numbers pass through, add and compare; anything more takes quadratic time."""


def _fall_back(value: Any, default: Any, wanted: str) -> Any:
    if default is ABSENT:
        shown = repr(shorten(value, 40)) if isinstance(value, str) else describe(value)
        raise Unusable(f"{shown} is not {wanted}", "Give the filter a default if that can happen.")
    return default


def to_int(value: Any, default: Any = ABSENT, base: int = 10) -> Any:
    if isinstance(value, int | float):
        return int(value)
    if isinstance(value, str) and len(value) > MAX_DIGITS and default is ABSENT:
        raise Unusable(f"a whole number is read from text of at most {MAX_DIGITS:,} digits")
    if isinstance(value, str) and len(value) <= MAX_DIGITS:
        try:
            if base != 10:
                return int(value, base)
            number = Decimal(value)
            if number.adjusted() < MAX_DIGITS:
                return int(number)
        except (InvalidOperation, OverflowError, ValueError):
            pass
    return _fall_back(value, default, "a whole number")


def to_float(value: Any, default: Any = ABSENT) -> Any:
    try:
        number = float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.nan
    return number if math.isfinite(number) else _fall_back(value, default, "a number")


def to_bool(value: Any, default: Any = ABSENT) -> Any:
    flag = as_flag(value)
    return _fall_back(value, default, "true or false") if isinstance(flag, str) else bool(flag)


def rounded(value: Any, precision: int = 0, method: Any = "common") -> float:
    if abs(precision) > 100:
        raise Unusable("a number is rounded to at most 100 places")
    return do_round(as_number(value), precision, method)


def file_size(value: Any, binary: bool = False) -> str:
    return do_filesizeformat(to_float(value), binary)


def divisible_by(value: Any, divisor: Any) -> bool:
    if abs(as_number(divisor)) >= 2**64:
        raise Unusable("the divisor is too large")
    return as_number(value) % as_number(divisor) == 0


FILTERS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(as_number(value)),
    "bool": to_bool,
    "filesizeformat": file_size,
    "float": to_float,
    "int": to_int,
    "round": rounded,
}

TESTS: dict[str, Callable[..., Any]] = {
    "divisibleby": divisible_by,
    "even": lambda value: as_number(value) % 2 == 0,
    "odd": lambda value: as_number(value) % 2 == 1,
}
