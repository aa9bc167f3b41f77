"""The values that each kind of credential holds. Forms, prompts and secret hiding follow from these."""

from base64 import b64encode
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

from relay.shared.errors import Invalid
from relay.shared.steps.declare import ADVANCED, Duration, LongText, shown_when


def _web_address(text: str) -> str:
    text = text.strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if text and not (usable and text.isprintable()):
        raise ValueError("should be an address that starts with http:// or https://")
    if "@" in urlsplit(text).netloc:
        raise ValueError("should not hold a name or password; those have fields of their own")
    return text


def _one_line(text: str) -> str:
    # A pasted token often brings a space or a line end along.
    if not (text := text.strip()).isprintable():
        raise ValueError("should be one line of text")
    return text


def _header_name(text: str) -> str:
    if not all(each.isascii() and (each.isalnum() or each in "-_.") for each in text):
        raise ValueError("should be the name of a header, such as X-Api-Key")
    return text


def _filled(text: str) -> str:
    if not text:
        raise ValueError("should not be empty")
    return text


Line = Annotated[str, AfterValidator(_one_line)]
Address = Annotated[str, AfterValidator(_web_address)]
HeaderName = Annotated[Line, AfterValidator(_header_name)]
Port = Annotated[int, Field(ge=1, le=65535)]
_FILLED = AfterValidator(_filled)
_SECRET = Field(repr=False, json_schema_extra={"writeOnly": True, "format": "password"})
# Never listed, but no secret: text that happens to hold it is left as it is.
_UNLISTED = Field(repr=False, json_schema_extra={"writeOnly": True})
_ADVANCED = Field(json_schema_extra=ADVANCED)
Password = Annotated[str, _SECRET]
Token = Annotated[Line, _SECRET]
Authority = Annotated[
    LongText, _ADVANCED, Field(description="A private certificate authority to trust as well, as PEM text.")
]


class Values(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    kind: ClassVar[str]
    title: ClassVar[str]
    # Filled in by the store, never by a person.
    kept: ClassVar[tuple[str, ...]] = ()

    def secrets(self) -> list[str]:
        return [text for name in self._marked("format") if (text := getattr(self, name))]

    def listed(self) -> dict[str, Any]:
        return self.model_dump(exclude=self._marked("writeOnly"))

    @classmethod
    def form_schema(cls) -> dict[str, Any]:
        schema = cls.model_json_schema(by_alias=False)
        fields = {name: each for name, each in schema["properties"].items() if name not in cls.kept}
        return schema | {"title": cls.title, "properties": fields}

    @classmethod
    def _marked(cls, mark: str) -> set[str]:
        extras = ((name, field.json_schema_extra) for name, field in cls.model_fields.items())
        return {name for name, extra in extras if isinstance(extra, dict) and mark in extra}


_NEEDED_FOR = {
    "oauth2": ("token_url", "client_id", "client_secret"),
    "header": ("header", "value"),
    "basic": ("username",),
    "bearer": ("token",),
    "none": (),
}


class HttpValues(Values):
    kind = "http"
    title = "HTTP"

    origin: Annotated[Address, _FILLED] = Field(
        validation_alias=AliasChoices("origin", "url", "base_url"),
        description="The only scheme, host and port that it is sent to, such as https://api.example.com.",
    )
    auth: Literal["bearer", "basic", "header", "oauth2", "none"] = Field(
        "bearer", title="Method", description="How Relay proves who it is."
    )
    token: Annotated[Token, shown_when("auth", "bearer")] = Field("", description="The bearer token.")
    username: Annotated[Line, shown_when("auth", "basic")] = Field("", description="The account's name.")
    password: Annotated[Password, shown_when("auth", "basic")] = Field("", description="Its password.")
    header: Annotated[HeaderName, shown_when("auth", "header")] = Field("", description="The header's name.")
    value: Annotated[Token, shown_when("auth", "header")] = Field("", description="The header's value.")
    token_url: Annotated[Address, shown_when("auth", "oauth2")] = Field(
        "", title="Token URL", description="Where access tokens are issued."
    )
    client_id: Annotated[Line, shown_when("auth", "oauth2")] = Field("", description="The client's id.")
    client_secret: Annotated[Token, shown_when("auth", "oauth2")] = Field("", description="Its secret.")
    scope: Annotated[Line, shown_when("auth", "oauth2")] = Field("", description="Separated by spaces.")
    audience: Annotated[Line, shown_when("auth", "oauth2"), _ADVANCED] = Field(
        "", description="For issuers that ask which API the token is for."
    )
    client_auth: Annotated[Literal["basic", "body"], shown_when("auth", "oauth2"), _ADVANCED] = Field(
        "basic", description="Whether the id and secret go in a Basic header or in the form."
    )
    verify_path: Annotated[Line, _ADVANCED] = Field(
        "", description="What Verify fetches, such as /me. Default: the address given as the origin."
    )
    ca_certificate: Authority = ""

    @model_validator(mode="before")
    @classmethod
    def _method_follows_from_the_fields(cls, given: Any) -> Any:
        if isinstance(given, dict) and "auth" not in given:
            methods = (auth for auth, names in _NEEDED_FOR.items() if any(map(given.get, names)))
            return given | {"auth": next(methods, "bearer")}
        return given

    @model_validator(mode="after")
    def _method_has_its_fields(self) -> Self:
        if missing := [name for name in _NEEDED_FOR[self.auth] if not getattr(self, name)]:
            raise ValueError(f"auth '{self.auth}' needs {' and '.join(missing)}")
        return self

    @property
    def basic_pair(self) -> str:
        return b64encode(f"{self.username}:{self.password}".encode()).decode()

    def secrets(self) -> list[str]:
        # Some services take a key as the name with no password; others want "Token abc" in a header.
        pair = [self.basic_pair] if self.auth == "basic" else []
        return [*super().secrets(), *pair, *self.value.split(maxsplit=1)[1:]]


class CatdvValues(Values):
    kind = "catdv"
    title = "CatDV"

    url: Annotated[Address, _FILLED, _UNLISTED] = Field(
        title="Server", description="The server's address, with or without /catdv/api/9."
    )
    username: Annotated[Line, _FILLED] = Field(description="The account that Relay signs in as.")
    password: Password = Field(description="Its password.")
    seats: int = Field(2, ge=1, description="The most licence seats that Relay takes at once.")
    session_timeout: Annotated[Duration, _ADVANCED] = Field(
        3600, gt=0, description="How long the server keeps an idle session. A lost seat counts this long."
    )
    ca_certificate: Authority = ""


class IconikValues(Values):
    kind = "iconik"
    title = "Iconik"

    url: Annotated[Address, _FILLED] = Field("https://app.iconik.io", description="Iconik's address.")
    app_id: Annotated[Line, _FILLED] = Field(title="App ID", description="The application's id.")
    auth_token: Annotated[Token, _FILLED] = Field(description="The application's token.")
    requests_per_second: Annotated[float, _ADVANCED] = Field(
        40, gt=0, description="The pace that Relay keeps to, over all replicas."
    )
    ca_certificate: Authority = ""


class AwsValues(Values):
    kind = "aws"
    title = "AWS or S3-compatible storage"

    region: Line = Field("", description="Such as eu-west-1.")
    access_key_id: Line = Field("", description="Leave both keys empty to use the machine's or pod's role.")
    secret_access_key: Token = Field("", description="The key's secret.")
    # Part of every presigned link, and useless without the secret key.
    session_token: Annotated[Line, _UNLISTED, _ADVANCED] = Field("", description="For temporary keys.")
    endpoint: Address = Field("", description="The service's address, if it is not AWS's own.")
    ca_certificate: Authority = ""

    @model_validator(mode="after")
    def _keys_come_as_a_pair(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        return self


class SqsValues(AwsValues):
    kind = "sqs"
    title = "SQS connection"

    queue_url: Annotated[Address, _FILLED] = Field(title="Queue URL", description="A standard queue.")
    format: Literal["iconik", "json"] = Field("iconik", description="What the messages hold.")
    system_id: Annotated[Line, shown_when("format", "iconik")] = Field(
        "", description="Your Iconik system domain id. Other tenants' messages are refused."
    )
    duplicate_window: Duration = Field(60, description="The same click within this time is blocked.")
    job_types: dict[str, str] = Field({}, description="The job type for each Iconik action id.")

    @model_validator(mode="after")
    def _queue_is_usable(self) -> Self:
        if self.queue_url.rstrip("/").endswith(".fifo"):
            raise ValueError("FIFO queues are not supported; use a standard queue")
        if self.format == "iconik" and not self.system_id:
            raise ValueError("format 'iconik' needs system_id; for other messages set format to 'json'")
        return self


class SftpValues(Values):
    kind = "sftp"
    title = "SFTP"

    host: Annotated[Line, _FILLED] = Field(description="The server's name or address.")
    port: Port = Field(22, description="Its port.")
    username: Annotated[Line, _FILLED] = Field(description="The account's name.")
    password: Password = Field("", description="Its password, unless a private key is used.")
    private_key: Annotated[LongText, _SECRET] = Field("", description="In OpenSSH or PEM form.")
    passphrase: Annotated[Password, _ADVANCED] = Field("", description="Unlocks the private key.")
    host_key: Line = Field("", description="The server's public key or SHA256 fingerprint. Verify shows it.")

    @model_validator(mode="after")
    def _has_a_way_in(self) -> Self:
        if not (self.password or self.private_key):
            raise ValueError("give a password or a private_key")
        return self


class SmtpValues(Values):
    kind = "smtp"
    title = "Mail server (SMTP)"

    host: Annotated[Line, _FILLED] = Field(description="The server's name or address.")
    port: Port | None = Field(None, description="Default: the usual one for the security chosen.")
    security: Literal["starttls", "tls", "none"] = Field("starttls", description="How it is encrypted.")
    username: Line = Field("", description="Leave it empty if the server asks for no sign-in.")
    password: Password = Field("", description="The account's password.")
    sender: Line = Field("", description="The From address, unless a step gives one.")
    ca_certificate: Authority = ""


class ChatValues(Values):
    kind = "chat"
    title = "Chat webhook (Slack or Teams)"

    url: Annotated[Address, _FILLED, _SECRET] = Field(description="The channel's incoming webhook.")
    service: Literal["auto", "slack", "teams"] = Field("auto", description="auto goes by the address.")

    def secrets(self) -> list[str]:
        # An error page may quote the path alone, or one part of it.
        parts = urlsplit(self.url)
        pieces = [parts.path, *parts.path.split("/"), *parts.query.split("&")]
        return [self.url, *(piece for piece in pieces if len(piece) >= 20)]


class WebhookSecretValues(Values):
    kind = "webhook_secret"
    title = "Webhook secret"
    kept = ("previous_secret", "previous_until")

    secret: Annotated[Token, _FILLED] = Field(description="What callers must show, or sign with.")
    signature_header: HeaderName = Field(
        "", description="The header that carries an HMAC-SHA256 of the body, for callers that sign."
    )
    previous_secret: Token = ""
    # Epoch seconds.
    previous_until: float = 0


class SecretValues(Values):
    kind = "secret"
    title = "Plain secret"

    secret: Annotated[Password, _FILLED] = Field(
        validation_alias=AliasChoices("secret", "value"), description="Any text that a command needs."
    )


KINDS: dict[str, type[Values]] = {
    model.kind: model
    for model in (
        HttpValues,
        CatdvValues,
        IconikValues,
        AwsValues,
        SqsValues,
        SftpValues,
        SmtpValues,
        ChatValues,
        WebhookSecretValues,
        SecretValues,
    )
}
_OTHER_SPELLINGS: dict[str, tuple[str, dict[str, str]]] = {
    **{f"{prefix}{auth}": ("http", {"auth": auth}) for auth in _NEEDED_FOR for prefix in ("", "http_")},
    **{service: ("chat", {"service": service}) for service in ("slack", "teams")},
    "oauth": ("http", {"auth": "oauth2"}),
    "s3": ("aws", {}),
    "sqs_connection": ("sqs", {}),
    "email": ("smtp", {}),
    "chat_webhook": ("chat", {}),
    "webhook": ("webhook_secret", {}),
    "plain": ("secret", {}),
    "plain_secret": ("secret", {}),
}


def kind_named(spelling: str) -> tuple[type[Values], dict[str, str]]:
    """The kind that a person means, and the values that their spelling implies."""
    name = "_".join(spelling.lower().replace("-", " ").replace(".", " ").split())
    kind, implied = _OTHER_SPELLINGS.get(name, (name, {}))
    if kind not in KINDS:
        raise Invalid(f"'{spelling}' is not a kind of credential. The kinds are {', '.join(KINDS)}.")
    return KINDS[kind], implied
