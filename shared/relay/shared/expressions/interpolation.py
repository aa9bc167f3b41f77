"""Text with values in it."""

from relay.shared.expressions.budget import BUDGET, MAX_SIZE, too_large
from relay.shared.expressions.expression import Expression
from relay.shared.expressions.gaps import TRACE
from relay.shared.expressions.lookup import Scope


class Interpolation:
    def __init__(self, fixed: list[str], expressions: list[Expression]) -> None:
        self.start = fixed[0]
        self.parts = list(zip(expressions, fixed[1:], strict=True))
        """Each expression with the fixed text that follows it."""

    def render(self, scope: Scope) -> str:
        return self.assemble([expression.text(scope) for expression, _ in self.parts])

    def assemble(self, values: list[str]) -> str:
        if sum(map(len, values)) > MAX_SIZE:
            raise self.parts[0][0].refusal(str(too_large()))
        pieces = [self.start]
        for value, (_, after) in zip(values, self.parts, strict=True):
            pieces += (value, after)
        text = "".join(pieces)
        if trace := TRACE.get():
            parts = zip(values, self.parts, strict=True)
            trace.interpolated(self.start, ((each.source, value, after) for value, (each, after) in parts))
        budget = BUDGET.get(None)
        return budget.charge(text) if budget else text

    def expression_touching(self, values: list[str], start: int, end: int) -> Expression | None:
        """The expression whose value lies in or against `start:end` of the assembled text."""
        position = len(self.start)
        for value, (expression, after) in zip(values, self.parts, strict=True):
            if position <= end and start <= position + len(value):
                return expression
            position += len(value) + len(after)
        return None
