"""SMPTE timecode, drop-frame included. A `;` before the frames marks drop-frame."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from relay.shared.expressions.conversion import as_number, as_text
from relay.shared.expressions.errors import Unusable, shorten

_TIMECODE = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{2,3})")
_RATE = re.compile(r"\d{1,6}(\.\d{1,20}|/[1-9]\d{0,5})?")


def _rate(value: Any) -> Fraction:
    text = as_text(value).strip()
    if not _RATE.fullmatch(text) or not 1 <= Fraction(text) < 1000:
        raise Unusable(
            f"{shorten(text, 40)!r} is not a frame rate", "Write it like 25, 29.97 or '30000/1001'."
        )
    return exact_rate(Fraction(text))


def exact_rate(rate: Fraction) -> Fraction:
    """23.98, 29.97 and 59.94 are short for rates that are slower by exactly 1000/1001."""
    slowed = Fraction(round(rate) * 1000, 1001)
    return slowed if rate.denominator != 1 and abs(rate - slowed) < Fraction(1, 200) else rate


def _dropped_each_minute(rate: Fraction, drop: bool) -> int:
    if drop and round(rate) % 30:
        raise Unusable(f"there is no drop-frame timecode at {float(rate):.5g} frames a second")
    return round(rate) // 15 if drop else 0


def timecode(value: Any, rate: Any, drop: bool = False) -> str:
    """The timecode of a frame number. It wraps at 24 hours."""
    if as_number(value) != int(value):
        raise Unusable(f"{value} is not a whole number of frames", "For seconds, use | seconds_to_timecode.")
    nominal, dropped = round(_rate(rate)), _dropped_each_minute(_rate(rate), drop)
    per_minute = nominal * 60 - dropped
    per_ten_minutes = per_minute * 10 + dropped
    count = int(value) % (per_ten_minutes * 6 * 24)
    tens, rest = divmod(count, per_ten_minutes)
    count += dropped * (9 * tens + max(rest - dropped, 0) // per_minute)
    seconds, frame = divmod(count, nominal)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if drop else ':'}{frame:02}"


def frames(value: Any, rate: Any) -> int:
    """The frame number of a timecode."""
    text = as_text(value).strip()
    match = _TIMECODE.fullmatch(text)
    if not match:
        raise Unusable(f"{shorten(text, 40)!r} is not a timecode", "Write it like 10:00:00:00.")
    hour, minute, second, frame = map(int, match.group(1, 2, 3, 5))
    nominal, dropped = round(_rate(rate)), _dropped_each_minute(_rate(rate), match.group(4) == ";")
    if frame >= nominal or (minute % 10 and second == 0 and frame < dropped):
        raise Unusable(f"there is no frame {text} at {as_text(rate)} frames a second")
    minutes = hour * 60 + minute
    return (minutes * 60 + second) * nominal + frame - dropped * (minutes - minutes // 10)


def timecode_add(value: Any, offset: Any, rate: Any) -> str:
    """`offset` is a number of frames, or a timecode read as a length."""
    count = frames(offset, rate) if isinstance(offset, str) else as_number(offset)
    return timecode(frames(value, rate) + count, rate, drop=";" in value)


def seconds_to_timecode(value: Any, rate: Any, drop: bool = False) -> str:
    return timecode(round(Fraction(as_number(value)) * _rate(rate)), rate, drop)


FILTERS: dict[str, Callable[..., Any]] = {
    "frames": frames,
    "seconds_to_timecode": seconds_to_timecode,
    "timecode": timecode,
    "timecode_add": timecode_add,
    "timecode_to_seconds": lambda value, rate: float(frames(value, rate) / _rate(rate)),
}
