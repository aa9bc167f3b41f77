"""One copy in the making: what it needs, the hidden names that hold it, and its publication."""

import errno
import os
from contextlib import ExitStack, suppress

from relay.executor.files.last_look import Witness, require_resource_fork
from relay.shared import system
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.aliases import are_one_place
from relay.shared.files.attributes import copy_access, copy_attributes, first_mode
from relay.shared.files.checksums import changed_meanwhile, checksum_of, chunks, new_hash
from relay.shared.files.disk import apply_mode, make_folders
from relay.shared.files.placing import Placement, choose, onto_itself
from relay.shared.files.removal import rename_new
from relay.shared.files.sources import SourceFile, Stamp, Tree, open_source
from relay.shared.files.staging import Stage
from relay.shared.files.storages import nearest_folder
from relay.shared.files.syscalls import exists, if_offered, naming, sync, sync_path
from relay.shared.files.work import Work

# Writing out as the copy goes keeps the last sync short, and with it cancels and the database's own syncs.
_WRITE_OUT_BYTES = 4 << 20


class Destination:
    placement: Placement

    def __init__(
        self, work: Work, tree: Tree, wanted: str, if_exists: str, algorithm: str, moving: bool
    ) -> None:
        self._work, self._tree, self._wanted = work, tree, wanted
        self._if_exists, self._algorithm, self._moving = if_exists, algorithm, moving
        self._stages: list[Stage] = []
        # By name: where each file is while it waits for its final name, and its stamp when it was verified.
        self._staged: dict[str, str] = {}
        self._verified: dict[str, Stamp] = {}
        self._staged_folder = ""
        # The sources themselves are to be renamed into place.
        self.by_rename = False
        self.renamed_whole = False
        self.published = False

    @property
    def final(self) -> str:
        return self.placement.final

    def place(self, file: SourceFile) -> str:
        return self._tree.place(file, self.final)

    def witness(self, file: SourceFile) -> Witness:
        return Witness(self.place(file), self.placement.found.get(file.name) or self._verified[file.name])

    def choose(self, may_rename: bool) -> None:
        work, tree = self._work, self._tree
        self.placement = placement = choose(work, tree, self._wanted, self._if_exists, self._algorithm)
        if (placement.found or placement.replaced) and are_one_place(work, tree.path, self.final):
            raise onto_itself(self.final)
        # A source that has a copy there already must pass the last look, whose refusal leaves them all whole.
        to_prove = any(file.name in placement.found and not file.is_disposable for file in tree.files)
        self.by_rename = (
            may_rename
            and not (to_prove or placement.skipped or self._stages or os.path.ismount(tree.path))
            and os.lstat(tree.path).st_dev == os.stat(nearest_folder(self.final)).st_dev
        )

    def sweep(self) -> None:
        if self._tree.is_folder:
            for folder in (os.path.dirname(self.final), self.final):
                Stage(self._work, folder, self._wanted).sweep()
        else:
            for file in self._tree.files:
                self._stage_of(file).sweep()

    def to_copy(self) -> list[SourceFile]:
        return (
            []
            if self.by_rename
            else [file for file in self.placement.needed if file.name not in self._staged]
        )

    def open(self, file: SourceFile) -> int:
        """Makes the file under its hidden name, and returns its descriptor."""
        mode = first_mode(os.lstat(file.path))
        if self._tree.is_folder:
            self._stage_folder()
            path = os.path.join(self._staged_folder, file.name)
            with naming(self.place(file)):
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        else:
            self._stages.append(stage := self._stage_of(file))
            stage.create_file(mode)
            path = stage.path
            descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
        self._staged[file.name] = path
        return descriptor

    def finish(self, file: SourceFile, verify: bool) -> None:
        """Completes a hidden file that has been written and closed."""
        staged = self._staged[file.name]
        with naming(self.place(file)):
            self._bring_attributes(file, staged)
            with if_offered(errno.EPERM):
                os.utime(staged, ns=(file.stamp.modified_ns, file.stamp.modified_ns))
            copy_access(self._work, file.path, staged, self._moving)
            if not verify:
                return sync_path(staged)
            self._verified[file.name] = Stamp.of(os.lstat(staged))
            checksum = checksum_of(self._work, staged, self._algorithm, from_disk=True)
        if checksum != file.checksum:
            raise StepFailed(
                ErrorKind.VERIFICATION_FAILED,
                f"The copy of {file.path} for {self.place(file)} read back differently, so it was discarded. "
                "Suspect that disk or its connection.",
            )
        return None

    def complete_found(self, file: SourceFile) -> None:
        """Gives a copy that was there already the attributes that a move would otherwise lose."""
        if file.name in self.placement.found and not file.is_disposable:
            self._bring_attributes(file, self.place(file), with_access=False)

    def publish(self) -> None:
        """Raises FileExistsError if another job has taken a name since it was chosen."""
        tree, work = self._tree, self._work
        needed = self.placement.needed
        stamps = (
            Stamp.of(os.lstat(self._staged[file.name])) if file.name in self._staged else file.stamp
            for file in needed
        )
        work.produces([(self.place(file), *stamp[:2]) for file, stamp in zip(needed, stamps, strict=True)])
        work.require_storages()
        if tree.is_folder and not exists(self.final):
            self._publish_folder()
        elif needed or not self.placement.skipped or os.path.isdir(self.final):
            self._publish_files()
        sync_path(os.path.dirname(self.final))
        if self.by_rename:
            self._settle_renamed()
        self.published = True

    def discard(self) -> None:
        while self._stages:
            self._stages.pop().discard()

    def _stage_of(self, file: SourceFile) -> Stage:
        return Stage(self._work, os.path.dirname(self._wanted), f"{self._wanted}/{file.name}")

    def _stage_folder(self) -> None:
        if self._staged_folder:
            return
        # Inside a folder that exists, since that may be the top of a volume.
        folder = self.final if os.path.isdir(self.final) else os.path.dirname(self.final)
        self._stages.append(stage := Stage(self._work, folder, self._wanted))
        stage.create_folder(first_mode(os.lstat(self._tree.path)))
        for below in filter(None, self._tree.folders):
            self._work.check()
            mode = first_mode(os.lstat(os.path.join(self._tree.path, below)))
            with naming(os.path.join(self.final, below)):
                os.mkdir(os.path.join(stage.path, below), mode)
        self._staged_folder = stage.path

    def _bring_attributes(self, file: SourceFile, copy: str, with_access: bool = True) -> None:
        place = self.place(file)
        lost = copy_attributes(self._work, file.path, copy, self._moving and with_access)
        if self._moving:
            require_resource_fork(file.path, copy, file, place)
        if lost:
            self._work.warn(f"{place} lacks these attributes, which its volume refused: {', '.join(lost)}.")

    def _finish_folder(self, below: str, folder: str) -> None:
        source = os.path.join(self._tree.path, below)
        copy_attributes(self._work, source, folder, self._moving)
        copy_access(self._work, source, folder, self._moving)

    def _publish_folder(self) -> None:
        if self.placement.found or not (self.by_rename or len(self._staged) == len(self._tree.files)):
            raise FileExistsError(errno.EEXIST, "The folder changed meanwhile", self.final)
        if self.by_rename:
            make_folders(self._work, os.path.dirname(self.final))
            self._work.check_not_left_behind()
            rename_new(self._tree.path, self.final)
            self.renamed_whole = True
            return
        self._stage_folder()
        for below, modified_ns in self._tree.folders.items():
            self._finish_folder(below, folder := os.path.join(self._staged_folder, below))
            with if_offered(errno.EPERM):
                os.utime(folder, ns=(modified_ns, modified_ns))
            sync_path(folder)
        self._work.check_not_left_behind()
        with naming(self.final):
            rename_new(self._staged_folder, self.final)

    def _publish_files(self) -> None:
        folders = {below: os.path.normpath(os.path.join(self.final, below)) for below in self._tree.folders}
        make_folders(self._work, os.path.dirname(self.final))
        for below, folder in folders.items():
            if make_folders(self._work, folder):
                self._finish_folder(below, folder)
        (self._rename_sources if self.by_rename else self._rename_staged)()
        for folder in folders.values():
            sync_path(folder)

    def _rename_staged(self) -> None:
        for file in self.placement.needed:
            self._work.check_not_left_behind()
            with naming(place := self.place(file)):
                self.placement.put(file, self._staged[file.name], place)
            del self._staged[file.name]
            # The rename has moved its change time. Any other difference has it read again before a delete.
            if (verified := self._verified.get(file.name)) and self._moving:
                with suppress(FileNotFoundError):
                    if (now := Stamp.of(os.lstat(place)))[:2] == verified[:2]:
                        self._verified[file.name] = now

    def _rename_sources(self) -> None:
        """All of them or none."""
        self._work.check_not_left_behind()
        renamed = []
        try:
            for file in self.placement.needed:
                self.placement.put(file, file.path, self.place(file))
                renamed.append(file)
        except OSError:
            for file in reversed(renamed):
                rename_new(self.place(file), file.path)
            raise

    def _settle_renamed(self) -> None:
        tree, needed = self._tree, self.placement.needed
        for folder in {os.path.dirname(path) for path in (tree.path, *(file.path for file in needed))}:
            with suppress(FileNotFoundError):
                sync_path(folder)
        for below in tree.folders if self.renamed_whole else ():
            apply_mode(self._work.node, os.path.join(self.final, below), is_folder=True)
        for file in needed:
            apply_mode(self._work.node, self.place(file))


def copy_file(work: Work, file: SourceFile, destinations: list[Destination], algorithm: str) -> None:
    """Reads the file once, hashing it and writing it to each destination's hidden name."""
    digest = new_hash(algorithm)
    copied = written_out = 0
    with ExitStack() as stack:
        source = stack.enter_context(open_source(file.path))
        outputs = {}
        for destination in destinations:
            descriptor = destination.open(file)
            stack.callback(os.close, descriptor)
            system.release_cache(descriptor)
            outputs[descriptor] = destination.place(file)
        for chunk in chunks(work, source):
            digest.update(chunk)
            copied += len(chunk)
            due = copied - written_out >= _WRITE_OUT_BYTES
            for descriptor, place in outputs.items():
                with naming(place):
                    _write_all(descriptor, chunk)
                    if due:
                        system.release_cache(descriptor, 0, copied)
            written_out = copied if due else written_out
        if not file.is_disposable and (copied != file.size or file.checksum not in ("", digest.hexdigest())):
            raise changed_meanwhile(file.path)
        file.checksum = digest.hexdigest()
        for descriptor, place in outputs.items():
            with naming(place):
                sync(descriptor)


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
