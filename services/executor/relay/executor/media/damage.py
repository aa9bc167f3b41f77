"""Telling a damaged source from one that only made ffmpeg grumble.

A step's own run mixes the complaints of decoders, filters and encoders, and of all its inputs. So when it
has any, or when it copied a stream without decoding it, the source is decoded again by itself. There each
complaint has a known cause and a place among the frames.
"""

import re
from collections.abc import Sequence

from relay.executor.media.catalogue import decodable
from relay.executor.media.ffmpeg import LOST_DATA, ffmpeg
from relay.executor.media.probing import Media, Stream
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.work import Work

_LINE = re.compile(r"(?P<origin>(?:\[[^\]]* @ \w+\] )*)\[(?P<level>\w+)\] (?P<text>.*)")
_FRAME = re.compile(r"n: *[0-9]+ .*?pts_time:(-?[0-9.]+)?")
# Whole files give these: metadata that ffmpeg cannot read, and H.264's bookkeeping in an open GOP.
_HARMLESS = re.compile(
    r"non monotonically|\bSEI\b|APP fields|EXIF|mmco:|co located POCs|number of reference frames"
    r"|Found duplicated MOOV|first frame is no keyframe"
)
# Never the mere lack of what came before the stream began.
_BROKEN_PICTURE = re.compile(r"concealing|corrupt decoded frame|Invalid NAL unit size|while decoding MB")
# Packets that are read to identify the streams are kept, so what was lost among them is not told again.
_LOST_EARLY = re.compile(
    r"\[ogg .*CRC mismatch|\[matroska.*\[error\] .*(EBML|exceeds|prematurely)|sync lost"
    r"|\[asf .*\[error\] .*(ff asf|packet|padsize)"
)
# A WAV that was written to a pipe states no length, so its last packet always seems short.
_NO_STATED_LENGTH = "Ignoring maximum wav data size"
# How long the opening lasts, at most, for a sound track that starts late.
_OPENING_SECONDS = 2
# Files of these are often padded, and the decoder stumbles on the padding after the last frame.
_PADDED, _PADDING_SECONDS = ("mp2", "mp3", "pcm_"), 0.5


def require_undamaged(
    work: Work, media: Media, streams: Sequence[Stream], options: Sequence[str] = (), cut: Sequence[str] = ()
) -> None:
    """Decodes these streams. The input `options` and the output options in `cut` may choose an excerpt."""
    if streams:
        _check(work, media, streams, options, [], cut)


def require_undamaged_frame(work: Work, media: Media, options: Sequence[str], filters: Sequence[str]) -> None:
    """Decodes no more than it takes to reach the frame that these input options and filters lead to."""
    _check(work, media, [media.video], options, filters, ["-frames:v", "1"])


def _check(
    work: Work,
    media: Media,
    streams: Sequence[Stream],
    options: Sequence[str],
    filters: Sequence[str],
    until: Sequence[str],
) -> None:
    codecs = decodable(work)
    # A track that never shows its size or its channels cannot be filtered.
    known = [each for each in streams if each.get("width") or each.get("channels")]
    if not (streams := [each for each in known if each.get("codec_name") in codecs]):
        return
    picture = next((each for each in streams if each["codec_type"] == "video"), None)
    may_open_partway = not (picture and codecs[picture["codec_name"]].intra_only)
    whole = "-frames:v" not in until and not {"-ss", "-sseof"} & set(options)
    listener = _Listener(media, streams, may_open_partway, whole)
    maps = [word for each in streams for word in ("-map", f"0:{each['index']}")]
    show = ["-vf", ",".join([*filters, "showinfo=checksum=0"]), "-af", "ashowinfo"]
    arguments = [*options, *media.arguments, *maps, *show, *until, "-f", "null", "-"]
    ffmpeg(work, arguments, f"check {media.path}", seconds=media.duration, level="info", hear=listener.hear)
    listener.end()


class _Listener:
    """Reads the log of a check, and fails the step at the first sign of damage."""

    def __init__(self, media: Media, streams: Sequence[Stream], may_open_partway: bool, whole: bool) -> None:
        self._media, self._streams, self._whole = media, len(streams), whole
        self._decoding = self._no_stated_length = False
        # Until every stream has given a frame, decoders complain of what was cut off the start.
        self._opening = may_open_partway
        self._awaits_picture = any(each["codec_type"] == "video" for each in streams)
        self._may_be_padded = all(each["codec_name"].startswith(_PADDED) for each in streams)
        # A complaint that is damage if a frame follows it.
        self._doubt = ""
        self._started: set[str] = set()
        self._first: float | None = None
        self._position = 0.0

    def hear(self, line: str) -> None:
        if not (said := _LINE.match(line)):
            return
        origin, level, text = said.groups()
        if "showinfo" in origin:
            if frame := _FRAME.match(text):
                self._saw_frame(origin, float(frame[1] or self._position))
        elif not self._decoding:
            self._decoding = text.startswith("Stream mapping:")
            self._no_stated_length |= _NO_STATED_LENGTH in text
            if self._whole and _LOST_EARLY.search(line):
                raise self._damaged(text)
        elif self._is_damage(level, text):
            if not self._may_be_padded or LOST_DATA.search(text):
                raise self._damaged(text)
            self._doubt = self._doubt or text

    def end(self) -> None:
        if self._doubt and self._position < self._media.duration - _PADDING_SECONDS:
            raise self._damaged(self._doubt)

    def _saw_frame(self, origin: str, seconds: float) -> None:
        if self._doubt:
            raise self._damaged(self._doubt)
        self._position = seconds
        self._started.add(origin)
        self._awaits_picture &= "ashowinfo" in origin
        if not self._awaits_picture:
            self._first = seconds if self._first is None else self._first
            self._opening &= len(self._started) < self._streams and seconds < self._first + _OPENING_SECONDS

    def _is_damage(self, level: str, text: str) -> bool:
        if _BROKEN_PICTURE.search(text):
            return True
        if LOST_DATA.search(text):
            return not self._no_stated_length
        # Each frame of a FLAC file states its own place, and lost ones show only as a muddle of those.
        if self._media.container == "flac" and "non monotonically" in text:
            return True
        return level == "error" and not self._opening and not _HARMLESS.search(text)

    def _damaged(self, words: str) -> StepFailed:
        where = f" at about {self._position:.1f} s" if self._whole and self._started else ""
        words = words.removeprefix(f"{self._media.path}: ").strip().rstrip(".")[:200]
        return StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"{self._media.path} is damaged{where} (ffmpeg: {words}), so the step has no result. "
            "Get another copy, or set allow_damage: true to use what can be read.",
        )
