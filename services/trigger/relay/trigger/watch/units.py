"""What makes one delivery: a file with its sidecars, a folder, or a run of frames."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise
from typing import Protocol

from relay.shared.files.globs import Globs
from relay.shared.steps.types.sources import PARTIAL_DOWNLOADS
from relay.trigger.watch.rules import FRAME, Rules, is_within

_UNFINISHED = Globs(PARTIAL_DOWNLOADS)
MOST_MISSING_FRAMES = 10_000


@dataclass(frozen=True)
class Frames:
    pattern: str
    first: int
    last: int
    missing: list[int]
    missing_count: int


@dataclass(frozen=True)
class Delivery:
    path: str
    files: list[str]
    # The files that make it this delivery and no other. When all of them are new, so is the delivery.
    anchors: list[str]
    sidecars: dict[str, str] = field(default_factory=dict)
    frames: Frames | None = None


@dataclass(frozen=True)
class Hold:
    """A delivery that cannot start yet. The reason ends the sentence 'It has not started because…'."""

    code: str
    reason: str
    incomplete: bool = False
    wakes: Collection[str] = ()


class Listing(Protocol):
    """The files that are there now, as far as the watcher knows."""

    def folders(self) -> set[str]: ...

    def names(self, folder: str) -> set[str]: ...

    def is_quiet(self, path: str) -> bool: ...


class Unit:
    """Single files, and the base of the larger units."""

    def __init__(self, rules: Rules, listing: Listing) -> None:
        self._rules = rules
        self._listing = listing

    def key(self, path: str) -> str:
        """Files with the same key settle together."""
        return path

    def assemble(self, key: str) -> Delivery | Hold | None:
        """Called once the key's files have settled. None means that they amount to no delivery."""
        return Delivery(key, [key], [key])

    def extent(self, key: str) -> tuple[str, bool] | None:
        """The folder where a further part could have appeared unseen, and whether also below it."""
        return None

    def names_changed(self) -> None:
        """A file has come or gone."""


class FileWithSidecars(Unit):
    def __init__(self, rules: Rules, listing: Listing) -> None:
        super().__init__(rules, listing)
        self._index = lru_cache(maxsize=64)(self._index_folder)

    def names_changed(self) -> None:
        self._index.cache_clear()

    def assemble(self, key: str) -> Delivery | Hold | None:
        folder, name = posixpath.split(key)
        spellings, owners = self._index(folder)
        if name.casefold() not in spellings:
            return None
        if self._rules.is_sidecar(name):
            if any(sidecar.is_shared and sidecar.fits(name) for sidecar in self._rules.sidecar_names):
                return None
            if mains := owners.get(name.casefold()):
                wakes = [posixpath.join(folder, main) for main in mains]
                return Hold(
                    "companion",
                    f"it is a companion of '{mains[0]}', and starts no job of its own",
                    wakes=wakes,
                )
            return Hold(
                "companion", "it is a companion, waiting for the file that it belongs to", incomplete=True
            )
        sidecars: dict[str, str] = {}
        for sidecar in self._rules.sidecar_names:
            wanted = sidecar.beside(name)
            if wanted.casefold() not in spellings:
                return Hold(
                    "waiting_for_companion", f"it is waiting for its companion '{wanted}'", incomplete=True
                )
            path = posixpath.join(folder, spellings[wanted.casefold()])
            if not self._listing.is_quiet(path):
                return Hold("waiting_for_companion", f"it is waiting for its companion '{wanted}' to settle")
            label = sidecar.template.rpartition(".")[2].lower()
            sidecars[sidecar.template if label in sidecars else label] = path
        return Delivery(key, sorted({key, *sidecars.values()}), [key], sidecars)

    def _index_folder(self, folder: str) -> tuple[dict[str, str], dict[str, list[str]]]:
        """By folded name: how each file is really spelt, and the main files that each companion serves."""
        names = sorted(self._listing.names(folder))
        owners: dict[str, list[str]] = {}
        for name in names:
            if not self._rules.is_sidecar(name):
                for sidecar in self._rules.sidecar_names:
                    owners.setdefault(sidecar.beside(name).casefold(), []).append(name)
        return {name.casefold(): name for name in names}, owners


class Folder(Unit):
    def key(self, path: str) -> str:
        return path.partition("/")[0]

    def extent(self, key: str) -> tuple[str, bool]:
        return key, True

    def assemble(self, key: str) -> Delivery | Hold | None:
        folders = [folder for folder in self._listing.folders() if is_within(folder, key)]
        everything = sorted(f"{folder}/{name}" for folder in folders for name in self._listing.names(folder))
        files = [path for path in everything if self._rules.counts(path)]
        if not files:
            return None
        for path in everything:
            if _UNFINISHED.match(path) and not self._rules.counts(path):
                return Hold(
                    "unfinished_transfer",
                    f"the folder '{key}' holds the unfinished transfer '{path}'",
                    incomplete=True,
                )
        for glob in self._rules.requires:
            required = Globs([glob])
            if not any(required.match(path.removeprefix(f"{key}/")) for path in files):
                return Hold(
                    "waiting_for_companion",
                    f"the folder '{key}' is waiting for a file that matches '{glob}'",
                    incomplete=True,
                )
        return Delivery(key, files, files)


class Sequence(Unit):
    def key(self, path: str) -> str:
        folder, name = posixpath.split(path)
        frame = FRAME.fullmatch(name)
        return posixpath.join(folder, f"{frame['prefix']}#{frame['extension']}") if frame else path

    def extent(self, key: str) -> tuple[str, bool]:
        return posixpath.dirname(key), False

    def assemble(self, key: str) -> Delivery | None:
        folder, shape = posixpath.split(key)
        prefix, _, extension = shape.rpartition("#")
        frames = sorted(
            (int(frame["number"]), frame["number"], posixpath.join(folder, name))
            for name in self._listing.names(folder)
            if name.startswith(prefix)
            and (frame := FRAME.fullmatch(name))
            and (frame["prefix"], frame["extension"]) == (prefix, extension)
        )
        if not frames:
            return None
        numbers = sorted({number for number, _, _ in frames})
        gaps = (absent for low, high in pairwise(numbers) for absent in range(low + 1, high))
        before = self._rules.absolute(posixpath.join(folder, prefix)) if prefix else ""
        before = before or self._rules.absolute(folder).rstrip("/") + "/"
        run = Frames(
            pattern=f"{before.replace('%', '%%')}%0{len(frames[0][1])}d{extension.replace('%', '%%')}",
            first=numbers[0],
            last=numbers[-1],
            missing=list(islice(gaps, MOST_MISSING_FRAMES)),
            missing_count=numbers[-1] - numbers[0] + 1 - len(numbers),
        )
        files = [path for _, _, path in frames]
        return Delivery(files[0], files, files, frames=run)


def unit_for(rules: Rules, listing: Listing) -> Unit:
    if rules.unit == "file":
        return FileWithSidecars(rules, listing) if rules.sidecars else Unit(rules, listing)
    return Folder(rules, listing) if rules.unit == "folder" else Sequence(rules, listing)
