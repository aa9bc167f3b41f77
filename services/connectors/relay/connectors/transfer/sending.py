"""Sending a file or folder to a place that has names: `if_exists` there, and the custody record."""

import asyncio
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any

from relay.connectors.failures import SendFailed
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.transfer.reading import ALGORITHM, Meter
from relay.shared import jsontext
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.aside import numbered
from relay.shared.files.checksums import tree_checksum
from relay.shared.files.paths import absolute
from relay.shared.files.sources import SourceFile, Stamp, Tree, scan
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types.delivery import S3Upload, SftpUpload, UploadedFile

_TIDY_SECONDS = 3


class Found(Enum):
    NOTHING = auto()
    SAME = auto()
    OTHER = auto()


class NameTaken(Exception):
    """Someone else has used the name since it was found free."""


def note_name(path: str) -> str:
    """What a step stores a path's state under. The path itself is not for the database to hold in clear."""
    return jsontext.digest(path)[:24]


async def tidy(removal: Awaitable[object]) -> bool:
    """Gives the other side a moment to drop what a step has left half done, and says whether it did."""
    with suppress(SendFailed, StepFailed, TimeoutError):
        await asyncio.wait_for(removal, _TIDY_SECONDS)
        return True
    return False


class Sending(ABC):
    """A subclass's methods make one try each, and raise SendFailed."""

    def __init__(self, step: RemoteStep, settings: S3Upload | SftpUpload) -> None:
        self.step = step
        self.recovery = Recovery(step, settings.retry_window)
        self.meter = Meter(step, self.recovery, 0)
        self.if_exists = settings.if_exists
        # By path: the other side's own mark of a file that was verified there, such as an ETag.
        self.versions: dict[str, str] = {}
        self._credential = settings.credential
        self._allow_empty = settings.allow_empty
        self._source = absolute(step.source(settings.source))
        # By name, for each file that is there: whether its content was checked.
        self._verified: dict[str, bool] = {}
        # By name: the file's stamp and checksum when it was read, and its parts' checksums.
        self._read: dict[str, list[Any]] = {}
        # By path: a file's checksum, whether the path holds that file, and whether that was checked.
        self._known: dict[str, list[Any]] = {}
        kept = self.recovery.keep("upload", lambda: [self._read, self._known, self.versions])
        if kept:
            self._read, self._known, self.versions = kept
        # Set by `put` once part of its file may lie on the other side.
        self.unfinished = False

    @abstractmethod
    def location(self, path: str) -> str: ...

    @abstractmethod
    def read(self, work: Work, file: SourceFile) -> list[str]:
        """Sets the file's checksum, and returns those of its parts, if they are needed."""

    def parts_of(self, file: SourceFile) -> list[str]:
        parts: list[str] = self._read[file.name][2]
        return parts

    @abstractmethod
    async def compare(self, file: SourceFile, path: str) -> Found: ...

    @abstractmethod
    async def has_folder(self, path: str) -> bool: ...

    @abstractmethod
    async def put(self, file: SourceFile, path: str, replace: bool) -> bool:
        """Goes on from where an earlier try ended, and says whether the copy was verified."""

    @abstractmethod
    async def discard(self, path: str) -> None:
        """Removes what `put` has left unfinished."""

    @abstractmethod
    async def make_folder(self, path: str) -> None:
        """For a folder with nothing in it. One that is there already is left as it is."""

    async def admit(self, tree: Tree, wanted: str) -> None:  # noqa: B027
        """Called before anything is sent. Refuses a tree that the other side cannot hold."""

    async def run(self, to: str) -> tuple[str, dict[str, Any]]:
        """The final path, and the outputs that all uploads have."""
        tree = await in_thread(self.step, self._scan, [self._source])
        wanted = to + self._source.rpartition("/")[2] if to.endswith("/") or not to else to
        self.meter.total = tree.size
        await self.admit(tree, wanted)
        while True:
            self.meter.finished = 0
            final, found = await self.recovery.read(
                f"Looking at {self.location(wanted)}", partial(self._choose, tree, wanted)
            )
            self._verified.clear()
            with suppress(NameTaken):
                for file in tree.files:
                    await self._deliver(file, tree.place(file, final), found[file.name])
                    self.meter.finished += file.size
                for below in _empty_folders(tree):
                    folder = f"{final}/{below}".rstrip("/")
                    await self.recovery.read(
                        f"Making {self.location(folder)}", partial(self.make_folder, folder)
                    )
                return final, self._outputs(tree, final)
            self._known.clear()

    def _scan(self, work: Work) -> Tree:
        tree = scan(work, self._source, self._allow_empty)
        if tree.is_folder:
            tree.files = [file for file in tree.files if not file.is_disposable]
        unread = []
        for file in tree.files:
            stamp, checksum, _ = self._read.get(file.name) or (None, "", [])
            if stamp and file.stamp.matches(Stamp(*stamp)):
                file.checksum = checksum
            else:
                unread.append(file)
        work.expect(sum(file.size for file in unread))
        for file in unread:
            parts = self.read(work, file)
            self._read[file.name] = [file.stamp, file.checksum, parts]
        return tree

    async def _compare_once(self, file: SourceFile, path: str) -> Found:
        """Comparing can mean reading the whole file back."""
        checksum, same, _ = self._known.get(path) or ("", False, False)
        if checksum == file.checksum:
            return Found.SAME if same else Found.OTHER
        self._known.pop(path, None)
        if (found := await self.compare(file, path)) is not Found.NOTHING:
            self._known[path] = [file.checksum, found is Found.SAME, True]
        return found

    async def _choose(self, tree: Tree, wanted: str) -> tuple[str, dict[str, Found]]:
        """Writes nothing, so a folder that is refused is refused whole."""
        begun = await self.step.recall("folder")
        renames = (numbered(wanted, number, tree.is_folder) for number in itertools.count(2))
        for final in itertools.chain([wanted], renames):
            found = {
                file.name: await self._compare_once(file, tree.place(file, final)) for file in tree.files
            }
            other = next((file for file in tree.files if found[file.name] is Found.OTHER), None)
            if other and self.if_exists == "fail":
                raise StepFailed(
                    ErrorKind.CONFLICT,
                    f"{self.location(tree.place(other, final))} already exists with other content. "
                    "Set if_exists to skip, rename or overwrite.",
                )
            if self.if_exists != "rename":
                break
            # Two cards of one name must not be mixed in one folder just because their files' names differ.
            adds_files = tree.is_folder and final != begun and Found.NOTHING in found.values()
            if not other and not (adds_files and await self.has_folder(final)):
                if adds_files:
                    await self.step.remember("folder", final)
                break
        return final, found

    async def _deliver(self, file: SourceFile, path: str, found: Found) -> None:
        if found is Found.OTHER and self.if_exists == "skip":
            return
        if found is not Found.SAME:
            self._known.pop(path, None)
            self._known[path] = [file.checksum, True, await self._send(file, path, found is Found.OTHER)]
        verified = self._verified[file.name] = self._known[path][2]
        if verified:
            facts: dict[str, Any] = {"algorithm": ALGORITHM, "checksum": file.checksum, "size": file.size}
            facts |= {"credential": self._credential, "version": self.versions.get(path, "")}
            self.step.custody("upload", file.path, self.location(path), **facts)

    async def _send(self, file: SourceFile, path: str, replace: bool) -> bool:
        # What was found before a park is out of date if a run since then has died while replacing the file.
        tries = itertools.count(int(replace and self.recovery.backoff.resumed))

        async def attempt() -> bool:
            # The try before may have got through, with only its answer lost.
            if next(tries) and await self.compare(file, path) is Found.SAME:
                return True
            return await self.put(file, path, replace)

        self.unfinished = False
        try:
            # A parked job that is cancelled is not run again, and so could not remove what it has begun.
            with self.recovery.backoff.staying(lambda: self.unfinished):
                return await self.recovery.read(f"Sending {self.location(path)}", attempt)
        except (StepFailed, NameTaken, asyncio.CancelledError) as error:
            handed_over = isinstance(error, asyncio.CancelledError) and not self.step.stopping
            if not handed_over and not await tidy(self.discard(path)):
                self.step.log(f"An unfinished upload may be left beside {self.location(path)}.", "warning")
            raise

    def _outputs(self, tree: Tree, final: str) -> dict[str, Any]:
        there = [file for file in tree.files if file.name in self._verified]
        skipped = len(there) < len(tree.files)
        return {
            "location": self.location(final),
            "size": tree.size,
            "checksum": tree_checksum(tree, ALGORITHM),
            "algorithm": ALGORITHM,
            "verified": not skipped and all(self._verified.values()),
            "skipped": skipped,
            "files": [
                UploadedFile(
                    path=file.name,
                    location=self.location(tree.place(file, final)),
                    size=file.size,
                    checksum=file.checksum,
                )
                for file in there
            ],
        }


def _empty_folders(tree: Tree) -> list[str]:
    """A camera card is not valid without its empty folders."""
    parents = {os.path.dirname(name) for name in (*tree.folders, *(file.name for file in tree.files)) if name}
    return sorted(tree.folders.keys() - parents)
