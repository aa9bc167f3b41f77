"""file.delete. Every file is proven before the first one goes."""

import os
from typing import Any

from relay.executor.custody import store
from relay.executor.files import removal
from relay.executor.local_step import LocalStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import holds, source_checksum
from relay.shared.files.paths import absolute
from relay.shared.files.placing import is_same_file
from relay.shared.files.sources import SourceFile, Stamp, Tree, is_real_folder, scan, source_file
from relay.shared.files.storages import lies_in
from relay.shared.files.syscalls import sync_path
from relay.shared.files.work import Work
from relay.shared.steps.types.files import Delete, Deleted

_JOURNAL = "deleting"


def proof_paths(proof: str | list[str] | dict[str, Any] | None) -> list[str]:
    """The copies on this node's disks that the proof names. The outputs of a copy step name its copies."""
    if isinstance(proof, dict):
        proof = None if "location" in proof else proof.get("paths") or proof.get("path")
    paths = proof if isinstance(proof, list) else [proof]
    return [absolute(path) + "/" * path.endswith("/") for path in paths if isinstance(path, str)]


class Deleter:
    def __init__(self, work: Work, step: LocalStep, settings: Delete) -> None:
        self._work, self._step, self._settings = work, step, settings
        self._algorithm = "xxh64"
        # By name: where each file's content is, and the copies to look at again as it goes.
        self._kept_at: dict[str, str] = {}
        self._witnesses: dict[str, list[removal.Witness]] = {}

    def run(self, source: str) -> Deleted:
        work, settings = self._work, self._settings
        work.uses(source, *proof_paths(settings.proof))
        removal.refuse_storage_removal(work, source)
        if journal := work.ask(self._step.recall(_JOURNAL)):
            tree = removal.unpack_tree(journal["tree"])
            self._algorithm, self._kept_at = journal["algorithm"], journal["kept_at"]
            left = [file for file in tree.files if self._is_still_there(file)]
        else:
            tree = (
                _everything_in(work, source)
                if settings.without_proof
                else scan(work, source, settings.allow_empty)
            )
            left = tree.files
        if not settings.without_proof:
            self._prove(tree, [file for file in left if not file.is_disposable])
        noted = {"tree": removal.pack_tree(tree), "algorithm": self._algorithm, "kept_at": self._kept_at}
        work.ask(self._step.remember(_JOURNAL, noted))
        work.require_storages()
        work.ask(self._step.confirm_owner())
        self._delete(tree, left)
        return Deleted(path=source, size=tree.size, count=len(tree.files))

    def _is_still_there(self, file: SourceFile) -> bool:
        """After a crash, a name may have been taken by a new file that this step never looked at."""
        removal.bring_back(self._work, file)
        if not os.path.lexists(file.path):
            return False
        if Stamp.of(os.lstat(file.path))[:2] == file.stamp[:2]:
            return True
        self._work.warn(f"{file.path} has changed since this step was interrupted, so it was left alone.")
        return False

    def _delete(self, tree: Tree, left: list[SourceFile]) -> None:
        work = self._work
        remaining = {file.name for file in left}
        try:
            for file in left:
                work.check()
                if self._settings.without_proof:
                    os.unlink(file.path)
                else:
                    removal.remove(work, file, self._witnesses.get(file.name, ()), self._algorithm)
                remaining.remove(file.name)
            removal.remove_folders(work, tree)
        finally:
            for file in tree.files:
                if file.name not in remaining and not file.is_disposable:
                    algorithm = self._algorithm if file.checksum else ""
                    facts = {"algorithm": algorithm, "checksum": file.checksum, "size": file.size}
                    work.tell(
                        self._step.custody, "delete", file.path, self._kept_at.get(file.name, ""), **facts
                    )

    def _prove(self, tree: Tree, files: list[SourceFile]) -> None:
        proof = self._settings.proof
        if paths := proof_paths(proof):
            self._work.expect(sum(file.size for file in files), passes=1 + len(paths))
            for path in paths:
                copy = os.path.join(path, os.path.basename(tree.path)) if path.endswith("/") else path
                self._prove_by_copy(tree, files, copy)
        elif isinstance(proof, dict) and isinstance(proof.get("location"), str):
            self._work.expect(sum(file.size for file in files))
            self._prove_by_upload(tree, files, proof)
        else:
            raise _no_proof(tree.path, "the proof is neither a path nor an upload's outputs")
        for file in files:
            removal.require_removable(self._work, file, self._algorithm)

    def _prove_by_copy(self, tree: Tree, files: list[SourceFile], copy: str) -> None:
        if os.path.islink(copy):
            raise _no_proof(tree.path, f"the proof {copy} is a symbolic link, not a copy")
        source = os.path.realpath(tree.path)
        for file in files:
            place = tree.place(file, copy)
            if not os.path.lexists(place):
                raise _no_proof(tree.path, f"the proof {place} does not exist")
            if lies_in(os.path.realpath(place), source) or is_same_file(os.lstat(place), os.lstat(file.path)):
                raise _no_proof(tree.path, f"the proof {place} is the source itself, not another copy")
            seen = removal.witness(place)
            if not holds(self._work, place, file, self._algorithm):
                raise _no_proof(tree.path, f"the proof {place} does not have the content of {file.path}")
            source_checksum(self._work, file, self._algorithm)
            self._witnesses.setdefault(file.name, []).append(seen)
            self._kept_at.setdefault(file.name, place)
        for folder in {os.path.dirname(tree.place(file, copy)) for file in files}:
            sync_path(folder)

    def _prove_by_upload(self, tree: Tree, files: list[SourceFile], proof: dict[str, Any]) -> None:
        """Outputs could have been typed or sent by anyone, so the custody record decides."""
        location = proof["location"]
        places = [f"{location.rstrip('/')}/{file.name}" if tree.is_folder else location for file in files]
        uploads = self._work.ask(self._step.database.read(lambda tx: store.last_uploads(tx, places)))
        for file, place, upload in zip(files, places, uploads, strict=True):
            if upload is None or proof.get("verified") is False:
                raise _no_proof(tree.path, f"the custody record has no verified upload to {place}")
            if upload.algorithm != self._algorithm:
                self._algorithm, file.checksum = upload.algorithm, ""
            if (upload.size, upload.checksum) != (
                file.size,
                source_checksum(self._work, file, upload.algorithm),
            ):
                raise _no_proof(tree.path, f"what was last uploaded to {place} is not what {file.path} holds")
            self._kept_at[file.name] = place


def _everything_in(work: Work, path: str) -> Tree:
    """Unlike a scan, this takes links and the like, which are deleted and never followed."""
    if not is_real_folder(path):
        return Tree(path, False, [source_file(path)])
    if os.path.ismount(path):
        raise StepFailed(
            ErrorKind.PERMISSION, f"{path} is a whole volume. Relay empties one only with proof."
        )
    tree = Tree(path, True, [])
    pending = [""]
    while pending:
        below = pending.pop()
        tree.folders[below] = 0
        for name in sorted(os.listdir(os.path.join(path, below))):
            work.check()
            relative = os.path.join(below, name)
            inside = os.path.join(path, relative)
            if not is_real_folder(inside):
                tree.files.append(SourceFile(inside, relative, Stamp.of(os.lstat(inside))))
            elif os.path.ismount(inside):
                raise StepFailed(
                    ErrorKind.PERMISSION, f"A volume is mounted at {inside}, so nothing was deleted."
                )
            else:
                pending.append(relative)
    return tree


def _no_proof(path: str, cause: str) -> StepFailed:
    return StepFailed(ErrorKind.VERIFICATION_FAILED, f"{path} was not deleted: {cause}.")
