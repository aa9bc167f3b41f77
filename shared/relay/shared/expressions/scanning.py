"""Finds the `${…}` in a text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from relay.shared.expressions.errors import ExpressionError, shorten

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""

_OPENING = re.compile(r"\$?\$\{")
_BRACE_OR_QUOTED = re.compile(rf"""{QUOTED}|[{{}}'"]""", re.DOTALL)


class Span(NamedTuple):
    """`text[start:end]` is one `${…}`, with its delimiters."""

    start: int
    end: int


def spans(text: str) -> Iterator[Span]:
    position = 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        if opening.group() == "${":
            position = _closing(text, position)
            yield Span(opening.start(), position)


def split(text: str) -> tuple[list[str], list[str]]:
    """The fixed texts and the expressions between them. There is always one more fixed text."""
    fixed, sources, position = [], [], 0
    for start, end in spans(text):
        fixed.append(text[position:start])
        sources.append(text[start + 2 : end - 1].strip())
        position = end
    fixed.append(text[position:])
    return [part.replace("$${", "${") for part in fixed], sources


def _closing(text: str, start: int) -> int:
    depth = 1
    for token in _BRACE_OR_QUOTED.finditer(text, start):
        if token.group() in ("'", '"'):
            opened = shorten(text[start - 2 :], 60)
            raise ExpressionError("configuration", f"A quote is never closed in {opened}.")
        depth += {"{": 1, "}": -1}.get(token.group(), 0)
        if depth == 0:
            return token.end()
    raise ExpressionError(
        "configuration",
        f"{shorten(text[start - 2 :], 60)} has no closing brace.",
        "Add }, or write $${ for a literal ${.",
    )
