"""Arithmetic that measures its result before it builds it."""

import operator
from collections.abc import Callable
from typing import Any

from relay.shared.expressions.budget import BUDGET
from relay.shared.expressions.conversion import as_number, describe
from relay.shared.expressions.errors import Unusable
from relay.shared.expressions.filters.numbers import MAX_DIGITS
from relay.shared.expressions.filters.text import format_text
from relay.shared.expressions.gaps import TRACE


def _expect_bits(bits: int) -> None:
    if bits * 3 > MAX_DIGITS * 10:
        raise Unusable(f"it would calculate with a number of more than {MAX_DIGITS:,} digits")


def _bits(number: int | float) -> int:
    return number.bit_length() if isinstance(number, int) else 0


def _on_numbers(calculate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def run(left: Any, right: Any) -> Any:
        _expect_bits(_bits(as_number(left)) + _bits(as_number(right)))
        return calculate(left, right)

    return run


def _add(left: Any, right: Any) -> Any:
    if describe(left) != describe(right) or not isinstance(left, str | list | int | float):
        raise Unusable(
            f"{describe(left)} and {describe(right)} cannot be added",
            "Join text with ~, or convert it with | int or | float.",
        )
    if isinstance(left, str) and (trace := TRACE.get()):
        trace.joined([left, right])
    return left + right


def _multiply(left: Any, right: Any) -> Any:
    for repeated, times in ((left, right), (right, left)):
        if isinstance(repeated, str | list) and isinstance(times, int):
            budget = BUDGET.get()
            budget.expect(budget.size_of(repeated) * times)
            return repeated * times
    return _on_numbers(operator.mul)(left, right)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(as_number(exponent), int) and abs(as_number(base)) > 1:
        _expect_bits(_bits(base) * exponent)
    result = _on_numbers(operator.pow)(base, exponent)
    if isinstance(result, complex):
        raise Unusable("a negative number has no such root")
    return result


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str) and "%" in left:
        arguments = [left, *(right if isinstance(right, list) else [right])]
        text = format_text(*arguments)
        if trace := TRACE.get():
            trace.filtered(arguments, text)
        return text
    return _on_numbers(operator.mod)(left, right)


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": lambda left, right: as_number(left) - as_number(right),
    "*": _multiply,
    "/": _on_numbers(operator.truediv),
    "//": _on_numbers(operator.floordiv),
    "%": _remainder,
    "**": _power,
}
