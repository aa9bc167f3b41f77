"""A connection to an SFTP server that has shown its pinned key, made again when it breaks."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import asyncssh

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import MaybeApplied, NotApplied, Refused, SendFailed, silent_if
from relay.connectors.network.sockets import open_socket
from relay.connectors.subject import Core
from relay.connectors.transfer.reading import CHUNK
from relay.shared.credential_kinds import SftpValues
from relay.shared.errors import ErrorKind, StepFailed

_CONNECT_SECONDS = 30
# A server has a key of each family, and a fingerprint does not tell which one it is of.
_KEY_FAMILIES = (
    ["ssh-ed25519", "ssh-ed448"],
    ["ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"],
    ["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"],
)
_KINDS = {
    **dict.fromkeys((asyncssh.FX_NO_SUCH_FILE, asyncssh.FX_NO_SUCH_PATH), ErrorKind.NOT_FOUND),
    **dict.fromkeys((asyncssh.FX_PERMISSION_DENIED, asyncssh.FX_WRITE_PROTECT), ErrorKind.PERMISSION),
    **dict.fromkeys((asyncssh.FX_NO_SPACE_ON_FILESYSTEM, asyncssh.FX_QUOTA_EXCEEDED), ErrorKind.NO_SPACE),
}


class _Pin(asyncssh.SSHClient):
    def __init__(self, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self.shown: list[str] = []

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown.append(key.get_fingerprint())
        return self.shown[-1] == self.fingerprint


class Session:
    def __init__(self, core: Core, credential: Credential[SftpValues]) -> None:
        self._core = core
        self._values = credential.values
        self._credential_id = credential.id
        self._fix = f"Check credential '{credential.id}'."
        self._connection: asyncssh.SSHClientConnection | None = None
        self._client: asyncssh.SFTPClient | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        if self._connection:
            self._connection.abort()
        self._connection = self._client = None

    def location(self, path: str) -> str:
        values = self._values
        port = "" if values.port == 22 else f":{values.port}"
        return f"sftp://{values.username}@{values.host}{port}/{path[1:] if path[:1] == '/' else f'~/{path}'}"

    def path_of(self, location: str) -> str:
        """The reverse of `location`."""
        if not location.startswith(root := self.location("/")):
            raise Refused(ErrorKind.CONFIGURATION, f"Credential '{self._credential_id}' now leads to {root}.")
        path = location.removeprefix(root)
        return path.removeprefix("~/") if path.startswith("~/") else f"/{path}"

    @asynccontextmanager
    async def about(self, path: str) -> AsyncIterator[asyncssh.SFTPClient]:
        """The client, with whatever goes wrong in here raised as a SendFailed that names the path."""
        try:
            self._client = self._client or await self._connect()
            yield self._client
        except (asyncssh.Error, OSError) as error:
            # Also closes the files that were open.
            self.hang_up()
            raise self._sorted(error, path) from None
        except asyncio.CancelledError:
            self.hang_up()
            raise

    async def _connect(self) -> asyncssh.SFTPClient:
        values = self._values
        pin = _Pin(self._fingerprint())
        keys = [await asyncio.to_thread(self._private_key)] if values.private_key else None
        allow_link_local = self._core.network.allow_link_local
        for family in _KEY_FAMILIES:
            with suppress(asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
                self._connection = await asyncssh.connect(
                    values.host,
                    values.port,
                    sock=await open_socket(values.host, values.port, allow_link_local, _CONNECT_SECONDS),
                    username=values.username,
                    password=values.password or None,
                    client_factory=lambda: pin,
                    server_host_key_algs=family,
                    connect_timeout=_CONNECT_SECONDS,
                    keepalive_interval=20,
                    # Nothing of this machine's own SSH set-up takes part.
                    client_keys=keys,
                    known_hosts=([], [], []),
                    x509_trusted_certs=None,
                    config=None,
                    agent_path=None,
                    gss_host=None,
                )
                return await self._connection.start_sftp_client(path_errors="surrogateescape")
        if not pin.shown:
            raise Refused(ErrorKind.TRANSPORT, "The server offers no SSH key exchange that Relay has.")
        problem = "is not the pinned one" if pin.fingerprint else "is not pinned yet"
        raise Refused(
            ErrorKind.AUTHENTICATION,
            f"The server's key {problem}, so Relay did not sign in. It shows {pin.shown[0]}. "
            f"If its owner confirms that, enter it as host_key. {self._fix}",
        )

    def _fingerprint(self) -> str:
        """Takes a line as ssh-keygen -l, ssh-keyscan or a .pub file has it."""
        text = self._values.host_key
        if printed := re.search(r"SHA256:[A-Za-z0-9+/]{43}", text):
            return printed[0]
        if key := re.search(r"\S+\s+AAAA\S+", text):
            with suppress(asyncssh.KeyImportError):
                return asyncssh.import_public_key(key[0]).get_fingerprint()
        if text:
            message = f"host_key is neither a public key nor a SHA256 fingerprint. {self._fix}"
            raise Refused(ErrorKind.CONFIGURATION, message)
        return ""

    def _private_key(self) -> asyncssh.SSHKey:
        text = self._values.private_key.lstrip("\ufeff").strip() + "\n"
        try:
            return asyncssh.import_private_key(text, self._values.passphrase or None)
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError, UnicodeError):
            message = f"private_key is not in OpenSSH or PEM form, or its passphrase is wrong. {self._fix}"
            raise Refused(ErrorKind.CONFIGURATION, message) from None

    def _sorted(self, error: Exception, path: str) -> SendFailed:
        if isinstance(error, asyncssh.PermissionDenied):
            return Refused(ErrorKind.AUTHENTICATION, f"The server refused the sign-in. {self._fix}")
        if isinstance(error, asyncssh.ChannelOpenError):
            return Refused(ErrorKind.PERMISSION, f"The server offers this account no SFTP. {self._fix}")
        health = silent_if(isinstance(error, TimeoutError) or "keepalive" in str(error))
        if isinstance(error, OSError):
            return NotApplied(ErrorKind.TRANSPORT, "The SFTP server could not be reached.", health=health)
        if not isinstance(error, asyncssh.SFTPError) or is_break(error):
            return MaybeApplied(
                ErrorKind.TRANSPORT, "The connection to the SFTP server broke.", health=health
            )
        # Version 3 of the protocol, which most servers speak, has no code for a full disk.
        full = "no space" in error.reason.lower()
        kind = ErrorKind.NO_SPACE if full else _KINDS.get(error.code, ErrorKind.INVALID_REQUEST)
        return Refused(kind, f"The SFTP server answered for {path}: {error.reason.rstrip('.')}.")


def is_break(error: asyncssh.SFTPError) -> bool:
    return error.code in (asyncssh.FX_CONNECTION_LOST, asyncssh.FX_NO_CONNECTION)


def checked_path(setting: str, path: str) -> str:
    """SFTP knows no ~, but a relative path starts at the account's home."""
    if ".." in path.split("/") or "\0" in path:
        raise StepFailed(
            ErrorKind.INVALID_REQUEST, f"{setting}: a path on the server cannot hold '..' or NUL."
        )
    return path.removeprefix("~/")


async def pieces(client: asyncssh.SFTPClient, path: str, offset: int, end: int) -> AsyncIterator[bytes]:
    file = await client.open(path, "rb")
    while offset < end and (piece := await file.read(min(CHUNK, end - offset), offset)):
        assert isinstance(piece, bytes)
        offset += len(piece)
        yield piece
    await file.close()


async def status(client: asyncssh.SFTPClient, path: str) -> asyncssh.SFTPAttrs | None:
    """None if nothing has that name."""
    try:
        return await client.lstat(path)
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        return None
