"""Running a program in a process group that ends with its step, and with the executor."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from relay.shared.files.work import TICK_SECONDS, Work

Sink = Callable[[bytes], object]
# Leads the group and reads a pipe that only the executor holds. However the executor dies, the pipe closes.
_GUARDIAN = ["/bin/sh", "-c", "trap '' HUP INT QUIT TERM TSTP TTIN TTOU USR1 USR2; read _; kill -KILL 0"]
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR")
# How long a program has to tidy up after SIGTERM, and its children to finish printing after it exits.
_GRACE_SECONDS = 0.5


class NotStarted(Exception):
    def __init__(self, cause: str, exit_code: int) -> None:
        super().__init__(cause)
        self.exit_code = exit_code


def clean_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in _INHERITED or name.startswith("LC_")}
    return {"PATH": os.defpath} | kept


def run_program(
    work: Work,
    arguments: Sequence[str],
    stdout: Sink,
    stderr: Sink,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    stdin: IO[bytes] | None = None,
    pass_fds: Sequence[int] = (),
) -> int:
    """Returns the exit code, or minus the signal that ended it. Nothing of the group is left running."""
    work.check()
    with _process_group() as group:
        try:
            process = subprocess.Popen(
                arguments,
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=clean_environment() | dict(env or {}),
                cwd=cwd,
                pass_fds=pass_fds,
                process_group=group,
            )
        except OSError as error:
            # The codes are those that a shell gives.
            raise NotStarted(
                str(error.strerror), 127 if isinstance(error, FileNotFoundError) else 126
            ) from None
        except ValueError:
            raise NotStarted("an argument or variable holds a NUL or is not valid text", 126) from None
        with process:
            assert process.stdout and process.stderr
            try:
                _follow(work, process, {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr})
            finally:
                _end(process, group)
        return process.returncode


@contextmanager
def _process_group() -> Iterator[int]:
    """The guardian comes first, so there is no moment at which the program runs unguarded."""
    with subprocess.Popen(
        _GUARDIAN,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        cwd="/",
        process_group=0,
    ) as guardian:
        try:
            yield guardian.pid
        finally:
            # Until the guardian has been waited for, no other group can have this number.
            _signal(guardian.pid, signal.SIGKILL)


def _follow(work: Work, process: subprocess.Popen[bytes], sinks: dict[int, Sink]) -> None:
    deadline = None
    with selectors.DefaultSelector() as selector:
        for descriptor, sink in sinks.items():
            selector.register(descriptor, selectors.EVENT_READ, sink)
        while selector.get_map():
            work.check()
            if deadline is None and process.poll() is not None:
                deadline = time.monotonic() + _GRACE_SECONDS
            for key, _ in selector.select(TICK_SECONDS):
                if data := os.read(key.fd, 1 << 20):
                    key.data(data)
                else:
                    selector.unregister(key.fd)
            # A child left in the background keeps the pipes open for as long as it likes.
            if deadline and time.monotonic() > deadline:
                return
    while process.returncode is None:
        work.check()
        with suppress(subprocess.TimeoutExpired):
            process.wait(TICK_SECONDS)


def _end(process: subprocess.Popen[bytes], group: int) -> None:
    if process.poll() is None:
        _signal(group, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    if process.returncode is None:
        # It may have left for a group of its own, as `timeout` and interactive shells do.
        _signal(process.pid, signal.SIGKILL)
        process.kill()
    _signal(group, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    # macOS answers "not permitted" for a group that has only zombies left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
