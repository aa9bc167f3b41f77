"""A small process that starts programs for the executor.

A child of the executor itself would have to close every file that the executor has open, and closing one
waits for its server. So one copy that is stuck on a share would keep every other job's program from starting.
"""

import errno
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PROGRAM = str(Path(__file__).with_name("launcher_child.py"))
_REPORT_BYTES = 64


class Launcher:
    """One serves a whole process, and ends with it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._line: socket.socket | None = None

    def start(self) -> socket.socket:
        """Call before any file on a share is open. It starts again by itself if it has been killed."""
        with self._lock:
            if self._line and self._process and self._process.poll() is None:
                return self._line
            if self._line:
                self._line.close()
            self._line, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", _PROGRAM],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    # Some builds of Python cannot start without it.
                    env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                    process_group=0,
                )
            return self._line

    def launch(
        self, arguments: Sequence[str], env: Mapping[str, str], cwd: str | None, descriptors: Sequence[int]
    ) -> "Launched":
        """`descriptors` are its input, output and errors. The number of a fourth becomes its last argument.

        Raises ValueError for text that no program can be given, and OSError if there is no room for it.
        """
        words = [os.fsencode(each) for each in arguments]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        if b"\0" in b"".join([*words, *variables, *variables.values()]) or b"=" in b"".join(variables):
            raise ValueError("Not usable as an argument or a variable.")
        line, guardian = self._new_guardian()
        try:
            socket.send_fds(line, [b"."], descriptors)
            line.sendall(marshal.dumps((words, variables, cwd and os.fsencode(cwd))))
        except BaseException:
            line.close()
            raise
        return Launched(line, guardian)

    def _new_guardian(self) -> tuple[socket.socket, int]:
        """The line to it, and its id. It starts nothing until it is told to, so asking twice does no harm."""
        for _ in range(2):
            ours, theirs = socket.socketpair()
            # Their end stays open until the answer, as macOS may drop a socket that is closed on its way.
            with ours, theirs, self._lock:
                line = self.start()
                with suppress(ConnectionError):
                    socket.send_fds(line, [b"."], [theirs.fileno()])
                    if answer := line.recv(_REPORT_BYTES):
                        guardian = _number_in(answer)
                        return ours.dup(), guardian
                assert self._process
                self._process.wait()
        raise ChildProcessError(errno.ECHILD, "Relay's launcher ends as soon as it has started")


class Launched:
    """A program in a process group of its own. `kill` must follow, whatever became of it."""

    def __init__(self, line: socket.socket, guardian: int) -> None:
        self._line, self._guardian = line, guardian
        self._report: bytes | None = None

    def wait(self, seconds: float) -> int | None:
        """Its exit code, minus the signal that ended it, or None. Raises OSError if it could not start."""
        if self._report is None and self._is_readable(seconds):
            self._report = self._receive()
            if not self._report:
                # The guardian has been killed, perhaps alone.
                self._report = b"exit %d" % -signal.SIGKILL
                with suppress(OSError):
                    os.killpg(self._guardian, signal.SIGKILL)
        return None if self._report is None else _number_in(self._report)

    def terminate(self) -> None:
        with suppress(OSError):
            self._line.send(b".")

    def kill(self, seconds: float) -> None:
        """Kills all of the group, and waits so long for its guardian to have done that."""
        with self._line, suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            while self._is_readable(seconds) and self._receive():
                pass

    def _is_readable(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._line, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _receive(self) -> bytes:
        try:
            return self._line.recv(_REPORT_BYTES)
        except ConnectionError:
            return b""


def _number_in(report: bytes) -> int:
    kind, number = report.split()
    if kind == b"error":
        raise OSError(int(number), os.strerror(int(number)))
    return int(number)


launcher = Launcher()
