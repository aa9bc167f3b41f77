"""File paths in which a value cannot lead anywhere that the author did not mean."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from relay.shared.expressions.errors import shorten
from relay.shared.expressions.expression import Expression
from relay.shared.expressions.interpolation import Interpolation
from relay.shared.expressions.lookup import Key, Scope, descend

_PARENT_SEGMENT = re.compile(r"(?<![^/])\.\.(?![^/])")
_PAYLOADS: tuple[tuple[Key, ...], ...] = (
    ("trigger", "payload"),
    ("trigger", "query"),
    ("trigger", "queue", "payload"),
    ("trigger", "queue", "headers"),
    ("trigger", "start", "payload"),
    ("trigger", "start", "body"),
    ("trigger", "iconik", "payload"),
)


class PathInterpolation(Interpolation):
    def __init__(self, fixed: list[str], expressions: list[Expression]) -> None:
        super().__init__(fixed, expressions)
        self._first = expressions[0]
        self._alone = fixed == ["", ""]
        self._folder = posixpath.dirname(self.start)
        opening = (
            [] if self.start else [each.path for each in self._first.references if not each.only_decides]
        )
        self._opens_with_payload = any(
            path[: len(payload)] == payload[: len(path)] for path in opening for payload in _PAYLOADS
        )
        self._opens_with_kept_value = any(path[0] in ("vars", "loop") for path in opening)

    def render(self, scope: Scope) -> Any:
        if not self._alone:
            return self._path([expression.text(scope) for expression, _ in self.parts], scope)
        value = self._first.value(scope)
        if isinstance(value, Mapping) and not self._opens_with_payload and not _in_a_payload(scope, value):
            return value  # Such as an upload's outputs, given as proof. Other settings refuse it.
        if isinstance(value, list):
            return [self._path([self._first.as_text(item)], scope) for item in value]
        return self._path([self._first.as_text(value)], scope)

    def _path(self, values: list[str], scope: Scope) -> str:
        for value, (expression, _) in zip(values, self.parts, strict=True):
            if "\0" in value:
                raise expression.refusal("a path cannot hold a NUL character")
        if not self.start and not values[0]:
            raise self._first.refusal("it is blank, and the path starts with it")
        path = self.assemble(values)
        # A plain reference that opens the path, such as job.scratch, is the fixed folder of what follows.
        own_start = len(values[0]) if not self.start and self._first.plain else 0
        for dots in _PARENT_SEGMENT.finditer(path, own_start):
            if culprit := self.expression_touching(values, *dots.span()):
                raise culprit.refusal("'..' would lead out of the folder before it", "Add | safe_name.")
        if self._folder and not _lies_in(path, self._folder):
            raise self._first.refusal(f"the path would lead out of {self._folder}")
        if self._opens_with_payload or self._opens_with_kept_value:
            self._confine_to_storages(path, values[0], scope)
        return path

    def _confine_to_storages(self, path: str, opening: str, scope: Scope) -> None:
        climbs = _PARENT_SEGMENT.search(opening)
        if climbs and any(text in opening and _PARENT_SEGMENT.search(text) for text in _payload_texts(scope)):
            raise self._first.refusal(
                "a '..' from a payload would lead out of the folder before it",
                "Add | safe_name where the path is put together.",
            )
        if not climbs and any(_lies_in(path, storage["path"]) for storage in scope.get("_storages", ())):
            return
        # A payload's value is still that after a trip through `vars` or a loop.
        if self._opens_with_payload or _in_a_payload(scope, opening):
            raise self._first.refusal(
                f"{shorten(path)!r} comes from a payload and lies in none of the node's storages",
                "Write a fixed folder before it, or add the storage under Settings.",
            )


def _lies_in(path: str, folder: str) -> bool:
    return PurePosixPath(posixpath.normpath(path)).is_relative_to(posixpath.normpath(folder))


def _in_a_payload(scope: Scope, wanted: Any) -> bool:
    return any(value == wanted for value in _payload_values(scope))


def _payload_texts(scope: Scope) -> Iterator[str]:
    return (value for value in _payload_values(scope) if isinstance(value, str))


def _payload_values(scope: Scope) -> Iterator[Any]:
    pending = [descend(scope, payload) for payload in _PAYLOADS]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, Mapping):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
