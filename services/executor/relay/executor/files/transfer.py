"""Copy and move. Each copy is hidden until it is whole, and a source goes only after all are published."""

import errno
import itertools
import os
from collections import Counter

from relay.executor.files import clearing
from relay.executor.files.destination import Destination, copy_file
from relay.executor.files.journal import pack_tree, unpack_tree
from relay.executor.files.last_look import Witness
from relay.executor.files.respelling import is_respelling, respell
from relay.executor.files.sidecars import find_sidecars
from relay.executor.local_step import LocalStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.aliases import are_one_place, colliding
from relay.shared.files.checksums import (
    changed_meanwhile,
    holds,
    require_unchanged,
    source_checksum,
    tree_checksum,
)
from relay.shared.files.paths import target
from relay.shared.files.removal import Aside, is_half_renamed, put_back
from relay.shared.files.sources import SourceFile, Stamp, Tree, scan
from relay.shared.files.storages import lies_in, nearest_folder, require_space
from relay.shared.files.syscalls import exists, sync_path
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
        self._witnesses: dict[str, list[Witness]] = {}
        # The names of the files that have left the source.
        self._moved: set[str] = set()
        self._renamed_whole = False

    def run(self, source: str, trigger_sidecars: list[str]) -> Transferred:
        work, settings = self._work, self._settings
        given = [settings.to] if isinstance(settings.to, str) else settings.to
        targets = [target(to, os.path.basename(source)) for to in given]
        work.uses(source, *targets)
        resumed = self._moving and self._resume()
        if not resumed:
            self.tree = scan(work, source, settings.allow_empty)
            if not self.tree.is_folder:
                self.tree.files[:0] = find_sidecars(work, source, settings.with_sidecars, trigger_sidecars)
            self._refuse_impossible(targets)
            if self._moving and len(targets) == 1 and is_respelling(work, source, targets[0]):
                self._respell(targets[0])
            else:
                self._make_copies(targets)
        try:
            hash_lists = self._seal() if settings.mhl else []
            if self._moving:
                self._remove_source(resumed)
        finally:
            self._record_custody()
        return self._outputs(hash_lists)

    def _refuse_impossible(self, targets: list[str]) -> None:
        source = os.path.realpath(self.tree.path)
        real = {path: os.path.realpath(path) for path in targets}
        for path in targets:
            if self.tree.is_folder and (lies_in(real[path], source) or lies_in(source, real[path])):
                message = f"{path} and the source {self.tree.path} lie one inside the other."
                raise StepFailed(ErrorKind.INVALID_REQUEST, message)
            self._refuse_collisions(path)
        if len(set(real.values())) < len(targets):
            raise _same_place()
        if self._moving:
            clearing.refuse_storage_removal(self._work, self.tree.path)

    def _refuse_collisions(self, wanted: str) -> None:
        tree = self.tree
        places = [(tree.place(file, wanted), file.path) for file in tree.files]
        places += [
            (os.path.join(wanted, each), os.path.join(tree.path, each)) for each in tree.folders if each
        ]
        if pair := colliding(self._work, wanted, (place for place, _ in places)):
            one, other = [source for place, source in places if place in pair][:2]
            raise StepFailed(
                ErrorKind.CONFLICT,
                f"{one} and {other} would have one name at {os.path.dirname(pair[0])}, so nothing was "
                "written. Rename one of them, or use a volume that tells such names apart.",
            )

    def _respell(self, wanted: str) -> None:
        self._work.expect(sum(file.size for file in self.tree.files))
        for file in self.tree.files:
            source_checksum(self._work, file, self._algorithm)
        respell(self._work, self._step, self.tree, wanted)
        self._copies, self._moved = [(wanted, set())], {file.name for file in self.tree.files}
        self._renamed_whole = True

    def _make_copies(self, targets: list[str]) -> None:
        work, tree = self._work, self.tree
        destinations = [
            Destination(work, tree, to, self._settings.if_exists, self._algorithm, self._moving)
            for to in targets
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
                for one, other in itertools.combinations(destinations, 2):
                    if are_one_place(work, one.final, other.final):
                        raise _same_place()
                self._require_source_unchanged()
                for destination in pending:
                    if destination.by_rename:
                        self._write_journal(renaming=True)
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
        if not self._moving or any(skipped for _, skipped in self._copies):
            return
        if destinations[0].by_rename:
            self._moved = {file.name for file in destinations[0].placement.needed}
            self._renamed_whole = destinations[0].renamed_whole
        else:
            self._write_journal()
        left = (file for file in tree.files if file.name not in self._moved)
        self._witnesses = {file.name: [each.witness(file) for each in destinations] for file in left}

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
            for destination in destinations if self._moving else ():
                destination.complete_found(file)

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

    def _write_journal(self, renaming: bool = False) -> None:
        copies = [[final, sorted(skipped)] for final, skipped in self._copies]
        noted = {"tree": pack_tree(self.tree), "copies": copies, "renaming": renaming}
        self._work.ask(self._step.remember(_JOURNAL, noted))
        self._mark_in_scratch(renaming)

    def _mark_in_scratch(self, renaming: bool) -> None:
        """Footage whose only copy is about to be in a job's working folder must outlast that folder."""
        tree, scratch, owner_of = self.tree, self._step.scratch_folders, self._work.private.scratch_owner
        owners = [owner_of(final) for final, _ in self._copies]
        if not all(owners):
            return
        # What a job made in its own folder is no more precious for being moved about in it.
        if (home := owner_of(tree.path)) and not scratch.is_marked(home, (file.path for file in tree.files)):
            return
        final = self._copies[0][0]
        moves = {tree.path: final} if tree.is_folder else {f.path: tree.place(f, final) for f in tree.files}
        for source, place in moves.items():
            scratch.mark(owners[0], place, os.lstat(source if renaming and exists(source) else place))

    def _resume(self) -> bool:
        """Whether an earlier run got all its copies into place. If not, the source is whole again."""
        work, journal = self._work, self._work.ask(self._step.recall(_JOURNAL))
        tree = unpack_tree(journal["tree"]) if journal else None
        clearing.undo_interrupted(work, self._step, tree)
        if tree is None:
            return False
        self.tree = tree
        self._copies = [(final, set(skipped)) for final, skipped in journal["copies"]]
        work.expect(sum(file.size for file in tree.files), passes=len(self._copies))
        lost = {file.name: place for file in tree.files if (place := self._find_copies(file))}
        if not lost and all(exists(final) for final, _ in self._copies):
            for final, _ in self._copies:
                sync_path(os.path.dirname(final))
            if not any(skipped for _, skipped in self._copies):
                self._mark_in_scratch(renaming=False)
            return True
        left = [file for file in tree.files if not exists(file.path)]
        gone = next((lost[file.name] for file in left if file.name in lost), "")
        if journal.get("renaming") and not gone and exists(tree.path):
            for file in tree.files:
                place = self._places(file)[0]
                if exists(place) and (not exists(file.path) or is_half_renamed(place, file.path)):
                    put_back(Aside(file.path, place))
            return False
        if not left:
            return False
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"The move of {tree.path} was interrupted, and {gone or next(iter(lost.values()), 'its copy')} "
            "has gone or changed since. Nothing more was deleted. Look at both places.",
        )

    def _find_copies(self, file: SourceFile) -> str:
        """Notes each of the file's copies as a witness, or returns the place of one that is not good."""
        self._witnesses[file.name] = []
        for place in [] if file.is_disposable else self._places(file):
            stamp = Stamp.of(os.lstat(place)) if exists(place) else None
            if not (stamp and holds(self._work, place, file, self._algorithm)):
                return place
            self._witnesses[file.name].append(Witness(place, stamp))
        return ""

    def _places(self, file: SourceFile) -> list[str]:
        return [self.tree.place(file, final) for final, skipped in self._copies if file.name not in skipped]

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
            if file.name in self._moved or not exists(file.path):
                self._moved.add(file.name)
                continue
            try:
                clearing.require_removable(work, file, self._algorithm)
                left.append(file)
            except StepFailed as failure:
                if not resumed or failure.kind is not ErrorKind.VERIFICATION_FAILED:
                    raise
                work.warn(f"{file.path} is not the file that was moved, so it was left alone.")
        # A source on a share that has gone looks as if it had been deleted already.
        work.require_storages()
        clearing.remove_proven(work, self._step, left, self._witnesses, self._algorithm, removed=self._moved)
        # After a rename of the whole folder, whatever has that name is not this step's.
        if not self._renamed_whole:
            clearing.remove_folders(work, tree)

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


def _same_place() -> StepFailed:
    message = "Two of the destinations in `to` are the same place, which would be one copy. Leave one out."
    return StepFailed(ErrorKind.INVALID_REQUEST, message)
