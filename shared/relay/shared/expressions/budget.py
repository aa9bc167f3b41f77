"""What one setting may spend on being worked out, so that no expression can hang or exhaust a node."""

import math
import time
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from relay.shared import heavy
from relay.shared.expressions.errors import Unusable

MAX_SIZE = 64 * 2**20
"""Roughly the bytes that a setting may build, the values on the way to its result included."""
MAX_SECONDS = 2.0
ITEM_SIZE = 16
_PARTS_BETWEEN_CHECKS = 1000
_MOST_BUILT_ON_LOOP = 1 << 20

T = TypeVar("T")


class Budget:
    def __init__(self) -> None:
        self._room = MAX_SIZE
        # Processor time, so that a busy machine does not fail an honest expression.
        self._deadline = time.thread_time() + MAX_SECONDS

    def seconds_left(self) -> float:
        """Also where an expression is broken off, if it is too slow for the event loop or was cancelled."""
        heavy.checkpoint()
        left = self._deadline - time.thread_time()
        if left <= 0:
            raise too_slow()
        return left

    def mark(self) -> tuple[int, float]:
        """What is left now, for `rewind`."""
        return self._room, self.seconds_left()

    def rewind(self, mark: tuple[int, float]) -> None:
        """Gives back all that has been spent since the mark."""
        self._room, self._deadline = mark[0], time.thread_time() + mark[1]

    def expect(self, size: int) -> None:
        """Refuses a result before it is built."""
        if size > self._room:
            raise too_large()
        if size > _MOST_BUILT_ON_LOOP:
            heavy.leave_loop()

    def charge(self, value: T) -> T:
        self._room -= self.size_of(value)
        self.seconds_left()
        return value

    def size_of(self, value: Any) -> int:
        """A part that occurs twice counts twice, as it will once it is written out."""
        size, parts, pending = 0, 0, [value]
        while pending:
            part = pending.pop()
            if (parts := parts + 1) % _PARTS_BETWEEN_CHECKS == 0:
                heavy.checkpoint()
            if isinstance(part, str):
                size += len(part)
            elif isinstance(part, int):
                size += part.bit_length() // 3
            elif isinstance(part, float):
                if not math.isfinite(part):
                    raise Unusable("the result is not a finite number")
            elif isinstance(part, list | tuple):
                size += ITEM_SIZE * len(part)
                pending += part
            elif isinstance(part, Mapping):
                size += ITEM_SIZE * len(part)
                pending += part
                pending += part.values()
            self.expect(size)
        return size


BUDGET: ContextVar[Budget] = ContextVar("expression_budget")


def too_large() -> Unusable:
    return Unusable(f"it would build more than {MAX_SIZE // 2**20} MiB")


def too_slow() -> Unusable:
    return Unusable(f"it takes more than {MAX_SECONDS:g} seconds to work out")
