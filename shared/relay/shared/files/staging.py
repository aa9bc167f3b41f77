"""The hidden names under which files and folders are written until they are whole."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from relay.shared.files.disk import apply_mode, make_folders
from relay.shared.files.removal import TEMPORARY_PREFIX, discard_temporary, remove_empty_folder
from relay.shared.files.syscalls import naming
from relay.shared.files.work import Work

_TEMPORARY = re.compile(r"\.relay-[0-9a-f]{24}(-[0-9]+\.part.*|\.gone)", re.DOTALL)
# Up to this many earlier turns, trying each name is quicker than listing a large folder.
_FEW_TURNS = 50


def is_temporary(name: str) -> bool:
    return _TEMPORARY.fullmatch(name) is not None


def hidden_name(work: Work, label: str) -> str:
    """The same whenever this step run asks, and no other's."""
    return TEMPORARY_PREFIX + hashlib.sha256(os.fsencode(f"{work.step.key}/{label}")).hexdigest()[:24]


class Stage:
    """One temporary name. It carries a number that rises with each new owner: `turn`, or else the claim.

    So a frozen former owner that wakes never writes into the new one's, publishes it or removes it.
    """

    def __init__(
        self, work: Work, folder: str, label: str, extension: str = "", turn: int | None = None
    ) -> None:
        self._work = work
        self._folder = folder
        self._prefix = hidden_name(work, label)
        self._suffix = f".part{extension}"
        self._made: list[str] = []
        self._turn = work.step.claim if turn is None else turn
        self.path = self._name(self._turn)

    def sweep(self) -> None:
        """Removes what earlier runs of the step left."""
        discard_temporary(self.path)
        for leftover in self._older():
            discard_temporary(leftover, self.path)

    def create_file(self, mode: int = 0o666) -> None:
        """The storage's permissions are left for when it has been written, as they may forbid writing."""
        self._create(lambda: os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)))

    def create_folder(self, mode: int = 0o777) -> None:
        self._create(lambda: os.mkdir(self.path, mode))
        apply_mode(self._work.node, self.path, is_folder=True)

    def discard(self) -> None:
        """Also removes the folders that were made for it, if nothing has been put in them."""
        with suppress(OSError):
            discard_temporary(self.path)
            while self._made and remove_empty_folder(self._made[-1]):
                self._made.pop()

    def _create(self, create: Callable[[], None]) -> None:
        self._work.tell(self._work.step.stages, self.path)
        # A job that fails removes the empty folders that it made, perhaps just as this one needs them.
        for tries_left in (2, 1, 0):
            try:
                self._made += make_folders(self._work, self._folder)
                with naming(self._folder):
                    return create()
            except FileNotFoundError:
                if not tries_left:
                    raise
        return None

    def _name(self, turn: int) -> str:
        return os.path.join(self._folder, f"{self._prefix}-{turn}{self._suffix}")

    def _older(self) -> list[str]:
        if self._turn <= _FEW_TURNS:
            return [path for path in map(self._name, range(self._turn)) if os.path.lexists(path)]
        try:
            names = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        found = (re.match(rf"{re.escape(self._prefix)}-([0-9]+)\.part", name) for name in names)
        return [self._name(int(match[1])) for match in found if match and int(match[1]) < self._turn]


def remove_staged(paths: Iterable[str]) -> None:
    """For the hidden files and folders of a step that will not run again."""
    for path in paths:
        if is_temporary(os.path.basename(path)):
            with suppress(OSError):
                discard_temporary(path, f"{path}.old")
