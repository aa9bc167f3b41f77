"""file.list."""

import os
import stat
from contextlib import suppress

from relay.shared import clock
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.globs import Globs
from relay.shared.files.sources import file_status, is_real_folder
from relay.shared.files.staging import is_temporary
from relay.shared.files.work import Work
from relay.shared.steps.item import item_of
from relay.shared.steps.types.files import ListedFile, ListFiles, Listing

_MOST = 100_000
_YEAR_9999 = 253_402_214_400


def list_folder(work: Work, top: str, settings: ListFiles) -> Listing:
    if not is_real_folder(top):
        file_status(top)
        raise StepFailed(
            ErrorKind.INVALID_REQUEST, f"{top} is a file. Give file.list a folder as its source."
        )
    wanted, ignored = Globs(settings.patterns or ["*"]), Globs(settings.ignore)
    found: list[ListedFile] = []
    pending = [""]
    while pending:
        below = pending.pop()
        for name in os.listdir(os.path.join(top, below)):
            work.check()
            relative = os.path.join(below, name)
            hidden = name.startswith(".") and (not settings.hidden or is_temporary(name))
            if hidden or ignored.match(relative):
                continue
            # Someone may take a file away while the folder is being read.
            with suppress(FileNotFoundError):
                status = os.lstat(path := os.path.join(top, relative))
                if settings.recursive and stat.S_ISDIR(status.st_mode):
                    pending.append(relative)
                if wanted.match(relative) and _is_wanted(status, settings):
                    found.append(_listed(path, relative, status))
            if len(found) > _MOST:
                message = f"{top} has more than {_MOST:,} entries to list. Narrow it with patterns."
                raise StepFailed(ErrorKind.INVALID_REQUEST, message)
    # An unmounted share would list as empty.
    work.require_storages()
    found.sort(key=lambda each: each.path)
    paths, size = [each.path for each in found], sum(each.size for each in found)
    return Listing(files=found, paths=paths, count=len(found), size=size)


def _is_wanted(status: os.stat_result, settings: ListFiles) -> bool:
    return (stat.S_ISREG if settings.kind == "files" else stat.S_ISDIR)(status.st_mode) and (
        settings.older_than is None or status.st_mtime <= clock.now() - settings.older_than
    )


def _listed(path: str, relative: str, status: os.stat_result) -> ListedFile:
    item = item_of(path, status.st_size if stat.S_ISREG(status.st_mode) else 0)
    modified_at = clock.iso(min(max(status.st_mtime, 0), _YEAR_9999))
    return ListedFile(**item, relative_path=relative, modified_at=modified_at)
