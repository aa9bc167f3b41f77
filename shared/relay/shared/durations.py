"""Durations as people write them: 500ms, 30s, 2m, 1h, 3d, or a number of seconds."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WRITTEN = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?\s*")
_CENTURY = 100 * 365 * 86400


def parse_duration(value: object) -> float:
    if isinstance(value, str) and (match := _WRITTEN.fullmatch(value)):
        value = float(match[1]) * _SECONDS[match[2] or "s"]
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise ValueError("should be a duration such as 500ms, 30s, 2m, 1h or 3d")
    if value > _CENTURY:
        raise ValueError("should be a duration of at most 100 years")
    return float(value)


def describe_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhms" if seconds >= _SECONDS[unit]), "ms")
    return f"{round(seconds / _SECONDS[unit], 1):g}{unit}"
