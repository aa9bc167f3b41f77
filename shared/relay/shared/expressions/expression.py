"""One expression. A plain path, which most are, is followed without Jinja."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import ExpressionError, Unusable, spell_expression
from relay.shared.expressions.gaps import TRACE
from relay.shared.expressions.lookup import Key, Reference, Scope, require

_PLAIN_PATH = re.compile(r"[a-z][a-z_]*(?:\.(?:[A-Za-z_]\w*|0|[1-9]\d{0,8}))+", re.ASCII)
_KEYWORDS = frozenset({"true", "false", "none", "null", "not"})


class Expression:
    __slots__ = ("_run", "last_filter", "plain", "references", "source")

    def __init__(self, source: str, is_condition: bool = False) -> None:
        self.source = source
        self.plain = bool(_PLAIN_PATH.fullmatch(source)) and source.partition(".")[0] not in _KEYWORDS
        self.last_filter: str | None = None
        self.references: tuple[Reference, ...]
        self._run: Callable[[Scope], Any]
        if self.plain:
            path: tuple[Key, ...] = tuple(int(key) if key.isdigit() else key for key in source.split("."))
            self.references = (Reference(path),)
            self._run = lambda scope: require(scope, path)
        else:
            from relay.shared.expressions.sandbox import Program

            program = Program(source, is_condition)
            self.references, self.last_filter, self._run = (
                program.references,
                program.last_filter,
                program.run,
            )

    def value(self, scope: Scope) -> Any:
        try:
            if (trace := TRACE.get()) is None:
                return self._run(scope)
            trace.begin(self.source)
            value = self._run(scope)
            if self.plain:
                trace.read(self.references[0].path, value)
            trace.end(value)
            return value
        except Unusable as error:
            raise self.refusal(str(error), error.fix) from error

    def text(self, scope: Scope) -> str:
        return self.as_text(self.value(scope))

    def as_text(self, value: Any) -> str:
        try:
            return as_text(value)
        except Unusable as error:
            raise self.refusal(str(error), error.fix) from error

    def refusal(self, reason: str, fix: str = "") -> ExpressionError:
        return ExpressionError("invalid_request", f"{self} cannot be used: {reason}.", fix)

    def __str__(self) -> str:
        return spell_expression(self.source)


@lru_cache(maxsize=2048)
def compile_expression(source: str, is_condition: bool = False) -> Expression:
    return Expression(source, is_condition)
