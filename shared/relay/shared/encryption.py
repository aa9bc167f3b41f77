"""Encryption at rest, under keys that can be rotated."""

import hashlib
import hmac
import os
import secrets
from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from relay.shared.errors import NotNow
from relay.shared.files.removal import replace_own
from relay.shared.files.syscalls import sync, sync_path

_NAME_BYTES = 4
_NONCE_BYTES = 12


def new_key() -> str:
    return secrets.token_urlsafe(32)


def write_private(path: Path, text: str) -> None:
    """Replaces a file that only its owner may read, whole or not at all."""
    temporary = path.with_name(f".{path.name}.new")
    with open(temporary, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        sync(file.fileno())
    replace_own(temporary, path)
    sync_path(str(path.parent))


class Keyring:
    """Seals with the first key, and opens with whichever sealed."""

    def __init__(self, keys: list[str], file: Path | None = None) -> None:
        self.file = file
        self._use(keys)

    @classmethod
    def from_file(cls, file: Path) -> "Keyring":
        if not file.exists():
            write_private(file, new_key() + "\n")
        return cls(file.read_text().split(), file)

    def add_key(self) -> None:
        """Puts a new key first, where Relay keeps the keys. The old ones still open what they sealed."""
        if self.file:
            keys = [new_key(), *self._keys]
            write_private(self.file, "\n".join(keys) + "\n")
            self._use(keys)

    def seal(self, text: str) -> str:
        name, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        return b64encode(name + nonce + cipher.encrypt(nonce, text.encode(), None)).decode()

    def open(self, sealed: str) -> str:
        data = b64decode(sealed)
        name, rest = data[:_NAME_BYTES], data[_NAME_BYTES:]
        try:
            return self._ciphers[name].decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], None).decode()
        except (KeyError, InvalidTag):
            raise NotNow(
                "This was encrypted with a key that the node does not have. "
                "Put that key back in secret.key or RELAY_SECRET_KEYS."
            ) from None

    def digests(self, text: str) -> list[str]:
        """One for each key, the sealing key's first. Without the key, none confirms a guess at the text."""
        return [hmac.digest(key, text.encode(), "sha256").hex()[:32] for key in self._digest_keys]

    def _use(self, keys: list[str]) -> None:
        if not keys or any(len(key) < 32 for key in keys):
            raise NotNow("Each encryption key must be at least 32 random characters.")
        self._keys = keys
        material = [hashlib.sha256(key.encode()).digest() for key in dict.fromkeys(keys)]
        self._ciphers = {hashlib.sha256(each).digest()[:_NAME_BYTES]: AESGCM(each) for each in material}
        self._digest_keys = [hmac.digest(each, b"digests", "sha256") for each in material]
