"""Relay's own files, which no workflow may reach: the data folder, its keys and the process's environment.

A file has many names: links of both kinds, a second mount, another letter case. So these are known by
what they are, and not by how their path is spelt. Every method here may block on a share that hangs.
"""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import ShareHangs, reach
from relay.shared.mounts import MountTable

_DATA, _KEY, _PROCESSES = "Relay's data folder", "one of Relay's keys", "the system's view of its processes"
_JOB_ID = re.compile(r"[0-9a-f]{22}")
# In the data folder. It may be a link to a share.
_SCRATCH = "scratch"
Identity = tuple[int, int]


@dataclass(frozen=True)
class PrivateFiles:
    """Remembers which files these are from its first use, so make one for each piece of work."""

    data: str
    scratch: str
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: Config) -> Self:
        keys = [
            *data_folder.service_variable_files(),
            *filter(None, [config.tls_key or config.tls_certificate]),
        ]
        return cls(
            os.path.abspath(config.data), str(config.scratch_folder), tuple(map(os.path.abspath, keys))
        )

    def reached_by(self, path: str, jobs: Collection[str] = ()) -> str:
        """What the path is or lies in, such as "Relay's data folder", or blank. It need not exist.

        The scratch folders of `jobs` are exempt.
        """
        # After a link, `..` means one thing to the system and another once the path has been tidied.
        if ".." in path.split("/") and (what := self.reached_by(os.path.realpath(path), jobs)):
            return what
        upwards = list(_upwards(path))
        for count, (part, status) in enumerate(upwards, 1):
            if what := self.named_by(part, status):
                # Asked last, since the scratch folder may lie on a share that this path does not need.
                exempt = bool(jobs) and self.scratch_owner(path) in jobs
                passed = {_identity(status) for _, status in upwards[:count]}
                return "" if exempt and self._scratch_identity in passed else what
        return ""

    def named_by(self, path: str, status: os.stat_result) -> str:
        """What this one entry is, or blank. It is for a walk, whose folders have been looked at already."""
        if what := self._identities.get(_identity(status)):
            return what
        if not stat.S_ISDIR(status.st_mode):
            return ""
        # Through a share that exports it, the folder has other numbers, and is known by what it holds.
        if all(os.path.lexists(os.path.join(path, name)) for name in (data_folder.LOCK, data_folder.TOKEN)):
            return _DATA
        return _PROCESSES if status.st_ino == 1 and os.path.lexists(f"{path}/self/environ") else ""

    def scratch_owner(self, path: str) -> str:
        """The id of the job whose scratch folder the path is or lies in, or blank."""
        real = os.path.realpath(os.path.abspath(path))
        if not any(map(_JOB_ID.fullmatch, real.split("/"))) or self._scratch_hangs_elsewhere(real):
            return ""
        for part, status in _upwards(real):
            if _identity(status) == self._scratch_identity:
                name = os.path.relpath(real, part).partition("/")[0]
                return name if _JOB_ID.fullmatch(name) else ""
        return ""

    def refuse(self, path: str, jobs: Collection[str] = ()) -> None:
        if what := self.reached_by(path, jobs):
            raise _refusal(path, what)

    def refuse_entry(self, path: str, status: os.stat_result) -> None:
        if what := self.named_by(path, status):
            raise _refusal(path, what)

    def _scratch_hangs_elsewhere(self, real: str) -> bool:
        """Raises ShareHangs if it hangs on a file system that may hold the path too."""
        try:
            reach(self.scratch)
        except ShareHangs as hang:
            hung, own = map(MountTable.read().holding, (hang.point, real))
            if hung == own or (hung.device and hung.device == own.device):
                raise
            return True
        return False

    @cached_property
    def _identities(self) -> dict[Identity, str]:
        paths = {self.data: _DATA} | dict.fromkeys(self.keys, _KEY)
        # A hard link can give any of these a name outside the folder.
        with suppress(OSError), os.scandir(self.data) as entries:
            paths |= {each.path: _DATA for each in entries if each.name != _SCRATCH and each.is_file()}
        found = {}
        for path, what in paths.items():
            with suppress(OSError):
                found[_identity(os.stat(path))] = what
        return found

    @cached_property
    def _scratch_identity(self) -> Identity | None:
        try:
            return _identity(os.stat(self.scratch))
        except OSError:
            return None


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def _upwards(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """The path and each folder above it, with links resolved, as far as they exist."""
    part = os.path.realpath(os.path.abspath(path))
    while True:
        with suppress(OSError):
            yield part, os.stat(part)
        if part == "/":
            return
        part = os.path.dirname(part)


def _refusal(path: str, what: str) -> StepFailed:
    return StepFailed(
        ErrorKind.PERMISSION,
        f"{path} leads to {what}, which no workflow may read or change. Keep media in a folder outside it.",
    )
