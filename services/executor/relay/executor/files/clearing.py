"""Taking a source away once its content is known to be elsewhere."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from relay.executor.files import last_look
from relay.executor.files.asides import AsideRecord
from relay.executor.files.last_look import Witness
from relay.executor.local_step import LocalStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files import removal
from relay.shared.files.checksums import changed_meanwhile, require_unchanged
from relay.shared.files.removal import Aside
from relay.shared.files.sources import SourceFile, Stamp, Tree
from relay.shared.files.staging import hidden_name
from relay.shared.files.storages import lies_in
from relay.shared.files.syscalls import sync_path
from relay.shared.files.work import Work
from relay.shared.ids import new_id

_MOST_LOOKS = 4


def refuse_storage_removal(work: Work, path: str) -> None:
    """Emptying a card is allowed. Removing a storage's folder or marker would halt all steps that use it."""
    for storage in work.node.storages:
        marker = storage.marker and os.path.join(storage.path, storage.marker)
        emptied_only = os.path.abspath(storage.path) == path and os.path.ismount(path)
        if (marker and lies_in(marker, path)) or (lies_in(storage.path, path) and not emptied_only):
            message = f"Removing {path} would remove storage '{storage.name}'. Name something inside it."
            raise StepFailed(ErrorKind.PERMISSION, message)


def require_removable(work: Work, file: SourceFile, algorithm: str) -> None:
    require_unchanged(work, file, algorithm)
    last_look.require_closed(file.path, file.path)


def remove_proven(
    work: Work,
    step: LocalStep,
    files: Sequence[SourceFile],
    witnesses: Mapping[str, list[Witness]],
    algorithm: str,
    ask_remote: Callable[[list[SourceFile]], object] = lambda files: None,
    *,
    removed: set[str],
) -> None:
    """Deletes all the files, or none if the last look finds fault. `removed` gets each name as it goes."""
    proven = {file.path: file for file in files if not file.is_disposable}

    def unchanged(path: str) -> None:
        work.check()
        if not proven[path].stamp.matches(Stamp.of(os.lstat(path))):
            require_unchanged(work, proven[path], algorithm)
        work.check_not_left_behind()

    def look(sources: Sequence[Aside]) -> None:
        work.require_storages()
        # Reading a copy again takes time, in which one that was looked at before it could change.
        for turn in range(_MOST_LOOKS):
            ask_remote([proven[path] for path, _ in sources])
            read_again = []
            for path, aside in sources:
                work.check()
                file = proven[path]
                if last_look.look(work, file, aside, witnesses[file.name], algorithm, turn == 0):
                    read_again.append(path)
            work.check_not_left_behind()
            if not read_again:
                return
        raise changed_meanwhile(f"A copy of {read_again[0]}")

    if proven:
        with names_aside(work, step, list(proven)) as sources:
            for path in removal.remove_after_last_look(sources, unchanged, look):
                removed.add(proven[path].name)
                work.check_not_left_behind()
    for file in files:
        if file.is_disposable:
            removal.remove_as_told(file.path)
            removed.add(file.name)


@contextmanager
def names_aside(work: Work, step: LocalStep, paths: list[str]) -> Iterator[list[Aside]]:
    """Commits a name aside for each path. Whatever has one when the block fails gets its own name back."""
    record = AsideRecord(new_id(), step.job_id, step.workflow, _mount_point(paths[0]), paths)
    try:
        work.ask(step.asides.commit(record, step.visit, lambda: work.left_behind))
        work.require_storages()
        work.ask(step.confirm_owner())
        try:
            yield record.sources()
        except BaseException:
            # If the volume has gone, the executor tries again until it is back.
            with suppress(OSError):
                _put_back(work, step, record)
            raise
        for folder in {os.path.dirname(path) for path in paths}:
            sync_path(folder)
        work.ask(step.asides.forget(record))
    finally:
        work.tell(step.asides.release, record)


def undo_interrupted(work: Work, step: LocalStep, tree: Tree | None) -> None:
    """Puts back what an earlier run of the step left aside. `tree` is the one in its journal."""
    for record in work.ask(step.asides.of_step(step)):
        _put_back(work, step, record)
    # A job that the first release began may have a source under that release's hidden name.
    for file in tree.files if tree else ():
        hidden = os.path.join(os.path.dirname(file.path), hidden_name(work, file.name) + ".gone")
        removal.put_back(Aside(file.path, hidden))


def remove_folders(work: Work, tree: Tree) -> None:
    """Removes those that are empty now. The top of a volume stays."""
    for below in reversed(tree.folders):
        work.check_not_left_behind()
        folder = os.path.normpath(os.path.join(tree.path, below))
        if os.path.ismount(folder) or not os.path.isdir(folder):
            continue
        removal.remove_as_told(os.path.join(folder, ".DS_Store"))
        if not removal.remove_empty_folder(folder) and not below:
            work.warn(f"{folder} was kept, because it holds files that this step did not take.")
    with suppress(FileNotFoundError):
        sync_path(os.path.dirname(tree.path))


def _put_back(work: Work, step: LocalStep, record: AsideRecord) -> None:
    for path, place in record.put_back().items():
        work.warn(f"A new file has arrived as {path}, so the earlier one is now {place}.")
    work.ask(step.asides.forget(record))


def _mount_point(path: str) -> str:
    folder = os.path.realpath(os.path.dirname(path))
    while not os.path.ismount(folder):
        folder = os.path.dirname(folder)
    return folder
