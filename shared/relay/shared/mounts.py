"""Which file system a path lies on, and what that type of file system can be trusted with.

Reading the table of mounts asks no server, so a share that hangs does not hold it up.
"""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, Self

Kind = Literal["local", "network", "unknown"]

# By the names that Linux and macOS give them.
_CASE_SENSITIVE = {"ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "jfs", "nilfs2", "reiserfs"}
_CASE_SENSITIVE |= {"tmpfs", "devtmpfs", "ramfs", "rootfs", "overlay", "aufs", "ecryptfs"}
_NATIVE = _CASE_SENSITIVE | {"zfs", "apfs", "hfs", "hfsplus"}
_FAT = {"vfat", "exfat", "msdos"}
# `fuseblk` is a FUSE driver on a disk of this machine, such as exfat-fuse or ntfs-3g.
_LOCAL = _NATIVE | _FAT | {"fuseblk", "ntfs", "ntfs3", "udf", "iso9660", "cd9660", "squashfs", "erofs"}
_UNIX_NETWORK = {"nfs", "nfs4", "ceph", "lustre", "gpfs", "beegfs", "wekafs", "panfs", "gfs2", "ocfs2"}
_UNIX_NETWORK |= {"cvfs", "acfs"}  # StorNext and Xsan.
_NETWORK = _UNIX_NETWORK | {"cifs", "smb3", "smbfs", "afpfs", "webdav", "ftp", "9p", "afs", "coda"}
_NETWORK |= {f"fuse.{name}" for name in ("sshfs", "smbnetfs", "rclone", "glusterfs", "ceph-fuse", "juicefs")}
_NETWORK |= {f"fuse.{name}" for name in ("s3fs", "gcsfuse", "goofys", "blobfuse2", "curlftpfs", "gvfsd-fuse")}
# macOS lists some mounts below this folder, whose contents also appear at the top.
_MACOS_DATA = "/System/Volumes/Data"


@dataclass(frozen=True)
class Mount:
    point: str
    type: str
    # What is mounted: a device, `host:/export`, `//host/share`, or only the driver's name.
    source: str = ""
    # The rest is known on Linux only. `root` is the folder of the file system that appears at `point`.
    root: str = "/"
    device: str = ""
    id: str = ""
    parent_id: str | None = None

    @property
    def kind(self) -> Kind:
        if self.type.removesuffix(".ntfs-3g") in _LOCAL:
            return "local"
        return "network" if self.type in _NETWORK else "unknown"

    @property
    def is_native(self) -> bool:
        """A local disk whose inode numbers last, and whose times are exact to the second or better."""
        return self.type in _NATIVE

    @property
    def is_fat(self) -> bool:
        """The kernel's own FAT drivers, which show change times that they do not store."""
        return self.type in _FAT

    @property
    def keeps_change_times(self) -> bool:
        """Whether a new file is sure to have a new change time, whatever date it is given."""
        return self.type in _NATIVE or self.type in _UNIX_NETWORK

    @property
    def may_ignore_case(self) -> bool:
        return self.type not in _CASE_SENSITIVE


@dataclass(frozen=True)
class MountTable:
    """The mounts at one moment. Its methods take paths whose symbolic links have been resolved."""

    mounts: tuple[Mount, ...]
    ignores_case: bool = False

    @classmethod
    def read(cls) -> "MountTable":
        if sys.platform == "linux":
            try:
                return _parse_mountinfo(Path("/proc/self/mountinfo").read_bytes())
            except OSError:
                return cls(())
        return cls.from_partitions()

    @classmethod
    def from_partitions(cls) -> Self:
        """As psutil lists them, for systems without Linux's table."""
        import psutil

        mounts = (
            Mount(_firmlinked(each.mountpoint), each.fstype, each.device)
            for each in psutil.disk_partitions(all=True)
        )
        return cls(tuple(mounts), ignores_case=sys.platform == "darwin")

    def holding(self, path: str) -> Mount:
        """The mount that the path lies on. Its type is `unknown` if the table has none."""
        path = _firmlinked(path)
        above = [mount for mount in self.mounts if self._is_within(path, mount.point)]
        ids = {mount.id for mount in above}
        tops = [mount for mount in above if mount.parent_id not in ids or mount.parent_id == mount.id]
        found = max(reversed(tops), key=_depth, default=Mount("/", "unknown"))
        # Of two mounts on one parent, the one nearer the top hides the other.
        while children := [mount for mount in above if mount.parent_id == found.id and mount is not found]:
            found = min(reversed(children), key=_depth)
        return found

    def has_point(self, path: str) -> bool:
        """Whether something is mounted at this very path."""
        path = _firmlinked(path)
        return (path.lower() if self.ignores_case else path) in self._points

    def has_point_named(self, name: str) -> bool:
        """Whether any mount point's last part is this name."""
        return (name.lower() if self.ignores_case else name) in self._names

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(map(os.path.basename, self._points))

    @cached_property
    def _points(self) -> frozenset[str]:
        return frozenset(mount.point.lower() if self.ignores_case else mount.point for mount in self.mounts)

    def below(self, folder: str) -> list[Mount]:
        """The mounts further down, less those that others hide."""
        folder = _firmlinked(folder)
        return [
            mount
            for mount in self.mounts
            if len(mount.point) > len(folder)
            and self._is_within(mount.point, folder)
            and self.holding(mount.point) is mount
        ]

    def _is_within(self, path: str, folder: str) -> bool:
        if self.ignores_case:
            path, folder = path.lower(), folder.lower()
        return f"{path}/".startswith(folder.rstrip("/") + "/")


def mount_of(path: str | os.PathLike[str]) -> Mount:
    """The mount that a path lies on, or would once made. It follows links, so it blocks if that hangs."""
    real = resolved(path)
    return MountTable.read().holding(real)


def resolved(path: str | os.PathLike[str]) -> str:
    """The path without symbolic links. An automounter mounts it meanwhile, so read the table afterwards."""
    real = os.path.realpath(path)
    os.path.exists(f"{real}/.")
    return real


def _depth(mount: Mount) -> int:
    return len(mount.point)


def _firmlinked(path: str) -> str:
    return path.removeprefix(_MACOS_DATA) if path.startswith(f"{_MACOS_DATA}/") else path


@lru_cache(maxsize=1)
def _parse_mountinfo(text: bytes) -> MountTable:
    """See proc_pid_mountinfo(5)."""
    mounts = []
    for line in text.split(b"\n")[:-1]:
        before, _, after = line.partition(b" - ")
        own_id, parent_id, device, root, point = _fields(before.split(b" ")[:5])
        type_name, source = _fields(after.split(b" ")[:2])
        mounts.append(Mount(point, type_name, source, root, device, own_id, parent_id))
    return MountTable(tuple(mounts))


def _fields(escaped: Iterable[bytes]) -> list[str]:
    return [
        os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda n: bytes([int(n[1], 8)]), each)) for each in escaped
    ]
