"""Names for where a file lies, which stay the same by whatever link, letter case or mount it is reached."""

import hashlib
import os
import re
import unicodedata

from relay.shared.mounts import Mount, MountTable

# `user@host:/export` as NFS, sshfs and rclone have it, and `//user@host/share` as SMB does.
_SERVED = re.compile(r"(?:[^/@]*@)?(?P<host>\[[^]]+\]|[^/:]+):(?P<path>.*)", re.DOTALL)
_SMB = re.compile(r"//(?:[^/@]*@)?(?P<host>[^/]+)(?P<path>/.*)", re.DOTALL)
_THIS_MACHINE = re.compile(r"localhost|127\.[0-9.]+|\[::1\]")


class Places:
    """Two paths lead to the same place if they have a name in common. Make one for each batch of files."""

    def __init__(self, table: MountTable | None = None) -> None:
        self._table = table or MountTable.read()
        self._folders: dict[str, tuple[list[str], Mount]] = {}

    def names(self, path: str) -> list[str]:
        """The file need not exist yet. It follows links, so it blocks if their share hangs."""
        folder, name = os.path.split(os.path.normpath(path))
        spellings, mount = self._folder(folder)
        whole = (f"{spelling.rstrip('/')}/{name}" for spelling in spellings)
        return sorted({_digest(form) for each in whole for form in _forms(each, mount)})

    def mount(self, path: str) -> Mount:
        return self._folder(os.path.dirname(os.path.normpath(path)))[1]

    def _folder(self, folder: str) -> tuple[list[str], Mount]:
        if folder not in self._folders:
            real = os.path.realpath(folder)
            mount = self._table.holding(real)
            self._folders[folder] = [folder, real, *_on_volume(real, mount)], mount
        return self._folders[folder]


def _on_volume(folder: str, mount: Mount) -> list[str]:
    """What every mount of the same volume calls the folder, as far as the table says."""
    inside = os.path.join(mount.root, folder[len(mount.point) :].lstrip("/"))
    if mount.kind != "local" and (served := _SERVED.fullmatch(mount.source) or _SMB.fullmatch(mount.source)):
        host, path = served["host"].lower(), served["path"].rstrip("/") + inside
        return [f"{host}:{path}", *([path] if _THIS_MACHINE.fullmatch(host) else [])]
    names = [f"device {mount.device}:{inside}"] if mount.device else []
    # A driver such as bindfs shows another folder of this machine, and names it.
    if mount.type.startswith("fuse") and re.match(r"/(?!dev/)", mount.source):
        names.append(mount.source.rstrip("/") + inside)
    return names


def _forms(path: str, mount: Mount) -> list[str]:
    return (
        [path, "any case " + unicodedata.normalize("NFC", path).casefold()]
        if mount.may_ignore_case
        else [path]
    )


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
