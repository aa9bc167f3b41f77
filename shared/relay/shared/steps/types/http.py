import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from relay.shared.steps.declare import (
    ADVANCED,
    Carry,
    CredentialOf,
    Duration,
    Effect,
    JsonValue,
    LongText,
    Outputs,
    PathText,
    RetryWindow,
    Settings,
    StepType,
    Url,
    shown_when,
)
from relay.shared.steps.types.files import IfExists

BODIES = ("json", "form", "text", "file", "multipart")
_READS = ("GET", "HEAD", "OPTIONS")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_ADVANCED = Field(json_schema_extra=ADVANCED)
_FOR_WRITES = shown_when("method", "POST", "PUT", "PATCH", "DELETE")


def _header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot be the name of a header")
    return name


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if _header_name(name).lower() in ("content-length", "transfer-encoding"):
            raise ValueError(f"Relay sets {name} by itself")
        if _NOT_IN_A_HEADER.search(value):
            raise ValueError(f"the value of {name} holds a line break or another control character")
    return headers


def _fields(fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():
        if any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value])):
            raise ValueError(
                f"the field `{name}` should be text, a number, a boolean or a list of those; "
                "use `| tojson` for a structure, and `multipart_files` for a file"
            )
    return fields


def _upper(method: object) -> object:
    return method.upper() if isinstance(method, str) else method


Fields = Annotated[dict[str, Any], AfterValidator(_fields)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"], BeforeValidator(_upper)
]


class HttpRequest(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [list(BODIES)]})

    method: Method = Field("GET", description="GET, HEAD and OPTIONS are reads; the others are writes.")
    url: Url = Field(title="URL", description="Values placed in its path or query are percent-encoded.")
    query: Fields = Field({}, description="Added to the URL's query. A list repeats its name.")
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field(
        {}, description="Keep secrets out of these: use a credential."
    )
    credential: Annotated[str | None, CredentialOf(("http",))] = Field(
        None, description="An HTTP credential that was made for the URL's origin."
    )
    json_body: JsonValue = Field(None, alias="json", title="JSON", description="A body of any JSON.")
    form: Fields | None = Field(None, description="A URL-encoded form. A list repeats its name.")
    text: LongText | None = Field(None, description="A body of text, sent as UTF-8.")
    file: PathText | None = Field(None, description="A file to stream as the body.")
    multipart: Fields | None = Field(None, description="The text fields of a multipart form.")
    # Apart from the text fields, so that the rules for paths apply to these and not to those.
    multipart_files: dict[str, PathText] = Field(
        {}, description="The files of a multipart form, by field name. They are streamed."
    )
    allow_empty: Annotated[bool, _ADVANCED] = Field(False, description="Sends a file even if it is empty.")
    timeout: Annotated[Duration, _ADVANCED] = Field(
        30, gt=0, description="The limit on one attempt or, while a file is moving, on each silence."
    )
    retry_window: RetryWindow = 120
    accept_statuses: Annotated[list[Annotated[int, Field(ge=200, le=599)]], _ADVANCED] = Field(
        [], description="Statuses that count as success, beside 2xx."
    )
    save_to: Annotated[PathText | None, _ADVANCED] = Field(
        None, description="A file to stream the answer to. It is carried onward."
    )
    if_exists: Annotated[IfExists, _ADVANCED] = Field(
        "fail", description="What to do when `save_to` holds other content. The same content is a success."
    )
    carry: Annotated[Carry, _ADVANCED] = True
    idempotency_header: Annotated[
        Annotated[str, AfterValidator(_header_name)] | None, _FOR_WRITES, _ADVANCED
    ] = Field(None, description="The header in which the server takes a key against duplicates.")
    repeatable: Annotated[bool, _FOR_WRITES, _ADVANCED] = Field(
        False, description="Sending this write twice does no harm."
    )
    refusal_statuses: Annotated[list[Annotated[int, Field(ge=400, le=599)]], _FOR_WRITES, _ADVANCED] = Field(
        [], description='Statuses by which this server means "not applied, try later".'
    )

    @property
    def reads(self) -> bool:
        return self.method in _READS

    @model_validator(mode="after")
    def _has_one_body_at_most(self) -> Self:
        bodies = (self.json_body, self.form, self.text, self.file, self.multipart_files or self.multipart)
        given = [name for name, body in zip(BODIES, bodies, strict=True) if body is not None]
        if len(given) > 1:
            raise ValueError(f"a request has one body, but {' and '.join(given)} are given")
        return self


class HttpAnswer(Outputs):
    status: int = Field(description="The answer's status.", examples=[200])
    headers: dict[str, str] = Field(description="Its headers, by their names in lower case.")
    body: str = Field(description="Its body as text. Empty with `save_to`.")
    json_body: Any = Field(alias="json", description="Its body as JSON, or null.", examples=[{}])
    path: str | None = Field(None, description="The file that `save_to` wrote.")
    size: int | None = Field(None, description="That file's size in bytes.")
    skipped: bool = Field(False, description="Whether `if_exists: skip` left the file that was there.")


HTTP_REQUEST = StepType(
    "http.request",
    "HTTP request",
    "Calls a web service, and recovers from short faults without sending a write twice.",
    HttpRequest,
    HttpAnswer,
    group="HTTP",
    effect=lambda settings: Effect.READ if settings.reads and not settings.save_to else Effect.WRITE,
    remote=True,
    destinations=("save_to",),
)
