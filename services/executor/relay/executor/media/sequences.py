"""Numbered still frames that make up one movie."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.sources import file_status, is_real_folder

STILLS = (".dpx", ".exr", ".png", ".tif", ".tiff", ".jpg", ".jpeg", ".tga", ".bmp", ".webp", ".j2c", ".jp2")
_FRAME = re.compile(r"(|.*[^0-9])([0-9]{1,9})([^0-9]*\.\w+)", re.DOTALL)
_PATTERN = re.compile(r"(.*?)(#+|%[0-9]*d)([^0-9]*\.\w+)", re.DOTALL)


@dataclass(frozen=True)
class Frames:
    # As ffmpeg takes it: /shots/a.%04d.exr.
    pattern: str
    first: int
    paths: list[str]
    # The name less the number and the extension.
    stem: str


def is_still(path: str) -> bool:
    return path.lower().endswith(STILLS)


def names_sequence(path: str, frame_rate: str | None) -> bool:
    """A folder, a pattern such as a.####.exr or a.%04d.exr, or one frame when a rate is given."""
    if is_real_folder(path):
        return True
    name = os.path.basename(path)
    if os.path.lexists(path):
        return bool(frame_rate and is_still(name) and _FRAME.fullmatch(name))
    return bool(is_still(name) and _PATTERN.fullmatch(name))


def find_frames(path: str) -> Frames:
    """Fails for a gap or an empty frame: ffmpeg would stop there and report success."""
    folder, name = (path, "") if is_real_folder(path) else os.path.split(path)
    runs: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for each in sorted(os.listdir(folder)):
        frame = _FRAME.fullmatch(each) if is_still(each) and not each.startswith(".") else None
        if frame and runs[frame[1], frame[3]].setdefault(int(frame[2]), frame[2]) != frame[2]:
            raise StepFailed(ErrorKind.INVALID_REQUEST, f"{folder} has frame {int(frame[2])} twice.")
    named = (_FRAME if os.path.lexists(path) else _PATTERN).fullmatch(name)
    found = [run for run in runs if not named or run == (named[1], named[3])]
    if not found:
        raise StepFailed(ErrorKind.NOT_FOUND, f"There are no numbered frames at {path}.")
    if len(found) > 1:
        listed = ", ".join(f"{start}#{end}" for start, end in found[:3])
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{folder} holds several sequences ({listed}). Name one.")
    (start, end), written = found[0], runs[found[0]]
    numbers = sorted(written)
    width = len(written[numbers[0]])
    paths = []
    for expected, number in enumerate(numbers, numbers[0]):
        frame_path = os.path.join(folder, f"{start}{expected:0{width}}{end}")
        if number != expected or written[number] != f"{number:0{width}}":
            raise StepFailed(
                ErrorKind.VERIFICATION_FAILED, f"The sequence has a gap: {frame_path} is missing."
            )
        if not file_status(frame_path).st_size:
            raise StepFailed(ErrorKind.EMPTY_SOURCE, f"The frame {frame_path} is empty.")
        paths.append(frame_path)
    pattern = f"{os.path.join(folder, start).replace('%', '%%')}%0{width}d{end.replace('%', '%%')}"
    return Frames(pattern, numbers[0], paths, start.rstrip("._- ") or os.path.basename(folder))
