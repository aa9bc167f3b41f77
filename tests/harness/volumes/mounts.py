"""The volumes. Each has a `kind` and a `path`, which is its mount point and is empty at first."""

import os
import shutil
from contextlib import ExitStack

from tests.harness.volumes import janitor
from tests.harness.volumes.programs import Daemon, Unavailable, find, new_folder, run
from tests.harness.volumes.servers import OpenSsh, Smbd


class Local:
    """A plain folder, for tests that run on every kind of volume."""

    kind = "local"
    ignores_case = False

    def __init__(self, path):
        self.path = path


class Mount:
    """Its mount point has the name of its `label`, and is alone in its folder."""

    label = "mount"

    def __enter__(self):
        find("fusermount3")
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            raise Unavailable("this user may not use FUSE")
        with ExitStack() as self._stack:
            self._home = new_folder(self._stack, self.kind)
            self.path, self._driver = self._home / "mounted" / self.label, None
            self.path.mkdir(parents=True)
            self._prepare()
            self._stack.callback(self._pull_out)
            self.mount()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def mount(self):
        self._driver = self._driver or self._start_driver()
        # sshfs mounts before it connects. This waits for the driver, and leaves no listing in its cache.
        os.statvfs(self.path)

    def unmount(self):
        """Leaves `path` as an empty folder on the local disk. Files that are still open fail from now on."""
        self._pull_out()

    def remount(self):
        """Which also forgets all that was cached."""
        self.unmount()
        self.mount()

    def _drive(self, *command, variables=None):
        def mounted():
            return janitor.mounts_in(self.path)

        return Daemon(*command, log=self._home / "log", ready=mounted, variables=variables)

    def _pull_out(self):
        # The driver's death frees every call that waits on a frozen server.
        if self._driver:
            self._driver.kill()
            self._driver = None
        for point in janitor.mounts_in(self.path):
            janitor.detach(point)


class Exfat(Mount):
    """A camera card: an image of so many MiB."""

    kind = "exfat"
    ignores_case = True

    def __init__(self, size=256, label="A001"):
        self._size, self.label = size, label

    def unmount(self):
        """Ejects it, so that all is written first. No file may be open."""
        if self._driver:
            run("umount", self.path)
            self._driver.wait()
        self._pull_out()

    def _prepare(self):
        find("mount.exfat-fuse")
        if not os.access("/dev/loop-control", os.W_OK):
            raise Unavailable("this user may not set up a loop device")
        self._image = self._home / "image"
        with self._image.open("wb") as file:
            file.truncate(self._size << 20)
        run("mkfs.exfat", self._image)

    def _start_driver(self):
        device = run("losetup", "--find", "--show", self._image)
        try:
            # Only `-d`, for debugging, keeps it in the foreground.
            return self._drive("mount.exfat-fuse", "-d", device, self.path)
        finally:
            # The kernel puts this off until the driver has closed the device, however that comes about.
            run("losetup", "--detach", device)


class Share(Mount):
    """A mount of `server`, which it starts unless it is given one. It reconnects when that is back."""

    def __init__(self, server=None):
        self.server = server

    @property
    def served(self):
        """The same files on the server's disk, past every cache."""
        return self.server.folder

    def mount_again(self):
        """A second mount of the share, with caches of its own, which lasts as long as this one."""
        return self._stack.enter_context(type(self)(self.server))


class Samba(Share):
    """Mounted by smbnetfs, which passes each call to Samba's own client library."""

    kind = "samba"
    ignores_case = True

    def _prepare(self):
        find("smbnetfs")
        self.server = server = self.server or self._stack.enter_context(Smbd())
        settings = self._home / ".smb"
        settings.mkdir()
        (settings / "smb.conf").write_text(f"""
            [global]
            disable netbios = yes
            name resolve order = host
            interfaces = {server.host}
            client use kerberos = off
            lock directory = {settings}
            cache directory = {settings}
            state directory = {settings}
        """)
        (settings / "smbnetfs.conf").touch(0o600)
        # It never asks the server how much is free, and would answer that nothing is.
        # It would shun a restarted server for three seconds, and `neg_cache false` deadlocks it.
        # It would sleep for two seconds before each retry.
        (settings / "smbnetfs.conf").write_text(f"""
            smb_query_browsers false
            stat_workaround_enable_default_entries false
            use_libsecret false
            neg_cache_timeout 1
            max_retry_count 0
            free_space_size {min(shutil.disk_usage(server.folder).free // 4096, 2**31 - 1)}
            auth "{server.user}" "{server.password}"
        """)

    def _start_driver(self):
        share = f"/{self.server.host}:{self.server.port}/{self.server.share}"
        options = f"big_writes,modules=subdir,subdir={share}"
        # With no bus it cannot ask the user's keyring.
        variables = {"HOME": str(self._home), "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        return self._drive("smbnetfs", self.path, "-f", "-o", options, variables=variables)


class Sshfs(Share):
    kind = "sshfs"
    ignores_case = False

    def _prepare(self):
        find("sshfs")
        self.server = server = self.server or self._stack.enter_context(OpenSsh())
        (self._home / "known_hosts").write_text(f"[{server.host}]:{server.port} {server.host_key}\n")
        (self._home / "ssh_config").write_text(f"""
            Port {server.port}
            User {server.user}
            IdentityFile {server.key_file}
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {self._home}/known_hosts
            BatchMode yes
            KexAlgorithms curve25519-sha256
        """)

    def _start_driver(self):
        remote = f"{self.server.host}:{self.served}"
        return self._drive(
            "sshfs", remote, self.path, "-f", "-F", self._home / "ssh_config", "-o", "reconnect"
        )
