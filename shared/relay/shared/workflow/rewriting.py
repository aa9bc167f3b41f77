"""Changes to a file's text that leave its comments, layout and line ends as they are."""

import io
import json
import re
from typing import Any

from relay.shared.workflow.load import Document, LoadError, Location, Span, load, plain_value

Edit = tuple[Span, str]


def value_at(data: Any, location: Location) -> Any:
    for key in location:
        data = data[key]
    return data


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def spell(document: Document, value: Any) -> str:
    """A scalar, as it can stand anywhere in this file."""
    is_word = (
        isinstance(value, str) and re.fullmatch(r"\w[\w-]*", value, re.ASCII) and plain_value(value) == value
    )
    return value if is_word and not document.is_json else json.dumps(value, ensure_ascii=False)


def replace_words(document: Document, span: Span, old: str, words: list[tuple[int, str, str]]) -> list[Edit]:
    """Replaces words in a scalar whose value is `old`. Each is (offset in that value, word, successor)."""
    written, edits = document.text[span.start : span.end], []
    for offset, word, successor in words:
        in_value = [found.start() for found in re.finditer(f"(?={re.escape(word)})", old)]
        in_file = [span.start + found.start() for found in re.finditer(f"(?={re.escape(word)})", written)]
        # Quoting and folding move a word, but do not change how many times it occurs before.
        if len(in_value) == len(in_file):
            start = in_file[in_value.index(offset)]
            edits.append((Span(start, start + len(word)), successor))
    return edits


def set_top_key(document: Document, key: str, value: Any) -> Edit:
    if span := document.values.get((key,)):
        if span.start == span.end or not document.text[span.start : span.end].strip():
            return Span(document.keys[(key,)].end, span.end), f": {spell(document, value)}"
        return span, spell(document, value)
    top_keys = [span for location, span in document.keys.items() if len(location) == 1]
    before = (document.keys.get(("steps",)) or top_keys[0]).start
    entry = f"{spell(document, key)}: {spell(document, value)}"
    return Span(before, before), entry + separator(document, (), before)


def separator(document: Document, mapping: Location, key_start: int) -> str:
    """What goes between two entries of a mapping, judged by the entry whose key starts there."""
    lead = document.text[document.text.rfind("\n", 0, key_start) + 1 : key_start]
    gap = " " if lead.strip() else line_end(document.text) + lead
    return f",{gap}" if is_flow(document, mapping) else gap


def is_flow(document: Document, location: Location) -> bool:
    return bool(re.match(r"(&\S+\s+)?[{\[]", document.text[document.values[location].start :][:200]))


def apply_edits(text: str, edits: list[Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for span, replacement in sorted(set(edits)):
        pieces += (text[position : span.start], replacement)
        position = max(position, span.end)
    return "".join(pieces) + text[position:]


def rewrite(document: Document, edits: list[Edit], wanted: Any) -> str:
    """The edited text, if it reads as `wanted`. Aliases can prevent that: then it is written afresh."""
    edited = apply_edits(document.text, edits)
    try:
        if load(edited).data == wanted:
            return edited
    except LoadError:
        pass
    return json.dumps(wanted, indent=2, ensure_ascii=False) + "\n" if document.is_json else _as_yaml(wanted)


def _as_yaml(data: Any) -> str:
    from ruamel.yaml import YAML

    writer, stream = YAML(pure=True), io.StringIO()
    writer.width = 2**20
    writer.dump(json.loads(json.dumps(data)), stream)
    return stream.getvalue()
