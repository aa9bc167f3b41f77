"""Deleting a source whose content is known to be elsewhere."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from relay.shared import system
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import changed_meanwhile, holds, require_unchanged
from relay.shared.files.removal import rename_new
from relay.shared.files.sources import SourceFile, Stamp, Tree
from relay.shared.files.staging import hidden_name
from relay.shared.files.storages import lies_in
from relay.shared.files.syscalls import naming, sync_path
from relay.shared.files.work import Work

# A copy's path, with its size and modification time when it was found good.
Witness = tuple[str, int, int]


def witness(path: str) -> Witness:
    status = os.lstat(path)
    return path, status.st_size, status.st_mtime_ns


def refuse_storage_removal(work: Work, path: str) -> None:
    """Emptying a card is allowed. Removing a storage's folder or marker would halt all steps that use it."""
    for storage in work.node.storages:
        marker = storage.marker and os.path.join(storage.path, storage.marker)
        emptied_only = os.path.abspath(storage.path) == path and os.path.ismount(path)
        if (marker and lies_in(marker, path)) or (lies_in(storage.path, path) and not emptied_only):
            raise StepFailed(ErrorKind.PERMISSION, f"Removing {path} would remove storage '{storage.name}'.")


def require_removable(work: Work, file: SourceFile, algorithm: str) -> None:
    require_unchanged(work, file, algorithm)
    if system.is_open_for_writing(file.path):
        raise StepFailed(ErrorKind.CONFLICT, f"{file.path} is still open for writing, so it was not deleted.")


def remove(work: Work, file: SourceFile, witnesses: Iterable[Witness], algorithm: str) -> None:
    """Hides the file, looks at its copies once more, and only then deletes it.

    Once it is hidden, nothing can be swapped in under its name. And if a "copy" is this very file seen by
    another path, or is being deleted by a job that relies on this one, then that copy is missing now.
    """
    if file.is_disposable:
        with suppress(FileNotFoundError):
            os.unlink(file.path)
        return
    work.require_storages()
    require_unchanged(work, file, algorithm)
    current = [_refreshed(work, each, file, algorithm) for each in witnesses]
    hidden = _hidden_path(work, file)
    try:
        with naming(file.path):
            os.rename(file.path, hidden)
    except OSError as error:
        # Even a rename can need space, and a full disk is when deleting matters most.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        hidden = file.path
    try:
        if Stamp.of(os.lstat(hidden))[:2] != file.stamp[:2]:
            raise changed_meanwhile(file.path)
        for each in current:
            if not _stands(each):
                raise _copy_gone(each[0], file)
        os.unlink(hidden)
    except BaseException:
        if hidden != file.path:
            bring_back(work, file)
        raise


def bring_back(work: Work, file: SourceFile) -> None:
    """Undoes the hiding, after a failure or a crash. If the name is taken, `file` follows the hidden one."""
    hidden = _hidden_path(work, file)
    if os.path.lexists(hidden):
        try:
            rename_new(hidden, file.path)
        except FileExistsError:
            work.warn(f"A new file has arrived as {file.path}. The earlier one became {hidden}.")
            file.path = hidden


def remove_folders(work: Work, tree: Tree) -> None:
    """Removes those that are empty now. The top of a volume stays."""
    for below in reversed(tree.folders):
        folder = os.path.normpath(os.path.join(tree.path, below))
        if os.path.ismount(folder) or not os.path.isdir(folder):
            continue
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, ".DS_Store"))
        try:
            os.rmdir(folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if not below:
                work.warn(f"{folder} was kept, because it holds files that this step did not take.")
    with suppress(FileNotFoundError):
        sync_path(os.path.dirname(tree.path))


def pack_tree(tree: Tree) -> list[Any]:
    """The tree as JSON data, for a run after a crash to go on from."""
    files = [[file.name, list(file.stamp), file.checksum, list(file.hash_lists)] for file in tree.files]
    return [tree.path, tree.is_folder, files, tree.folders]


def unpack_tree(packed: list[Any]) -> Tree:
    path, is_folder, files, folders = packed
    home = path if is_folder else os.path.dirname(path)
    sources = [
        SourceFile(os.path.join(home, name), name, Stamp(*stamp), checksum, tuple(hash_lists))
        for name, stamp, checksum, hash_lists in files
    ]
    return Tree(path, is_folder, sources, folders)


def _hidden_path(work: Work, file: SourceFile) -> str:
    return os.path.join(os.path.dirname(file.path), hidden_name(work, file.name) + ".gone")


def _stands(seen: Witness) -> bool:
    try:
        return witness(seen[0]) == seen
    except FileNotFoundError:
        return False


def _refreshed(work: Work, seen: Witness, file: SourceFile, algorithm: str) -> Witness:
    if _stands(seen):
        return seen
    if not holds(work, seen[0], file, algorithm):
        raise _copy_gone(seen[0], file)
    return witness(seen[0])


def _copy_gone(copy: str, file: SourceFile) -> StepFailed:
    return StepFailed(
        ErrorKind.VERIFICATION_FAILED, f"{copy} is no longer another copy of {file.path}, so that was kept."
    )
