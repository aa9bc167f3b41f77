"""The table of cases. Each belongs to a row of docs/limits.md.

A case is a function of a `Bench` and a size. It gives Relay an input of that size and checks the result, or
raises `Refused` with Relay's words. One for an input that is cut returns how much was kept.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

KIB, MIB = 2**10, 2**20
IN_FULL = bool(os.environ.get("LIMITS_IN_FULL"))
"""Also runs the cases that take minutes."""


@dataclass
class Case:
    row: str
    # As both the manual and the refusal give it.
    figure: str
    attempt: Callable
    under: object
    over: object
    # Which of `under` and `over` run only in full.
    slow: tuple[str, ...] = ()
    # The least that may be kept of an input that is cut. None if it is refused.
    keeps: int | None = None
    # Where the refusal spells the figure in another way.
    says: str = ""
    # The caps on the node, for the input that works and for the one that does not.
    seconds: tuple[float, float] = (30, 10)
    mebibytes: tuple[int, int] = (400, 300)


CASES: list[Case] = []


def limit(row, figure, under, over, **more):
    def add(attempt):
        CASES.append(Case(row, figure, attempt, under, over, **more))
        return attempt

    return add


def names(message, figure):
    """Whether it has the figure, with or without commas, and not as a part of another number."""
    return re.search(rf"(?<![\d.,]){re.escape(figure).replace(',', ',?')}(?![.,]?\d)", message)
