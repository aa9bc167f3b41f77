"""JSON written as text is parsed before any value is known, so no value can break it."""

import json
import re
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from relay.shared.expressions import scanning
from relay.shared.expressions.errors import ExpressionError
from relay.shared.jsontext import MAX_NESTING

_QUOTE_OR_ESCAPE = re.compile(r'\\.|"', re.DOTALL)


@dataclass(frozen=True, eq=False)
class Quoted:
    """A JSON string: fixed texts with expressions between them. It always renders as text."""

    fixed: list[str]
    sources: list[str]

    def __str__(self) -> str:
        return "${…}".join(self.fixed)


def to_structure(text: str) -> Any:
    """The structure that the text spells. Text that does not set out to be JSON is a JSON string."""
    fixed, sources = scanning.split(text.strip())
    if fixed == ["", ""]:
        return text.strip()
    marker = uuid4().hex
    marked, in_string = "", False
    for index, part in enumerate(fixed):
        marked += part
        in_string ^= _QUOTE_OR_ESCAPE.findall(part).count('"') % 2 == 1
        if index < len(sources):
            marked += f"{marker}:{index};" if in_string else f'"{marker}={index}"'
    try:
        parsed = json.loads(marked, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)
        return _restore(parsed, marker, sources, MAX_NESTING)
    except RecursionError:
        raise ExpressionError("configuration", f"The JSON is nested deeper than {MAX_NESTING}.") from None
    except ValueError as error:
        if not fixed[0].startswith(("{", "[", '"')):
            return text
        cause = (
            f"{error.msg} in its line {error.lineno}" if isinstance(error, json.JSONDecodeError) else error
        )
        raise ExpressionError(
            "configuration",
            f"The text is not valid JSON: {cause}.",
            "A reference goes where a value goes, or inside a string.",
        ) from error


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _restore(value: Any, marker: str, sources: list[str], room: int) -> Any:
    if isinstance(value, str):
        if value.startswith(f"{marker}="):
            return "${" + sources[int(value.partition("=")[2])] + "}"
        pieces = re.split(rf"{marker}:(\d+);", value)
        return Quoted(pieces[::2], [sources[int(index)] for index in pieces[1::2]])
    if isinstance(value, list | dict) and room == 0:
        raise RecursionError
    if isinstance(value, list):
        return [_restore(item, marker, sources, room - 1) for item in value]
    if isinstance(value, dict):
        return {
            _restore(key, marker, sources, room): _restore(item, marker, sources, room - 1)
            for key, item in value.items()
        }
    return value
