"""URLs in which a value can change neither the server nor the shape of the request."""

import re
from urllib.parse import quote

from relay.shared.expressions.errors import ExpressionError
from relay.shared.expressions.expression import Expression
from relay.shared.expressions.interpolation import Interpolation
from relay.shared.expressions.lookup import Scope

_PAST_THE_HOST = re.compile(r"[^/?#]*//[^/?#]*[/?#]")
_AT_THE_PORT = re.compile(r"[^/?#]*//[^/?#]+:")
_DOT_SEGMENT = re.compile(r"(?<=/)\.\.?(?=/|$)")
_HOST_RULE = "only a reference at the very start of a URL may supply its scheme and host"
_HOST_FIX = "Put a / before it, or start the URL with a value that holds the whole address."


class UrlInterpolation(Interpolation):
    def __init__(self, fixed: list[str], expressions: list[Expression]) -> None:
        super().__init__(fixed, expressions)
        if self.start and not (_PAST_THE_HOST.match(self.start) or _AT_THE_PORT.fullmatch(self.start)):
            raise ExpressionError("configuration", f"{expressions[0]} is misplaced: {_HOST_RULE}.", _HOST_FIX)

    def render(self, scope: Scope) -> str:
        values: list[str] = []
        head = self.start  # The URL so far; it stops growing once the host is settled.
        for expression, after in self.parts:
            value = expression.text(scope)
            if _PAST_THE_HOST.match(head):
                values.append(_encoded(expression, value))
                continue
            is_address = not values and not self.start
            if not is_address and not (_AT_THE_PORT.fullmatch(head) and value.isascii() and value.isdigit()):
                raise expression.refusal(_HOST_RULE, _HOST_FIX)
            if after.startswith("/"):
                value = value.removesuffix("/")
            values.append(value)
            head += value + after
        url = self.assemble(values)
        # Encoding does not help here: clients and servers read %2E%2E as "up one level" too.
        for dots in _DOT_SEGMENT.finditer(
            re.split("[?#]", url, maxsplit=1)[0], 0 if self.start else len(values[0])
        ):
            if culprit := self.expression_touching(values, *dots.span()):
                raise culprit.refusal(f"'{dots.group()}' would lead to another path on the server")
        return url


def _encoded(expression: Expression, value: str) -> str:
    if expression.last_filter == "urlencode":
        return value
    try:
        return quote(value, safe="", errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise expression.refusal("it holds half of a Unicode character, which a URL cannot carry") from error
