"""Counts data while it is being built, so that a small input cannot grow into a huge one unnoticed."""

from relay.shared import heavy
from relay.shared.errors import Invalid


class Room:
    """What is left of a limit."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._left = limit
        self._refusal = refusal

    def take(self, size: int) -> None:
        """Raises Invalid once the limit is passed."""
        heavy.checkpoint()
        self._left -= size
        if self._left < 0:
            raise Invalid(self._refusal)
