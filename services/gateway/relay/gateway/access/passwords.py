"""Argon2id, off the event loop."""

import asyncio
import unicodedata
from functools import cache
from typing import TYPE_CHECKING

from relay.shared.errors import Invalid

if TYPE_CHECKING:
    from argon2 import PasswordHasher

SHORTEST = 8
LONGEST = 1024


class Passwords:
    def __init__(self) -> None:
        # Each hash takes a core and its memory, and jobs need those more than a flood of guesses does.
        self._turn = asyncio.Lock()

    async def hash(self, password: str) -> str:
        if not SHORTEST <= len(password) <= LONGEST:
            raise Invalid(f"A password must have {SHORTEST} to {LONGEST:,} characters.")
        async with self._turn:
            return await asyncio.to_thread(_hash, password)

    async def matches(self, password: str, stored: str | None) -> bool:
        """With nothing stored it takes just as long, so that the time does not tell which names exist."""
        async with self._turn:
            return await asyncio.to_thread(_matches, password, stored)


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
