"""A watch folder's settings, and which files they let in."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from relay.shared.files.aside import is_aside
from relay.shared.files.globs import Globs


class SidecarName:
    """A companion's name in terms of its main file's, such as '{basename}.xml'."""

    def __init__(self, template: str) -> None:
        self.template = template
        self.is_shared = "{basename}" not in template and "{name}" not in template
        shape = re.sub(r"\\\{(basename|name)\\\}", "(.+)", re.escape(template))
        self._shape = re.compile(shape, re.IGNORECASE | re.DOTALL)

    def beside(self, main_name: str) -> str:
        parts = {"{name}": main_name, "{basename}": posixpath.splitext(main_name)[0]}
        return re.sub(r"\{(?:basename|name)\}", lambda found: parts[found[0]], self.template)

    def fits(self, name: str) -> bool:
        return self._shape.fullmatch(name) is not None


@dataclass(frozen=True)
class Rules:
    root: str
    patterns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    recursive: bool = True
    mode: Literal["auto", "local", "network"] = "auto"
    settle: float | None = None  # None leaves it to the volume.
    poll: float = 1.0
    unit: Literal["file", "folder", "sequence"] = "file"
    start_existing: bool = True
    start_on_change: bool = False
    requires: tuple[str, ...] = ()
    sidecars: tuple[str, ...] = ()
    incomplete_after: float = 3600.0

    @cached_property
    def sidecar_names(self) -> list[SidecarName]:
        return [SidecarName(template) for template in self.sidecars if self.unit == "file"]

    @cached_property
    def _ignored(self) -> Globs:
        return Globs(self.ignore, self.root)

    @cached_property
    def _wanted(self) -> Globs:
        return Globs(self.patterns or ["*"], self.root)

    @cached_property
    def _required(self) -> Globs:
        return Globs(self.requires if self.unit == "folder" else ())

    def _is_wanted(self, path: str) -> bool:
        """`requires` is about paths inside the delivery's own folder."""
        return self._wanted.match(path) or self._required.match(path.partition("/")[2])

    def absolute(self, path: str) -> str:
        return posixpath.join(self.root, path) if path else self.root

    def relative(self, absolute: str) -> str | None:
        """The path below the watched folder, or None for one outside it."""
        if absolute == self.root:
            return ""
        prefix = self.root.rstrip("/") + "/"
        return absolute.removeprefix(prefix) if absolute.startswith(prefix) else None

    def enters(self, folder: str) -> bool:
        """Whether a scan goes into this folder, having reached its parent."""
        if not self.recursive and self.unit != "folder":
            return False
        name = posixpath.basename(folder)
        return not (name.startswith(".") or is_aside(name) or self._ignored.match(folder))

    def reaches(self, folder: str) -> bool:
        return all(self.enters(ancestor) for ancestor in lineage(folder))

    def counts(self, path: str) -> bool:
        """Whether a file in a scanned folder can be part of a delivery."""
        name = path.rpartition("/")[2]
        if name.startswith(".") or is_aside(name) or self._ignored.match(path):
            return False
        if self.unit == "folder" and name == path:
            return False
        if self.unit == "sequence" and not FRAME.fullmatch(name):
            return False
        return self._is_wanted(path) or self.is_sidecar(name)

    def tracks(self, path: str) -> bool:
        """A folder is whole only when everything in it is quiet, so there even ignored files are followed."""
        if self.unit == "folder":
            return "/" in path and not is_aside(path.rpartition("/")[2])
        return self.counts(path)

    def is_sidecar(self, name: str) -> bool:
        return any(sidecar.fits(name) for sidecar in self.sidecar_names)

    def exclusion(self, path: str) -> tuple[str, str] | None:
        """Why a file at this path could never start a job: a code, and the end of a sentence."""
        folder, name = posixpath.split(path)
        if any(map(is_aside, path.split("/"))):
            return "aside", "a move or delete has set it aside, and will remove it or put it back"
        if name.startswith("."):
            return "hidden", "it is hidden (its name starts with a dot)"
        for ancestor in lineage(folder):
            if posixpath.basename(ancestor).startswith("."):
                return "hidden", f"it is inside the hidden folder '{ancestor}'"
            if glob := self._ignored.first_match(ancestor):
                return "ignored", f"its folder '{ancestor}' is ignored, as it matches '{glob}'"
            if not self.enters(ancestor):
                return "in_subfolder", "it is in a subfolder, and 'recursive' is off"
        if glob := self._ignored.first_match(path):
            return "ignored", f"it is ignored, as it matches '{glob}'"
        if self.unit == "folder" and not folder:
            return "not_in_a_folder", "only whole folders start jobs here, and it lies loose at the top"
        if not self._is_wanted(path) and not self.is_sidecar(name):
            return "no_pattern", f"no pattern matches it ({', '.join(self.patterns)})"
        if not self.counts(path):
            return "not_a_frame", "only numbered frames start jobs here, and its name has no frame number"
        return None


FRAME = re.compile(r"(?P<prefix>.*?)(?P<number>[0-9]+)(?P<extension>\.[^.]+)", re.DOTALL)


def lineage(folder: str) -> list[str]:
    """'a/b' gives 'a' and 'a/b'."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def is_within(folder: str, top: str) -> bool:
    return not top or folder == top or folder.startswith(top + "/")
