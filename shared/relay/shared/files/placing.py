"""What `if_exists` makes of a name that may be taken."""

import itertools
import os
import stat
from dataclasses import dataclass, field

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach_entry
from relay.shared.files.aliases import Spellings, is_same_file
from relay.shared.files.aside import numbered
from relay.shared.files.checksums import holds
from relay.shared.files.paths import refuse_links
from relay.shared.files.removal import overwrite, rename_new
from relay.shared.files.sources import SourceFile, Stamp, Tree, refuse_aside, scan
from relay.shared.files.work import Work


@dataclass
class Placement:
    final: str
    # The files to write. The others are there already, or are skipped.
    needed: list[SourceFile] = field(default_factory=list)
    # By name: those whose place holds other content.
    replaced: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    # By name: the stamps of the places that hold the same content, from before they were read.
    found: dict[str, Stamp] = field(default_factory=dict)

    def put(self, file: SourceFile, staged: str, place: str) -> None:
        """Raises FileExistsError if someone else has taken the name since it was chosen."""
        (overwrite if file.name in self.replaced else rename_new)(staged, place)


def choose(work: Work, tree: Tree, wanted: str, if_exists: str, algorithm: str) -> Placement:
    """Looks, and writes nothing. A place that has the same content is never in the way."""
    renames = (numbered(wanted, number, tree.is_folder) for number in itertools.count(2))
    for final in itertools.chain([wanted], renames):
        found: dict[str, Stamp] = {}
        missing, differing, obstacle = _compare(work, tree, final, algorithm, found)
        if if_exists == "rename" and (
            obstacle or differing or (missing and _holds_others(work, tree, final))
        ):
            continue
        names = {file.name for file in differing}
        if if_exists == "skip" and (obstacle or (not tree.is_folder and tree.files[-1].name in names)):
            return Placement(final, skipped={file.name for file in tree.files})
        if obstacle:
            raise StepFailed(ErrorKind.CONFLICT, obstacle)
        if if_exists == "skip" or not differing:
            return Placement(final, missing, skipped=names, found=found)
        if if_exists == "overwrite":
            _refuse_other_spellings(tree, final, differing)
            needed = [file for file in tree.files if file.name not in found]
            return Placement(final, needed, replaced=names, found=found)
        break
    raise StepFailed(
        ErrorKind.CONFLICT,
        f"{tree.place(differing[-1], final)} already exists with other content. "
        "Set if_exists to skip, rename or overwrite.",
    )


def _refuse_other_spellings(tree: Tree, final: str, replaced: list[SourceFile]) -> None:
    """Told to overwrite A.mov, a step was not told to overwrite a.mov, which may be another take."""
    spellings, seen = Spellings(), {os.path.dirname(final)}
    for file in replaced:
        path = tree.place(file, final)
        while path not in seen:
            if other := spellings.other_than(path):
                raise StepFailed(
                    ErrorKind.CONFLICT,
                    f"{path} and {other} are one name on that volume, so {tree.place(file, final)} was not "
                    "overwritten. Spell `to` as the name is stored, or set if_exists to rename.",
                )
            seen.add(path)
            path = os.path.dirname(path)


def _compare(
    work: Work, tree: Tree, final: str, algorithm: str, found: dict[str, Stamp]
) -> tuple[list[SourceFile], list[SourceFile], str]:
    """The files that are not there, those that differ, and what no setting could get past. Fills `found`."""
    refuse_aside(final)
    refuse_links(work.step.context, final)
    if tree.is_folder and not os.path.lexists(final):
        return list(tree.files), [], ""
    for below in tree.folders:
        folder = os.path.normpath(os.path.join(final, below))
        reach_entry(folder)
        if os.path.islink(folder):
            refuse_links(work.step.context, folder)
        if os.path.lexists(folder) and not os.path.isdir(folder):
            return [], [], f"{folder} is a file, so a folder cannot go there. Set `to` to another place."
        if os.path.isdir(folder):
            work.private.refuse_entry(folder, os.lstat(folder))
    missing, differing = [], []
    for file in tree.files:
        work.check()
        place = tree.place(file, final)
        try:
            status = os.lstat(place)
        except FileNotFoundError:
            missing.append(file)
            continue
        if stat.S_ISLNK(status.st_mode):
            refuse_links(work.step.context, place)
        if not stat.S_ISREG(status.st_mode):
            return [], [], f"{place} exists and is not a file. To write into a folder, end `to` with a /."
        work.private.refuse_entry(place, status)
        if is_same_file(status, os.lstat(file.path)):
            raise onto_itself(place)
        if holds(work, place, file, algorithm):
            found[file.name] = Stamp.of(status)
        else:
            differing.append(file)
    return missing, differing, ""


def onto_itself(place: str) -> StepFailed:
    message = f"{place} is the source itself, not another copy. Set `to` to another place."
    return StepFailed(ErrorKind.INVALID_REQUEST, message)


def _holds_others(work: Work, tree: Tree, final: str) -> bool:
    """Two cards of one name must not be mixed in one folder just because their files' names differ."""
    if not tree.is_folder or not os.path.isdir(final):
        return False
    own = {file.name for file in tree.files}
    return any(file.name not in own and not file.is_disposable for file in scan(work, final, True).files)
