"""An answer as the ledger stores it, and as the step publishes it."""

import codecs
from email.message import Message
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

from relay.connectors.network.answer import LARGEST_BODY, Answer
from relay.connectors.remote_step import RemoteStep
from relay.shared import heavy, jsontext
from relay.shared.errors import Invalid
from relay.shared.steps.perform import plain
from relay.shared.steps.types.http import HttpAnswer

# What headers and the other outputs may need of a step's 16 MiB.
_MARGIN = 256 << 10
_SLICE = 128 << 10


class Reply(TypedDict):
    status: int
    headers: dict[str, str]
    body: str
    path: NotRequired[str]
    size: NotRequired[int]
    skipped: NotRequired[bool]


def reply_of(answer: Answer, content: bytes = b"") -> Reply:
    """Call it through `heavy.run` if the content may be large."""
    headers = dict(answer.headers.items())
    text = _decoded(content, _charset(headers.get("content-type", ""))).removeprefix("\ufeff")
    return {"status": answer.status, "headers": headers, "body": text}


async def outputs_of(reply: Reply, step: RemoteStep) -> dict[str, Any]:
    body, parsed = reply["body"], await _json_in(reply, step)
    large = parsed is not None and len(body) > LARGEST_BODY // 16
    if large and len(await heavy.run(lambda: jsontext.dumps([body, parsed]))) > LARGEST_BODY - _MARGIN:
        step.log("The answer is too large to publish twice, so it is in json and body is empty.")
        body = ""
    # The model would copy the parsed answer in one call, which takes seconds for a large one.
    return plain(HttpAnswer.model_validate({**reply, "body": "", "json": None})) | {
        "body": body,
        "json": parsed,
    }


def _decoded(content: bytes, charset: str) -> str:
    if len(content) <= _SLICE:
        return content.decode(charset, "replace")
    heavy.leave_loop()
    # In one call, bytes that the charset lacks can take seconds to replace.
    slices = (content[start : start + _SLICE] for start in range(0, len(content), _SLICE))
    try:
        return "".join(codecs.iterdecode(slices, charset, "replace"))
    except UnicodeError:
        # UTF-16 and UTF-32 with no byte order mark can only be decoded whole.
        return content.decode(charset, "replace")


async def _json_in(reply: Reply, step: RemoteStep) -> Any:
    labelled = "json" in reply["headers"].get("content-type", "").lower()
    if reply["body"] and (labelled or reply["body"].lstrip().startswith(("{", "["))):
        try:
            return await heavy.run(lambda: jsontext.parse(reply["body"], "The answer"))
        except Invalid as error:
            if labelled:
                step.log(f"{error} The output json is null.", "warning")
    return None


@lru_cache(maxsize=64)
def _charset(content_type: str) -> str:
    header = Message()
    header["content-type"] = content_type
    try:
        charset = header.get_content_charset("utf-8")
        b"\xff".decode(charset, "replace")
    except (LookupError, ValueError):
        return "utf-8"
    # This codec is for host names, and its time grows with the square of the length.
    return "utf-8" if codecs.lookup(charset).name == "punycode" else charset
