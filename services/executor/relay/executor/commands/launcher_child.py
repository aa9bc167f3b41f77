"""The launcher's own program. It gets a socket for each launch, and forks a guardian to serve it.

A guardian leads the program's process group and reads that socket, which only the executor holds. However
the executor dies, the socket closes, and the guardian kills the group.
"""

import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NoReturn

# The guardian outlives what is sent to the whole group. Unlike ignoring them, a handler is not inherited.
_SURVIVED = ("HUP", "INT", "QUIT", "TERM", "TSTP", "TTIN", "TTOU", "USR1", "USR2")
_MOST_DESCRIPTORS = 4


def serve(executor: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        message, descriptors, _, _ = socket.recv_fds(executor, 1, 1)
        if not message:
            return
        try:
            with socket.socket(fileno=descriptors[0]) as line:
                if (guardian := os.fork()) == 0:
                    try:
                        os.dup2(sys.stdout.fileno(), executor.fileno())
                        guard(line)
                    finally:
                        os._exit(1)
            executor.sendall(b"guardian %d\n" % guardian)
        except OSError as error:
            executor.sendall(b"error %d\n" % (error.errno or 0))


def guard(line: socket.socket) -> NoReturn:
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name in _SURVIVED:
        signal.signal(signal.Signals[f"SIG{name}"], lambda *_: None)
    _, descriptors, _, _ = socket.recv_fds(line, 1, _MOST_DESCRIPTORS)
    orders = line.makefile("rb")
    arguments, env, cwd = marshal.load(orders)
    started: list[subprocess.Popen[bytes]] = []

    def run() -> None:
        stdin, stdout, stderr, *more = descriptors
        try:
            extra = [str(each) for each in more]
            process = subprocess.Popen(
                [*arguments, *extra],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                pass_fds=more,
            )
        except OSError as error:
            line.sendall(b"error %d\n" % (error.errno or 0))
            return
        started.append(process)
        for each in descriptors:
            os.close(each)
        line.sendall(b"exit %d\n" % process.wait())

    # Even starting it can hang, on a working folder or a program that lies on a share.
    threading.Thread(target=run, daemon=True).start()
    with suppress(OSError):
        while orders.read(1):
            os.killpg(0, signal.SIGTERM)
    for process in started:
        if process.returncode is None:
            # It may have left for a group of its own, as `timeout` and interactive shells do.
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
    os.killpg(0, signal.SIGKILL)
    raise AssertionError("The guardian is one of the group.")


if __name__ == "__main__":
    serve(socket.socket(fileno=sys.stdin.fileno()))
