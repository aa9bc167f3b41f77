"""Ends the programs, mounts and files of a volume. As a script, it does so once the test process has died.

A test that times out ends its process with no clean-up, and a frozen server would then stay for good.
The script is run without the project on its path, so it imports only the standard library.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def started_at(pid):
    """Tells a process from a later one with the same id. None once it has ended."""
    fields = _status(pid)
    return fields[19] if fields and fields[0] != "Z" else None


def freeze_family(pid):
    """Stops a process and its descendants, parents first so that none is born unseen. Returns their ids."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    # A process stops only when it next runs. One in the kernel ("D") will do so before it can fork.
    while (fields := _status(pid)) and fields[0] in "RS":
        time.sleep(0.001)
    others = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    children = [each for each in others if (fields := _status(each)) and int(fields[1]) == pid]
    return [pid, *(each for child in children for each in freeze_family(child))]


def signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def mounts_in(folder):
    """Read from the kernel's table, since `stat` would hang on a frozen share."""
    points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    return [point for point in points if Path(point).is_relative_to(folder)]


def detach(point):
    subprocess.run(["fusermount3", "-u", "-z", point], check=True, capture_output=True)


def _status(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    return None


def _clear_after(owner, folder):
    began = started_at(owner)
    # Not a pipe: that stays open while one of the owner's threads is stuck on a share.
    while began and started_at(owner) == began:
        time.sleep(0.2)
    for record in folder.glob("*.pid"):
        if started_at(record.stem) == record.read_text():
            signal_all(freeze_family(int(record.stem)), signal.SIGKILL)
    for point in mounts_in(folder):
        detach(point)
    shutil.rmtree(folder)


if __name__ == "__main__":
    _clear_after(int(sys.argv[1]), Path(sys.argv[2]))
