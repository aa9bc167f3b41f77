"""Running ffmpeg for a step: progress out, and its failures as the step's."""

import errno
import os
import re
from collections.abc import Sequence

from relay.executor.commands.capture import Capture
from relay.executor.commands.process import NotStarted, Sink, run_program
from relay.executor.media.programs import program
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.work import Work

_MOST_LOG_BYTES = 128 << 10
_FULL = tuple(os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_LINE = re.compile(r"^(?:\[[^\]\n]* @ \w+\] )*\[(?:error|fatal|panic)\] (.+)$", re.MULTILINE)
_POSITION = re.compile(rb"^out_time_us=([0-9]+)$", re.MULTILINE)


def run(work: Work, name: str, arguments: Sequence[str], stdout: Sink, level: str) -> tuple[int, str]:
    """Returns the exit code and the log."""
    log = Capture(_MOST_LOG_BYTES)
    command = [program(work.node, name), "-hide_banner", "-loglevel", f"level+{level}", *arguments]
    try:
        return run_program(work, command, stdout, log.add), log.text()
    except NotStarted as error:
        raise StepFailed(ErrorKind.CONFIGURATION, f"{name} could not be started: {error}.") from None


def errors_in(log: str) -> list[str]:
    return list(dict.fromkeys(line.strip().rstrip(".") for line in _LINE.findall(log)))


def ffmpeg(
    work: Work,
    arguments: Sequence[str],
    what: str,
    *,
    seconds: float = 0,
    fps: float = 0,
    level: str = "error",
) -> str:
    """Returns the log. `what` goes after "could not". Progress is in frames, given their rate."""
    scale = fps or 1
    work.expect(round(seconds * scale), unit="frames" if fps else "seconds")
    reached = 0.0

    def follow(report: bytes) -> None:
        nonlocal reached
        for position in _POSITION.findall(report):
            now = int(position) / 1e6 * scale
            work.advance(now - reached)
            reached = now

    options = ["-nostdin", "-nostats", "-progress", "pipe:1", "-y"]
    code, log = run(work, "ffmpeg", [*options, *arguments], follow, level)
    errors = errors_in(log)
    # Some versions exit with 0 when the disk fills as they finish the file.
    if full := next((cause for cause in _FULL for line in errors if line.endswith(cause)), None):
        raise StepFailed(ErrorKind.NO_SPACE, f"ffmpeg could not {what}: {full.lower()}.")
    if code:
        cause = "; ".join(errors[:3])[:600] or f"it ended with code {code}"
        details = {"shell": {"exit_code": code if code > 0 else 128 - code, "stderr": log, "stdout": ""}}
        raise StepFailed(ErrorKind.COMMAND_FAILED, f"ffmpeg could not {what}: {cause}.", details)
    if errors:
        work.warn(f"ffmpeg went on past errors, so check the result: {'; '.join(errors[:3])[:600]}.")
    return log
