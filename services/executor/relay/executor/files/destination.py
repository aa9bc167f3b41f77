"""One copy in the making: what it needs, the hidden names that hold it, and its publication."""

import errno
import os
from contextlib import ExitStack

from relay.shared import system
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import changed_meanwhile, checksum_of, chunks, new_hash
from relay.shared.files.disk import apply_mode, make_folders
from relay.shared.files.placing import Placement, choose
from relay.shared.files.removal import rename_new
from relay.shared.files.sources import SourceFile, Stamp, Tree, open_source
from relay.shared.files.staging import Stage
from relay.shared.files.storages import nearest_folder
from relay.shared.files.syscalls import if_offered, naming, sync, sync_path
from relay.shared.files.work import Work

# Writing out as the copy goes keeps the last sync short, and with it cancels and the database's own syncs.
_WRITE_OUT_BYTES = 4 << 20


class Destination:
    placement: Placement

    def __init__(self, work: Work, tree: Tree, wanted: str, if_exists: str, algorithm: str) -> None:
        self._work, self._tree, self._wanted = work, tree, wanted
        self._if_exists, self._algorithm = if_exists, algorithm
        self._stages: list[Stage] = []
        # By name: where each file is while it waits for its final name.
        self._staged: dict[str, str] = {}
        self._staged_folder = ""
        # The source itself is to be renamed into place.
        self.by_rename = False
        self.published = False

    @property
    def final(self) -> str:
        return self.placement.final

    def place(self, file: SourceFile) -> str:
        return self._tree.place(file, self.final)

    def choose(self, may_rename: bool) -> None:
        tree = self._tree
        self.placement = choose(self._work, tree, self._wanted, self._if_exists, self._algorithm)
        whole = not os.path.lexists(self.final) if tree.is_folder else tree.files[-1] in self.placement.needed
        self.by_rename = (
            may_rename
            and whole
            and not (self.placement.skipped or self._staged_folder or os.path.ismount(tree.path))
            and os.lstat(tree.path).st_dev == os.stat(nearest_folder(os.path.dirname(self.final))).st_dev
        )

    def sweep(self) -> None:
        if self._tree.is_folder:
            for folder in (os.path.dirname(self.final), self.final):
                Stage(self._work, folder, self._wanted).sweep()
        else:
            for file in self._tree.files:
                self._stage_of(file).sweep()

    def to_copy(self) -> list[SourceFile]:
        needed = [file for file in self.placement.needed if file.name not in self._staged]
        if not self.by_rename:
            return needed
        return [] if self._tree.is_folder else [file for file in needed if file is not self._tree.files[-1]]

    def open(self, file: SourceFile) -> int:
        """Makes the file under its hidden name, and returns its descriptor."""
        if self._tree.is_folder:
            self._stage_folder()
            path = os.path.join(self._staged_folder, file.name)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        else:
            self._stages.append(stage := self._stage_of(file))
            stage.create_file()
            path = stage.path
            descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
        self._staged[file.name] = path
        return descriptor

    def finish(self, file: SourceFile, verify: bool) -> None:
        staged = self._staged[file.name]
        apply_mode(self._work.node, staged)
        if verify and checksum_of(self._work, staged, self._algorithm, from_disk=True) != file.checksum:
            raise StepFailed(
                ErrorKind.VERIFICATION_FAILED,
                f"The copy of {file.path} for {self.place(file)} read back differently, so it was discarded. "
                "Suspect that disk or its connection.",
            )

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
        if not tree.is_folder:
            self._publish_files()
        elif not os.path.lexists(self.final):
            self._publish_folder()
        elif self.by_rename:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.final)
        elif os.path.isdir(self.final) or needed:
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
        stage.create_folder()
        for below in filter(None, self._tree.folders):
            self._work.check()
            os.mkdir(path := os.path.join(stage.path, below))
            apply_mode(self._work.node, path, is_folder=True)
        self._staged_folder = stage.path

    def _publish_folder(self) -> None:
        if self.by_rename:
            make_folders(self._work, os.path.dirname(self.final))
        else:
            if len(self._staged) < len(self._tree.files):
                raise FileExistsError(errno.EEXIST, "The folder changed meanwhile", self.final)
            self._stage_folder()
            for below, modified_ns in self._tree.folders.items():
                folder = os.path.join(self._staged_folder, below)
                with if_offered(errno.EPERM):
                    os.utime(folder, ns=(modified_ns, modified_ns))
                sync_path(folder)
        with naming(self.final):
            rename_new(self._tree.path if self.by_rename else self._staged_folder, self.final)

    def _publish_files(self) -> None:
        folders = [os.path.join(self.final, below) for below in self._tree.folders]
        for folder in folders or [os.path.dirname(self.final)]:
            make_folders(self._work, os.path.normpath(folder))
        for file in self.placement.needed:
            is_source = self.by_rename and file is self._tree.files[-1]
            self.placement.put(file, file.path if is_source else self._staged[file.name], self.place(file))
            self._staged.pop(file.name, None)
        for folder in folders:
            sync_path(folder)

    def _settle_renamed(self) -> None:
        tree = self._tree
        sync_path(os.path.dirname(tree.path))
        for below in tree.folders:
            apply_mode(self._work.node, os.path.join(self.final, below), is_folder=True)
        for file in tree.files:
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
                with if_offered(errno.EPERM):
                    os.utime(descriptor, ns=(file.stamp.modified_ns, file.stamp.modified_ns))
                sync(descriptor)


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
