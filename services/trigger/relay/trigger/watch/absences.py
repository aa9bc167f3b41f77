"""Why a file is not where it was: it is aside for a moment, it was removed, or its volume is away."""

import os
import posixpath
from collections.abc import Collection

from relay.shared.files.aside import aside_name, is_aside
from relay.trigger.watch.rules import Rules, lineage
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.volumes import Layout

_ANY_MARK = "0" * 12
_ENDING = len(aside_name("x", _ANY_MARK)) - 1


def name_before_aside(name: str) -> str:
    """A very long name comes back cut short."""
    return name[:-_ENDING]


class Absences:
    """Lists each folder at most once, so make one for each look."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._names: dict[str, set[str] | None] = {}
        self._asides: dict[str, list[str]] = {}

    def is_unlisted(self, path: str) -> bool:
        """A volume that ignores case answers for a name that is now spelt otherwise. Its listing does not."""
        parts = (posixpath.split(each) for each in lineage(path))
        return any(
            (names := self._listing(folder)) is not None and name not in names for folder, name in parts
        )

    def is_aside(self, path: str, stamp: Stamp) -> bool:
        """Whether a move or delete has renamed the file, or a folder above it, and may yet put it back."""
        for part in lineage(path):
            folder, name = posixpath.split(part)
            self._listing(folder)
            for aside in self._asides[folder]:
                if name_before_aside(aside) == name_before_aside(aside_name(name, _ANY_MARK)):
                    top = posixpath.join(folder, aside)
                    found = self._stamp(top + path.removeprefix(part))
                    # If that name has gone since the listing, the next scan will tell where to.
                    if (found and found.same_content(stamp)) or not self._stamp(top):
                        return True
        return False

    def removed_among(self, paths: Collection[str], before: Layout) -> set[str]:
        """Those that are gone from a volume which answers, and is mounted as it was `before`."""
        gone = [path for path in paths if self._listing("") is not None and self.is_unlisted(path)]
        # Read last, so that a volume which went during the listing is seen to have gone.
        now = Layout.read(self._rules)
        return {path for path in gone if now.mount(path) == before.mount(path)}

    def _listing(self, folder: str) -> set[str] | None:
        if folder not in self._names:
            try:
                self._names[folder] = set(os.listdir(self._rules.absolute(folder)))
            except OSError:
                self._names[folder] = None
            self._asides[folder] = [name for name in self._names[folder] or () if is_aside(name)]
        return self._names[folder]

    def _stamp(self, path: str) -> Stamp | None:
        try:
            return Stamp.of(os.lstat(self._rules.absolute(path)))
        except OSError:
            return None
