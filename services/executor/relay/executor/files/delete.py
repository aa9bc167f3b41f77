"""file.delete. Every file is proven before the first one goes."""

import os
from collections import defaultdict
from typing import Any

from relay.executor.files import clearing
from relay.executor.files.journal import pack_tree, unpack_tree
from relay.executor.files.last_look import Witness, require_resource_fork
from relay.executor.files.upload_proof import UploadProof
from relay.executor.local_step import LocalStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files import removal
from relay.shared.files.access import reach_entry
from relay.shared.files.aliases import is_same_file
from relay.shared.files.aside import is_aside
from relay.shared.files.checksums import holds, source_checksum
from relay.shared.files.paths import absolute
from relay.shared.files.sources import (
    SourceFile,
    Stamp,
    Tree,
    is_real_folder,
    refuse_aside,
    scan,
    source_file,
)
from relay.shared.files.staging import is_temporary
from relay.shared.files.storages import lies_in
from relay.shared.files.syscalls import exists, sync_path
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
        self._witnesses: defaultdict[str, list[Witness]] = defaultdict(list)
        self._upload: UploadProof | None = None

    def run(self, source: str) -> Deleted:
        work, settings = self._work, self._settings
        work.uses(source, *proof_paths(settings.proof))
        clearing.refuse_storage_removal(work, source)
        if journal := work.ask(self._step.recall(_JOURNAL)):
            tree = unpack_tree(journal["tree"])
            clearing.undo_interrupted(work, self._step, tree)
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
        noted = {"tree": pack_tree(tree), "algorithm": self._algorithm, "kept_at": self._kept_at}
        work.ask(self._step.remember(_JOURNAL, noted))
        self._delete(tree, left)
        return Deleted(path=source, size=tree.size, count=len(tree.files))

    def _is_still_there(self, file: SourceFile) -> bool:
        """After a crash, a name may have been taken by a new file that this step never looked at."""
        if not exists(file.path):
            return False
        if Stamp.of(os.lstat(file.path))[:2] == file.stamp[:2]:
            return True
        self._work.warn(f"{file.path} has changed since this step was interrupted, so it was left alone.")
        return False

    def _delete(self, tree: Tree, left: list[SourceFile]) -> None:
        work = self._work
        gone = {file.name for file in tree.files} - {file.name for file in left}
        try:
            work.require_storages()
            if self._settings.without_proof:
                work.ask(self._step.confirm_owner())
                for file in left:
                    work.check()
                    removal.remove_as_told(file.path)
                    gone.add(file.name)
            else:
                ask = self._upload.look_again if self._upload else lambda files: None
                clearing.remove_proven(
                    work, self._step, left, self._witnesses, self._algorithm, ask, removed=gone
                )
            clearing.remove_folders(work, tree)
        finally:
            for file in tree.files:
                if file.name in gone and not file.is_disposable:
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
            for file in files:
                require_resource_fork(file.path, "", file, proof["location"])
            self._upload = UploadProof(self._work, self._step, proof)
            self._kept_at |= self._upload.prove(tree, files)
        else:
            raise _no_proof(tree.path, "the proof is neither a path nor an upload's outputs")
        for file in files:
            clearing.require_removable(self._work, file, self._algorithm)

    def _prove_by_copy(self, tree: Tree, files: list[SourceFile], copy: str) -> None:
        if os.path.islink(copy):
            raise _no_proof(tree.path, f"the proof {copy} is a symbolic link, not a copy")
        source = os.path.realpath(tree.path)
        folders = {os.path.dirname(tree.place(file, copy)) for file in files}
        if any(map(self._work.private.scratch_owner, folders)):
            raise _no_proof(tree.path, f"the proof {copy} lies in a job's scratch folder, which Relay clears")
        if any(is_temporary(name) or is_aside(name) for name in copy.split("/")):
            raise _no_proof(tree.path, f"the proof {copy} is a temporary file of another step")
        for file in files:
            place = tree.place(file, copy)
            if not exists(place):
                raise _no_proof(tree.path, f"the proof {place} does not exist")
            status = os.lstat(place)
            if lies_in(os.path.realpath(place), source) or is_same_file(status, os.lstat(file.path)):
                raise _no_proof(tree.path, f"the proof {place} is the source itself, not another copy")
            if not holds(self._work, place, file, self._algorithm):
                raise _no_proof(tree.path, f"the proof {place} does not have the content of {file.path}")
            require_resource_fork(file.path, place, file, place)
            source_checksum(self._work, file, self._algorithm)
            self._witnesses[file.name].append(Witness(place, Stamp.of(status)))
            self._kept_at.setdefault(file.name, place)
        for folder in folders:
            sync_path(folder)


def _everything_in(work: Work, path: str) -> Tree:
    """Unlike a scan, this takes links and the like, which are deleted and never followed."""
    refuse_aside(path)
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
            reach_entry(inside := os.path.join(path, relative))
            work.private.refuse_entry(inside, status := os.lstat(inside))
            if is_aside(name):
                continue
            if not is_real_folder(inside):
                tree.files.append(SourceFile(inside, relative, Stamp.of(status)))
            elif os.path.ismount(inside):
                message = f"A volume is mounted at {inside}, so nothing was deleted. Unmount it first."
                raise StepFailed(ErrorKind.PERMISSION, message)
            else:
                pending.append(relative)
    return tree


def _no_proof(path: str, cause: str) -> StepFailed:
    message = f"{path} was not deleted: {cause}. Copy it to a lasting place, and give that copy as proof."
    return StepFailed(ErrorKind.VERIFICATION_FAILED, message)
