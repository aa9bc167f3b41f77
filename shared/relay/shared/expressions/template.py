"""A setting as written, compiled into something that renders quickly."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from relay.shared.expressions import json_text, scanning
from relay.shared.expressions.budget import BUDGET, Budget
from relay.shared.expressions.conversion import as_text, describe
from relay.shared.expressions.errors import ExpressionError, Unusable, shorten
from relay.shared.expressions.expression import Expression, compile_expression
from relay.shared.expressions.interpolation import Interpolation
from relay.shared.expressions.lookup import Key, Reference, Scope
from relay.shared.expressions.safe_paths import PathInterpolation
from relay.shared.expressions.safe_urls import UrlInterpolation
from relay.shared.expressions.truth import is_true

Renderer = Callable[[Scope], Any]
Location = tuple[Key, ...]

# Up to this many plain references cannot multiply a job's values into something huge.
_UNMETERED_REFERENCES = 16


class Mode(StrEnum):
    """How a setting takes `${…}`. In a list or mapping the mode applies to each text."""

    VALUE = "value"
    """Exactly one `${…}` keeps its value's type."""
    TEXT = "text"
    """The result is text. Numbers and booleans, written or referred to, are spelled out."""
    URL = "url"
    """Values are percent-encoded, except one that opens the URL, which can name the server."""
    PATH = "path"
    """A value cannot lead out of the folder written before it. Exactly one `${…}` may be a list of paths."""
    JSON = "json"
    """Structure, or JSON written as text. The result is structure."""
    RAW = "raw"
    """Never expanded."""
    CONDITION = "condition"
    """`${…}`, a bare expression or a boolean. The result is a boolean."""


@dataclass(frozen=True, slots=True)
class Template:
    render: Renderer
    """Takes the scope. The result shares parts with the scope and the template, so do not change it."""
    references: tuple[Reference, ...]
    constant: bool
    """It holds no expression, so `render({})` gives its one value."""


def compile_value(value: Any, mode: Mode = Mode.VALUE) -> Template:
    """Raises ExpressionError, of kind `configuration`, if the value is written wrongly."""
    if mode is Mode.RAW:
        return Template(_Fixed(value), (), constant=True)
    compiler = _Compiler()
    if mode is Mode.JSON and isinstance(value, str):
        value = json_text.to_structure(value)
    render = compiler.compile(value, mode, ())
    if compiler.computes or len(compiler.references) > _UNMETERED_REFERENCES:
        render = _metered(render, weigh_result=len(compiler.references) > _UNMETERED_REFERENCES)
    return Template(render, tuple(compiler.references), constant=isinstance(render, _Fixed))


@dataclass(frozen=True, slots=True)
class _Fixed:
    value: Any

    def __call__(self, scope: Scope) -> Any:
        return self.value


def _metered(render: Renderer, weigh_result: bool) -> Renderer:
    def run(scope: Scope) -> Any:
        token = BUDGET.set(Budget())
        try:
            result = render(scope)
            return Budget().charge(result) if weigh_result else result
        except Unusable as error:
            raise ExpressionError("invalid_request", f"The setting cannot be used: {error}.") from error
        finally:
            BUDGET.reset(token)

    return run


class _Compiler:
    def __init__(self) -> None:
        self.references: list[Reference] = []
        self.computes = False

    def compile(self, value: Any, mode: Mode, location: Location) -> Renderer:
        try:
            if mode is Mode.CONDITION:
                return self._condition(value, location)
            if isinstance(value, str):
                return self._text(*scanning.split(value), mode, location)
            if isinstance(value, json_text.Quoted):
                return self._text(value.fixed, value.sources, Mode.TEXT, location)
        except ExpressionError as error:
            error.location = location
            raise
        if isinstance(value, Mapping):
            return self._mapping(value, mode, location)
        if isinstance(value, list | tuple):
            items = [self.compile(item, mode, (*location, index)) for index, item in enumerate(value)]
            return _folded(lambda scope: [item(scope) for item in items], items)
        if mode in (Mode.TEXT, Mode.URL, Mode.PATH) and isinstance(value, int | float):
            return _Fixed(as_text(value))
        return _Fixed(value)

    def _mapping(self, value: Mapping[Any, Any], mode: Mode, location: Location) -> Renderer:
        keys = [self.compile(key, Mode.TEXT, (*location, str(key))) for key in value]
        items = [self.compile(item, mode, (*location, str(key))) for key, item in value.items()]
        pairs = list(zip(keys, items, strict=True))

        def render(scope: Scope) -> dict[str, Any]:
            result = {key(scope): item(scope) for key, item in pairs}
            if len(result) < len(pairs):
                raise ExpressionError("invalid_request", "Two keys of one mapping came out the same.")
            return result

        return _folded(render, keys + items)

    def _text(self, fixed: list[str], sources: list[str], mode: Mode, location: Location) -> Renderer:
        if not sources:
            return _Fixed(fixed[0])
        expressions = [self._expression(source, location) for source in sources]
        if mode is Mode.URL:
            return UrlInterpolation(fixed, expressions).render
        if mode is Mode.PATH:
            return PathInterpolation(fixed, expressions).render
        if fixed == ["", ""]:
            return expressions[0].text if mode is Mode.TEXT else expressions[0].value
        return Interpolation(fixed, expressions).render

    def _condition(self, value: Any, location: Location) -> Renderer:
        if isinstance(value, bool):
            return _Fixed(value)
        if not isinstance(value, str):
            message = f"A condition is an expression, true or false, not {describe(value)}."
            raise ExpressionError("configuration", message)
        fixed, sources = scanning.split(value.strip())
        if fixed == ["", ""]:
            source = sources[0]
        elif sources and any(re.search("['\"]", re.sub(scanning.QUOTED, "", part)) for part in fixed):
            message = f"The condition {shorten(value)} has a reference inside quotes."
            raise ExpressionError("configuration", message, f"Write {sources[0]} without quotes or ${{}}.")
        else:
            # `${a} > 1` is read as `(a) > 1`: the value is never pasted in as code.
            source = fixed[0] + "".join(
                f"({part}){after}" for part, after in zip(sources, fixed[1:], strict=True)
            )
        expression = self._expression(source, location, is_condition=True)
        return lambda scope: is_true(expression.value(scope))

    def _expression(self, source: str, location: Location, is_condition: bool = False) -> Expression:
        expression = compile_expression(source, is_condition)
        self.computes |= not expression.plain
        self.references += (replace(reference, location=location) for reference in expression.references)
        return expression


def _folded(render: Renderer, parts: list[Renderer]) -> Renderer:
    return _Fixed(render({})) if all(isinstance(part, _Fixed) for part in parts) else render
