"""A real SFTP server on loopback, confined to one folder, that can stall or cut a transfer.

with SftpServer(tmp_path) as sftp:
    sftp.stall_after = 1_000_000   # bytes; `sftp.stalled` is set there, until `sftp.release()`
    ...
    assert (sftp.root / "in/a.mov").exists()
"""

import asyncio
import threading
from pathlib import Path

import asyncssh

USERNAME = "delivery"
PASSWORD = "simulated-sftp-password"


class SftpServer:
    def __init__(self, root, *, port=0):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.port = port
        self.host_key = asyncssh.generate_private_key("ssh-ed25519")
        self.other_host_key = asyncssh.generate_private_key("ecdsa-sha2-nistp256")
        self.client_key = asyncssh.generate_private_key("ssh-ed25519")
        self.passwords_seen = []
        self.bytes_written = self.bytes_read = 0
        self.stall_after = self.cut_after = self.full_after = None  # bytes written and read
        self.corrupt_writes = False
        self.unreadable = False
        self.after_rename = None  # called with the new path and the connection, before the answer
        self.before_rename = None  # called with the old and the new name; it may raise a refusal
        self.posix_rename = True
        self.stalled = threading.Event()
        self._connections = set()

    @property
    def credential(self):
        """The fields of a Relay credential of kind `sftp`."""
        account = {"username": USERNAME, "password": PASSWORD}
        return {
            "host": "127.0.0.1",
            "port": self.port,
            **account,
            "host_key": self.host_key.get_fingerprint(),
        }

    def names(self):
        """Every file on the server, hidden ones included."""
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())

    def release(self):
        self.stall_after = None

    def cut(self):
        """Drops every connection, with the requests that they still held."""
        self._loop.call_soon_threadsafe(self._cut)

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        if not ready.wait(60):
            raise RuntimeError("The SFTP server did not start")
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        listener = await asyncssh.listen(
            "127.0.0.1",
            self.port,
            server_host_keys=[self.host_key, self.other_host_key],
            server_factory=lambda: _SignIn(self),
            sftp_factory=lambda channel: _Files(self, channel),
        )
        self.port = listener.get_port()
        ready.set()
        await self._stopping.wait()
        listener.close()
        self._cut()
        await asyncio.sleep(0)

    def _cut(self):
        for connection in list(self._connections):
            connection.abort()

    async def _before_transfer(self, connection):
        def passed(limit):
            return limit is not None and self.bytes_written + self.bytes_read >= limit

        if passed(self.cut_after):
            self.cut_after = None
            connection.abort()
        while passed(self.stall_after) and not connection.is_closed():
            self.stalled.set()
            await asyncio.sleep(0.02)
        if connection.is_closed():
            raise asyncssh.SFTPConnectionLost("Cut")
        if passed(self.full_after):
            raise asyncssh.SFTPNoSpaceOnFilesystem("No space left on device")


class _SignIn(asyncssh.SSHServer):
    def __init__(self, server):
        self._server = server

    def connection_made(self, conn):
        self._connection = conn
        self._server._connections.add(conn)

    def connection_lost(self, exc):
        self._server._connections.discard(self._connection)

    def password_auth_supported(self):
        return True

    def public_key_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self._server.passwords_seen.append(password)
        return (username, password) == (USERNAME, PASSWORD)

    def validate_public_key(self, username, key):
        return username == USERNAME and key.public_data == self._server.client_key.public_data


class _Files(asyncssh.SFTPServer):
    def __init__(self, server, channel):
        super().__init__(channel, chroot=bytes(server.root))
        self._server, self._ssh = server, channel.get_connection()

    async def write(self, file_obj, offset, data):
        await self._server._before_transfer(self._ssh)
        self._server.bytes_written += len(data)
        written = super().write(file_obj, offset, data[::-1] if self._server.corrupt_writes else data)
        file_obj.flush()
        return written

    def rename(self, oldpath, newpath):
        if self._server.before_rename:
            self._server.before_rename(*(Path(path.decode()).name for path in (oldpath, newpath)))
        super().rename(oldpath, newpath)
        if self._server.after_rename:
            self._server.after_rename(Path(self.map_path(newpath).decode()), self._ssh)

    def posix_rename(self, oldpath, newpath):
        if not self._server.posix_rename:
            raise asyncssh.SFTPOpUnsupported("Unsupported")
        super().posix_rename(oldpath, newpath)

    async def read(self, file_obj, offset, size):
        if self._server.unreadable:
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        await self._server._before_transfer(self._ssh)
        data = super().read(file_obj, offset, size)
        self._server.bytes_read += len(data)
        return data
