"""Users' JSON as ASCII text, the one form that gRPC and both databases carry unchanged.

Large values are read and written in slices. On the event loop, call these functions through `heavy.run`.
"""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NoReturn

from relay.shared import heavy, json_slices
from relay.shared.errors import Invalid

MAX_NESTING = 100
# Python converts long numbers in quadratic time, so an endless one would stall the node.
MAX_DIGITS = 20_000
sys.set_int_max_str_digits(MAX_DIGITS)


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, PurePath | Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


_escaped = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode
_unescaped = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=_plain).encode


def dumps(value: object) -> str:
    return encode(value, _escaped)


def encode(value: object, encoder: Callable[[Any], str], comma: str = ",") -> str:
    """What `encoder(value)` gives. It must not indent, and `comma` is what it puts between items."""
    if not json_slices.is_large(value):
        return encoder(value)
    heavy.leave_loop()
    return "".join(json_slices.encoded(value, encoder, comma))


def size(value: object, most: float = math.inf) -> int:
    """In bytes of UTF-8 JSON, which is what limits count. Counting stops somewhere past `most`."""
    if not json_slices.is_large(value):
        return len(_unescaped(value).encode(errors="replace"))
    heavy.leave_loop()
    total = 0
    for piece in json_slices.encoded(value, _unescaped):
        total += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        if total > most:
            break
    return total


def digest(*facts: object) -> str:
    """A key of fixed length for JSON values, which may be too long to index or not for storing."""
    return hashlib.sha256(dumps(facts).encode()).hexdigest()[:32]


def loads(text: str | bytes | None) -> Any:
    """Reads JSON that Relay wrote. Empty text is no value."""
    return decode(text) if text else None


def decode(text: str | bytes, **hooks: Any) -> Any:
    """What `json.loads` gives or raises. The hooks are those for numbers and constants."""
    if len(text) <= json_slices.LARGE_TEXT:
        return json.loads(text, **hooks)
    heavy.leave_loop()
    if not isinstance(text, str):
        text = text.decode(json.detect_encoding(text), "surrogatepass")
    return json_slices.decoded(text, json.JSONDecoder(**hooks))


def parse(text: str | bytes, what: str = "The text") -> Any:
    """Reads JSON from outside, within the limits, or raises Invalid with the cause."""
    too_deep = Invalid(f"{what} is nested deeper than {MAX_NESTING} levels.")
    try:
        value = decode(text, parse_constant=_not_a_number, parse_float=_finite, parse_int=_whole)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Invalid(f"{what} is not JSON: {error.msg} at {where}.") from None
    except UnicodeDecodeError as error:
        raise Invalid(f"{what} is not JSON: byte {error.start} is not valid Unicode.") from None
    except ValueError as error:
        raise Invalid(f"{what} is not usable JSON: {error}.") from None
    except RecursionError:
        raise too_deep from None
    if nested_deeper(value, MAX_NESTING):
        raise too_deep
    return value


def nested_deeper(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return False
        level = [
            child for each in containers for child in (each.values() if isinstance(each, dict) else each)
        ]
    return True


def printable(text: str) -> str:
    """Text for people that a proto string or a text column accepts: NUL and stray bytes are escaped."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(f"{digits[:20]} is too large a number")
    return number


def _whole(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"a number has more than {MAX_DIGITS:,} digits")
    return int(digits)
