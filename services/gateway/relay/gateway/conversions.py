"""Runs the slow work on big requests and answers where it holds up no webhook, health check or sign-in."""

from collections.abc import Callable
from typing import TypeVar

from relay.shared import heavy

T = TypeVar("T")
_LARGEST_ON_THE_LOOP = 8 << 10
# Not heavy.VALUES, which webhooks with large bodies and jobs wait for.
_WORKER = heavy.Worker()


async def converted(caller: str, size: int, convert: Callable[[], T]) -> T:
    """Callers take turns. One who has not signed in may send and get only a little, and never waits."""
    if size < _LARGEST_ON_THE_LOOP or not caller:
        return convert()
    return await _WORKER.run(convert, caller)
