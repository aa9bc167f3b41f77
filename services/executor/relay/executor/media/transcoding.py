"""The ffmpeg command line of a media.transcode step."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import NamedTuple

from relay.executor.media.channels import MOST_SPEAKERS, Channel, channels_of, gather
from relay.executor.media.options import GRAPHS, of_last_output, parse, words_of
from relay.executor.media.probing import Media, Stream, clock_seconds
from relay.executor.media.sequences import STILLS
from relay.executor.media.transfer import Conversion, conversion
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions.errors import Unusable
from relay.shared.expressions.filters.timecode import frames, timecode_add
from relay.shared.files.paths import target
from relay.shared.steps.types.media import TIMECODE, Transcode


class _Preset(NamedTuple):
    extension: str
    video: str
    audio: str


_PCM = "-c:a pcm_s24le"
_PRESETS = {
    "h264_proxy": _Preset(".mp4", "-c:v libx264 -preset veryfast -crf 23 -pix_fmt yuv420p", "-c:a aac"),
    "prores_422": _Preset(".mov", "-c:v prores_ks -profile:v 2 -vendor apl0 -pix_fmt yuv422p10le", _PCM),
    "dnxhr": _Preset(".mov", "-c:v dnxhd -profile:v dnxhr_hq -pix_fmt yuv422p", _PCM),
    "wav": _Preset(".wav", "", _PCM),
}
_PROXY_HEIGHT = 720
# These hold one audio track and no picture.
SOUND_FILES = (".wav", ".bwf", ".w64", ".aif", ".aiff", ".flac", ".mp3", ".ac3", ".aac", ".caf")
_QUICKTIME = (".mp4", ".m4v", ".mov", ".m4a")
_OWN_GRAPH = {"-filter_complex", "-lavfi", "-filter_complex_script"}
_CUTS = {
    "-ss",
    "-sseof",
    "-t",
    "-to",
    "-frames",
    "-frames:v",
    "-vframes",
    "-shortest",
    "-stream_loop",
    "-loop",
}
_COPIES_PICTURE = re.compile(r"(^|\0)-(c|codec|c:v|codec:v|vcodec)\0copy($|\0)")
# Input options that do not say how or where to read the source.
_NOT_FOR_A_CHECK = {
    *("re", "readrate", "stream_loop", "loop", "v", "loglevel", "xerror", "progress", "dump_attachment"),
    *("filter_complex", "lavfi", "filter_complex_script", "vstats_file", "sdp_file", "vn", "an"),
}


def destination(settings: Transcode, source: Media) -> str:
    usual = _PRESETS[settings.preset].extension if settings.preset else os.path.splitext(source.path)[1]
    final = target(settings.to, source.stem + usual)
    if not os.path.splitext(final)[1] and "-f" not in settings.args:
        message = f"{final} has no extension to show its format. Add one, or end `to` with a / for a folder."
        raise StepFailed(ErrorKind.CONFIGURATION, message)
    return final


def keeps_length(settings: Transcode) -> bool:
    return settings.check_duration and not _CUTS & {*settings.args, *settings.input_args}


def reading_options(settings: Transcode) -> list[str]:
    """Those of `input_args` that a check of the source needs too."""
    options = parse(settings.input_args)
    start = max((place + 1 for place, each in enumerate(options) if each.name in ("i", "")), default=0)
    return words_of(each for each in options[start:] if each.name not in _NOT_FOR_A_CHECK)


def cut_options(settings: Transcode) -> list[str]:
    """Those of `args` that say where to stop in the source. A filter or another output may read further."""
    options = parse(settings.args)
    if any(
        each.name in ("", "i", "r", "filter_script", "filter_complex_script", *GRAPHS) for each in options
    ):
        return []
    return words_of(each for each in options if each.name in ("ss", "t", "to"))


class Command:
    """The author's `args` come last, so they outrank the preset. Their filters run before Relay's."""

    def __init__(self, settings: Transcode, inputs: Sequence[Media], final: str, label: str = "a") -> None:
        self._label = label
        self._settings, self._inputs, self._source = settings, inputs, inputs[0]
        self._extension = os.path.splitext(final)[1].lower()
        self._preset = _PRESETS.get(settings.preset or "")
        self._args = list(settings.args)
        self._own_graph = bool(_OWN_GRAPH & set(self._args))
        self._own_maps = self._own_graph or "-map" in self._args
        self._picture = next((each for each in inputs if each.video), self._source)
        sound_only = settings.preset == "wav" or self._extension in (*SOUND_FILES, ".m4a")
        self._has_picture = bool(self._picture.video) and not sound_only and "-vn" not in self._args
        if self._own_graph and (settings.burn_timecode or settings.height or settings.audio_map is not None):
            raise _misfit("-filter_complex cannot be combined with burn_timecode, height or audio_map")
        if settings.burn_timecode and not self._has_picture:
            raise _misfit(f"There is no picture to burn a timecode into, from {self._source.path}")
        self._own = parse([*settings.input_args, *settings.args])
        self._copied = bool(_COPIES_PICTURE.search("\0".join(self._args)))
        self.conversion = self._conversion()
        self.outputs = [*self._video(), *self._audio(), *self._captions(), *self._container(), *self._args]
        opened = []
        for each in inputs:
            opened += self.conversion.input_options if self.conversion and each is self._picture else []
            opened += each.arguments
        # Without this, a damaged frame of a sequence is replaced by the one before it.
        strict = ["-xerror"] * (any(each.frame_count for each in inputs) and not settings.allow_damage)
        self.arguments = [
            *strict,
            *settings.input_args,
            *opened,
            *self.outputs,
            *self._after_side_outputs(final),
        ]

    def streams_used(self, media: Media) -> list[Stream]:
        picture = self._has_picture and media.video and (media is self._picture or self._own_maps)
        sound = "-an" not in self._args and self._extension not in (*STILLS, ".gif")
        return [media.video] * bool(picture) + media.audio * sound

    def streams_unheard(self, media: Media) -> list[Stream]:
        """Those whose damage ffmpeg would pass in silence: it copies them, or was told what to log."""
        if any(each.name in ("v", "loglevel") for each in self._own):
            return self.streams_used(media)
        copies = [each.flag for each in self._own if each.value == "copy"]
        for_others = {"video": r"-acodec|-[sd]codec|.*:[asdt]", "audio": r"-vcodec|-[sd]codec|.*:[vsdt]"}
        return [
            each
            for each in self.streams_used(media)
            if any(not re.match(for_others[each["codec_type"]], flag) for flag in copies)
        ]

    def _after_side_outputs(self, final: str) -> list[str]:
        """Options apply to the next output, so one that `args` name has used up the preset."""
        options = parse(self._settings.args)
        own = of_last_output(options)
        if len(own) == len(options) or not self._preset:
            return []
        alone = self._settings.model_copy(update={"args": words_of(own)})
        return Command(alone, self._inputs, final, label="b").outputs

    def _conversion(self) -> Conversion | None:
        # EXR is always linear, and DPX has no curve of its own.
        if not self._has_picture or self._copied or self._extension in (".exr", ".dpx"):
            return None
        found = conversion(self._picture, self._own)
        return found if found and (found.input_options or not self._own_graph) else None

    def _video(self) -> list[str]:
        if not self._has_picture:
            return ["-vn"]
        picture = self._picture
        arguments = self._preset.video.split() if self._preset else []
        if not self._own_maps:
            arguments += ["-map", f"{self._inputs.index(picture)}:{picture.video['index']}"]
        if self._own_graph:
            return arguments
        converted = self.conversion.filters if self.conversion else []
        filters = [*converted, *self._take("-vf", "-filter:v")]
        proxy = self._settings.preset == "h264_proxy"
        height = self._settings.height or (_PROXY_HEIGHT if proxy and not self._copied else 0)
        if picture.interlaced and (height or self._is_dnxhr_of_fields()):
            filters.append("yadif")
        elif picture.interlaced and self._settings.preset == "prores_422":
            arguments += ["-flags:v", "+ildct"]
        if height:
            filters.append(f"scale=-2:'trunc(min(ih,{height})/2)*2'")
        rgb = converted or re.match("a?(rgb|bgr|gbr|pal)", picture.video.get("pix_fmt", ""))
        if self._preset and not self._copied and rgb:
            # Left alone, ffmpeg converts RGB by the matrix for standard definition, and colours shift.
            pixels = arguments[arguments.index("-pix_fmt") + 1]
            filters += ["scale=out_color_matrix=bt709:out_range=tv", f"format={pixels}"]
            filters.append("setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709")
            arguments += ["-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709"]
        if self._settings.burn_timecode:
            filters.append(self._burn())
        return arguments + (["-vf", ",".join(filters)] if filters else [])

    def _is_dnxhr_of_fields(self) -> bool:
        """DNxHR has no fields, and would show them as combing. The author may have seen to that."""
        handled = any(
            re.search("ildct|yadif|wdif|w3fdif|deint|fieldmatch|pullup|nnedi", each)
            for each in self._settings.args
        )
        return self._settings.preset == "dnxhr" and not self._copied and not handled

    def _burn(self) -> str:
        start = (self._timecode(self._settings.input_args) or "00:00:00:00").replace(":", r"\:")
        clock = f"timecode='{start}':rate={self._picture.rate}:tc24hmax=1"
        look = "font=monospace:fontsize=h/16:fontcolor=white:box=1:boxcolor=black@0.6:boxborderw=6"
        return f"drawtext={clock}:{look}:x=(w-tw)/2:y=h-h/8"

    def _audio(self) -> list[str]:
        if self._extension in (*STILLS, ".gif"):
            return []
        arguments = self._preset.audio.split() if self._preset else []
        if self._preset and self._extension == ".mxf":
            arguments += ["-ar", "48000"]
        if (tracks := self._tracks()) is None:
            kept = [
                f"{number}:{each['index']}"
                for number, media in enumerate(self._inputs)
                for each in media.audio
            ]
            return arguments + ([] if self._own_maps else [word for each in kept for word in ("-map", each)])
        after = "".join(f",{each}" for each in self._take("-af", "-filter:a"))
        for number, track in enumerate(tracks):
            label = f"{self._label}{number}"
            arguments += ["-filter_complex", f"{gather(track, label)}{after}[{label}]"]
            arguments += ["-map", f"[{label}]"]
        return arguments

    def _tracks(self) -> list[list[Channel]] | None:
        """The tracks to make, or None to keep those that there are."""
        channels, written = channels_of(self._inputs), self._settings.audio_map
        one_track = self._extension in SOUND_FILES
        if not channels and (one_track or written):
            raise StepFailed(ErrorKind.INVALID_REQUEST, f"{self._source.path} has no sound.")
        if written is None:
            return None if self._own_maps else self._refitted(channels)
        numbers = [each if isinstance(each, list) else [each] for each in written]
        if (highest := max(map(max, numbers), default=0)) > len(channels):
            message = f"audio_map names channel {highest}, and {self._source.path} has {len(channels)}."
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)
        tracks = [
            [channels[n - 1] if n else channels[0]._replace(muted=True) for n in each] for each in numbers
        ]
        return [[channel for track in tracks for channel in track]] if one_track and tracks else tracks

    def _refitted(self, channels: list[Channel]) -> list[list[Channel]] | None:
        """The source's channels in other tracks, if the result cannot hold them as they are."""
        tracks = [list(each) for _, each in groupby(channels, lambda each: (each.input, each.stream))]
        if self._extension in SOUND_FILES:
            return [channels] if len(tracks) > 1 else None
        if self._settings.preset != "h264_proxy" or all(len(each) <= MOST_SPEAKERS for each in tracks):
            return None
        sizes = [len(each) if len(each) <= MOST_SPEAKERS else 2 for each in tracks]
        return [
            track[start : start + size]
            for track, size in zip(tracks, sizes, strict=True)
            for start in range(0, len(track), size)
        ]

    def _captions(self) -> list[str]:
        given = [number for number, each in enumerate(self._inputs) if number and each.streams("subtitle")]
        maps = [] if self._own_maps else [word for number in given for word in ("-map", f"{number}:s")]
        return maps + (["-c:s", "mov_text"] if given and self._extension in _QUICKTIME else [])

    def _container(self) -> list[str]:
        timecode = self._timecode([*self._settings.input_args, *self._args])
        if self._extension == ".wav":
            arguments = ["-rf64", "auto", "-write_bext", "1"]
            sound = next(each.audio[0] for each in self._inputs if each.audio)
            if timecode and (rate := self._picture.rate):
                # Broadcast WAV keeps timecode as the number of samples since midnight.
                per_second = _last_value(self._args, "-ar")
                samples = int(per_second if per_second.isdecimal() else sound["sample_rate"])
                since_midnight = round(frames(timecode, str(rate)) / rate * samples)
                arguments += ["-metadata", f"time_reference={since_midnight}"]
            return arguments
        arguments = ["-timecode", timecode] if timecode and self._has_picture else []
        return arguments + (["-movflags", "+faststart"] if self._extension in (".mp4", ".m4v") else [])

    def _timecode(self, options: Sequence[str]) -> str:
        """Of the first frame that is left after any -ss among the options."""
        start, rate = self._settings.timecode or self._source.timecode, self._picture.rate
        if not rate or not TIMECODE.fullmatch(start):
            return ""
        skipped = 0.0
        if not self._settings.timecode:
            for option, value in pairwise(options):
                with suppress(ValueError):
                    skipped += clock_seconds(value.removesuffix("s")) if option == "-ss" else 0
        try:
            return timecode_add(start, round(skipped * rate), str(rate))
        except Unusable:
            if self._settings.timecode:
                raise _misfit(f"There is no timecode {start} at {float(rate):.5g} frames a second") from None
            return ""

    def _take(self, *options: str) -> list[str]:
        """Removes these options from the author's, and returns their values."""
        values = []
        while found := [index for index, each in enumerate(self._args[:-1]) if each in options]:
            values.append(self._args[found[0] + 1])
            del self._args[found[0] : found[0] + 2]
        return values


def _last_value(arguments: Sequence[str], option: str) -> str:
    return dict(pairwise(arguments)).get(option, "")


def _misfit(cause: str) -> StepFailed:
    return StepFailed(ErrorKind.CONFIGURATION, f"{cause}.")
