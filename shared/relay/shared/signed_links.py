"""Finds the part of a link that grants access, such as the signature of a presigned S3 address."""

import re
from functools import cache

# What stands before a parameter, and its equals sign: plain, percent-encoded, or escaped for JSON or HTML.
_BEFORE = r"(?:[?&#](?:amp;|#38;|#x26;)?|%(?:25)?(?:3f|26)|\\u0026)"
_EQUALS = r"(?:=|%(?:25)?3d|\\u003d)"
# Takes escapes whole, so that JSON stays valid at any depth, and leaves a workflow's YAML and expressions.
_VALUE = r"""(?:(?!\$\{|,[\s\\])[^\s&"'<>\\{}[\]]|\[hidden\]|\\++/|\\++u(?!0026)[0-9a-f]{4})++"""
_SIGNATURE = r"[\w.-]{0,40}?(?:signature|token)|sig"
_GRANT = rf"{_SIGNATURE}|[\w.-]{{0,40}}?(?:secret|password|hmac|api[-_]?key|authorization)|auth|jwt|hdnts"
# A scheme that is not known by name still needs a value that nobody can guess.
_UNGUESSABLE = r"(?=[\w%+=~.-]{0,200}?\d)(?=[\w%+=~.-]{0,200}?[a-z])(?=[\w%+=~-]{20})"
_BY_NAME = (
    rf"{_BEFORE}(?:{_GRANT}){_EQUALS}({_VALUE})",
    r""":\\*+/\\*+/[^/\s:@"'\\]{0,256}:(?!\$\{)([^/\s@"'\\]{1,256})@""",
)
_BY_SHAPE = (
    rf"{_BEFORE}[\w.-]{{1,40}}{_EQUALS}{_UNGUESSABLE}({_VALUE})",
    # A link's parameters may also come apart from it, as the fields of an upload form do.
    rf'"(?:{_SIGNATURE})\\*+"\s*:\s*\\*+"({_VALUE})',
    # A JSON Web Token, which some services put in the path.
    r"/(?-i:eyJ)[\w-]{5,2000}+\.[\w-]++\.([\w-]++)",
)
# Each alternative begins with one of these.
_FIRST_CHARACTERS = r'?&#%\\:"/'
# Each alternative has one group: what must not be shown.
NAMED_GRANT = re.compile("|".join(_BY_NAME), re.IGNORECASE | re.ASCII)
ANY_GRANT = re.compile("|".join(_BY_NAME + _BY_SHAPE), re.IGNORECASE | re.ASCII)
# A link as `s3.presign` makes it.
PRESIGNED = re.compile(
    r"""https?://[^\s/@]{1,300}/[^\s"<>]{0,8000}?[?&]X-Amz-Signature=(?P<signature>[0-9a-f]{64})"""
)


def without_grants(text: str, marker: str = "[hidden]", grant: re.Pattern[str] = ANY_GRANT) -> str:
    """The text with its links made useless, though they still show where they lead. JSON stays valid."""
    stretch, pieces, copied, at = _stretch_without(grant), [], 0, 0
    while at < len(text):
        if passed := stretch.match(text, at):
            at = passed.end()
        elif match := grant.match(text, at):
            start, end = match.span(match.lastindex or 0)
            pieces += [text[copied:start], marker]
            copied, at = end, match.end()
    return "".join([*pieces, text[copied:]])


@cache
def _stretch_without(grant: re.Pattern[str]) -> re.Pattern[str]:
    """Takes a short stretch in which no grant begins.

    One search of a long text would stop the event loop even from a thread, since `re` keeps the GIL.
    """
    plain = f"[^{_FIRST_CHARACTERS}]{{1,256}}+"
    return re.compile(f"(?:{plain}|(?!{grant.pattern})[{_FIRST_CHARACTERS}]){{1,512}}+", grant.flags)
