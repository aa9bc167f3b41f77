"""Answers 'why has my file not started?' for a path inside one watch folder."""

import math
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from relay.trigger.watch.arrivals import Arrivals, Group
from relay.trigger.watch.memory import Memory, Origin, Remembered
from relay.trigger.watch.rules import Rules, lineage
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.units import Hold

UNSEEN = Hold("not_seen_yet", "it has only just arrived or changed; the next scan will see it")
_NOT_A_JOB = {
    Origin.EXISTING: ("existing", "it was there when the workflow was first enabled ('existing: ignore')"),
    Origin.OWN_OUTPUT: ("own_output", "this workflow wrote it"),
    Origin.BYSTANDER: ("companion", "it is only a companion of other files"),
}


class Knowledge(Protocol):
    """A watcher, or what one has left in the database."""

    rules: Rules
    memory: Memory
    arrivals: Arrivals
    refusal: Hold | None

    @property
    def clock(self) -> Callable[[], float]: ...


@dataclass(frozen=True)
class Explanation:
    code: str
    predicate: str  # Follows the file's name to make a sentence.
    job_id: str = ""


def why(watcher: Knowledge, path: str, unseen: Hold = UNSEEN) -> Explanation:
    """`unseen` is the answer for a file that would count, but that the watcher knows nothing of."""
    rules = watcher.rules
    known = watcher.memory.get(path)
    try:
        status = os.lstat(rules.absolute(path))
    except (FileNotFoundError, NotADirectoryError):
        if known and known.job_id:
            return Explanation("started", f"started as job {known.job_id}, and has since gone", known.job_id)
        if not os.path.isdir(rules.root):
            return held_back(Hold("folder_missing", f"the watched folder {rules.root} is missing"))
        return held_back(Hold("missing", "there is no such file"))
    except OSError as exc:
        return held_back(Hold("unreadable", f"it cannot be read ({exc.strerror})"))
    if stat.S_ISDIR(status.st_mode) and rules.unit == "folder" and path and rules.reaches(path):
        return _why_folder(watcher, path, unseen)
    if never := _never(rules, path, status.st_mode):
        return _no_job(*never)
    stamp = Stamp.of(status)
    if arrival := watcher.arrivals.get(path):
        return why_held(watcher, path) if arrival.stamp.same_content(stamp) else _growing(stamp)
    return _dealt_with(known) if known and known.stamp.same_file(stamp) else held_back(unseen)


def why_held(watcher: Knowledge, path: str) -> Explanation:
    """For a file that the watcher is following. Reads nothing from the disk."""
    arrival = watcher.arrivals.get(path)
    if arrival and arrival.grew_at is not None and watcher.clock() - arrival.grew_at < watcher.rules.poll:
        has_closed = arrival.announced and not arrival.unclosed
        if not has_closed:
            return _growing(arrival.stamp)
    group = watcher.arrivals.groups.get(watcher.arrivals.unit.key(path))
    return held_back(_hold_on(watcher, group) if group else Hold("offering", "it is being started right now"))


def _hold_on(watcher: Knowledge, group: Group) -> Hold:
    left = watcher.arrivals.settled_at(group) - watcher.clock()
    if group.quiet and watcher.refusal and watcher.refusal.code == "unreachable":
        return watcher.refusal  # Its own hold may be over: that is not looked at again until then.
    if group.hold:
        return group.hold
    if left > 0:
        subject = "it" if watcher.rules.unit == "file" else f"the whole {watcher.rules.unit}"
        return Hold("settling", f"{subject} is settling, with {math.ceil(left)}s left if nothing changes")
    return watcher.refusal or Hold("offering", "it has settled, and is in line to be started")


def _never(rules: Rules, path: str, mode: int) -> tuple[str, str] | None:
    if stat.S_ISLNK(mode):
        return "link", "it is a symbolic link"
    for folder in lineage(os.path.dirname(path)):
        if os.path.islink(rules.absolute(folder)):
            return "link", f"its folder '{folder}' is a symbolic link"
    if stat.S_ISDIR(mode):
        if rules.unit == "folder" and path:
            return "ignored", "it is a hidden or ignored folder"
        return "folder", "it is a folder; ask about something inside it"
    return rules.exclusion(path) if stat.S_ISREG(mode) else ("not_a_file", "it is not an ordinary file")


def _why_folder(watcher: Knowledge, path: str, unseen: Hold) -> Explanation:
    key = watcher.arrivals.unit.key(path)
    if group := watcher.arrivals.groups.get(key):
        return held_back(_hold_on(watcher, group))
    for folder in sorted(watcher.arrivals.folders()):
        for name in sorted(watcher.arrivals.names(folder)) if key in lineage(folder) else ():
            known = watcher.memory.get(f"{folder}/{name}")
            if known and known.origin in (Origin.STARTED, Origin.EXISTING):
                return _dealt_with(known)
    return held_back(Hold("empty", "no file that counts has been seen in it") if unseen is UNSEEN else unseen)


def _dealt_with(file: Remembered) -> Explanation:
    if not file.job_id:
        return _no_job(*_NOT_A_JOB[file.origin])
    if not file.edited:
        return Explanation("started", f"started as job {file.job_id}", file.job_id)
    predicate = f"started as job {file.job_id}; a later edit started nothing, as 'on_change' is 'ignore'"
    return Explanation("edited", predicate, file.job_id)


def _growing(stamp: Stamp) -> Explanation:
    return held_back(Hold("growing", f"it is still growing ({stamp.size:,} bytes so far)"))


def held_back(hold: Hold) -> Explanation:
    return Explanation(hold.code, f"has not started because {hold.reason}")


def _no_job(code: str, reason: str) -> Explanation:
    return Explanation(code, f"starts no job because {reason}")
