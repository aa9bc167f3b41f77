"""Making folders, and giving new things the permissions that their storage asks for."""

import errno
import os

from relay.shared.files.storages import storages_of
from relay.shared.files.syscalls import if_offered, sync_path
from relay.shared.files.work import Work
from relay.shared.node_settings import NodeSettings


def storage_mode(node: NodeSettings, path: str) -> str:
    """The `file_mode` that holds for the path, or blank."""
    return next((each.file_mode for each in storages_of(node, path) if each.file_mode), "")


def apply_mode(node: NodeSettings, path: str, is_folder: bool = False) -> None:
    """Gives something new the permissions that its storage asks for."""
    if written := storage_mode(node, path):
        mode = int(written, 8)
        if is_folder:
            # Whoever may read may enter, and a group that is handed down stays so.
            mode |= 0o700 | (mode & 0o044) >> 2 | os.stat(path).st_mode & 0o2000
        with if_offered(errno.EPERM):
            os.chmod(path, mode)


def make_folders(work: Work, folder: str) -> list[str]:
    """Returns those that it made, parents first."""
    missing = []
    while not os.path.isdir(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    # Looked at after the folders: a share that has just gone is why they would be missing.
    work.require_storages()
    made = []
    for folder in reversed(missing):
        try:
            os.mkdir(folder)
        except FileExistsError:
            if os.path.isdir(folder):
                continue
            raise NotADirectoryError(
                errno.ENOTDIR, "A file stands where a folder is needed", folder
            ) from None
        made.append(folder)
        apply_mode(work.node, folder, is_folder=True)
        sync_path(os.path.dirname(folder))
    return made
