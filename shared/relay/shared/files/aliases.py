"""Whether two names are one file, as with a second mount or a volume that ignores letter case.

Device and inode numbers cannot be trusted to tell, so the volume itself is asked, with a hidden folder.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from relay.shared.files.staging import Stage
from relay.shared.files.storages import nearest_folder
from relay.shared.files.syscalls import exists
from relay.shared.files.work import Work


def folded(name: str) -> str:
    """Equal for any two names that some volume takes for one. Windows drops closing dots and spaces."""
    return unicodedata.normalize("NFC", name).upper().casefold().rstrip(". ")


def is_same_file(one: os.stat_result, other: os.stat_result) -> bool:
    """By their numbers, which can only say yes. Two mounts of one share show a file on two devices."""
    times = [(each.st_mtime_ns, each.st_ctime_ns) for each in (one, other)]
    # Two cards or shares may number their files alike, and give the date, which a copy has too, for both.
    changed_together = times[0] == times[1] and one.st_ctime_ns != one.st_mtime_ns
    return one.st_ino == other.st_ino and (one.st_dev == other.st_dev or changed_together)


def are_one_place(work: Work, one: str, other: str) -> bool:
    """Whether a file written as `other` would appear as `one`. False if that folder cannot be written."""
    (home, name), (other_home, other_name) = os.path.split(one), os.path.split(other)
    if folded(name) != folded(other_name) or not os.path.isdir(other_home):
        return False
    with suppress(OSError), _trial_folder(work, other_home, f"{one}/{other}") as trial:
        _write(os.path.join(trial, other_name), 0)
        return exists(os.path.join(home, os.path.basename(trial), name))
    return False


def colliding(work: Work, destination: str, paths: Iterable[str]) -> tuple[str, str] | None:
    """Two of the paths that would be one on the destination's volume, if there are any."""
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for path in paths:
        folder, name = os.path.split(path)
        alike[folder, folded(name)].append(path)
    if not (groups := [group for group in alike.values() if len(group) > 1]):
        return None
    with _trial_folder(work, nearest_folder(destination), destination) as trial:
        for number, group in enumerate(groups):
            work.check()
            os.mkdir(folder := os.path.join(trial, str(number)))
            names = [os.path.join(folder, os.path.basename(path)) for path in group]
            # By content, since a client that minds case may write to a server that does not.
            for index, name in enumerate(names):
                _write(name, index)
            for index, name in enumerate(names):
                if (found := _read(name)) != index:
                    return group[index], group[found]
    return None


class Spellings:
    """The names that folders really hold. It lists a folder once, and only on a volume that ignores case."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, list[str]]] = {}

    def other_than(self, path: str) -> str:
        """The path of what is found there, if that is stored in another letter case. Otherwise blank."""
        folder, name = os.path.split(path)
        if name.swapcase() == name or not os.path.lexists(os.path.join(folder, name.swapcase())):
            return ""
        if folder not in self._names:
            self._names[folder] = defaultdict(list)
            # A drop folder may be written but not read.
            with suppress(PermissionError):
                for each in os.listdir(folder):
                    self._names[folder][folded(each)].append(unicodedata.normalize("NFC", each))
        stored = self._names[folder][folded(name)]
        spelt_so = not stored or unicodedata.normalize("NFC", name) in stored
        return "" if spelt_so else os.path.join(folder, stored[0])


@contextmanager
def _trial_folder(work: Work, folder: str, label: str) -> Iterator[str]:
    stage = Stage(work, folder, f"trial/{label}")
    stage.sweep()
    try:
        stage.create_folder()
        yield stage.path
    finally:
        stage.discard()


def _write(path: str, number: int) -> None:
    with open(path, "w") as file:
        file.write(str(number))


def _read(path: str) -> int:
    with open(path) as file:
        return int(file.read())
