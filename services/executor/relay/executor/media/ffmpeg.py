"""Running ffmpeg for a step: progress out, and its failures as the step's."""

import errno
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from relay.executor.commands.capture import Capture
from relay.executor.commands.process import NotStarted, Sink, run_program
from relay.executor.media.programs import program
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.work import Work

_MOST_LOG_BYTES = 128 << 10
_FULL = tuple(os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_LINE = re.compile(r"^(?:\[[^\]\n]* @ \w+\] )*\[(?:error|fatal|panic)\] (.+)$", re.MULTILINE)
_POSITION = re.compile(rb"^out_time_us=([0-9]+)$", re.MULTILINE)
_NEAR_THE_END_SECONDS = 0.5
_LONGEST_LINE = 8 << 10
# What ffmpeg only warns of, though part of the source is missing from what it made.
LOST_DATA = re.compile(r"corrupt (?:input packet|decoded frame)|edit unit sync lost")


class Finished(NamedTuple):
    log: str
    # ffmpeg went on past something that may be damage in a source.
    complaint: str
    # It complained, and yet got as far as the end. Any time that the result lacks was lost on the way.
    got_past_damage: bool


def run(
    work: Work,
    name: str,
    arguments: Sequence[str],
    stdout: Sink,
    level: str,
    hear: Callable[[str], None] = lambda line: None,
) -> tuple[int, str]:
    """Returns the exit code and the log, less the middle of a long one. `hear` is given every line."""
    log, unfinished = Capture(_MOST_LOG_BYTES), b""

    def stderr(data: bytes) -> None:
        nonlocal unfinished
        log.add(data)
        *lines, rest = (unfinished + data).split(b"\n")
        unfinished = rest[:_LONGEST_LINE]
        for line in lines:
            hear(os.fsdecode(line))

    command = [program(work.node, name), "-hide_banner", "-loglevel", f"level+{level}", *arguments]
    try:
        return run_program(work, command, stdout, stderr), log.text()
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
    level: str = "warning",
    hear: Callable[[str], None] | None = None,
) -> Finished:
    """`what` goes after "could not". Progress is in frames, given their rate.

    A caller that gives `hear` judges the log's lines itself. Otherwise a complaint is logged as a warning.
    """
    scale = fps or 1
    work.expect(round(seconds * scale), unit="frames" if fps else "seconds")
    reached, complaint = 0.0, ""

    def follow(report: bytes) -> None:
        nonlocal reached
        for position in _POSITION.findall(report):
            now = int(position) / 1e6 * scale
            work.advance(now - reached)
            reached = now

    def note(line: str) -> None:
        nonlocal complaint
        if not complaint and (found := errors_in(line) or LOST_DATA.findall(line)):
            complaint = found[0]

    options = ["-nostdin", "-nostats", "-progress", "pipe:1", "-y"]
    code, log = run(work, "ffmpeg", [*options, *arguments], follow, level, hear or note)
    errors = errors_in(log)
    # Some versions exit with 0 when the disk fills as they finish the file.
    if full := next((cause for cause in _FULL for line in errors if line.endswith(cause)), None):
        raise StepFailed(ErrorKind.NO_SPACE, f"ffmpeg could not {what}: {full.lower()}.")
    if code:
        cause = "; ".join(errors[:3])[:600] or f"it ended with code {code}"
        details = {"shell": {"exit_code": code if code > 0 else 128 - code, "stderr": log, "stdout": ""}}
        raise StepFailed(ErrorKind.COMMAND_FAILED, f"ffmpeg could not {what}: {cause}.", details)
    if complaint:
        work.warn(f"ffmpeg went on past errors: {'; '.join(errors[:3] or [complaint])[:600]}.")
    return Finished(log, complaint, bool(complaint) and reached / scale > seconds - _NEAR_THE_END_SECONDS)
