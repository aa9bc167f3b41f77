"""What a step reads: a file, a file with its sidecars, or a whole folder. Links are never followed."""

import io
import os
import stat
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach, reach_entry
from relay.shared.files.aside import is_aside
from relay.shared.files.staging import is_temporary
from relay.shared.files.work import Work

MHL_CHAIN = "ascmhl/ascmhl_chain.xml"
# What an operating system keeps at the top of a volume, mostly unreadable.
_VOLUME_HOUSEKEEPING = {".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems"}


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def matches(self, other: Self) -> bool:
        """But for the inode, which many cards and shares number anew once it has left the system's cache."""
        return self[:3] == other[:3]


@dataclass(slots=True)
class SourceFile:
    path: str
    # The path below the folder, or a lone file's name.
    name: str
    stamp: Stamp
    # Blank until the file has been read.
    checksum: str = ""
    # For an ASC MHL chain file: the hash lists beside it.
    hash_lists: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.stamp.size

    @property
    def is_disposable(self) -> bool:
        """The Finder rewrites these whenever someone looks at a folder."""
        return os.path.basename(self.name) == ".DS_Store"


@dataclass
class Tree:
    path: str
    is_folder: bool
    # A lone file comes last, after its sidecars.
    files: list[SourceFile]
    # Each folder's path below the top ("" for the top) and its modification time. Parents come first.
    folders: dict[str, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files) if self.is_folder else self.files[-1].size

    def place(self, file: SourceFile, final: str) -> str:
        """Where the file belongs when the tree as a whole is at `final`. Sidecars follow a change of name."""
        if self.is_folder:
            return os.path.join(final, file.name)
        name = self.files[-1].name
        if file.name.startswith(name):
            return final + file.name.removeprefix(name)
        return os.path.splitext(final)[0] + file.name[len(os.path.splitext(name)[0]) :]


def open_source(path: str) -> io.FileIO:
    reach(os.path.dirname(path))
    file_status(path)
    return io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW))


def file_status(path: str) -> os.stat_result:
    status = os.lstat(path)
    if stat.S_ISREG(status.st_mode):
        return status
    if stat.S_ISLNK(status.st_mode):
        message = f"{path} is a symbolic link, and Relay does not follow one. Put the real file in its place."
        raise StepFailed(ErrorKind.PERMISSION, message)
    what = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
    raise StepFailed(ErrorKind.INVALID_REQUEST, f"{path} is {what}, not a file.")


def source_file(path: str, name: str = "") -> SourceFile:
    return SourceFile(path, name or os.path.basename(path), Stamp.of(file_status(path)))


def found_file(work: Work, path: str, name: str) -> SourceFile:
    """For a file that no setting names, and that has therefore not been guarded."""
    work.private.refuse_entry(path, status := file_status(path))
    return SourceFile(path, name, Stamp.of(status))


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def scan(work: Work, path: str, allow_empty: bool = False) -> Tree:
    refuse_aside(path)
    tree = _scan_folder(work, path) if is_real_folder(path) else Tree(path, False, [source_file(path)])
    if not allow_empty and not tree.size:
        raise empty_source(path)
    return tree


def refuse_aside(path: str) -> None:
    if is_aside(os.path.basename(path)):
        raise StepFailed(
            ErrorKind.CONFLICT,
            f"{path} has been set aside by a move or a delete, and may be the only copy. Try again once "
            "that step has ended. If no job is working on it, give it its own name back.",
        )


def empty_source(path: str) -> StepFailed:
    return StepFailed(ErrorKind.EMPTY_SOURCE, f"{path} is empty. If that is in order, set allow_empty: true.")


def _scan_folder(work: Work, top: str) -> Tree:
    tree = Tree(top, True, [])
    pending = [""]
    while pending:
        below = pending.pop()
        folder = os.path.join(top, below)
        work.private.refuse_entry(folder, status := os.lstat(folder))
        tree.folders[below] = status.st_mtime_ns
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not is_temporary(entry.name)]
        for entry in entries:
            work.check()
            name = os.path.join(below, entry.name)
            refuse_aside(entry.path)
            reach_entry(entry.path)
            if not entry.is_dir(follow_symlinks=False):
                tree.files.append(file := found_file(work, entry.path, name))
                if entry.path.endswith(f"/{MHL_CHAIN}"):
                    names = (each.name for each in entries if not each.name.startswith("."))
                    file.hash_lists = tuple(each for each in names if each.endswith(".mhl"))
            elif name not in _VOLUME_HOUSEKEEPING:
                pending.append(name)
    tree.files.sort(key=lambda file: os.fsencode(file.name))
    return tree
