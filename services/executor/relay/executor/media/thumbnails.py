"""The ffmpeg command line of a media.thumbnail step."""

import os
from typing import NamedTuple

from relay.executor.media.probing import Media, clock_seconds
from relay.executor.media.transfer import Conversion
from relay.shared.durations import parse_duration
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions.errors import Unusable
from relay.shared.expressions.filters.timecode import frames
from relay.shared.files.paths import target
from relay.shared.steps.types.media import CLOCK_TIME, PERCENTAGE, TIMECODE, Thumbnail

_RUN_UP_SECONDS = 15
_JPEG, _TIFF = ["-q:v", "2"], ["-pix_fmt", "rgb24"]
_FORMATS = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": [],
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".webp": ["-c:v", "libwebp"],
}


class Seek(NamedTuple):
    """The way to a frame."""

    input_options: list[str]
    filters: list[str]


def destination(settings: Thumbnail, source: Media) -> str:
    final = target(settings.to, f"{source.stem}.jpg")
    if os.path.splitext(final)[1].lower() not in _FORMATS:
        message = f"{final} must end in .jpg, .png, .tif or .webp, or in a / for a folder."
        raise StepFailed(ErrorKind.CONFIGURATION, message)
    return final


def seek_to(settings: Thumbnail, source: Media) -> Seek:
    if not source.video:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{source.path} has no picture.")
    frame = _frame_at(str(settings.at), source) if source.rate else 0
    return _seek(source, frame) if frame else Seek([], [])


def arguments(
    settings: Thumbnail, source: Media, seek: Seek, conversion: Conversion | None, final: str
) -> list[str]:
    options, filters = list(seek.input_options), list(seek.filters)
    box = f"'min(iw,{settings.width or 'iw'})':'min(ih,{settings.height or 'ih'})'"
    filters += ["yadif"] * source.interlaced
    if conversion:
        options += conversion.input_options
        filters += conversion.filters
    filters += ["scale=iw*sar:ih", f"scale={box}:force_original_aspect_ratio=decrease", "setsar=1"]
    picture = ["-map", f"0:{source.video['index']}", "-vf", ",".join(filters), "-frames:v", "1"]
    encoding = _FORMATS[os.path.splitext(final)[1].lower()]
    return [*options, *source.arguments, *picture, *encoding, "-f", "image2", "-update", "1"]


def _seek(source: Media, frame: int) -> Seek:
    picture_at, file_at = (float(each.get("start_time", 0)) for each in (source.video, source.raw["format"]))
    # A little early, so that rounding never gives the next frame.
    seconds = picture_at - file_at + (frame - 0.25) / source.rate
    if source.container not in ("mpegts", "mpeg"):
        return Seek(["-ss", f"{seconds:.6f}"], [])
    # With no index to go by, ffmpeg lands after the key frame that it needs, so it is given a run-up.
    leap = ["-ss", f"{seconds - _RUN_UP_SECONDS:.6f}"] if seconds > _RUN_UP_SECONDS else []
    return Seek(["-copyts", *leap], [f"trim=start={file_at + seconds:.6f}"])


def _frame_at(at: str, source: Media) -> int:
    if PERCENTAGE.fullmatch(at):
        return min(int(source.frames * float(at.removesuffix("%")) / 100), source.frames - 1)
    if TIMECODE.fullmatch(at):
        start, rate = source.timecode or "00:00:00:00", str(source.rate)
        try:
            # People type a drop-frame clip's timecodes with a colon too.
            frame = frames(at[:8] + start[8:9] + at[9:], rate) - frames(start, rate)
        except Unusable:
            frame = -1
        extent = f"starts at {start} and has {source.frames} frames"
    else:
        seconds = clock_seconds(at) if CLOCK_TIME.fullmatch(at) else parse_duration(at)
        frame, extent = int(seconds * source.rate + 1e-6), f"lasts {source.duration:.2f} s"
    if not 0 <= frame < source.frames:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{source.path} has no frame at {at}: it {extent}.")
    return frame
