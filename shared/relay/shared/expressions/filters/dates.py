"""Filters on instants, which travel as ISO 8601 text."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable, shorten

_MAX_FORMAT = 200
_CODE = re.compile("%.")


def _zone(name: Any) -> ZoneInfo:
    try:
        return ZoneInfo(as_text(name))
    except (OSError, ValueError, ZoneInfoNotFoundError) as error:
        reason = f"there is no time zone called {shorten(str(name), 40)!r}"
        raise Unusable(reason, "Use a name such as Europe/London.") from error


def _instant(value: Any, timezone: str | None = None) -> datetime:
    """A time with no offset is in `timezone`, or else in UTC, so that every node reads it alike."""
    zone = _zone(timezone) if timezone else None
    try:
        if type(value) in (int, float):
            return datetime.fromtimestamp(value, zone or UTC)
        instant = datetime.fromisoformat(as_text(value).strip())
    except Unusable:
        raise
    except (OSError, OverflowError, ValueError) as error:
        raise Unusable(
            f"{shorten(as_text(value), 40)!r} is neither an ISO 8601 date nor seconds since 1970",
            "Read other forms with | parse_date('%d/%m/%Y').",
        ) from error
    if instant.tzinfo is None:
        return instant.replace(tzinfo=zone or UTC)
    return instant.astimezone(zone) if zone else instant


def _format(value: Any) -> str:
    if len(as_text(value)) > _MAX_FORMAT:
        raise Unusable(f"a date format has at most {_MAX_FORMAT} characters")
    if "%" not in as_text(value):
        raise Unusable(f"the date format {value!r} has no % codes", "Write it like '%Y-%m-%d %H:%M'.")
    return as_text(value)


def date(value: Any, format: str = "%Y-%m-%d", timezone: str | None = None) -> str:
    instant = _instant(value, timezone)
    # The system's own %s takes the time to be in the node's zone.
    seconds = str(math.floor(instant.timestamp()))
    return instant.strftime(_CODE.sub(lambda code: seconds if code[0] == "%s" else code[0], _format(format)))


def parse_date(value: Any, format: str, timezone: str = "UTC") -> str:
    text, layout = shorten(as_text(value).strip(), _MAX_FORMAT), _format(format)
    codes = _CODE.findall(layout)
    if "%Z" in codes and "%z" not in codes:
        # strptime reads the node's own zone names too, and then drops them.
        if not re.search("UTC|GMT", text, re.IGNORECASE):
            raise Unusable(
                f"%Z reads only UTC and GMT, and {shorten(text, 40)!r} has neither",
                "Leave the zone's name out, and give the filter a timezone such as America/New_York.",
            )
        timezone = "UTC"
    try:
        instant = datetime.strptime(text, layout)
    except (ValueError, re.error) as error:
        raise Unusable(f"{shorten(text, 40)!r} is not a date of the form {layout}") from error
    return (instant if instant.tzinfo else instant.replace(tzinfo=_zone(timezone))).isoformat()


def date_add(
    value: Any,
    *,
    weeks: float = 0,
    days: float = 0,
    hours: float = 0,
    minutes: float = 0,
    seconds: float = 0,
    timezone: str | None = None,
) -> str:
    """Days follow the calendar of `timezone` across a clock change; hours are time that passes."""
    on_the_day = _instant(value, timezone)
    # Adding even nothing would forget which of two repeated hours it is.
    if weeks or days:
        on_the_day += timedelta(weeks=weeks, days=days)
    later = on_the_day.astimezone(UTC) + timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return later.astimezone(on_the_day.tzinfo).isoformat()


def timestamp(value: Any) -> int | float:
    seconds = _instant(value).timestamp()
    return int(seconds) if seconds.is_integer() else seconds


FILTERS: dict[str, Callable[..., Any]] = {
    "date": date,
    "date_add": date_add,
    "iso_date": lambda value, timezone=None: _instant(value, timezone).isoformat(),
    "parse_date": parse_date,
    "timestamp": timestamp,
}
