"""An answer as the ledger stores it, and as the step publishes it."""

from email.message import Message
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

from relay.connectors.network.answer import LARGEST_BODY, Answer
from relay.connectors.remote_step import RemoteStep
from relay.shared import jsontext
from relay.shared.errors import Invalid
from relay.shared.steps.types.http import HttpAnswer

# What headers and the other outputs may need of a step's 16 MiB.
_MARGIN = 256 << 10


class Reply(TypedDict):
    status: int
    headers: dict[str, str]
    body: str
    path: NotRequired[str]
    size: NotRequired[int]
    skipped: NotRequired[bool]


def reply_of(answer: Answer, content: bytes = b"") -> Reply:
    headers = dict(answer.headers.items())
    text = content.decode(_charset(headers.get("content-type", "")), "replace").removeprefix("\ufeff")
    return {"status": answer.status, "headers": headers, "body": text}


def outputs_of(reply: Reply, step: RemoteStep) -> HttpAnswer:
    body, parsed = reply["body"], _json_in(reply, step)
    large = parsed is not None and len(body) > LARGEST_BODY // 16
    if large and len(jsontext.dumps([body, parsed])) > LARGEST_BODY - _MARGIN:
        step.log("The answer is too large to publish twice, so it is in json and body is empty.")
        body = ""
    return HttpAnswer.model_validate({**reply, "body": body, "json": parsed})


def _json_in(reply: Reply, step: RemoteStep) -> Any:
    labelled = "json" in reply["headers"].get("content-type", "").lower()
    if reply["body"] and (labelled or reply["body"].lstrip().startswith(("{", "["))):
        try:
            return jsontext.parse(reply["body"], "The answer")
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
    return charset
