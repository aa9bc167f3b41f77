"""Words pydantic's errors for the author of a file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from relay.shared.expressions.errors import shorten
from relay.shared.workflow.checks.report import suggest
from relay.shared.workflow.load import Location
from relay.shared.workflow.shapes import ANYTHING, Shape

_WANTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}
_OLDER_YAML = {"yes": "true", "on": "true", "no": "false", "off": "false"}


class Fault(NamedTuple):
    location: Location
    kind: str
    """pydantic's name for it."""
    message: str
    fix: str = ""


def faults(error: ValidationError, data: Any, shape: Shape, noun: str) -> Iterator[Fault]:
    """One for each place at fault, though a union gives an error for each of its members."""
    by_place: dict[Location, list[Any]] = {}
    for each in error.errors(include_url=False):
        by_place.setdefault(_place(each, data), []).append(each)
    holding_faults = {place[:size] for place in by_place for size in range(len(place))}
    for place, errors in by_place.items():
        # The member that got further into the value is the one that was meant.
        if place not in holding_faults:
            yield _fault(place, errors, shape, noun)


def _place(error: Any, data: Any) -> Location:
    """pydantic's location, less the names of union members."""
    place: list[str | int] = []
    for key in error["loc"]:
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            place.append(key)
            data = data[key]
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def _fault(place: Location, errors: list[Any], shape: Shape, noun: str) -> Fault:
    error = min(errors, key=lambda each: bool(_wanted(each)))
    kind, given = error["type"], error["input"]
    name = next((key for key in reversed(place) if isinstance(key, str)), "")
    subject = f"Item {place[-1] + 1} of `{name}`" if place and isinstance(place[-1], int) else f"`{name}`"
    own = shape.at(place) or ANYTHING
    if kind == "extra_forbidden":
        known = (shape.at(place[:-1]) or ANYTHING).names
        word = noun if len(place) == 1 else "key"
        return Fault(place, kind, f"There is no {word} `{name}` here.", suggest(name, known, "There are:"))
    if kind == "missing":
        description = own.mark("description")
        return Fault(place, kind, f"`{name}` is missing.", f"Add it. {description or ''}".strip())
    if error["loc"][-1:] == ("[key]",):
        allowed = ((shape.at(place[:-1]) or ANYTHING).mark("propertyNames") or {}).get("enum", ())
        return Fault(place, kind, f"The key `{name}` {_should(error)}.", suggest(name, allowed))
    if _wanted(error):
        wanted = " or ".join(dict.fromkeys(filter(None, map(_wanted, errors))))
        fix = f"Write {_OLDER_YAML[given]}." if isinstance(given, str) and given in _OLDER_YAML else ""
        if wanted == "a list" and isinstance(given, str):
            fix = "Put it in [brackets], with commas between the items."
        elif wanted in ("a list", "a mapping"):
            fix = own.mark("description") or ""
        return Fault(place, kind, f"{subject} should be {wanted}, not {_shown(given)}.", fix)
    reason = _should(error)
    if kind in ("literal_error", "enum"):
        return Fault(place, kind, f"{subject} {reason}, not {_shown(given)}.", suggest(given, own.words))
    if kind.startswith(("datetime", "timezone")):
        return Fault(place, kind, f"{subject} should be an instant with its offset: 2027-03-01T06:00Z.")
    if reason.startswith(("should", "is ", "must", "cannot", "has ", "takes ")):
        return Fault(place, kind, f"{subject if place else 'It'} {reason}.")
    return Fault(place, kind, f"{reason[:1].upper()}{reason[1:]}.")


def _wanted(error: Any) -> str | None:
    found = re.fullmatch(r"(\w+?)_(type|parsing|from_float)", error["type"])
    return _WANTED.get(found[1]) if found else None


def _should(error: Any) -> str:
    reason = re.sub(r"^(Value error, |Assertion failed, |\w+ (?=should))", "", error["msg"])
    return reason.removesuffix(".").replace(" after validation", "")


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return "empty" if value is None else str(value).lower()
    return shorten(repr(value), 60)
