"""XML as data. An element is its text, or a mapping of `@attribute`, children and `#text`."""

import re
from dataclasses import dataclass
from typing import Any, NoReturn, TextIO
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent
from xml.parsers import expat

from relay.executor.data.room import Room
from relay.shared import heavy
from relay.shared.errors import Invalid
from relay.shared.jsontext import MAX_NESTING
from relay.shared.steps.types.files import ReadData

_NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d][\w.-]*)?")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A repeated element adds a list to the data's depth as well.
_DEEPEST = MAX_NESTING // 2 - 5
# The parser takes all of an element's attributes in one call, which keeps the interpreter's lock, and goes
# through the declared ones each time that it meets the element.
_MOST_ATTRIBUTES = 10_000
_CROWDED_TAG = re.compile(
    rb"""<[^!?</](?:[^<>="']*+=\s*+(?:"[^"<]*+"|'[^'<]*+')){%d}""" % (_MOST_ATTRIBUTES + 1)
)
_SET_ENCODING = "If it is not the encoding that its first line says, or UTF-8, set encoding (such as cp1252)."


def parse(content: bytes | str, settings: ReadData, room: Room) -> dict[str, Any]:
    """Takes from `room` the least that each element will need as JSON."""
    # Without its zero bytes, the markup of UTF-16 reads as ASCII.
    markup = content.encode(errors="replace") if isinstance(content, str) else content.replace(b"\0", b"")
    if markup.count(b"=") > _MOST_ATTRIBUTES and _CROWDED_TAG.search(markup):
        raise Invalid(f"An element has more than {_MOST_ATTRIBUTES:,} attributes.")
    try:
        return _Reader(settings, room).read(content)
    except Invalid:
        raise
    except expat.ExpatError as error:
        fix = (
            f" A & or < in text is written &amp; or &lt;. {_SET_ENCODING}"
            if "invalid token" in str(error)
            else ""
        )
        raise Invalid(f"It is not XML: {error}.{fix}") from None
    except (LookupError, ValueError):
        raise Invalid(
            "Its first line names an encoding that must also be given in the encoding setting."
        ) from None


@dataclass(slots=True)
class _Open:
    """An element whose end has not come yet."""

    value: dict[str, Any]
    # Where its text begins, among all the pieces of the file's text.
    first_piece: int
    # The prefixes that it declares.
    namespaces: dict[str, str]
    has_text: bool = False


class _Reader:
    """Builds the data as the parser goes, with no tree in between.

    The parser is not asked to resolve prefixes, since it would copy a namespace's address into every name.
    """

    def __init__(self, settings: ReadData, room: Room) -> None:
        self._trim, self._lists, self._room = settings.trim, set(settings.lists), room
        self._open = [_Open({}, 0, {"xml": "http://www.w3.org/XML/1998/namespace"})]
        self._pieces: list[str] = []
        self._declared = 0
        self._default_namespaces: dict[str, int] = {}

    def read(self, content: bytes | str) -> dict[str, Any]:
        parser = expat.ParserCreate(intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.AttlistDeclHandler = self._attribute_declared
        parser.EntityDeclHandler = self._entity_declared
        parser.SkippedEntityHandler = self._entity_skipped
        parser.Parse(content, True)
        return self._open[0].value

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > _DEEPEST:
            raise Invalid(f"It is nested deeper than {_DEEPEST} elements.")
        self._room.take(self._default_namespaces.get(tag, 0))
        namespaces = {name[6:]: text for name, text in attributes.items() if name.startswith("xmlns:")}
        self._open.append(element := _Open({}, len(self._pieces), namespaces))
        for name, text in attributes.items():
            if not _is_namespace(name):
                key = f"@{_local(name)}"
                # Two namespaces may each have an attribute of one name.
                if key in element.value or (":" in name and key[1:] in attributes):
                    key = f"@{self._in_full(name)}"
                self._room.take(len(key) + len(text) + 6)
                element.value[key] = text

    def _in_full(self, name: str) -> str:
        prefix, _, local = name.rpartition(":")
        around = (each.namespaces for each in reversed(self._open) if prefix in each.namespaces)
        return f"{{{declared[prefix]}}}{local}" if (declared := next(around, None)) else name

    def _text(self, piece: str) -> None:
        self._pieces.append(piece)
        if not piece.isspace():
            self._open[-1].has_text = True

    def _end(self, tag: str) -> None:
        element = self._open.pop()
        value: Any = element.value
        if element.has_text or not value:
            # Mixed text holds that of the children too, so it counts once for each level.
            text = "".join(self._pieces[element.first_piece :])
            text = text.strip() if self._trim else text
            self._room.take(len(text) + 2)
            value = value | {"#text": text} if value else text
        name, siblings = _local(tag), self._open[-1].value
        if name not in siblings:
            self._room.take(len(name) + 3)
            siblings[name] = [value] if name in self._lists and self._open[1:] else value
        elif isinstance(siblings[name], list):
            siblings[name].append(value)
        else:
            siblings[name] = [siblings[name], value]

    def _attribute_declared(self, tag: str, name: str, kind: str, default: str | None, required: int) -> None:
        self._declared += 1
        if self._declared > _MOST_ATTRIBUTES:
            raise Invalid(f"Its DOCTYPE declares more than {_MOST_ATTRIBUTES:,} attributes.")
        # These never reach the data, but the parser copies them into each such element.
        if default is not None and _is_namespace(name):
            size = len(name) + len(default)
            self._default_namespaces[tag] = self._default_namespaces.get(tag, 0) + size

    def _entity_declared(self, *_: object) -> NoReturn:
        raise Invalid("It declares entities, and Relay does not expand them.")

    def _entity_skipped(self, name: str, is_parameter: bool) -> None:
        if not is_parameter:
            raise Invalid(f"It uses the entity &{name[:60]}; from another file, which Relay does not read.")


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _is_namespace(attribute: str) -> bool:
    return attribute == "xmlns" or attribute.startswith("xmlns:")


def render(data: Any, encoding: str, file: TextIO) -> None:
    """`file` must write a carriage return, and what the encoding lacks, as character references."""
    if not isinstance(data, dict) or len(data) != 1 or isinstance(next(iter(data.values())), list):
        raise Invalid("For XML, data must be a mapping with one key, the top element.")
    ((name, value),) = data.items()
    root = _filled(Element(_name(name)), value)
    indent(root)
    file.write(f'<?xml version="1.0" encoding="{encoding.upper().removesuffix("-SIG")}"?>\n')
    ElementTree(root).write(file, encoding="unicode")
    file.write("\n")


def _filled(element: Element, value: Any) -> Element:
    heavy.checkpoint()
    for key, inner in (value if isinstance(value, dict) else {"#text": value}).items():
        if key == "#text":
            element.text = _text(inner, element.tag)
        elif key.startswith("@"):
            element.set(_name(key[1:]), _text(inner, key))
        else:
            items = inner if isinstance(inner, list) else [inner]
            name = _name(key) if items else key
            for each in items:
                _filled(SubElement(element, name), each)
    return element


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{name[:60]!r} cannot be the name of an XML element or attribute.")
    return name


def _text(value: Any, name: str) -> str:
    if isinstance(value, dict | list):
        raise Invalid(f"{name} holds a list or a mapping where XML takes only text.")
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    if found := _NOT_XML.search(value):
        raise Invalid(f"{name} holds the character {found[0]!r}, which XML cannot carry.")
    return value
