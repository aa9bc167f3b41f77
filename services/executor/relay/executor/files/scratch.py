"""Jobs' working folders on disk, and the marks on files that were moved in, which may be last copies.

The marks lie beside the folders and not in the database, so that they hold for as long as the files do.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from relay.shared import jsontext
from relay.shared.files import removal
from relay.shared.files.aside import is_aside
from relay.shared.files.syscalls import sync_path

_MARKS = ".moved-in"


class ScratchFolders:
    """Every method but `of` may block."""

    def __init__(self, root: str) -> None:
        self._root = root

    def of(self, job_id: str) -> str:
        return os.path.join(self._root, job_id)

    def exists(self, job_id: str) -> bool:
        return os.path.isdir(self.of(job_id))

    def files(self, job_id: str) -> list[str]:
        return [os.path.join(folder, name) for folder, _, names in os.walk(self.of(job_id)) for name in names]

    def has_marks(self, job_id: str) -> bool:
        return os.path.isdir(os.path.join(self._root, _MARKS, job_id))

    def mark(self, job_id: str, path: str, status: os.stat_result) -> None:
        """Call before the source goes. `status` finds the file again if a command renames it."""
        below = self._below(job_id, path)
        mark = self._mark_of(job_id, below)
        mark.parent.mkdir(parents=True, exist_ok=True)
        draft = mark.with_suffix(".new")
        draft.write_text(jsontext.dumps({"path": below, "identity": _identity(status)}))
        sync_path(str(draft))
        removal.replace_own(draft, mark)
        for folder in (mark.parent, mark.parent.parent, self._root):
            sync_path(str(folder))

    def is_marked(self, job_id: str, paths: Iterable[str]) -> bool:
        """Whether any of the paths was moved in, alone or within a folder."""
        below = [Path(self._below(job_id, path)) for path in paths]
        names = {str(each) for path in below for each in (path, *path.parents)}
        return any(self._mark_of(job_id, name).exists() for name in names)

    def marked_jobs(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(os.path.join(self._root, _MARKS))
        return []

    def moved_in(self, job_id: str) -> list[str]:
        """The files that were moved into the job's folder and are still there."""
        keep, found = self._keeper(job_id), []
        pending = [(self.of(job_id), False)]
        while pending:
            path, kept = pending.pop()
            with suppress(FileNotFoundError):
                kept = kept or is_aside(os.path.basename(path)) or keep(path, os.lstat(path))
                if os.path.isdir(path) and not os.path.islink(path):
                    pending += [(os.path.join(path, name), kept) for name in os.listdir(path)]
                elif kept and os.path.basename(path) != ".DS_Store":
                    found.append(path)
        return sorted(found)

    def forget(self, job_id: str) -> None:
        """Removes folder and marks. It is for when `moved_in` finds nothing, and no job can add to them."""
        self.clear(job_id)
        removal.clear_scratch(os.path.join(self._root, _MARKS, job_id), lambda path, status: False)

    def clear(self, job_id: str) -> None:
        """Removes the job's folder, but for what was moved in. If the marks cannot be read, all stays."""
        with suppress(OSError):
            removal.clear_scratch(self.of(job_id), self._keeper(job_id))

    def _keeper(self, job_id: str) -> Callable[[str, os.stat_result], bool]:
        folder, paths, identities = Path(self._root, _MARKS, job_id), set(), set()
        try:
            names = os.listdir(folder)
        except FileNotFoundError:
            names = []
        for name in (name for name in names if not name.endswith(".new")):
            mark = jsontext.loads((folder / name).read_text())
            paths.add(os.path.normpath(os.path.join(self.of(job_id), mark["path"])))
            identities.add(tuple(mark["identity"]))
        return lambda path, status: path in paths or _identity(status) in identities

    def _below(self, job_id: str, path: str) -> str:
        """By the job's id, since the path may reach the folder by another name."""
        return os.path.normpath(f"{os.path.realpath(path)}/".partition(f"/{job_id}/")[2])

    def _mark_of(self, job_id: str, below: str) -> Path:
        return Path(self._root, _MARKS, job_id, hashlib.sha256(os.fsencode(below)).hexdigest()[:32])


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
