"""One http.request step: its request, the redirects that it may follow, and its answer."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import httpx

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import NotApplied, SendFailed, describe_status, failure_of_status
from relay.connectors.http import encoding
from relay.connectors.http.authorization import Proof
from relay.connectors.http.replies import Reply, reply_of
from relay.connectors.http.saving import WITHOUT_CONTENT, Download
from relay.connectors.http.subject import Http
from relay.connectors.network.addresses import origin_of
from relay.connectors.network.answer import Answer
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.shared import heavy
from relay.shared.credential_kinds import HttpValues
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.hiding import hider
from relay.shared.steps.types.http import HttpRequest

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
# Any other header that the author wrote could hold a secret.
_FOR_ANY_ORIGIN = ("accept", "accept-language", "range", "user-agent")
_ERROR_BODY_BYTES = 64 << 10
_NO_PROOF = Proof({})


@dataclass(frozen=True, slots=True)
class Hop:
    method: str
    url: httpx.URL
    # It is the author's request still, with its body and its contract, and not a look at the result.
    original: bool = True
    # No redirect has left the first origin.
    trusted: bool = True

    @property
    def what(self) -> str:
        """Without the query, where signed links keep their secret."""
        path = self.url.raw_path.partition(b"?")[0]
        return f"{self.method} {self.url.scheme}://{self.url.netloc.decode()}{path.decode()}"


class Exchange:
    def __init__(self, settings: HttpRequest, step: RemoteStep, credential: Credential[HttpValues] | None):
        self._settings = settings
        self._step = step
        self._credential = credential
        self._recovery = Recovery(step, settings.retry_window)
        self._uploads = encoding.sends_files(settings)
        self._streams = self._uploads or settings.save_to is not None
        self._url = encoding.address(settings)
        self._headers = {name: encoding.as_bytes(value.strip()) for name, value in settings.headers.items()}
        self._body = None if self._uploads else encoding.plain_body(settings)
        self._proof = _NO_PROOF
        self._download: Download | None = None
        if settings.save_to is not None:
            self._download = Download(settings.save_to, settings.if_exists, self._url, step, self._recovery)
        if credential and origin_of(httpx.URL(credential.values.origin)) != origin_of(self._url):
            raise StepFailed(
                ErrorKind.CONFIGURATION,
                f"Credential '{credential.id}' was made for {credential.values.origin}, so it is not sent "
                f"to {self._url.scheme}://{self._url.netloc.decode()}.",
            )

    async def run(self) -> Reply:
        number, hop = 0, Hop(self._settings.method, self._url)
        if kept := self._recovery.keep(
            "hop", lambda: number and [number, hop.method, str(hop.url), hop.original, hop.trusted]
        ):
            number, hop = kept[0], Hop(kept[1], httpx.URL(kept[2]), *kept[3:])
        while number <= _MOST_REDIRECTS:
            reply: Reply = await self._recover(hop, f"request:{number}")
            if not self._redirects(reply["status"]):
                return reply
            number, hop = number + 1, self._next_hop(hop, reply)
        raise _not_followed(reply, f"That makes more than {_MOST_REDIRECTS} redirects.")

    async def _recover(self, hop: Hop, name: str) -> Any:
        settings, recovery, what = self._settings, self._recovery, hop.what

        async def authorize() -> None:
            self._proof = _NO_PROOF
            if self._credential and hop.trusted:
                self._proof = await self._step.core.subject(Http).authorizer.proof(self._credential)

        async def read() -> Reply:
            await authorize()
            return await self._attempt(hop)

        if not self._writes(hop):
            return await recovery.read(what, read, describe=_status_of)
        common: dict[str, Any] = {"before": authorize, "describe": _status_of, "interruptible": self._streams}
        if settings.repeatable or settings.idempotency_header:
            return await recovery.repeatable_write(name, what, lambda: self._attempt(hop), **common)
        return await recovery.write(
            name,
            what,
            lambda: self._attempt(hop),
            check=f"Check whether {hop.url.host} has acted on this request. The job's history has its body.",
            if_confirmed=lambda values: Reply(status=0, headers={}, body=""),
            **common,
        )

    async def _attempt(self, hop: Hop) -> Reply:
        if self._download and self._writes(hop):
            await self._download.check_before_write()
        if not (self._uploads and hop.original):
            return await self._send(hop, self._body)
        with ExitStack() as open_files:
            return await self._send(hop, await encoding.file_body(self._settings, self._step, open_files))

    def _writes(self, hop: Hop) -> bool:
        return hop.original and not self._settings.reads

    async def _send(self, hop: Hop, body: tuple[dict[str, str], encoding.Content] | None) -> Reply:
        settings = self._settings
        body_headers, content = body if body and hop.original else ({}, None)
        request = httpx.Request(
            hop.method, hop.url, headers=self._headers_for(hop, body_headers), content=content
        )
        authority = self._credential.values.ca_certificate if self._credential and hop.trusted else ""
        opened = self._step.core.network.open(
            request, timeout=settings.timeout, authority=authority, total=not self._streams
        )
        failed: Answer | None = None
        said = bytearray()
        try:
            async with opened as answer:
                if self._redirects(answer.status):
                    return reply_of(answer)
                if answer.ok or answer.status in settings.accept_statuses:
                    if self._download and self._saves(answer):
                        return await self._download.take(answer, hop.method, only_once=self._writes(hop))
                    await answer.read(advice="Use save_to to stream it to a file.")
                else:
                    failed = answer
                    async for piece in answer.chunks():
                        said += piece
                        if len(said) > 2 * _ERROR_BODY_BYTES:
                            break
        except SendFailed:
            # The status of an error says enough, whatever became of its body.
            if failed is None:
                raise
        if failed:
            raise self._failure(hop, failed, bytes(said))
        # Only now, so that a wait for the thread cannot make an answer that has come time out.
        return await heavy.run(lambda: reply_of(answer, answer.content))

    def _saves(self, answer: Answer) -> bool:
        return answer.ok and not (
            answer.status in WITHOUT_CONTENT and answer.status in self._settings.accept_statuses
        )

    def _headers_for(self, hop: Hop, body_headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
        written = self._headers
        if not hop.trusted:
            written = {name: value for name, value in written.items() if name.lower() in _FOR_ANY_ORIGIN}
        elif not hop.original:
            written = {
                name: value for name, value in written.items() if not name.lower().startswith("content-")
            }
        # A packed download could not show its progress.
        packing = "gzip, deflate" if self._settings.save_to is None else "identity"
        layers: list[dict[str, Any]] = [{"Accept": "*/*", "Accept-Encoding": packing}, body_headers]
        if self._settings.idempotency_header and hop.original:
            layers.append({self._settings.idempotency_header: self._step.key})
        merged = {
            name.lower(): (name.encode(), value if isinstance(value, bytes) else value.encode())
            for layer in (*layers, written, self._proof.headers)
            for name, value in layer.items()
        }
        # Only Relay knows the boundary between the parts.
        if "boundary=" in body_headers.get("Content-Type", ""):
            merged["content-type"] = (b"Content-Type", body_headers["Content-Type"].encode())
        return list(merged.values())

    def _failure(self, hop: Hop, answer: Answer, said: bytes) -> SendFailed:
        body = hider.head(reply_of(answer, said)["body"], _ERROR_BODY_BYTES)
        details = {"http": {"status": answer.status, "body": body}}
        message = f"The server answered {describe_status(answer.status)}."
        if answer.status == 401 and self._credential and self._proof.reused_token:
            self._step.core.subject(Http).authorizer.withdraw(self._credential.id, self._proof.reused_token)
            return NotApplied(
                ErrorKind.AUTHENTICATION, f"{message} The access token needs renewing.", details
            )
        refusals = self._settings.refusal_statuses if hop.original else ()
        return failure_of_status(answer.status, answer.headers, message, details, refusals=refusals)

    def _redirects(self, status: int) -> bool:
        return status in _REDIRECTS and status not in self._settings.accept_statuses

    def _next_hop(self, hop: Hop, reply: Reply) -> Hop:
        try:
            url = hop.url.join(reply["headers"]["location"])
            usable = url.scheme in ("http", "https") and url.host
        except (KeyError, ValueError, httpx.InvalidURL):
            usable = False
        if not usable:
            raise _not_followed(reply, "It names no address that Relay can follow.")
        onward = replace(hop, url=url, trusted=hop.trusted and origin_of(url) == origin_of(self._url))
        status = reply["status"]
        # Only a 303 says that a write was taken. A 302 may be from a front server that never passed it on.
        if hop.method != "HEAD" and status == 303:
            return replace(onward, method="GET", original=False)
        if not self._writes(hop):
            return onward if onward.trusted else replace(onward, original=False)
        if status in (307, 308) and onward.trusted:
            return onward
        raise _not_followed(
            reply,
            f"Relay does not repeat a write as {onward.what}. Correct the url or, if that status means that "
            "the write was taken, add it to accept_statuses.",
            maybe_applied=status == 302,
        )


def _status_of(reply: Reply) -> str:
    return describe_status(reply["status"]) if reply["status"] else "A person confirmed that it was applied."


def _not_followed(reply: Reply, why: str, maybe_applied: bool = False) -> StepFailed:
    message = f"The server answered {describe_status(reply['status'])}. {why}"
    return StepFailed(
        ErrorKind.BAD_RESPONSE,
        message,
        {"http": {"status": reply["status"], "body": ""}},
        maybe_applied=maybe_applied,
    )
