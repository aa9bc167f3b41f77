"""Finds secrets, in the forms that servers and commands give them, and keeps them out of what Relay shows.

Never hide a value that a step may read: a password can be an ordinary word, and so a part of a path.
"""

import json
import re
import threading
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from relay.shared import heavy, jsontext
from relay.shared.json_slices import is_large
from relay.shared.signed_links import ANY_GRANT, PRESIGNED

T = TypeVar("T")
HIDDEN = "[hidden]"
# How far either side of a cut to look for a secret that lies across it.
MARGIN = 32 << 10
# Less than this of Base64 is all over ordinary text.
_SHORTEST_BASE64 = 5
# Below this length a secret may well be part of an ordinary word, so it is hidden only as a whole word.
_DISTINCTIVE = 8
_MOST_PASSING = 128
_LETTERS_AND_DIGITS = re.compile("[A-Za-z0-9]+")
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_BASE64_SIGNS = {"+": "(?:[-+]|%2[Bb])", "/": r"(?:_|\\*/|%2[Ff])"}
_LINE_BREAK = r"(?:\r?\n|(?:\\r)?\\n)?"
_WRAPPING = re.compile(r"\r?\n|\\++[rn]?")
# A place to cut a text that is not inside a line break or its escape.
_BETWEEN_WRAPPINGS = re.compile(r"[^\\\r]|\Z")
_SLICE = 256 << 10
# Of one character: four bytes, each percent-encoded twice.
_LONGEST_SPELLING = 20
_as_json = json.JSONEncoder(default=repr, skipkeys=True).encode


@dataclass
class _Form:
    """One way to write a secret. Its pattern is built only once some text holds its anchor."""

    text: str
    secret: str

    @cached_property
    def anchor(self) -> str:
        """A part that no escaping changes."""
        return max(_LETTERS_AND_DIGITS.findall(self.text), key=len, default="")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        spelled = "".join(map(_spellings, self.text))
        if len(self.text) < _DISTINCTIVE:
            spelled = rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{{2}})|(?<=\\[nrt])){spelled}(?![A-Za-z0-9])"
        return re.compile(spelled)

    def is_in(self, text: str) -> bool:
        return any(self._matches(text)) if len(text) > _SLICE else bool(self.pattern.search(text))

    def hidden_in(self, text: str) -> str:
        if len(text) <= _SLICE:
            return self.pattern.sub(HIDDEN, text)
        pieces, start = [], 0
        for match in self._matches(text):
            pieces.append(text[start : match.start()])
            start = match.end()
        return HIDDEN.join([*pieces, text[start:]])

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        """Searches a slice at a time, with a margin for a match that runs on into the next."""
        start, margin = 0, MARGIN + _LONGEST_SPELLING * len(self.text)
        while start < len(text):
            heavy.checkpoint()
            end = start + _SLICE
            for match in self.pattern.finditer(text, start, end + margin):
                if match.start() >= end:
                    break
                start = match.end()
                yield match
            start = max(start, end)


class _Base64Form(_Form):
    @cached_property
    def pattern(self) -> re.Pattern[str]:
        spelled = _LINE_BREAK.join(_BASE64_SIGNS.get(each, each) for each in self.text)
        return re.compile(spelled + "(?:[A-Za-z0-9+/_-]?(?:=|%3[Dd]){1,2})?")


def _spellings(character: str) -> str:
    """As it is, percent-encoded once or twice, or escaped for JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in _utf8(character)),
        "".join(rf"\\+u{unit}" for unit in units),
        f"&#(?:0*{ord(character)}|x0*{ord(character):x});",
    ]
    if character in _SHORT_ESCAPES:
        escapes.append(rf"\\+{_SHORT_ESCAPES[character]}")
    if character in _ENTITIES:
        escapes.append(f"&{_ENTITIES[character]};")
    if character == " ":
        escapes.append(r"\+|%2b")
    slashes = r"\\{0,3}" if character in "\"'/\\" else ""
    return f"(?:(?i:{'|'.join(escapes)})|{slashes}{re.escape(character)})"


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _forms_of(secret: str) -> list[_Form]:
    forms = [_Form(secret, secret)]
    data = _utf8(secret)
    # Within longer data a secret starts at one of three offsets. The letters at its edges also depend on
    # its neighbours, so they are left out.
    for offset in range(3):
        first, last = -(-offset * 8 // 6), (offset + len(data)) * 8 // 6
        core = b64encode(bytes(offset) + data).decode()[first:last]
        if len(core) >= _SHORTEST_BASE64:
            forms.append(_Base64Form(core, secret))
    # What `echo secret | base64` gives. With the line end, the last letters are known too.
    if len(forms) > 1:
        forms.append(_Base64Form(b64encode(data + b"\n").decode().rstrip("="), secret))
    return forms


class Hider:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lasting: dict[str, list[_Form]] = {}
        self._passing: dict[str, list[_Form]] = {}
        self._forms: list[tuple[str, _Form]] = []
        self._lock = threading.Lock()

    def add(self, secret: str) -> None:
        """Hides it for as long as the process lives."""
        secret = secret.strip()
        if secret and secret not in self._lasting:
            with self._lock:
                self._lasting[secret] = _forms_of(secret)
                self._publish()

    def add_passing(self, secret: str) -> None:
        """For a session id or access token. Only the latest are kept, so add it again at each use."""
        if not secret:
            return
        with self._lock:
            known = self._passing.pop(secret, None)
            self._passing[secret] = known or _forms_of(secret)
            if len(self._passing) > _MOST_PASSING:
                del self._passing[next(iter(self._passing))]
            if not known:
                self._publish()

    def hide(self, value: T) -> T:
        """The same JSON data, with every known secret replaced."""
        suspects = self._suspects(value)
        hidden: T = _hide(value, suspects) if suspects else value
        return hidden

    def hide_in_message(self, text: str) -> str:
        """Hides secrets in a mail or a chat message, but for presigned links, which it is there to deliver.

        A bucket or a key's id may well be spelt like a password, and a link with a part hidden is dead.
        """
        hidden, parts, start = self.hide(text), [], 0
        if hidden == text:
            return text
        for link in PRESIGNED.finditer(text):
            # A link whose signature has gone is itself a credential's secret.
            if link["signature"] in hidden:
                parts += [self.hide(text[start : link.start()]), link[0]]
                start = link.end()
        return "".join([*parts, self.hide(text[start:])])

    def found_in(self, text: str) -> list[str]:
        """The known secrets that the text holds, in any form."""
        return list(dict.fromkeys(form.secret for form in self._suspects(text) if form.is_in(text)))

    def head(self, text: str, length: int) -> str:
        """The text's start, as it is. The cut splits no secret, since half of one could not be hidden."""
        for start, end in sorted(self._spans_near(text, length), reverse=True):
            if start < length < end:
                length = start
        return text[:length]

    def tail(self, text: str, length: int) -> str:
        """The text's end, cut like `head`."""
        cut = max(len(text) - length, 0)
        for start, end in sorted(self._spans_near(text, cut)):
            if start < cut < end:
                cut = end
        return text[cut:]

    def _spans_near(self, text: str, cut: int) -> list[tuple[int, int]]:
        if not 0 < cut < len(text):
            return []
        first, last = max(cut - MARGIN, 0), cut + MARGIN
        patterns = [ANY_GRANT, *(form.pattern for form in self._suspects(text[first:last]))]
        return [match.span() for pattern in patterns for match in pattern.finditer(text, first, last)]

    def _suspects(self, value: object) -> list[_Form]:
        if not (forms := self._forms):
            return []
        # Nearly all data holds no secret, and one search of it as a whole is far quicker than a walk.
        whole = value if isinstance(value, str) else jsontext.encode(value, _as_json, ", ")
        if is_large(whole):
            heavy.leave_loop()
        unwrapped = _unwrapped(whole) if "\\" in whole or "\n" in whole else ""
        return [form for anchor, form in forms if anchor in whole or (unwrapped and anchor in unwrapped)]

    def _publish(self) -> None:
        forms = [form for kept in (self._lasting, self._passing) for each in kept.values() for form in each]
        # Longest first, or a secret that holds another would be left partly showing.
        forms.sort(key=lambda form: -len(form.text))
        self._forms = [(form.anchor, form) for form in forms]


def _unwrapped(text: str) -> str:
    """Without line breaks and backslashes. In slices, since a search keeps the interpreter's lock."""
    pieces, start = [], 0
    while start < len(text):
        cut = _BETWEEN_WRAPPINGS.search(text, start + _SLICE)
        end = cut.end() if cut else len(text)
        pieces.append(_WRAPPING.sub("", text[start:end]))
        start = end
    return "".join(pieces)


def _hide(value: Any, forms: list[_Form]) -> Any:
    if isinstance(value, dict):
        return {_hide(key, forms): _hide(each, forms) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_hide(each, forms) for each in value]
    if value is None or isinstance(value, bool | float):
        return value
    text = hidden = value if isinstance(value, str) else repr(value)
    for form in forms:
        hidden = form.hidden_in(hidden)
    return value if hidden == text else hidden


# The secrets that this process has seen.
hider = Hider()


def hidden_report(report: dict[str, Any]) -> dict[str, Any]:
    """A step's report with its sentences hidden. Its paths and names stay, since Relay acts on them."""
    return report | {
        name: hider.hide(report[name]) for name in ("message", "what", "result", "check") if name in report
    }
