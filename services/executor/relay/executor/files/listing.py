"""file.list."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from relay.shared import clock
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach_entry
from relay.shared.files.aside import is_aside
from relay.shared.files.globs import Globs
from relay.shared.files.sources import file_status, is_real_folder
from relay.shared.files.staging import is_temporary
from relay.shared.files.work import Work
from relay.shared.steps.item import item_of
from relay.shared.steps.types.files import ListedFile, ListFiles, Listing

_MOST = 100_000
_MOST_EXPLAINED = 20
_YEAR_9999 = 253_402_214_400


def list_folder(work: Work, top: str, settings: ListFiles) -> Listing:
    if not is_real_folder(top):
        file_status(top)
        raise StepFailed(
            ErrorKind.INVALID_REQUEST, f"{top} is a file. Give file.list a folder as its source."
        )
    found: list[ListedFile] = []
    for listed in _Lister(work, top, settings).run():
        found.append(listed)
        if len(found) > _MOST:
            message = f"{top} has more than {_MOST:,} entries to list. Narrow it with patterns."
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)
    # An unmounted share would list as empty.
    work.require_storages()
    found.sort(key=lambda each: each.path)
    paths, size = [each.path for each in found], sum(each.size for each in found)
    return Listing(files=found, paths=paths, count=len(found), size=size)


class _Contents(NamedTuple):
    """What a folder holds, as far as that decides whether it is listed."""

    modified: float
    # Why it is left out whatever its age.
    obstacle: str = ""


class _Lister:
    def __init__(self, work: Work, top: str, settings: ListFiles) -> None:
        self._work, self._top, self._settings = work, top, settings
        self._wanted, self._ignored = Globs(settings.patterns or ["*"], top), Globs(settings.ignore, top)
        self._latest = math.inf if settings.older_than is None else clock.now() - settings.older_than
        self._examined: dict[str, _Contents] = {}

    def run(self) -> Iterator[ListedFile]:
        settings = self._settings
        if settings.kind == "folders" and (settings.ignore or settings.older_than is not None):
            return self._whole_folders()
        return (self._listed(relative, status, status.st_mtime) for relative, status in self._matches())

    def _matches(self) -> Iterator[tuple[str, os.stat_result]]:
        """Those that qualify by their own name, kind and date. A folder comes before what it holds."""
        settings = self._settings
        is_of_kind = stat.S_ISREG if settings.kind == "files" else stat.S_ISDIR
        pending = [""]
        while pending:
            below = pending.pop()
            for name in self._names_in(below):
                self._work.check()
                relative = os.path.join(below, name)
                hidden = name.startswith(".") and (not settings.hidden or is_temporary(name))
                if hidden or is_aside(name) or self._ignored.match(relative):
                    continue
                # Someone may take a file away while the folder is being read.
                with suppress(FileNotFoundError):
                    reach_entry(path := os.path.join(self._top, relative))
                    status = os.lstat(path)
                    if self._work.private.named_by(path, status):
                        continue
                    if settings.recursive and stat.S_ISDIR(status.st_mode):
                        pending.append(relative)
                    qualifies = is_of_kind(status.st_mode) and status.st_mtime <= self._latest
                    if qualifies and self._wanted.match(relative):
                        yield relative, status

    def _names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(os.path.join(self._top, folder))
        except FileNotFoundError:
            # Someone took a subfolder away, unless the listed folder has gone with it.
            if not os.path.isdir(self._top):
                raise
            return []

    def _whole_folders(self) -> Iterator[ListedFile]:
        """The folders that qualify with all that they hold, since a later step may remove them whole."""
        left_out = 0
        # Inner ones first, so that no folder is examined twice.
        for relative, status in reversed(list(self._matches())):
            contents = self._examined[relative] = self._examine(relative, status.st_mtime)
            if contents.obstacle:
                left_out += 1
                if left_out <= _MOST_EXPLAINED:
                    self._work.warn(f"The folder {relative} is not listed: {contents.obstacle}.")
            elif contents.modified <= self._latest:
                dated = status.st_mtime if self._settings.older_than is None else contents.modified
                yield self._listed(relative, status, dated)
        if left_out > _MOST_EXPLAINED:
            self._work.warn(f"{left_out - _MOST_EXPLAINED:,} more folders are not listed.")

    def _examine(self, folder: str, modified: float) -> _Contents:
        """Looks at everything in the folder, hidden or not, until something rules it out."""
        pending = [folder]
        while pending:
            below = pending.pop()
            try:
                for relative, status in self._entries(below):
                    if self._ignored.match(relative):
                        return _Contents(modified, f"it holds {relative}, which `ignore` names")
                    inner = self._examined.get(relative)
                    modified = max(modified, inner.modified if inner else status.st_mtime)
                    if modified > self._latest or (inner and inner.obstacle):
                        return _Contents(modified, inner.obstacle if inner else "")
                    if inner is None and stat.S_ISDIR(status.st_mode):
                        pending.append(relative)
            except (FileNotFoundError, NotADirectoryError):
                # Something in it was removed or renamed just now.
                return _Contents(math.inf, f"{below} changed while it was being read")
            except PermissionError:
                return _Contents(modified, f"Relay may not read {below}, and cannot tell what is in it")
        return _Contents(modified)

    def _entries(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        for name in os.listdir(os.path.join(self._top, folder)):
            self._work.check()
            relative = os.path.join(folder, name)
            reach_entry(path := os.path.join(self._top, relative))
            status = os.lstat(path)
            if not self._work.private.named_by(path, status):
                yield relative, status

    def _listed(self, relative: str, status: os.stat_result, modified: float) -> ListedFile:
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        item = item_of(os.path.join(self._top, relative), size)
        modified_at = clock.iso(min(max(modified, 0), _YEAR_9999))
        return ListedFile(**item, relative_path=relative, modified_at=modified_at)
