"""Running a program in a process group that ends with its step, and with the executor."""

import os
import selectors
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from relay.executor.commands.launcher import Launched, launcher
from relay.shared.files.work import TICK_SECONDS, Work

Sink = Callable[[bytes], object]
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
    answer: IO[bytes] | None = None,
) -> int:
    """Returns the exit code, or minus the signal that ended it. Nothing of the group is left running.

    `answer` is a file for it to write to, whose descriptor's number it gets as its last argument.
    """
    work.check()
    with ExitStack() as stack:
        sinks = {}
        try:
            with ExitStack() as handed_over:
                descriptors = [(stdin or handed_over.enter_context(open(os.devnull, "rb"))).fileno()]
                for sink in (stdout, stderr):
                    ours, theirs = os.pipe()
                    stack.callback(os.close, ours)
                    handed_over.callback(os.close, theirs)
                    sinks[ours] = sink
                    descriptors.append(theirs)
                descriptors += [answer.fileno()] if answer else []
                variables = clean_environment() | dict(env or {})
                program = launcher.launch(arguments, variables, cwd, descriptors)
        except ValueError:
            raise NotStarted("an argument or variable holds a NUL or is not valid text", 126) from None
        except OSError as error:
            raise NotStarted(str(error.strerror), 126) from None
        stack.callback(_end, program)
        return _follow(work, program, sinks)


def _follow(work: Work, program: Launched, sinks: dict[int, Sink]) -> int:
    deadline = None
    with selectors.DefaultSelector() as selector:
        for descriptor, sink in sinks.items():
            selector.register(descriptor, selectors.EVENT_READ, sink)
        # A child left in the background keeps the pipes open for as long as it likes.
        while selector.get_map() and not (deadline and time.monotonic() > deadline):
            work.check()
            if deadline is None and _exit_code(program, 0) is not None:
                deadline = time.monotonic() + _GRACE_SECONDS
            for key, _ in selector.select(TICK_SECONDS):
                if data := os.read(key.fd, 1 << 20):
                    key.data(data)
                else:
                    selector.unregister(key.fd)
    while (code := _exit_code(program, TICK_SECONDS)) is None:
        work.check()
    return code


def _exit_code(program: Launched, seconds: float) -> int | None:
    try:
        return program.wait(seconds)
    except OSError as error:
        # The codes are those that a shell gives.
        raise NotStarted(str(error.strerror), 127 if isinstance(error, FileNotFoundError) else 126) from None


def _end(program: Launched) -> None:
    """A program that is stuck on a share may outlast even SIGKILL, and is not waited for."""
    with suppress(OSError):
        if program.wait(0) is None:
            program.terminate()
            program.wait(_GRACE_SECONDS)
    program.kill(_GRACE_SECONDS)
