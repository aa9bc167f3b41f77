"""What ffprobe says of a file or an image sequence."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from relay.executor.media import ffmpeg
from relay.executor.media.catalogue import demuxers
from relay.executor.media.changes import Fingerprint, changed, fingerprints, require_unchanged
from relay.executor.media.sequences import find_frames, names_sequence
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions.errors import Unusable
from relay.shared.expressions.filters.timecode import exact_rate, frames
from relay.shared.files.work import Work
from relay.shared.steps.types.media import AudioTrack, Probed

Stream = dict[str, Any]
# ffmpeg plays any text file as terminal art, and follows a playlist to other files whatever its name.
_NOT_MEDIA = {
    "tty": "text",
    **dict.fromkeys(("hls", "dash", "concat", "imf", "webm_dash_manifest"), "a playlist"),
    **dict.fromkeys(("sdp", "avisynth", "vapoursynth"), "a script that names other media"),
}
_REFUSED_FORMAT = re.compile(r"^\[(\w+) @ \w+\] \[error\] Format not on whitelist", re.MULTILINE)
_LONGEST_GOP = 1200
_LAYOUTS = {1: "mono", 2: "stereo"}


@dataclass
class Media:
    path: str
    # What makes it an input of ffmpeg.
    arguments: list[str]
    stem: str
    # The file, or every frame, as it was before it was probed.
    files: dict[str, Fingerprint]
    size: int = 0
    # For an image sequence.
    frame_count: int = 0
    raw: dict[str, Any] = field(default_factory=dict)

    def require_unchanged(self, work: Work) -> None:
        require_unchanged(work, self.files)
        if self.frame_count:
            try:
                frames_now = find_frames(self.path).paths
            except StepFailed:
                frames_now = []
            if frames_now != list(self.files):
                raise changed(self.path, "gained frames")

    def streams(self, kind: str) -> list[Stream]:
        return [each for each in self.raw.get("streams", []) if each.get("codec_type") == kind]

    @property
    def video(self) -> Stream:
        """Empty without a picture. Cover art is not one."""
        return next((each for each in self.streams("video") if not each["disposition"]["attached_pic"]), {})

    @property
    def audio(self) -> list[Stream]:
        return self.streams("audio")

    @property
    def is_still(self) -> bool:
        return not self.frame_count and self.container == "image"

    @property
    def container(self) -> str:
        described = self.raw["format"]
        name: str = described["format_name"].split(",")[0]
        if name == "mov" and described.get("tags", {}).get("major_brand", "qt").strip() != "qt":
            return "mp4"
        return "image" if name == "image2" or name.endswith("_pipe") else name

    @property
    def rate(self) -> Fraction:
        if self.is_still:
            return Fraction(0)
        base, mean = (_fraction(self.video.get(key)) for key in ("r_frame_rate", "avg_frame_rate"))
        # The base rate is exact, but counts fields in some interlaced files and ticks in variable-rate ones.
        return mean if mean and base > mean * Fraction(3, 2) else base

    @property
    def duration(self) -> float:
        if self.frame_count:
            return float(self.frame_count / self.rate)
        return 0 if self.is_still else float(self.raw["format"].get("duration", 0))

    def duration_of(self, stream: Stream) -> float:
        if self.container == "image":
            return self.duration
        if written := stream.get("tags", {}).get("DURATION"):
            return clock_seconds(written)
        return float(stream.get("duration", self.duration))

    @property
    def frames(self) -> int:
        if not self.video:
            return 0
        counted = self.frame_count or round(self.duration_of(self.video) * self.rate)
        return max(counted, 1)

    @property
    def interlaced(self) -> bool:
        return self.video.get("field_order") in ("tt", "bb", "tb", "bt")

    @property
    def timecode(self) -> str:
        holders = [self.video, self.raw["format"], *self.raw["streams"]]
        tags = ({name.lower(): text for name, text in each.get("tags", {}).items()} for each in holders)
        return str(next((each["timecode"] for each in tags if "timecode" in each), ""))

    @property
    def dimensions(self) -> tuple[int, int]:
        """As shown: a phone stores an upright picture on its side."""
        width, height = self.video.get("width", 0), self.video.get("height", 0)
        turned = any(each.get("rotation", 0) % 180 == 90 for each in self.video.get("side_data_list", []))
        return (height, width) if turned else (width, height)


def clock_seconds(text: str) -> float:
    """Of 1:30 or 00:01:30.5."""
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))


def probe(work: Work, path: str, rate: str | None = None, options: Sequence[str] = ()) -> Media:
    """`options` tell ffprobe the format."""
    media = _sequence(work, path, rate) if names_sequence(path, rate) else _single(work, path)
    try:
        _ask(work, media, options)
    except StepFailed:
        media.require_unchanged(work)
        raise
    # Whatever takes the file's place from now on, ffmpeg will not open it as a playlist.
    media.arguments[:0] = ["-format_whitelist", _allowed(work, options)]
    # Left alone, ffmpeg ignores the checksums in FLAC, AC-3 and others. Old MP3 encoders wrote wrong ones.
    if any(each.get("codec_name") != "mp3" for each in media.audio):
        media.arguments[:0] = ["-err_detect:a", "crccheck"]
    if media.container == "vobsub":
        # An index of DVD subtitles, whose pictures ffmpeg takes from the file beside it.
        pictures = path[:-3] + ("SUB" if path.endswith("IDX") else "sub")
        media.files = fingerprints(work, [path, pictures])
    return media


def first_key_frame(work: Work, media: Media, otherwise: float) -> float:
    """Its time in seconds, on the file's own clock."""
    said = bytearray()
    packets = ["-select_streams", str(media.video["index"]), "-read_intervals", f"%+#{_LONGEST_GOP}"]
    listing = ["-show_entries", "packet=pts_time,dts_time,flags", "-of", "json"]
    code, _ = ffmpeg.run(work, "ffprobe", [*media.arguments, *packets, *listing], said.extend, "quiet")
    listed = [] if code else json.loads(said).get("packets", [])
    key: Stream = next((each for each in listed if "K" in each["flags"]), {})
    return max(float(key.get("pts_time") or key.get("dts_time") or otherwise), otherwise)


def _ask(work: Work, media: Media, options: Sequence[str]) -> None:
    """Fills in `raw`."""
    path, said = media.path, bytearray()
    # A % in a picture's path would be read as a frame number, and lead to other files.
    numbered = "%" in path and "image2" not in (*media.arguments, *options)
    allowed = ["-format_whitelist", _allowed(work, options, but="image2" * numbered)]
    arguments = [*options, *allowed, *media.arguments, "-of", "json", "-show_format", "-show_streams"]
    code, log = ffmpeg.run(work, "ffprobe", arguments, said.extend, "error")
    if code and (refused := _REFUSED_FORMAT.search(log)):
        if refused[1] != "image2" or not numbered:
            raise _not_media(path, f"it is {_NOT_MEDIA.get(refused[1], 'a playlist')}")
        media.arguments[:0] = ["-f", "image2", "-pattern_type", "none"]
        return _ask(work, media, options)
    if code:
        cause = "; ".join(line.removeprefix(f"{path}: ") for line in ffmpeg.errors_in(log)[:2])
        raise _not_media(path, cause or f"ffprobe ended with code {code}")
    media.raw = json.loads(said.decode(errors="replace"))
    if not media.raw.get("streams") or (media.container == "image" and not media.video.get("width")):
        raise _not_media(path, "it has no picture or sound that can be decoded")
    return None


def _allowed(work: Work, options: Sequence[str], but: str = "") -> str:
    """The formats that ffmpeg may open. It checks them before it opens anything that a file names."""
    return ",".join(
        name for name in demuxers(work) if name != but and (name not in _NOT_MEDIA or name in options)
    )


def _single(work: Work, path: str) -> Media:
    files = fingerprints(work, [path])
    if not (size := files[path].size):
        raise StepFailed(ErrorKind.EMPTY_SOURCE, f"{path} is empty.")
    stem = os.path.splitext(os.path.basename(path))[0]
    return Media(path, ["-protocol_whitelist", "file", "-i", path], stem, files, size)


def _sequence(work: Work, path: str, rate: str | None) -> Media:
    frames = find_frames(path)
    if not rate:
        message = f"{path} is an image sequence. Only media.transcode takes one, and it needs a frame_rate."
        raise StepFailed(ErrorKind.CONFIGURATION, message)
    options = ["-f", "image2", "-pattern_type", "sequence", "-framerate", str(_exact(rate))]
    arguments = [*options, "-start_number", str(frames.first), "-i", frames.pattern]
    return Media(
        path, arguments, frames.stem, fingerprints(work, frames.paths), frame_count=len(frames.paths)
    )


def _exact(written: str) -> Fraction:
    return exact_rate(Fraction(written)) if "." in written else Fraction(written)


def _not_media(path: str, cause: str) -> StepFailed:
    return StepFailed(ErrorKind.INVALID_REQUEST, f"{path} is not media that ffmpeg can read: {cause}.")


def _fraction(text: str | None) -> Fraction:
    return Fraction(text) if text and not text.endswith("/0") else Fraction(0)


def _start(media: Media) -> float:
    try:
        return float(frames(media.timecode, str(media.rate)) / media.rate)
    except Unusable:
        return 0


def describe(media: Media) -> Probed:
    tracks = [
        AudioTrack(
            codec=each.get("codec_name", ""),
            channels=each["channels"],
            layout=_LAYOUTS.get(each["channels"])
            or each.get("channel_layout", f"{each['channels']} channels"),
            sample_rate=int(each["sample_rate"]),
            language=each.get("tags", {}).get("language", "").replace("und", ""),
        )
        for each in media.audio
    ]
    return Probed(
        container=media.container,
        duration=media.duration,
        size=media.size,
        video_codec=media.video.get("codec_name", ""),
        width=media.dimensions[0],
        height=media.dimensions[1],
        interlaced=media.interlaced,
        frame_rate=str(media.rate) if media.rate else "",
        fps=round(float(media.rate), 3),
        frames=media.frames,
        timecode=media.timecode,
        start=_start(media),
        drop_frame=";" in media.timecode,
        audio_codec=tracks[0].codec if tracks else "",
        audio_channels=sum(track.channels for track in tracks),
        audio_layout="+".join(track.layout for track in tracks),
        audio=tracks,
        raw=media.raw,
    )
