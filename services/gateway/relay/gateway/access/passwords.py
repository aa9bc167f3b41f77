"""Argon2id, off the event loop."""

import asyncio
import time
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from relay.shared.errors import Invalid
from relay.shared.threads import start_thread

if TYPE_CHECKING:
    from argon2 import PasswordHasher

T = TypeVar("T")
SHORTEST = 8
LONGEST = 1024
_SHORT_QUEUE = 4


class Passwords:
    """One hash at a time, outside the event loop's pool. Each takes a core, which jobs need more."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._queued = 0
        self._last_seconds = 0.0

    async def hash(self, password: str) -> str:
        if not SHORTEST <= len(password) <= LONGEST:
            raise Invalid(f"A password must have {SHORTEST} to {LONGEST:,} characters.")
        return await self._in_turn(lambda: _hash(password))

    async def matches(self, password: str, stored: str | None) -> bool:
        """With nothing stored it takes just as long, so that the time does not tell which names exist."""
        if stored is not None or self._queued < _SHORT_QUEUE:
            return await self._in_turn(lambda: _matches(password, stored))
        # Guesses at real names are limited, and those at made-up names are not. So in a flood these wait as
        # long as the others, but keep nobody else waiting.
        async with self._turn:
            pass
        await asyncio.sleep(self._last_seconds)
        return False

    async def _in_turn(self, work: Callable[[], T]) -> T:
        async def take_turn() -> T:
            try:
                async with self._turn:
                    began = time.monotonic()
                    result = await start_thread(work)
                    self._last_seconds = time.monotonic() - began
                    return result
            finally:
                self._queued -= 1

        self._queued += 1
        # A thread cannot be stopped, so the turn must outlast a caller who hangs up.
        return await asyncio.shield(take_turn())


@cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    return PasswordHasher(time_cost=3, memory_cost=32 * 1024, parallelism=1)


def _one_spelling(password: str) -> str:
    """Keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password)


def _hash(password: str) -> str:
    return _hasher().hash(_one_spelling(password))


def _matches(password: str, stored: str | None) -> bool:
    from argon2.exceptions import VerificationError

    if stored is None:
        _hash(password)
        return False
    try:
        return _hasher().verify(stored, _one_spelling(password))
    except VerificationError:
        return False
