"""Reads YAML 1.2 or JSON into plain JSON data, and remembers where each part was written."""

import copy
import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from relay.shared import heavy
from relay.shared.jsontext import MAX_DIGITS, MAX_NESTING

MAX_BYTES = 2 * 2**20
_BRIEFLY_COPIED = 4096

Location = tuple[str | int, ...]


class LoadError(Exception):
    """The text is not one well-formed document within the limits."""

    def __init__(self, message: str, line: int = 0, fix: str = "") -> None:
        super().__init__(message, line, fix)
        self.message = message
        self.line = line
        """From 1; 0 when the fault is the whole file's."""
        self.fix = fix

    def __str__(self) -> str:
        return f"{f'Line {self.line}: ' if self.line else ''}{self.message} {self.fix}".rstrip()


class Span(NamedTuple):
    """Offsets into `Document.text`."""

    start: int
    end: int


@dataclass(slots=True)
class _Part:
    """Where a value was written. Parts form a tree, so that none has to keep the whole way to itself."""

    start: int
    end: int
    key: Span | None = None
    inner: "dict[str, _Part] | list[_Part] | None" = None
    anchor: "_Part | None" = None
    """What it stands for, if it is an alias."""

    def below(self, name: str | int) -> "_Part | None":
        if isinstance(self.inner, dict):
            return self.inner.get(name) if isinstance(name, str) else None
        if self.inner and isinstance(name, int) and 0 <= name < len(self.inner):
            return self.inner[name]
        return None

    def walk(self, location: Location) -> "Iterator[tuple[Location, _Part]]":
        yield location, self
        inner = self.inner.items() if isinstance(self.inner, dict) else enumerate(self.inner or ())
        for name, part in inner:
            yield from part.walk((*location, name))


class _Spans(Mapping[Location, Span]):
    """One span of each part that has it, by location."""

    def __init__(self, top: _Part | None, span_of: Callable[[_Part], Span | None]) -> None:
        self._top, self._span_of = top, span_of

    def __getitem__(self, location: Location) -> Span:
        part = self._top
        for name in location:
            part = part.below(name) if part else None
        if part and (span := self._span_of(part)):
            return span
        raise KeyError(location)

    def __iter__(self) -> Iterator[Location]:
        return (
            location for location, part in (self._top.walk(()) if self._top else ()) if self._span_of(part)
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass
class Document:
    text: str
    """As written, less any byte order mark."""
    data: Any = None
    is_json: bool = False
    top: _Part | None = None

    @property
    def keys(self) -> Mapping[Location, Span]:
        return _Spans(self.top, lambda part: part.key)

    @property
    def values(self) -> Mapping[Location, Span]:
        """What an alias or a merge brought in has no entries of its own."""
        return _Spans(self.top, lambda part: Span(part.start, part.end))

    @property
    def aliases(self) -> Mapping[Location, Span]:
        return _Spans(self.top, lambda part: Span(part.start, part.end) if part.anchor else None)

    def line(self, location: Sequence[str | int]) -> int:
        """The line of a key or list item, or else of the nearest thing around it."""
        if (part := self.top) is None:
            return 1
        for name in location:
            if (below := part.below(name)) is None:
                break
            part = below
        return self.line_at((part.key or part).start)

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def written(self, location: Location) -> str | None:
        """A value exactly as it was typed: `007`, where the data holds 7."""
        part = self.top
        for name in location:
            while part and not (part.anchor or part).below(name):
                part = (part.anchor or part).below("<<")
            part = (part.anchor or part).below(name) if part else None
        if part is None:
            return None
        part = part.anchor or part
        return self.text[part.start : part.end]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer(r"\r\n?|\n", self.text))]


def load(source: str | bytes, *, max_bytes: int = MAX_BYTES, keep_zeros: bool = False) -> Document:
    """Keys are always text, and dates stay text. An empty file gives `data` None. Raises LoadError.

    With `keep_zeros`, a whole number that is padded with zeros, such as a reel's 007, is text too.
    """
    text = decode(source, max_bytes)
    json_fault = None
    if re.match(r'\s*(\{\s*["}]|\[)', text):
        # Not left to the YAML parser, which is far slower and refuses some valid JSON.
        try:
            json.loads(text, parse_int=str)
        except RecursionError:
            raise LoadError(f"The file is nested deeper than {MAX_NESTING}.") from None
        except ValueError as error:
            json_fault = error
        else:
            return _Builder(Document(text, is_json=True), max_bytes).build(_json_events(text))
    try:
        return _Builder(Document(text), max_bytes, keep_zeros).build(_yaml_events(text))
    except LoadError:
        if isinstance(json_fault, json.JSONDecodeError):
            message = f"This is not valid JSON: {json_fault.msg.lower()} at column {json_fault.colno}."
            raise LoadError(message, json_fault.lineno) from json_fault
        raise


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def decode(source: str | bytes, max_bytes: int = MAX_BYTES) -> str:
    if len(source) > max_bytes or (isinstance(source, str) and _size(source) > max_bytes):
        raise LoadError(f"The file is larger than {max_bytes / 2**20:g} MiB.")
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise LoadError("The file is not UTF-8 text.", line, "Save it as UTF-8.") from error


class _Event(NamedTuple):
    kind: str
    """`{`, `[`, `end`, `alias`, `text`, or `plain` for a scalar whose spelling gives its type."""
    span: Span
    text: str = ""
    anchor: str | None = None


_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]]+')


def _json_events(text: str) -> Iterator[_Event]:
    for token in _JSON_TOKEN.finditer(text):
        written, span = token.group(), Span(*token.span())
        if written[0] == '"':
            yield _Event("text", span, json.loads(written))
        elif written in ("NaN", "Infinity", "-Infinity"):  # Python's parser lets these by.
            raise LoadError(f"{written} is not a JSON value.", text.count("\n", 0, span.start) + 1)
        else:
            yield _Event({"{": "{", "[": "[", "}": "end", "]": "end"}.get(written, "plain"), span, written)


def _yaml_events(text: str) -> Iterator[_Event]:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    kinds = {
        events.MappingStartEvent: "{",
        events.SequenceStartEvent: "[",
        events.MappingEndEvent: "end",
        events.SequenceEndEvent: "end",
        events.AliasEvent: "alias",
        events.ScalarEvent: "plain",
    }
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            if kind := kinds.get(type(event)):
                tag = getattr(event, "tag", None)
                if tag and not re.fullmatch(r"!|tag:yaml.org,2002:(str|int|float|bool|null|map|seq)", tag):
                    fix = "If it is text, put it in quotes."
                    raise LoadError(f"The YAML tag {tag} is not supported.", event.start_mark.line + 1, fix)
                if kind == "plain" and (tag.endswith(("!", "str")) if tag else event.style):
                    kind = "text"
                span = Span(event.start_mark.index, event.end_mark.index)
                yield _Event(kind, span, getattr(event, "value", ""), getattr(event, "anchor", None))
    except MarkedYAMLError as error:
        raise _explain(error, text) from error
    except ReaderError as error:
        message = f"The character U+{error.character:04X} cannot stand in a YAML file."
        raise LoadError(message, text.count("\n", 0, error.position) + 1, "Remove it.") from error
    except (AssertionError, OverflowError, ValueError) as error:  # A bad %YAML version or \U escape.
        raise LoadError(f"This is not valid YAML: {error}.") from error


def _explain(error: Any, text: str) -> LoadError:
    mark = error.problem_mark or error.context_mark
    opened = error.context_mark or mark
    unclosed = "end of stream" in error.problem or "<stream end>" in error.problem or "':'" in error.problem
    line = (opened if unclosed else mark).line
    lines = re.split(r"\r\n?|\n", text)
    # YAML takes these two slips for the start of a long text, and notices only on a later line.
    if text.startswith(("```", "//", "/*")):
        return LoadError("This line is neither YAML nor JSON.", 1, "Remove it. Comments start with #.")
    if 0 < line <= len(lines) and re.match(r"\s*\w+:\u00a0", lines[line - 1]):
        line -= 1
    # The searches below take quadratic time, and a whole file may be one line.
    written = "".join(lines[line : line + 1])[max(mark.column - 1000, 0) :][:2000]
    fix = ""
    if "\t" in written:
        fix = "YAML takes spaces here, not tabs."
    elif "\u00a0" in written:
        fix = "The line holds a no-break space; type a plain one."
    elif re.search(r"""[:,\[]\s+[^'"\s][^'"]*\{|: \$\{|\[\$\{""", written) and "${" in written:
        fix = 'Put the value that holds ${…} in quotes: "${…}".'
    elif "mapping values" in error.problem:
        fix = "Check the indentation, and put text that holds ': ' in quotes."
    elif "escape" in error.problem:
        fix = "Put text that holds backslashes in single quotes."
    elif "flow" in (error.context or ""):
        fix = f"Look for a missing comma, quote or bracket from line {opened.line + 1} on."
    elif "block" in (error.context or ""):
        fix = "Check the indentation and the quotes."
    return LoadError(f"This is not valid YAML: {error.problem}.", line + 1, fix)


_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_PADDED = re.compile(r"0[0-9]+")
_OTHER_BASE = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]+)?")


def _too_long_a_number(written: str) -> bool:
    if _OTHER_BASE.fullmatch(written):
        return len(written) > MAX_DIGITS // 2
    return len(written) > MAX_DIGITS and bool(_INTEGER.fullmatch(written))


def plain_value(written: str) -> Any:
    """YAML 1.2's core schema, except that what JSON cannot hold (`.inf`, `.nan`) stays text."""
    if written in _WORDS:
        return _WORDS[written]
    if _INTEGER.fullmatch(written):
        return int(written)
    if _OTHER_BASE.fullmatch(written):
        return int(written, 0)
    if _FLOAT.fullmatch(written) and math.isfinite(float(written)):
        return float(written)
    return written


class _Anchored(NamedTuple):
    value: Any
    part: _Part
    size: int
    height: int


class _Builder:
    def __init__(self, document: Document, max_bytes: int, keep_zeros: bool = False) -> None:
        self._document = document
        self._keep_zeros = keep_zeros
        self._max_bytes = max_bytes
        self._size = _size(document.text)
        self._deepest = 0
        self._anchors: dict[str, _Anchored] = {}
        self._events: Iterator[_Event] = iter(())

    def build(self, events: Iterator[_Event]) -> Document:
        self._events = events
        for event in events:
            if event.kind == "plain" and not event.text:
                continue
            if self._document.top:
                raise self._fault("The file holds more than one document.", event, "Give each its own file.")
            self._document.data, self._document.top = self._value(event, 0)
        return self._document

    def _fault(self, message: str, event: _Event, fix: str = "") -> LoadError:
        return LoadError(message, self._document.line_at(event.span.start), fix)

    def _value(self, event: _Event, depth: int) -> tuple[Any, _Part]:
        heavy.checkpoint()
        value: Any
        part, size_before, deepest_outside = _Part(*event.span), self._size, self._deepest
        self._deepest = depth
        if event.kind == "alias":
            value = self._alias(event, part, depth)
        elif event.kind in ("{", "["):
            self._reach(depth + 1, event)
            value = self._mapping(part, depth + 1) if event.kind == "{" else self._list(part, depth + 1)
        elif self._keep_zeros and _PADDED.fullmatch(event.text):
            value = event.text
        elif event.kind == "plain" and _too_long_a_number(event.text):
            fix = "If it is text, put it in quotes."
            raise self._fault(f"A number has more than {MAX_DIGITS:,} digits.", event, fix)
        else:
            value = plain_value(event.text) if event.kind == "plain" else event.text
        if event.anchor and event.kind != "alias":
            size = part.end - part.start + self._size - size_before
            self._anchors[event.anchor] = _Anchored(value, part, size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_outside)
        return value, part

    def _reach(self, depth: int, event: _Event) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            raise self._fault(f"The file is nested deeper than {MAX_NESTING}.", event)

    def _alias(self, event: _Event, part: _Part, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor or "")
        if anchored is None:
            message = f"*{event.anchor} refers to no anchor that is complete before it."
            raise self._fault(message, event, f'If it is text, put it in quotes: "*{event.anchor}".')
        self._size += anchored.size
        if self._size > self._max_bytes:
            limit = f"{self._max_bytes / 2**20:g} MiB"
            raise self._fault(f"The file is larger than {limit} once its aliases are written out.", event)
        self._reach(depth + anchored.height, event)
        if anchored.size > _BRIEFLY_COPIED:
            heavy.leave_loop()
        part.anchor = anchored.part
        return copy.deepcopy(anchored.value)

    def _list(self, part: _Part, depth: int) -> list[Any]:
        items: list[Any] = []
        parts: list[_Part] = []
        while (event := next(self._events)).kind != "end":
            item, inner = self._value(event, depth)
            items.append(item)
            parts.append(inner)
        part.end, part.inner = event.span.end, parts or None
        return items

    def _mapping(self, part: _Part, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        parts: dict[str, _Part] = {}
        while (key := next(self._events)).kind != "end":
            if key.kind not in ("plain", "text"):
                raise self._fault("A key must be text.", key, 'If {{…}} is meant as a value, write "${…}".')
            if earlier := parts.get(key.text):
                line = self._document.line_at((earlier.key or earlier).start)
                message = f"The key '{key.text}' is repeated: it is on line {line} too."
                raise self._fault(message, key, "Remove or rename one.")
            value, inner = self._value(next(self._events), depth)
            inner.key, parts[key.text] = key.span, inner
            if key.kind == "plain" and key.text == "<<":
                for source in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(source, dict):
                        raise self._fault("<< merges a mapping or a list of mappings.", key)
                    merged |= source
            else:
                mapping[key.text] = value
        part.end, part.inner = key.span.end, parts or None
        return merged | mapping if merged else mapping
