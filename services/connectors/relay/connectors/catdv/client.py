"""One HTTP session with a CatDV server: its address, its cookies and the envelope around its replies."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

import httpx

from relay.connectors.failures import Refused
from relay.connectors.network.answer import Answer
from relay.connectors.network.client import Network
from relay.shared import jsontext
from relay.shared.credential_kinds import CatdvValues
from relay.shared.errors import ErrorKind

CALL_SECONDS = 60.0
SESSION_COOKIE = "JSESSIONID"
_WORDS = ("OK", "ERROR", "AUTH", "MODIFIED", "BUSY")


@dataclass(frozen=True)
class Account:
    """Where a sign-in lives, and whose it is."""

    api: str = field(repr=False)
    username: str
    authority: str = field(repr=False)

    @classmethod
    def of(cls, values: CatdvValues) -> "Account":
        url = httpx.URL(values.url)
        path = url.path.rstrip("/")
        if not re.search(r"/api/\d+$", path):
            path = re.sub(r"/catdv(/api)?$", "", path) + "/catdv/api/9"
        api = url.copy_with(path=path, query=None, fragment=None, userinfo=b"")
        return cls(str(api), values.username, values.ca_certificate)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.api.encode()).hexdigest()

    @property
    def version(self) -> int:
        return int(self.api.rpartition("/")[2])

    @property
    def fields_key(self) -> str:
        return "fields" if self.version >= 8 else "userFields"


@dataclass(frozen=True)
class Reply:
    http_status: int
    headers: httpx.Headers = field(repr=False)
    # The envelope's status. None if the body was no envelope, and so not CatDV's own word.
    word: str | None
    data: Any = field(repr=False)
    # In lower case. It is for sorting failures, and is never shown or stored.
    text: str = field(repr=False)


@dataclass
class Client:
    network: Network
    account: Account
    # All that the server has set, whatever their paths: they go to this one address only.
    cookies: dict[str, str] = field(default_factory=dict, repr=False)

    async def send(
        self,
        method: str,
        path: str,
        *,
        params: dict[str, Any] | None = None,
        body: Any = None,
        timeout: float | None = None,
    ) -> Reply:
        """Sends once. With no answer it raises SendFailed."""
        headers = {"Accept": "application/json"}
        if self.cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        if body is not None:
            # Without the charset CatDV reads Latin-1, and stores garbled text with no complaint.
            headers["Content-Type"] = "application/json; charset=utf-8"
        try:
            request = httpx.Request(
                method,
                self.account.api + path,
                params=params,
                headers=httpx.Headers(headers, encoding="utf-8"),
                content=None if body is None else jsontext.dumps(body),
            )
        except (httpx.InvalidURL, UnicodeEncodeError):
            raise Refused(
                ErrorKind.CONFIGURATION, "The search is too long, or is not Unicode text."
            ) from None
        authority, seconds = self.account.authority, timeout or CALL_SECONDS
        async with self.network.open(request, timeout=seconds, authority=authority, total=True) as answer:
            # Before the body, which may be cut short: these cookies may be the only way to a seat.
            for header in answer.headers.get_list("set-cookie"):
                name, _, value = header.partition(";")[0].partition("=")
                self.cookies[name.strip()] = value.strip()
            await answer.read()
        return await _read(answer)


async def _read(answer: Answer) -> Reply:
    http_status, headers, body = answer.status, answer.headers, await answer.json()
    word = body.get("status") if isinstance(body, dict) else None
    # CatDV refuses with HTTP 200. A 5xx that says ERROR could be a proxy's, and promises nothing.
    if word not in _WORDS or (word == "ERROR" and http_status >= 500):
        return Reply(http_status, headers, None, None, answer.content.decode(errors="replace").lower())
    return Reply(http_status, headers, word, body.get("data"), str(body.get("errorMessage") or "").lower())
