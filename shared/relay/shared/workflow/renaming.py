"""Finds every mention of a step's slug, and nothing that only looks like one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from relay.shared.expressions import ExpressionError, Mode, scanning
from relay.shared.steps.catalog import catalog
from relay.shared.workflow.checks.structure import written_steps
from relay.shared.workflow.compiled import setting_mode
from relay.shared.workflow.load import Document, Location
from relay.shared.workflow.rewriting import Edit, replace_words

Words = list[tuple[int, str, str]]

# `steps` at the start of a path, or in an item of a loop's results.
_MENTION = re.compile(
    r"""(?:(?<![\w.\])])|(?<=results\.\d\.)|(?<=results\[\d\]\.)|(?<=results\[-\d\]\.)|(?<=loop\.value\.))"""
    rf"""steps\s*(?:\.\s*(\w+)|\[\s*["'](\w+)["']\s*\])|attribute\s*=\s*["']steps\.(\w+)[^"']*["']|{scanning.QUOTED}""",
    re.DOTALL,
)
_IN_PYTHON = re.compile(
    r"""context\s*(?:\.steps|\[\s*["']steps["']\s*\])\s*(?:\.(\w+)|\[\s*["'](\w+)["']\s*\])"""
)


class Renaming:
    """Gives the renamed data, and collects the edits that turn the document's text into it."""

    def __init__(self, document: Document, slugs: Mapping[str, str]) -> None:
        self._document = document
        self._slugs = slugs
        self.edits: list[Edit] = []
        self._steps = dict(written_steps(document.data))
        self.data = self._visit(document.data, (), ())

    def _visit(self, value: Any, location: Location, step: Location) -> Any:
        step = location if location in self._steps else step
        if isinstance(value, list):
            return [self._visit(item, (*location, index), step) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {
                self._key(key, (*location, key), step): self._visit(item, (*location, key), step)
                for key, item in value.items()
            }
        if not isinstance(value, str):
            return value
        inside = location[len(step) :]
        is_slug = inside[:1] in (("next",), ("first",)) if step else inside == ("on_error",)
        words = self._whole(value) if is_slug else self._in_text(value, inside, step)
        return self._replace(value, words, self._document.values, location)

    def _key(self, key: str, location: Location, step: Location) -> str:
        if location in self._steps:
            words = self._whole(key)
        else:
            inside = location[len(step) :]
            words = self._in_text(key, inside, step) if len(inside) > 2 else []
        return self._replace(key, words, self._document.keys, location)

    def _whole(self, text: str) -> Words:
        return [(0, text, self._slugs[text])] if text in self._slugs else []

    def _in_text(self, text: str, inside: Location, step: Location) -> Words:
        if step and inside == ("poll", "until"):
            mode = Mode.CONDITION
        elif step and len(inside) > 1 and inside[0] == "with":
            step_type = catalog().get(str(self._steps[step].get("type")))
            mode = setting_mode(step_type, str(inside[1])) if step_type else Mode.VALUE
        else:
            return []
        if mode is Mode.RAW:
            mentions = list(_IN_PYTHON.finditer(text)) if inside[1] == "code" else []
        else:
            parts = [(0, len(text))] if mode is Mode.CONDITION else _expressions(text)
            mentions = [found for start, end in parts for found in _MENTION.finditer(text, start, end)]
        named = (
            (found.start(found.lastindex), found[found.lastindex]) for found in mentions if found.lastindex
        )
        return [(offset, slug, self._slugs[slug]) for offset, slug in named if slug in self._slugs]

    def _replace(self, text: str, words: Words, spans: Mapping[Location, Any], location: Location) -> str:
        if words and location in spans and location not in self._document.aliases:
            self.edits += replace_words(self._document, spans[location], text, words)
        for offset, word, successor in reversed(words):
            text = text[:offset] + successor + text[offset + len(word) :]
        return text


def _expressions(text: str) -> Iterator[tuple[int, int]]:
    try:
        yield from scanning.spans(text)
    except ExpressionError:
        return  # The rest is broken already, and the check says so.
