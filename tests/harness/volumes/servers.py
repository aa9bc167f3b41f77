"""Samba and OpenSSH servers that listen only on loopback, and keep their state in a folder of their own."""

import getpass
import os
import socket
from contextlib import ExitStack
from pathlib import Path

from tests.harness.ports import free_port
from tests.harness.volumes.programs import Daemon, Unavailable, find, new_folder, run


class Server:
    """`folder` is what it serves, as its own disk holds it."""

    host = "127.0.0.1"

    def __enter__(self):
        with ExitStack() as stack:
            self.home = new_folder(stack, type(self).__name__.lower())
            self.folder = self.home / "served"
            self.folder.mkdir()
            self.port, self.user, self.log = free_port(), getpass.getuser(), self.home / "log"
            self._command, self._daemon = self._configure(), None
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """On the same port, with the same files and keys."""
        self._daemon = self._daemon or Daemon(*self._command, log=self.log, ready=self._listens)

    def stop(self):
        """With SIGKILL, so open connections break."""
        if self._daemon:
            self._daemon.kill()
            self._daemon = None

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Connections stay open, and nothing answers on them."""
        self._daemon.freeze()

    def thaw(self):
        self._daemon.thaw()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class OpenSsh(Server):
    """Serves SFTP, and nothing else, to `user` with `key`. It starts in `folder`, and is not confined.

    `deny` names requests that it refuses, as `sftp-server -Q requests` lists them: `["posix-rename"]`.
    """

    def __init__(self, deny=()):
        self._deny = deny

    def _configure(self):
        find("sshd")
        if os.geteuid() == 0:
            # Debian's sshd wants this empty folder, which only its service would make.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.key_file, host_key_file = self.home / "key", self.home / "host_key"
        for file in (self.key_file, host_key_file):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", file)
        self.key = self.key_file.read_text()
        self.host_key = host_key_file.with_suffix(".pub").read_text().strip()
        denied = f"-P {','.join(self._deny)}" if self._deny else ""
        (self.home / "sshd_config").write_text(f"""
            ListenAddress {self.host}:{self.port}
            HostKey {host_key_file}
            PidFile none
            AllowUsers {self.user}
            AuthorizedKeysFile {self.key_file}.pub
            AuthenticationMethods publickey
            StrictModes no
            UsePAM no
            PermitUserRC no
            PermitTTY no
            DisableForwarding yes
            MaxStartups 100
            Subsystem sftp internal-sftp
            ForceCommand internal-sftp -d {self.folder} {denied}
        """)
        return ["sshd", "-D", "-e", "-f", self.home / "sshd_config"]


class Smbd(Server):
    """Serves `folder` as the share `media`, to `user` with `password`. It speaks no NetBIOS."""

    share = "media"
    password = "password-for-tests-only"

    def _configure(self):
        find("smbd")
        if os.geteuid() != 0:
            raise Unavailable("only root may run Samba")
        places = ("private dir", "lock directory", "state directory", "cache directory", "pid directory")
        own_state = "\n".join(f"{name} = {self.home}" for name in places)
        (self.home / "smb.conf").write_text(f"""
            [global]
            server role = standalone server
            netbios name = relay-tests
            interfaces = {self.host}
            bind interfaces only = yes
            smb ports = {self.port}
            disable netbios = yes
            multicast dns register = no
            name resolve order = host
            load printers = no
            disable spoolss = yes
            rpc start on demand helpers = no
            log file = {self.log}
            ncalrpc dir = {self.home}/rpc
            {own_state}

            [{self.share}]
            path = {self.folder}
            read only = no
        """)
        twice = f"{self.password}\n" * 2
        run("smbpasswd", "-c", self.home / "smb.conf", "-s", "-a", self.user, input=twice)
        return ["smbd", "--foreground", "--no-process-group", "--debug-stdout", "-s", self.home / "smb.conf"]
