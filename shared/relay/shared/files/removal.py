"""The one module that removes, renames or replaces files. `make lint` keeps such calls out of all others.

Each function says on what ground its file may go, so a caller has to choose one.
"""

import errno
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from relay.shared import system
from relay.shared.files.access import reach_entry
from relay.shared.files.aside import is_aside, numbered
from relay.shared.files.syscalls import exists, if_offered, locked, naming, sync_path

TEMPORARY_PREFIX = ".relay-"
AnyPath = str | os.PathLike[str]


class Aside(NamedTuple):
    """A source, and the name beside it that it has during the last look."""

    path: str
    aside: str


def rename_new(old: str, new: str) -> None:
    """Renames, or raises FileExistsError. Of several racing for one name, one wins."""
    if system.rename_if_free(old, new):
        return
    # NFS has no such rename, but it has links; FAT and some FUSE file systems have neither.
    if not os.path.isdir(old) and _link(old, new):
        try:
            os.unlink(old)
        except FileNotFoundError:
            pass
        except PermissionError:
            os.unlink(new)
            raise
        return
    with locked(os.path.dirname(new)):
        if exists(new):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new)
        try:
            os.rename(old, new)
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new) from None
            raise


def overwrite(new: str, place: str) -> None:
    """For a file that the step was told to overwrite, or a hash list's chain that `new` continues."""
    os.replace(new, place)


def remove_as_told(path: str) -> None:
    """For a file that the step was told to delete without proof, or that the Finder makes anew."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_empty_folder(path: str) -> bool:
    """False if it holds anything."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except OSError:
        # SFTP has no code for "not empty".
        if not os.listdir(path):
            raise
        return False
    return True


def remove_after_last_look(
    sources: Sequence[Aside],
    require_unchanged: Callable[[str], object],
    last_look: Callable[[Sequence[Aside]], object],
) -> Iterator[str]:
    """Sets the sources aside, has `last_look` find their copies, and only then deletes them, yielding each.

    A "copy" that is a source under another name, or that another job is deleting on the strength of this
    source, is missing at that moment. The names aside must have been committed: after any failure, the
    caller has `put_back` called for each. `require_unchanged` gets each path just before its rename, which
    moves its change time.
    """
    while sources:
        batch = sources[: _set_aside(sources, require_unchanged)]
        last_look(batch)
        for each in batch:
            with naming(each.path):
                os.unlink(each.aside)
            yield each.path
        sources = sources[len(batch) :]


def put_back(source: Aside, as_path: str = "") -> str:
    """Ends the file's time aside. Returns where it is, which is a numbered name if its own was taken."""
    wanted = as_path or source.path
    for path in itertools.chain([wanted], (numbered(wanted, number) for number in itertools.count(2))):
        if not exists(source.aside):
            return wanted
        # Someone else may be putting it back too.
        with suppress(FileNotFoundError):
            try:
                rename_new(source.aside, path)
            except FileExistsError:
                if not is_half_renamed(source.aside, path):
                    continue
                os.unlink(source.aside)
            sync_path(os.path.dirname(path))
        return path
    raise AssertionError("The numbers do not run out.")


def is_half_renamed(one: str, other: str) -> bool:
    """Whether a rename by way of a link was cut in half."""
    status = os.lstat(one)
    # A share's cache may still show the file under a name that it has lost.
    return status.st_nlink > 1 and os.path.samestat(status, os.lstat(other))


def set_aside(source: Aside) -> None:
    # No other file can have that name.
    with naming(source.path):
        os.rename(source.path, source.aside)


def discard_temporary(path: str, by_way_of: str = "") -> None:
    """For a hidden file or folder that a step was still writing.

    One whose writer may wake and publish it is renamed first, so that it is never caught half deleted.
    """
    if not os.path.basename(path).startswith(TEMPORARY_PREFIX):
        raise ValueError(f"{path} is not a temporary name.")
    with suppress(FileNotFoundError, NotADirectoryError):
        if by_way_of:
            os.rename(path, by_way_of)
            path = by_way_of
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        elif os.path.lexists(path):
            os.unlink(path)


def clear_scratch(path: str, keep: Callable[[str, os.stat_result], bool]) -> None:
    """Removes a job's working folder, less what `keep` spares, names aside and volumes mounted in it."""
    folders, pending = [], [path]
    while pending:
        reach_entry(path := pending.pop())
        with suppress(OSError):
            if is_aside(os.path.basename(path)) or keep(path, os.lstat(path)) or os.path.ismount(path):
                continue
            if os.path.islink(path) or not os.path.isdir(path):
                os.unlink(path)
                continue
            folders.append(path)
            pending += [os.path.join(path, name) for name in os.listdir(path)]
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)


def remove_own(path: AnyPath) -> None:
    """For a file that Relay itself made and is done with, such as its note of a node's addresses."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def replace_own(new: AnyPath, place: AnyPath) -> None:
    """For the next version of a file that Relay keeps, or that a command was asked to write. Never media."""
    os.replace(new, place)


class RemoteFiles(Protocol):
    """The requests of a file server's client that take a name away."""

    async def remove(self, path: str, /) -> None: ...
    async def rename(self, old: str, new: str, /) -> None: ...
    async def posix_rename(self, old: str, new: str, /) -> None: ...


async def rename_remote(server: RemoteFiles, old: str, new: str, *, replace: bool = False) -> None:
    """With `replace`, a file at `new` goes in the same step, or the server refuses and it stays."""
    await (server.posix_rename if replace else server.rename)(old, new)


async def remove_remote(server: RemoteFiles, path: str) -> None:
    """For a step's own temporary file, or one that it set aside and has since replaced as told."""
    await server.remove(path)


def _set_aside(sources: Sequence[Aside], before: Callable[[str], object]) -> int:
    """Returns how many. A longer name needs space, which on a full card the first deletes must free."""
    for count, source in enumerate(sources):
        before(source.path)
        try:
            set_aside(source)
        except OSError as error:
            if not count or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            return count
    return len(sources)


def _link(old: str, new: str) -> bool:
    with if_offered(errno.EPERM, errno.EMLINK):
        os.link(old, new)
        return True
    return False
