"""Checks that a caller knows a webhook secret."""

import asyncio
import hmac
from base64 import b64encode
from typing import Any

from relay.shared import clock
from relay.shared.credential_cache import CredentialCache
from relay.shared.errors import Unavailable
from relay.trigger.hooks.requests import Refused

SECRET_HEADER = "X-Relay-Secret"
KIND = "webhook_secret"
_WAIT_SECONDS = 3


class Secrets:
    def __init__(self, credentials: CredentialCache) -> None:
        self._credentials = credentials

    async def loaded(self) -> None:
        if not self._credentials.loaded.is_set():
            try:
                await asyncio.wait_for(self._credentials.loaded.wait(), _WAIT_SECONDS)
            except TimeoutError:
                raise Unavailable(
                    f"The secrets are not at hand. {self._credentials.why_not_loaded}"
                ) from None

    def values(self, credential_id: str) -> dict[str, Any]:
        """Empty when there is no such webhook secret."""
        credential = self._credentials.by_id.get(credential_id)
        return credential.values if credential and credential.kind == KIND else {}

    def problem(self, credential_id: str) -> str:
        if self.values(credential_id):
            return ""
        return f"There is no webhook secret '{credential_id}'. Add it under Settings, Credentials."

    async def check(self, credential_id: str, headers: dict[str, bytes], body: bytes) -> None:
        await self.loaded()
        if not (values := self.values(credential_id)):
            raise Refused(
                401, "The secret for this address has been deleted from Relay, so nobody is let in."
            )
        secrets = [values["secret"].encode()]
        if values.get("previous_secret") and clock.now() < values.get("previous_until", 0):
            secrets.append(values["previous_secret"].encode())
        shown = _shown_secrets(headers)
        if any(hmac.compare_digest(each, secret) for each in shown for secret in secrets):
            return
        signature_header = values.get("signature_header", "")
        if signature := headers.get(signature_header.lower()):
            if any(_signs(signature, secret, body) for secret in secrets):
                return
            raise Refused(401, f"The signature in {signature_header} is not the HMAC-SHA256 of this body.")
        if shown:
            raise Refused(401, "The secret is wrong.")
        signing = f", or sign the body in {signature_header}" if signature_header else ""
        raise Refused(401, f"No secret came. Send it as a bearer token or in {SECRET_HEADER}{signing}.")


def _shown_secrets(headers: dict[str, bytes]) -> list[bytes]:
    scheme, _, token = headers.get("authorization", b"").partition(b" ")
    candidates = (token if scheme.lower() == b"bearer" else b"", headers.get(SECRET_HEADER.lower(), b""))
    return [each.strip() for each in candidates if each]


def _signs(signature: bytes, secret: bytes, body: bytes) -> bool:
    """Senders write the digest in hexadecimal or in Base64, some after `sha256=`."""
    digest = hmac.digest(secret, body, "sha256")
    written = signature.strip()
    if written[:7].lower() == b"sha256=":
        written = written[7:]
    as_hex = hmac.compare_digest(written.lower(), digest.hex().encode())
    return as_hex or hmac.compare_digest(written, b64encode(digest))
