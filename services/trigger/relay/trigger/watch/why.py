"""Answers 'why has my file not started?' for a path inside one watch folder."""

import math
import os
import stat

from relay.trigger.watch.arrivals import Group
from relay.trigger.watch.memory import Origin, Remembered
from relay.trigger.watch.rules import Rules, lineage
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.watcher import Watcher


def why(watcher: Watcher, path: str) -> tuple[str, str | None]:
    """The answer, to follow the file's name, and the id of the job that it started, if it did."""
    rules = watcher.rules
    known = watcher.memory.get(path)
    try:
        status = os.lstat(rules.absolute(path))
    except (FileNotFoundError, NotADirectoryError):
        if known and known.job_id:
            return f"started as job {known.job_id}, and is no longer there.", known.job_id
        return "has not started because there is no such file.", None
    except OSError as exc:
        return f"has not started because it cannot be read ({exc.strerror}).", None
    if stat.S_ISDIR(status.st_mode) and rules.unit == "folder" and path and rules.reaches(path):
        return _why_folder(watcher, path)
    if reason := _never(rules, path, status.st_mode):
        return f"starts no job because {reason}.", None
    stamp = Stamp.of(status)
    arrival, group = watcher.arrivals.get(path), watcher.arrivals.groups.get(watcher.arrivals.unit.key(path))
    if arrival and group:
        is_recent = arrival.grew_at is not None and watcher.clock() - arrival.grew_at <= rules.poll
        if not arrival.stamp.same_content(stamp) or (is_recent and arrival.unclosed == arrival.announced):
            return f"has not started because it is still growing ({stamp.size:,} bytes so far).", None
        return f"has not started because {held_because(watcher, group)}.", None
    if known and known.stamp.same_file(stamp):
        return _dealt_with(known)
    return "has not started because it has only just arrived or changed; the next scan will see it.", None


def held_because(watcher: Watcher, group: Group) -> str:
    if group.hold:
        return group.hold
    left = group.stirred + watcher.rules.settle - watcher.clock()
    if left > 0:
        subject = "it" if watcher.rules.unit == "file" else f"its {watcher.rules.unit}"
        return f"{subject} is settling, with {math.ceil(left)}s left if nothing changes"
    return watcher.refusal or "it has settled, and is in line to be offered"


def _never(rules: Rules, path: str, mode: int) -> str | None:
    if stat.S_ISLNK(mode):
        return "it is a symbolic link"
    for folder in lineage(os.path.dirname(path)):
        if os.path.islink(rules.absolute(folder)):
            return f"its folder '{folder}' is a symbolic link"
    if stat.S_ISDIR(mode):
        if rules.unit == "folder" and path:
            return "it is a hidden or ignored folder"
        return "it is a folder; ask about a file inside it"
    return rules.exclusion(path) if stat.S_ISREG(mode) else "it is not an ordinary file"


def _why_folder(watcher: Watcher, path: str) -> tuple[str, str | None]:
    key = watcher.arrivals.unit.key(path)
    if group := watcher.arrivals.groups.get(key):
        return f"has not started because {held_because(watcher, group)}.", None
    for folder in sorted(watcher.arrivals.folders()):
        for name in sorted(watcher.arrivals.names(folder)) if key in lineage(folder) else ():
            known = watcher.memory.get(f"{folder}/{name}")
            if known and known.origin != Origin.BYSTANDER:
                return _dealt_with(known)
    return "has not started because it holds no file that counts.", None


def _dealt_with(file: Remembered) -> tuple[str, str | None]:
    if file.job_id and file.edited:
        return (
            f"started as job {file.job_id} and was changed afterwards, which starts no further job unless "
            "'on_change' is 'start'.",
            file.job_id,
        )
    if file.job_id:
        return f"started as job {file.job_id}.", file.job_id
    reasons = {
        Origin.EXISTING: "it was already there when the workflow was first enabled, and 'existing' is 'ignore'",
        Origin.OWN_OUTPUT: "this workflow wrote it",
        Origin.BYSTANDER: "it is a companion of other files",
    }
    return f"starts no job because {reasons[file.origin]}.", None
