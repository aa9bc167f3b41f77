"""Ids that sort by the time they were made, so that a span of time is a range of the primary key."""

import secrets
import threading

from relay.shared import clock

_lock = threading.Lock()
_last_microsecond = 0


def new_id() -> str:
    global _last_microsecond
    with _lock:
        _last_microsecond = microsecond = max(int(clock.now() * 1e6), _last_microsecond + 1)
    return f"{microsecond:014x}{secrets.token_hex(4)}"


def first_id_at(moment: float) -> str:
    """Sorts after every id made before the moment, and before every id made from then on."""
    return f"{max(int(moment * 1e6), 0):014x}"
