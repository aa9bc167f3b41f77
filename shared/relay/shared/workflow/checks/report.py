"""Collects a file's problems, each with its step, setting and line."""

from bisect import bisect
from collections.abc import Iterable
from difflib import get_close_matches

from relay.shared.expressions.errors import shorten
from relay.shared.jsontext import printable
from relay.shared.workflow.facts import Problem
from relay.shared.workflow.load import Document, Location

MOST_PROBLEMS = 500
_NEIGHBOURS = 10


class TooManyProblems(Exception):
    """Ends a check early: the rest would be slow to find, and nobody would read them."""


class Report:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._problems: dict[Problem, None] = {}
        self._counts = {True: 0, False: 0}
        self._skipped: dict[str, None] = {}

    def block(self, location: Location, message: str, fix: str = "") -> None:
        self._add(True, location, message, fix)
        if self._counts[True] >= MOST_PROBLEMS:
            self._problems[Problem(True, f"The check stopped after {MOST_PROBLEMS} problems.")] = None
            raise TooManyProblems

    def warn(self, location: Location, message: str, fix: str = "") -> None:
        if self.takes_warnings:
            self._add(False, location, message, fix)

    @property
    def takes_warnings(self) -> bool:
        return self._counts[False] < MOST_PROBLEMS

    def skip(self, what: str) -> None:
        self._skipped[printable(shorten(what, 200))] = None

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._problems, key=lambda problem: problem.line)

    @property
    def skipped(self) -> list[str]:
        return list(self._skipped)

    def _add(self, blocking: bool, location: Location, message: str, fix: str) -> None:
        step, inside = "", location
        while len(inside) >= 2 and inside[0] == "steps":
            step, inside = str(inside[1]), inside[2:]
        if len(inside) > 1 and inside[0] == "with":
            inside = inside[1:]
        texts = (message, step, ".".join(map(str, inside)), fix)
        message, step, setting, fix = (printable(shorten(text, 600)) for text in texts)
        self._problems[Problem(blocking, message, step, setting, self.document.line(location), fix)] = None
        self._counts[blocking] += 1


def closest(word: object, choices: Iterable[object]) -> str | None:
    by_lower = {str(choice).lower(): str(choice) for choice in choices}
    found = get_close_matches(str(word)[:100].lower(), by_lower, n=1, cutoff=0.65)
    return by_lower[found[0]] if found else None


def shortlist(word: str, names: Iterable[str]) -> list[str]:
    """Of many names, those that start or end most like the word. Comparing it with all would be slow."""
    names = list(names)
    if len(names) <= 4 * _NEIGHBOURS:
        return names
    near: list[str] = []
    for way in (1, -1):
        in_order = sorted((name.lower()[::way], name) for name in names)
        middle = bisect(in_order, (word.lower()[::way], ""))
        near += [name for _, name in in_order[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS]]
    return near


def suggest(word: object, choices: Iterable[object], listing: str = "") -> str:
    """The nearest choice or, if there is none and there are few, `listing` with all of them."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"Did you mean {match}?"
    return f"{listing} {', '.join(map(str, choices))}." if listing and 0 < len(choices) <= 25 else ""
