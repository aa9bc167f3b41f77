"""Reads and writes large JSON in slices of a few milliseconds.

The json module keeps the interpreter's lock for a whole call, which is seconds for 16 MiB of some shapes.
Between slices, other threads run.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from relay.shared import heavy

# About a millisecond of the json module's time.
MOST_PARTS = 10_000
_CHARACTERS_PER_PART = 32
LARGE_TEXT = 64 << 10
_SPACE = re.compile(r"[ \t\n\r]*")
_AFTER_ITEM = re.compile(r"[ \t\n\r]*([,\]}])[ \t\n\r]*")
_AFTER_KEY = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")


def is_large(value: object, most_parts: int = MOST_PARTS) -> bool:
    """Whether the value has more parts than that. Long texts and numbers count as several."""
    parts, room = [value], most_parts
    for part in parts:
        if isinstance(part, str):
            room -= len(part) // _CHARACTERS_PER_PART
        elif isinstance(part, int):
            # Spelling a number takes quadratic time.
            room -= (part.bit_length() >> 8) ** 2
        elif isinstance(part, dict):
            if (room := room - 2 * len(part)) < 0:
                return True
            parts += part
            parts += part.values()
        elif isinstance(part, list | tuple):
            if (room := room - len(part)) < 0:
                return True
            parts += part
    return room < 0


def encoded(value: Any, encode: Callable[[Any], str], comma: str = ",") -> Iterator[str]:
    """The pieces of `encode(value)`. `comma` is what that puts between items."""
    heavy.checkpoint()
    if not isinstance(value, dict | list | tuple):
        yield encode(value)
        return
    is_object = isinstance(value, dict)
    items: Iterator[Any] = iter(value.items() if isinstance(value, dict) else value)
    yield "{" if is_object else "["
    before = ""
    while some := list(islice(items, MOST_PARTS // 8)):
        for batch, fits in _batches(some):
            yield before
            before = comma
            if fits:
                yield encode(dict(batch) if is_object else batch)[1:-1]
            elif is_object:
                yield encode({batch[0][0]: 0})[1:-2]
                yield from encoded(batch[0][1], encode, comma)
            else:
                yield from encoded(batch[0], encode, comma)
    yield "}" if is_object else "]"


def _batches(items: list[Any]) -> Iterator[tuple[list[Any], bool]]:
    """Runs of items that are not large together, and single items that are."""
    start, count = 0, len(items)
    while batch := items[start : start + count]:
        heavy.checkpoint()
        fits = not is_large(batch)
        if fits or len(batch) == 1:
            yield batch, fits
            start += len(batch)
            count += count // 8 + fits
        else:
            count = max(len(batch) // 4, 1)


def decoded(text: str, decoder: json.JSONDecoder) -> Any:
    """What `decoder.decode(text)` gives or raises. The decoder may have no hook for objects."""
    value, end = _value(text, _skip_space(text, 0), decoder)
    if (end := _skip_space(text, end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def _value(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """The value at `start`, and where it ends."""
    if not text.startswith(("[", "{"), start):
        return decoder.raw_decode(text, start)
    is_object = text[start] == "{"
    closer = "}" if is_object else "]"
    whole: Any = {} if is_object else []
    add = whole.update if is_object else whole.extend
    at = _skip_space(text, start + 1)
    if text.startswith(closer, at):
        return whole, at + 1
    while True:
        heavy.checkpoint()
        items, length = _leading_items(text[at : at + LARGE_TEXT], is_object, decoder)
        if items:
            add(items)
            at = _skip_space(text, at + length)
            continue
        # The last item, one that is larger than a slice, or a fault.
        if is_object:
            key, at = _key(text, at, decoder)
            whole[key], at = _value(text, at, decoder)
        else:
            item, at = _value(text, at, decoder)
            whole.append(item)
        after = _AFTER_ITEM.match(text, at)
        if not after or after[1] not in (",", closer):
            raise json.JSONDecodeError("Expecting ',' delimiter", text, _skip_space(text, at))
        if after[1] == closer:
            return whole, after.end(1)
        at = after.end()


def _leading_items(window: str, is_object: bool, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """The whole items at the window's start that a comma follows, and their length with that comma."""
    # This parses only if the last comma is between two items, and not inside one.
    if (cut := window.rfind(",")) > 0:
        try:
            return decoder.decode(f"{{{window[:cut]}}}" if is_object else f"[{window[:cut]}]"), cut + 1
        except ValueError:
            pass
    items, length = [], 0
    try:
        while True:
            key, at = _key(window, length, decoder) if is_object else (None, length)
            item, at = decoder.raw_decode(window, at)
            after = _AFTER_ITEM.match(window, at)
            if not after or after[1] != ",":
                break
            items.append((key, item) if is_object else item)
            length = after.end()
    except ValueError:
        pass
    return items, length


def _key(text: str, start: int, decoder: json.JSONDecoder) -> tuple[str, int]:
    """The key at `start`, and where its value starts."""
    if not text.startswith('"', start):
        raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, start)
    key, end = decoder.raw_decode(text, start)
    if not (colon := _AFTER_KEY.match(text, end)):
        raise json.JSONDecodeError("Expecting ':' delimiter", text, _skip_space(text, end))
    return key, colon.end()


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
