"""One sequence's files on every volume, and the contents that Relay owes it."""

import os
import random
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from relay.shared.system import release_cache

FOLDERS = ("in", "IN", "out", "in/day", "out/in")
NAMES = ("a.mov", "A.mov", "b.mov", "a.xml", "café.mov")
# Takes of one size and date are the hardest to tell apart.
DATE = 1_700_000_000


@dataclass(frozen=True, eq=False)
class Disk:
    kind: str
    # Where its files really are, past every cache, and the mounts by which Relay sees them.
    truth: Path
    mounts: tuple[Path, ...]
    ignores_case: bool


@dataclass(frozen=True)
class Place:
    disk: Disk
    below: PurePath

    def __truediv__(self, name):
        return Place(self.disk, self.below / name)

    @property
    def parent(self):
        return Place(self.disk, self.below.parent)


class World:
    def __init__(self, number, disks, scratch):
        self.name, self.disks, self.random = f"seq-{number}", disks, random.Random(number)
        self.size = self.random.choice([40] * 15 + [900 << 10])
        self.owed, self.story, self.jobs, self._scratch = set(), [], [], scratch
        for _ in range(10):
            self.create(self.any_folder() / self.random.choice(NAMES))
        for _ in range(3):
            place, content = self.random.choice(list(self.files().items()))
            self.create(self.any_folder() / place.below.name, content)

    def any_folder(self):
        return Place(self.random.choice(self.disks), PurePath(self.random.choice(FOLDERS)))

    def seen_as(self, place):
        """A path for a step, through any of the disk's mounts."""
        return str(self.random.choice(place.disk.mounts) / self.name / place.below)

    def really_at(self, place):
        """The file or folder that the place stands for, as it is spelt on the disk."""
        path = place.disk.truth / self.name
        for part in place.below.parts:
            stored = os.listdir(path) if path.is_dir() and place.disk.ignores_case else []
            path /= part if part in stored else next((n for n in stored if n.lower() == part.lower()), part)
        return path

    def files(self, aside=False):
        """By place. A hidden file that is still being written is no copy of anything."""
        found = {}
        for disk in self.disks:
            top = disk.truth / self.name
            for path, content in _read_all(top, aside):
                found[Place(disk, path.relative_to(top))] = content
        return found

    def under(self, place):
        """The contents at or below the place, by their paths from it."""
        top = self.really_at(place)
        return {path.relative_to(top): content for path, content in _read_all(top, aside=False)}

    def present(self):
        in_scratch = (content for job in self.jobs for _, content in _read_all(self._scratch / job, True))
        return {*self.files(aside=True).values(), *in_scratch}

    def new_content(self):
        return self.random.randbytes(self.size)

    def create(self, place, content=None):
        """Returns the content, or None if the place is taken."""
        path, content = self.really_at(place), content or self.new_content()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except (FileExistsError, NotADirectoryError):
            return None
        os.utime(path, (DATE, DATE))
        self.owed.add(content)
        return content

    def disturb(self, place, interrupted):
        """Someone else deletes, rewrites or adds a file at or below the place. Returns any new content."""
        path, files = self.really_at(place), self.under(place)
        if not files:
            self.story.append(f"someone writes {path}")
            return self.create(place) if place.below.suffix else None
        below, old = self.random.choice(sorted(files.items()))
        path, how = path / below, self.random.choice(["deletes", "rewrites", "rewrites, keeping its date,"])
        self.story.append(f"someone {how} {path}")
        new = None if how == "deletes" else self.new_content()
        if new:
            with path.open("r+b") as file:
                file.write(new)
            if how != "rewrites":
                os.utime(path, (DATE, DATE))
            self.owed.add(new)
        elif place.disk.kind == "exfat":
            # exfat-fuse aborts when a file is deleted while it is open under another spelling.
            path.rename(place.disk.truth / f"deleted-{self.name}-{len(self.story)}")
        else:
            path.unlink()
        # If that was the last copy, the loss is theirs. A source that is aside may have had its last look,
        # unless the step has been interrupted and must look again.
        if old not in self.files(aside=interrupted).values():
            self.owed.discard(old)
        return new


def _read_all(top, aside):
    paths = [top] if top.is_file() else []
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if _counts(name, aside))
        paths += [Path(folder, name) for name in sorted(names) if _counts(name, aside)]
    for path in paths:
        with suppress(FileNotFoundError), path.open("rb") as file:
            # exfat-fuse goes on showing the old content of a file that was replaced under another spelling.
            release_cache(file.fileno())
            yield path, file.read()


def _counts(name, aside):
    return not name.startswith(".relay-") and (aside or not name.endswith(".relay-aside"))
