"""Notices where a blank value leaves a part of a path out, and follows that text through expressions.

`/in/${name}` is the folder `/in` when the name is blank. Nothing in the finished text shows that a value is
to blame, so it has to be seen where the text is put together.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from relay.shared.expressions.errors import spell_expression
from relay.shared.expressions.lookup import spell_path

_LONGEST_PATH = 4096
_BLANK = re.compile(r"[\s./\\]*+")
# A part that names nothing. The nothing before the first slash of an absolute path is one too.
_VOID = re.compile(r"(?<![^/])[\s.\\]*+(?![^/])")
_WATCHED_SUBFOLDER = ("trigger", "folder", "path")


class Gap(NamedTuple):
    value: str
    """The reference or expression that was blank, as written."""
    at_end: bool = False
    """No name follows it in the path."""
    is_subfolder: bool = False
    """The value is `trigger.folder.path`, for which blank is a true answer: the top."""


def is_blank(text: str) -> bool:
    """Whether it is nothing but slashes, dots and spaces."""
    return _BLANK.fullmatch(text) is not None


def all_below(folder: str) -> str:
    """The key that gives a gap to an absolute path and to everything in it."""
    return folder.rstrip("/") + "/**"


class GapTrace:
    """Follows gaps while one setting is worked out. `known` has those from earlier steps, by text."""

    def __init__(self, known: Mapping[str, Sequence[Any]]) -> None:
        self.found: dict[str, Gap] = {}
        """The texts with a gap that the setting has made or read."""
        self._known = known if known else None
        self._source = ""
        # The blank values that the running expression has met, and those that each one ended in.
        self._blanks: dict[str, Gap] = {}
        self._blank_results: dict[str, Gap] = {}

    def gap_in(self, text: str) -> Gap | None:
        if text in self.found or self._known is None or len(text) > _LONGEST_PATH:
            return self.found.get(text)
        stored, folder = self._known.get(text), text
        while stored is None and folder and text.startswith("/"):
            stored = self._known.get(all_below(folder))
            folder = folder.rpartition("/")[0]
        return Gap(*stored) if stored else None

    def begin(self, source: str) -> None:
        self._source, self._blanks = source, {}

    def end(self, result: Any) -> None:
        if isinstance(result, str) and is_blank(result):
            self._blank_results[self._source] = self._blanks.get(result) or self._unnamed()

    def read(self, path: Sequence[Any], value: Any) -> None:
        # Null is on its way to `or ''`.
        text = "" if value is None else value
        if isinstance(text, str) and is_blank(text):
            self._note(
                text, Gap(spell_expression(spell_path(path)), False, tuple(path) == _WATCHED_SUBFOLDER)
            )
        elif isinstance(text, str):
            self._note(text, self.gap_in(text))

    def filtered(self, arguments: Iterable[Any], result: Any) -> None:
        """A filter passes on a gap in its arguments, and makes one if a blank argument empties a part."""
        if not isinstance(result, str):
            return
        texts = [each for each in arguments if isinstance(each, str)]
        blanks = [self._blanks[each] for each in texts if each in self._blanks]
        if is_blank(result):
            self._note(result, _worst(blanks) or self._unnamed())
        elif texts and len(result) <= _LONGEST_PATH:
            gaps = [gap for each in texts if not is_blank(each) and (gap := self.gap_in(each))]
            if not texts[0]:
                blanks.append(self._blanks.get("") or self._unnamed())
            if blanks and len(_VOID.findall(result)) > len(_VOID.findall(texts[0])):
                at_end = is_blank(result.rpartition("/")[2])
                gaps += (gap._replace(at_end=at_end) for gap in blanks)
            self._note(result, _worst(gaps))

    def joined(self, pieces: Sequence[str], separator: str | None = None) -> None:
        """For `~` and `+`; with a separator, for the items of a list."""
        suspects: list[tuple[str, Gap | None]] = []
        for piece in pieces:
            if separator and suspects:
                suspects.append((separator, None))
            if not is_blank(piece):
                suspects.append((piece, self.gap_in(piece)))
            else:
                # The author's own '/' between two values is not a blank value.
                is_value = separator is not None or not piece
                suspects.append((piece, self._blanks.get(piece) or (self._unnamed() if is_value else None)))
        self._join(suspects)

    def interpolated(self, start: str, parts: Iterable[tuple[str, str, str]]) -> None:
        """Each part is an expression's source, its value and the fixed text after it."""
        suspects: list[tuple[str, Gap | None]] = [(start, None)]
        for source, value, after in parts:
            blank = self._blank_results.get(source) or Gap(spell_expression(source))
            suspects += ((value, blank if is_blank(value) else self.gap_in(value)), (after, None))
        if found := self._join(suspects):
            self.found[found[0]] = found[1]

    def _join(self, suspects: list[tuple[str, Gap | None]]) -> tuple[str, Gap] | None:
        if not any(gap for _, gap in suspects) or sum(len(piece) for piece, _ in suspects) > _LONGEST_PATH:
            return None
        text = "".join(piece for piece, _ in suspects)
        voids = [void.span() for void in _VOID.finditer(text)]
        gaps, end = [], 0
        for piece, gap in suspects:
            start, end = end, end + len(piece)
            if gap is None:
                continue
            touched = [last for first, last in voids if first <= end and start <= last]
            if not is_blank(piece):
                touched = [last for last in touched if last]
                if not any(void.end() for void in _VOID.finditer(piece)):
                    # A filter or a step has tidied the gap away, and the path is still the wrong one.
                    gaps.append(gap._replace(at_end=gap.at_end and is_blank(text[end:])))
            gaps += (gap._replace(at_end=is_blank(text[last:])) for last in touched[-1:])
        worst = _worst(gaps)
        self._note(text, worst)
        return (text, worst) if worst else None

    def _note(self, text: str, gap: Gap | None) -> None:
        if gap:
            noted = self._blanks if is_blank(text) else self.found
            noted[text] = _worst([noted.get(text, gap), gap]) or gap

    def _unnamed(self) -> Gap:
        return Gap(spell_expression(self._source))


def _worst(gaps: list[Gap]) -> Gap | None:
    if not gaps:
        return None
    culprit = min(gaps, key=lambda gap: (gap.is_subfolder, not gap.at_end))
    return culprit._replace(at_end=any(gap.at_end for gap in gaps))


TRACE: ContextVar[GapTrace | None] = ContextVar("gap_trace", default=None)
"""Set only for jobs that may remove something, so that the others pay nothing."""
