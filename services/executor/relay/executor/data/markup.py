"""XML as data. An element is its text, or a mapping of `@attribute`, children and `#text`."""

import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from relay.shared.errors import Invalid
from relay.shared.jsontext import MAX_NESTING
from relay.shared.steps.types.files import ReadData

_NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d][\w.-]*)?")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A repeated element adds a list to the data's depth as well.
_DEEPEST = MAX_NESTING // 2 - 5
_SET_ENCODING = "If it is not the encoding that its first line says, or UTF-8, set encoding (such as cp1252)."


def parse(content: bytes | str, settings: ReadData) -> dict[str, Any]:
    try:
        root = fromstring(content)
    except DefusedXmlException:
        raise Invalid("It declares entities, and Relay does not expand them.") from None
    except ParseError as error:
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
    return {_local(root.tag): _value(root, settings, 1)}


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _value(element: Element, settings: ReadData, depth: int) -> Any:
    if depth > _DEEPEST:
        raise Invalid(f"It is nested deeper than {_DEEPEST} elements.")
    value: dict[str, Any] = {}
    for name, text in element.attrib.items():
        # Two namespaces may each have an attribute of one name.
        value[f"@{name}" if f"@{_local(name)}" in value else f"@{_local(name)}"] = text
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(_local(child.tag), []).append(_value(child, settings, depth + 1))
    value |= {
        name: each if each[1:] or name in settings.lists else each[0] for name, each in children.items()
    }
    has_text = any(piece and piece.strip() for piece in (element.text, *(child.tail for child in element)))
    if value and not has_text:
        return value
    text = "".join(element.itertext())
    text = text.strip() if settings.trim else text
    return value | {"#text": text} if value else text


def render(data: Any, encoding: str) -> str:
    if not isinstance(data, dict) or len(data) != 1 or isinstance(next(iter(data.values())), list):
        raise Invalid("For XML, data must be a mapping with one key, the top element.")
    ((name, value),) = data.items()
    root = _filled(Element(_name(name)), value)
    indent(root)
    # A reader would turn a bare carriage return into a line feed.
    text = tostring(root, encoding="unicode").replace("\r", "&#13;")
    text = text.encode(encoding, errors="xmlcharrefreplace").decode(encoding)
    return f'<?xml version="1.0" encoding="{encoding.upper().removesuffix("-SIG")}"?>\n{text}\n'


def _filled(element: Element, value: Any) -> Element:
    for key, inner in (value if isinstance(value, dict) else {"#text": value}).items():
        if key == "#text":
            element.text = _text(inner, element.tag)
        elif key.startswith("@"):
            element.set(_name(key[1:]), _text(inner, key))
        else:
            for each in inner if isinstance(inner, list) else [inner]:
                _filled(SubElement(element, _name(key)), each)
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
