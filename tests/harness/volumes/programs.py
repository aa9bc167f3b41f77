"""Finds and runs the servers and FUSE drivers, under the janitor's eye."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from tests.harness.volumes import janitor


class Unavailable(Exception):
    """This machine lacks a program or a right that the volume needs."""


def find(name):
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    if not (found := shutil.which(name, path=path)):
        raise Unavailable(f"{name} is not installed")
    return found


def run(name, *arguments, **options):
    done = subprocess.run([find(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{name}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def new_folder(stack, name):
    """A folder that lasts as long as the ExitStack. Not under tmp_path, which pytest walks to clear it."""
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=_top()))
    stack.callback(shutil.rmtree, folder)
    return folder


@cache
def _top():
    if sys.platform != "linux":
        raise Unavailable("real volumes are mounted only on Linux")
    top = Path(tempfile.mkdtemp(prefix="relay-volumes-")).resolve()
    _in_background([sys.executable, "-I", "-S", janitor.__file__, os.getpid(), top], subprocess.DEVNULL)
    return top


def _in_background(command, log, variables=None):
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | (variables or {}),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )


class Daemon:
    """A running program, with all that it starts."""

    def __init__(self, name, *arguments, log, ready, variables=None):
        with log.open("ab") as file:
            self._popen = _in_background([find(name), *arguments], file, variables)
        self._frozen = []
        self._record = _top() / f"{self._popen.pid}.pid"
        self._record.write_text(janitor.started_at(self._popen.pid) or "")
        deadline = time.monotonic() + 60
        while not ready():
            if self._popen.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(
                    f"{name} did not start ({self._popen.returncode}): {log.read_text(errors='replace')}"
                )
            time.sleep(0.005)

    def freeze(self):
        self._frozen = janitor.freeze_family(self._popen.pid)

    def thaw(self):
        janitor.signal_all(self._frozen, signal.SIGCONT)
        self._frozen = []

    def kill(self):
        if self._popen.poll() is None:
            janitor.signal_all(janitor.freeze_family(self._popen.pid), signal.SIGKILL)
            self._popen.wait()
        self._frozen = []
        self._record.unlink(missing_ok=True)

    def wait(self):
        self._popen.wait(60)
