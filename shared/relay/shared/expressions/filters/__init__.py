"""Every filter and test that an expression may use.

Jinja's own are taken only where their cost follows the size of their input. The rest are replaced by
versions that measure first, or that refuse what Jinja would quietly turn into `0` or `None`.
"""

from collections.abc import Callable
from typing import Any

import jinja2.filters
import jinja2.tests

from relay.shared.expressions.filters import dates, encodings, lists, numbers, paths, patterns, text, timecode
from relay.shared.expressions.truth import as_flag, equal

_JINJA_FILTERS = (
    *("count", "d", "default", "first", "items", "last", "length", "max", "min", "reverse", "unique"),
    "map",
)
_JINJA_TESTS = (
    *("boolean", "defined", "float", "integer", "mapping", "none", "number", "string"),
    *("undefined", "in", "<", "<=", ">", ">=", "lt", "le", "gt", "ge"),
    *("lessthan", "greaterthan", "lower", "upper", "iterable", "sequence"),
)

FILTERS: dict[str, Callable[..., Any]] = {
    **{name: jinja2.filters.FILTERS[name] for name in _JINJA_FILTERS},
    **dates.FILTERS,
    **encodings.FILTERS,
    **lists.FILTERS,
    **numbers.FILTERS,
    **paths.FILTERS,
    **patterns.FILTERS,
    **text.FILTERS,
    **timecode.FILTERS,
}

TESTS: dict[str, Callable[..., Any]] = {
    **{name: jinja2.tests.TESTS[name] for name in _JINJA_TESTS},  # type: ignore[misc]
    **numbers.TESTS,
    **dict.fromkeys(("==", "eq", "equalto"), equal),
    **dict.fromkeys(("!=", "ne"), lambda value, other: not equal(value, other)),
    "true": lambda value: as_flag(value) is True,
    "false": lambda value: as_flag(value) is False,
    "null": jinja2.tests.TESTS["none"],  # type: ignore[dict-item]
    "list": lambda value: isinstance(value, list),
    "matching": patterns.matches,
    "startswith": text.starts_with,
    "endswith": text.ends_with,
}

TEXT_METHODS = {
    "strip": "trim",
    **{
        name: name
        for name in (
            "capitalize",
            "endswith",
            "lower",
            "replace",
            "split",
            "startswith",
            "title",
            "upper",
            "zfill",
        )
    },
}
"""Python's text methods that people write out of habit, and the filter that each stands for."""

OTHER_NAMES = {
    "date": ("strftime", "format_date", "date_format", "datetime", "datetimeformat"),
    "parse_date": ("strptime", "to_datetime"),
    "basename": ("stem", "splitext"),
    "ext": ("suffix", "extension"),
    "dirname": ("parent", "folder"),
    "safe_name": ("slugify", "slug", "sanitize"),
    "tojson": ("json", "pprint"),
    "length": ("len", "size"),
    "trim": ("strip",),
    "b64encode": ("base64",),
    "escape": ("forceescape", "html"),
    "sha256": ("hash",),
}
"""What other languages call a filter, where spelling alone would lead to no guess or a wrong one."""
