"""Filters to and from JSON, Base64 and percent-encoding."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode

from relay.shared import jsontext
from relay.shared.expressions.budget import BUDGET
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable

_spaced = json.JSONEncoder(ensure_ascii=False).encode


def _bytes(value: Any) -> bytes:
    # A file name that is not UTF-8 gives its own bytes back.
    return as_text(value).encode(errors="surrogateescape")


def to_json(value: Any, indent: int | None = None) -> str:
    """Keeps the order of keys and leaves `<`, `&` and accents alone, unlike Jinja's, which is for HTML."""
    if indent is None:
        return jsontext.encode(value, _spaced, ", ")
    if not 0 <= indent <= 8:
        raise Unusable("JSON is indented by 0 to 8 spaces")
    pieces = json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value)
    return "".join(map(BUDGET.get().charge, pieces))


def from_json(value: Any) -> Any:
    too_deep = Unusable(f"the text is nested deeper than {jsontext.MAX_NESTING} levels")
    try:
        parsed = jsontext.decode(as_text(value).removeprefix("\ufeff"))
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise Unusable(f"the text is not JSON ({error})") from error
    if jsontext.nested_deeper(parsed, jsontext.MAX_NESTING):
        raise too_deep
    return parsed


def from_base64(value: Any) -> str:
    """Either alphabet, with or without padding and line breaks."""
    packed = "".join(as_text(value).split()).rstrip("=")
    try:
        decoded = base64.b64decode(packed + "=" * (-len(packed) % 4), altchars="-_", validate=True)
    except ValueError as error:
        raise Unusable("the text is not Base64") from error
    return decoded.decode(errors="surrogateescape")


def url_encode(value: Any) -> str:
    """Text keeps its slashes; an object becomes a query string."""
    budget = BUDGET.get()
    budget.expect(budget.size_of(value) * 12)
    if isinstance(value, Mapping):
        return urlencode({_bytes(key): _bytes(item) for key, item in value.items()})
    return quote(_bytes(value))


def url_decode(value: Any) -> str:
    BUDGET.get().expect(len(as_text(value)) * 16)
    return unquote(as_text(value), errors="surrogateescape")


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": from_base64,
    "b64encode": lambda value: base64.b64encode(_bytes(value)).decode(),
    "fromjson": from_json,
    "sha256": lambda value: hashlib.sha256(_bytes(value)).hexdigest(),
    "tojson": to_json,
    "urldecode": url_decode,
    "urlencode": url_encode,
}
