"""The header that an HTTP credential adds, with the OAuth 2 access tokens behind it."""

import asyncio
from base64 import b64encode
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import NotApplied, Refused, SendFailed, describe_status, failure_of_status
from relay.connectors.network.answer import Answer
from relay.connectors.network.client import Network
from relay.shared import clock
from relay.shared.credential_kinds import HttpValues
from relay.shared.errors import ErrorKind
from relay.shared.hiding import hider

_UNSTATED_LIFETIME_SECONDS = 300
_ERROR_CODES = ("invalid_client", "invalid_grant", "invalid_request", "invalid_scope", "unauthorized_client")


@dataclass
class _Token:
    revision: str
    text: str = ""
    good_until: float = 0
    # All who need it share one request, and so also its failure: none waits out the others' timeouts.
    fetching: asyncio.Task[None] | None = None


@dataclass(frozen=True)
class Proof:
    headers: dict[str, str]
    # An access token that was issued earlier, and may have been withdrawn since.
    reused_token: str = ""


class Authorizer:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._tokens: dict[str, _Token] = {}

    async def proof(self, credential: Credential[HttpValues]) -> Proof:
        """Raises NotApplied or Refused if no token can be had: the request itself has not left."""
        values = credential.values
        match values.auth:
            case "bearer":
                return Proof({"Authorization": f"Bearer {values.token}"})
            case "basic":
                return Proof({"Authorization": f"Basic {values.basic_pair}"})
            case "header":
                return Proof({values.header: values.value})
            case "none":
                return Proof({})
        token = self._tokens.get(credential.id)
        if token is None or token.revision != credential.revision:
            token = self._tokens[credential.id] = _Token(credential.revision)
        reused = clock.monotonic() < token.good_until
        if not reused:
            if token.fetching is None or token.fetching.done():
                token.fetching = asyncio.create_task(self._renew(token, credential))
                # Its callers may all have been cancelled.
                token.fetching.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(token.fetching)
        hider.add_passing(token.text)
        return Proof({"Authorization": f"Bearer {token.text}"}, token.text if reused else "")

    def withdraw(self, credential_id: str, text: str | None = None) -> None:
        """Forgets the token, unless `text` shows that it has been replaced already."""
        if (token := self._tokens.get(credential_id)) and text in (None, token.text):
            token.good_until = 0

    async def _renew(self, token: _Token, credential: Credential[HttpValues]) -> None:
        token.text, token.good_until = await self._issue(credential)

    async def _issue(self, credential: Credential[HttpValues]) -> tuple[str, float]:
        values, asked_at = credential.values, clock.monotonic()
        problem = f"Credential '{credential.id}' got no access token."
        try:
            answer = await self._network.fetch(
                _token_request(values), timeout=30, authority=values.ca_certificate
            )
            if not answer.ok:
                raise await _refusal(answer)
        except SendFailed as failure:
            sort = Refused if isinstance(failure, Refused) else NotApplied
            raise sort(
                failure.kind, f"{problem} {failure}", retry_after=failure.retry_after, health=failure.health
            ) from None
        issued = await _fields_of(answer)
        text = issued.get("access_token")
        if not (text and isinstance(text, str) and text.isascii() and text.isprintable()):
            raise Refused(ErrorKind.BAD_RESPONSE, f"{problem} The answer from its token_url holds none.")
        try:
            lifetime = float(issued["expires_in"])
        except (KeyError, TypeError, ValueError, OverflowError):
            lifetime = _UNSTATED_LIFETIME_SECONDS
        # Renewed early, so that it does not run out on its way to the server.
        return text, asked_at + lifetime - min(30, lifetime / 2)


def _token_request(values: HttpValues) -> httpx.Request:
    form = {"grant_type": "client_credentials", "scope": values.scope, "audience": values.audience}
    headers = {"Accept": "application/json"}
    if values.client_auth == "body":
        form |= {"client_id": values.client_id, "client_secret": values.client_secret}
    else:
        # RFC 6749, 2.3.1: both are form-encoded first.
        pair = b64encode(
            f"{quote_plus(values.client_id)}:{quote_plus(values.client_secret)}".encode()
        ).decode()
        hider.add(pair)
        headers["Authorization"] = f"Basic {pair}"
    filled = {name: value for name, value in form.items() if value}
    return httpx.Request("POST", values.token_url, headers=headers, data=filled)


async def _refusal(answer: Answer) -> SendFailed:
    code = (await _fields_of(answer)).get("error")
    said = f" ({code})" if code in _ERROR_CODES else ""
    message = f"Its token_url answered {describe_status(answer.status)}{said}."
    failure = failure_of_status(answer.status, answer.headers, message)
    # Whatever the issuer's status, a route such as not_found is meant for the request itself.
    return Refused(ErrorKind.AUTHENTICATION, message) if isinstance(failure, Refused) else failure


async def _fields_of(answer: Answer) -> dict[str, Any]:
    fields = await answer.json()
    return fields if isinstance(fields, dict) else {}
