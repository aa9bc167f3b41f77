"""Copy and move. Each copy is hidden until it is whole, and a source goes only after all are published."""

import errno
import os
from collections import Counter
from typing import Any

from relay.executor.files import removal
from relay.executor.files.destination import Destination, copy_file
from relay.executor.files.sidecars import find_sidecars
from relay.executor.local_step import LocalStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import (
    changed_meanwhile,
    holds,
    require_unchanged,
    source_checksum,
    tree_checksum,
)
from relay.shared.files.paths import target
from relay.shared.files.sources import SourceFile, Tree, scan
from relay.shared.files.storages import lies_in, nearest_folder, require_space
from relay.shared.files.syscalls import sync_path
from relay.shared.files.work import Work
from relay.shared.steps.types.files import Transfer, Transferred

# What a move was about to do when it first touched its source.
_JOURNAL = "moving"


class Transferrer:
    tree: Tree

    def __init__(self, work: Work, step: LocalStep, settings: Transfer, *, moving: bool) -> None:
        self._work, self._step, self._settings, self._moving = work, step, settings, moving
        self._algorithm = settings.checksum
        self._verify = settings.verify or moving
        # For each copy: where it is, and the names of the files that `if_exists: skip` left out.
        self._copies: list[tuple[str, set[str]]] = []
        self._witnesses: dict[str, list[removal.Witness]] = {}
        # The names of the files that have left the source.
        self._moved: set[str] = set()

    def run(self, source: str, trigger_sidecars: list[str]) -> Transferred:
        work, settings = self._work, self._settings
        given = [settings.to] if isinstance(settings.to, str) else settings.to
        targets = [target(to, os.path.basename(source)) for to in given]
        work.uses(source, *targets)
        journal = work.ask(self._step.recall(_JOURNAL)) if self._moving else None
        resumed = journal is not None and self._resume(journal)
        if not resumed:
            self.tree = scan(work, source, settings.allow_empty)
            if not self.tree.is_folder:
                self.tree.files[:0] = find_sidecars(source, settings.with_sidecars, trigger_sidecars)
            self._make_copies(self._distinct(targets))
        try:
            hash_lists = self._seal() if settings.mhl else []
            if self._moving:
                self._remove_source(resumed)
        finally:
            self._record_custody()
        return self._outputs(hash_lists)

    def _distinct(self, targets: list[str]) -> list[str]:
        source = os.path.realpath(self.tree.path)
        real = {path: os.path.realpath(path) for path in targets}
        for path in targets:
            if self.tree.is_folder and (lies_in(real[path], source) or lies_in(source, real[path])):
                message = f"{path} and the source {self.tree.path} lie one inside the other."
                raise StepFailed(ErrorKind.INVALID_REQUEST, message)
        if len(set(real.values())) < len(targets):
            raise StepFailed(ErrorKind.INVALID_REQUEST, "Two of the destinations in `to` are the same place.")
        if self._moving:
            removal.refuse_storage_removal(self._work, self.tree.path)
        return targets

    def _make_copies(self, targets: list[str]) -> None:
        work, tree = self._work, self.tree
        destinations = [
            Destination(work, tree, to, self._settings.if_exists, self._algorithm) for to in targets
        ]
        may_rename = self._moving and len(destinations) == 1
        work.expect(sum(file.size for file in tree.files), passes=2)
        try:
            for destination in destinations:
                destination.choose(may_rename)
                destination.sweep()
            while pending := [each for each in destinations if not each.published]:
                self._fill(pending)
                self._copies = [(each.final, each.placement.skipped) for each in destinations]
                self._require_source_unchanged()
                for destination in pending:
                    if destination.by_rename:
                        self._write_journal()
                    try:
                        destination.publish()
                    except OSError as error:
                        # Two mounts of one file system share a device number but refuse a rename.
                        if error.errno == errno.EXDEV and destination.by_rename:
                            may_rename = False
                        elif error.errno != errno.EEXIST:
                            raise
                        destination.choose(may_rename)
        finally:
            for destination in destinations:
                destination.discard()
        if self._moving:
            if destinations[0].by_rename:
                self._moved = {file.name for file in (tree.files if tree.is_folder else tree.files[-1:])}
            self._note_witnesses()
            if not destinations[0].by_rename:
                self._write_journal()

    def _fill(self, destinations: list[Destination]) -> None:
        work = self._work
        wanted = [(each, {file.name for file in each.to_copy()}) for each in destinations]
        self._require_space(destinations)
        read_backs = sum(bool(names) for _, names in wanted) * self._verify
        work.expect(sum(file.size for file in self.tree.files), passes=1 + read_backs)
        for file in self.tree.files:
            work.check()
            if takers := [each for each, names in wanted if file.name in names]:
                copy_file(work, file, takers, self._algorithm)
                for destination in takers:
                    destination.finish(file, self._verify)
            elif any(file.name not in each.placement.skipped for each in destinations):
                source_checksum(work, file, self._algorithm)

    def _require_space(self, destinations: list[Destination]) -> None:
        on_device: Counter[int] = Counter()
        for destination in destinations:
            if size := sum(file.size for file in destination.to_copy()):
                device = os.stat(nearest_folder(destination.final)).st_dev
                on_device[device] += size
                require_space(self._work.node, destination.final, on_device[device])

    def _require_source_unchanged(self) -> None:
        tree = self.tree
        if tree.is_folder and _names(scan(self._work, tree.path, allow_empty=True)) != _names(tree):
            raise changed_meanwhile(tree.path)
        for file in tree.files:
            if file.checksum:
                require_unchanged(self._work, file, self._algorithm)

    def _write_journal(self) -> None:
        copies = [[final, sorted(skipped)] for final, skipped in self._copies]
        self._work.ask(
            self._step.remember(_JOURNAL, {"tree": removal.pack_tree(self.tree), "copies": copies})
        )

    def _resume(self, journal: dict[str, Any]) -> bool:
        """Whether an earlier run got all its copies into place. If not, the source must still be whole."""
        work = self._work
        tree = self.tree = removal.unpack_tree(journal["tree"])
        self._copies = [(final, set(skipped)) for final, skipped in journal["copies"]]
        for file in tree.files:
            removal.bring_back(work, file)
        work.expect(sum(file.size for file in tree.files), passes=len(self._copies))
        places = (
            (file, place) for file in tree.files if not file.is_disposable for place in self._places(file)
        )
        lost = next((place for file, place in places if not holds(work, place, file, self._algorithm)), None)
        if lost is None and all(os.path.lexists(final) for final, _ in self._copies):
            for final, _ in self._copies:
                sync_path(os.path.dirname(final))
            self._note_witnesses()
            return True
        if all(os.path.lexists(file.path) for file in tree.files):
            return False
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"The move of {tree.path} was interrupted, and {lost or 'its copy'} has gone or changed since. "
            "Nothing more was deleted.",
        )

    def _places(self, file: SourceFile) -> list[str]:
        return [self.tree.place(file, final) for final, skipped in self._copies if file.name not in skipped]

    def _note_witnesses(self) -> None:
        self._witnesses = {
            file.name: [] if file.is_disposable else [removal.witness(place) for place in self._places(file)]
            for file in self.tree.files
            if file.name not in self._moved
        }

    def _seal(self) -> list[str]:
        from relay.executor.files.hash_lists import seal

        tree, lists = self.tree, []
        for final, skipped in self._copies:
            copied = [file for file in tree.files if file.name not in skipped]
            known = {tree.place(file, final): file.checksum for file in copied if not file.is_disposable}
            if copied:
                folder, only = (final, None) if tree.is_folder else (os.path.dirname(final), list(known))
                lists.append(seal(self._work, folder, self._algorithm, known, only).hash_list)
        return lists

    def _remove_source(self, resumed: bool) -> None:
        work, tree = self._work, self.tree
        if any(skipped for _, skipped in self._copies):
            work.warn(f"{tree.path} was kept, because its destination holds other content.")
            return
        left = []
        for file in tree.files:
            if file.name in self._moved or not os.path.lexists(file.path):
                self._moved.add(file.name)
                continue
            try:
                removal.require_removable(work, file, self._algorithm)
                left.append(file)
            except StepFailed as failure:
                if not resumed or failure.kind is not ErrorKind.VERIFICATION_FAILED:
                    raise
                work.warn(f"{file.path} is not the file that was moved, so it was left alone.")
        # A source on a share that has gone looks as if it had been deleted already.
        work.require_storages()
        if left:
            work.ask(self._step.confirm_owner())
        for file in left:
            work.check()
            removal.remove(work, file, self._witnesses[file.name], self._algorithm)
            self._moved.add(file.name)
        if left or resumed or not tree.files:
            removal.remove_folders(work, tree)

    def _record_custody(self) -> None:
        for file in self.tree.files:
            if self._verify and not file.is_disposable:
                action = "move" if file.name in self._moved else "copy"
                facts = {"algorithm": self._algorithm, "checksum": file.checksum, "size": file.size}
                for place in self._places(file):
                    self._work.tell(self._step.custody, action, file.path, place, **facts)

    def _outputs(self, hash_lists: list[str]) -> Transferred:
        tree = self.tree
        final, skipped = self._copies[0]
        differs = bool(skipped) if tree.is_folder else tree.files[-1].name in skipped
        sidecars = [] if tree.is_folder else [file for file in tree.files[:-1] if file.name not in skipped]
        return Transferred(
            path=final,
            size=os.lstat(final).st_size if differs and not tree.is_folder else tree.size,
            checksum="" if differs else tree_checksum(tree, self._algorithm),
            algorithm=self._algorithm,
            skipped=any(names for _, names in self._copies),
            paths=[path for path, _ in self._copies],
            count=len(tree.files),
            sidecars=[tree.place(file, final) for file in sidecars],
            hash_lists=hash_lists,
        )


def _names(tree: Tree) -> set[str]:
    return {file.name for file in tree.files if not file.is_disposable}
