"""Measuring loudness to EBU R 128, and correcting it."""

import os
import re
from typing import NamedTuple

from relay.executor.media.channels import MOST_SPEAKERS, channels_of, gather
from relay.executor.media.damage import require_undamaged
from relay.executor.media.ffmpeg import ffmpeg
from relay.executor.media.probing import Media, Stream
from relay.executor.media.programme import joint_layout, speakers
from relay.executor.media.results import probe_result, require_same_length
from relay.executor.media.transcoding import SOUND_FILES
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.work import Work
from relay.shared.steps.types.media import Loudness

_SILENCE_LUFS = -70
_SILENCE_DBTP = -144
_SUMMARY = re.compile(r"I:\s+(\S+) LUFS.*?LRA:\s+(\S+) LU.*?Peak:\s+(\S+) dBFS", re.DOTALL)
_LIMITER_ROUNDS = 4
_LOSSLESS = ("pcm_", "flac", "alac")
# Room under the peak for what resampling, and then a lossy codec, add to it.
_HEADROOM_DB, _LOSSY_HEADROOM_DB = 0.3, 1.5


class Reading(NamedTuple):
    integrated: float
    range: float
    true_peak: float

    def complies(self, settings: Loudness) -> bool:
        off = round(abs(self.integrated - settings.target), 3)
        return off <= settings.tolerance and self.true_peak <= settings.max_true_peak


def measure(
    work: Work, media: Media, tracks: list[int], filters: str = "anull", *, refuse_damage: bool = False
) -> Reading:
    graph = f"{_programme(media, tracks)}{filters},ebur128=peak=true:framelog=verbose"
    arguments = [*media.arguments, "-filter_complex", graph, "-vn", "-sn", "-dn", "-f", "null", "-"]
    run = ffmpeg(work, arguments, f"measure {media.path}", seconds=media.duration, level="info")
    if run.complaint and refuse_damage:
        require_undamaged(work, media, _streams(media, tracks))
    if not (summary := _SUMMARY.search(run.log.rpartition("Summary:")[2])):
        raise StepFailed(ErrorKind.COMMAND_FAILED, f"ffmpeg gave no loudness for {media.path}.")
    integrated, spread, peak = map(float, summary.groups())
    return Reading(max(integrated, _SILENCE_LUFS), spread, max(peak, _SILENCE_DBTP))


def correct(
    work: Work, source: Media, tracks: list[int], before: Reading, settings: Loudness, hidden: str
) -> Reading:
    """Changes the level and nothing else, unless that would pass the peak. Returns the result's reading."""
    if before.integrated <= _SILENCE_LUFS:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{source.path} is silent, so no gain can correct it.")
    filters = _correction(work, source, tracks, before, settings)
    arguments = [*source.arguments, *_outputs(source, tracks, filters, hidden), hidden]
    run = ffmpeg(work, arguments, f"correct {source.path}", seconds=source.duration)
    result = probe_result(work, hidden)
    if not (settings.allow_damage and run.got_past_damage):
        require_same_length(work, source, result)
    if not settings.allow_damage and not hidden.lower().endswith(SOUND_FILES):
        # What was copied has not been decoded yet.
        others = [each for each in source.audio if each not in _streams(source, tracks)]
        require_undamaged(work, source, [source.video, *others])
    after = measure(work, result, tracks_in(hidden, tracks))
    if not after.complies(settings):
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"{source.path} cannot be brought to {settings.target:g} LUFS under "
            f"{settings.max_true_peak:g} dBTP. The best result, {after.integrated:g} LUFS and "
            f"{after.true_peak:g} dBTP, was discarded.",
        )
    return after


def tracks_in(result: str, tracks: list[int]) -> list[int]:
    """A sound file holds the programme alone, as one track."""
    return [1] if result.lower().endswith(SOUND_FILES) else tracks


def _streams(media: Media, tracks: list[int]) -> list[Stream]:
    if max(tracks) > len(media.audio):
        has = f"only {len(media.audio)}, so no track {max(tracks)}" if media.audio else "none"
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"Of audio tracks, {media.path} has {has}.")
    return [media.audio[number - 1] for number in dict.fromkeys(tracks)]


def _programme(media: Media, tracks: list[int]) -> str:
    """The start of a graph: the tracks as one, ready for a filter."""
    streams = _streams(media, tracks)
    if (count := sum(each["channels"] for each in streams)) > MOST_SPEAKERS:
        raise StepFailed(
            ErrorKind.INVALID_REQUEST,
            f"{count} channels of {media.path} cannot be one programme, which has at most {MOST_SPEAKERS}. "
            "Name its tracks in tracks, or first give it a track of its own with media.transcode and "
            "audio_map.",
        )
    if len(streams) == 1:
        return f"[0:{streams[0]['index']}]"
    channels = channels_of([media])
    graph = gather([each for stream in streams for each in channels if each.stream == stream["index"]], "p")
    # ffmpeg would take a third channel for the LFE, which the meter leaves out.
    layout = joint_layout(streams) or ("3.0" if count == 3 else "")
    return f"{graph},channelmap=channel_layout={layout}," if layout else f"{graph},"


def _correction(work: Work, source: Media, tracks: list[int], before: Reading, settings: Loudness) -> str:
    gain = settings.target - before.integrated
    stream = _streams(source, tracks)[0]
    lossless = stream["codec_name"].startswith(_LOSSLESS)
    if before.true_peak + gain <= settings.max_true_peak - (0.1 if lossless else _LOSSY_HEADROOM_DB):
        return f"volume={gain:.2f}dB"
    ceiling = 10 ** ((settings.max_true_peak - (_HEADROOM_DB if lossless else _LOSSY_HEADROOM_DB)) / 20)
    rate = int(stream["sample_rate"])
    # Oversampled, so that it sees the peaks between samples.
    limiter = f"aresample={rate * 4},alimiter=limit={ceiling:.4f}:level=0:latency=1,aresample={rate}"
    # Limiting takes loudness away, by an amount that only a trial shows.
    for _ in range(_LIMITER_ROUNDS):
        filters = f"volume={gain:.2f}dB,{limiter}"
        short = settings.target - measure(work, source, tracks, filters).integrated
        if abs(short) <= settings.tolerance / 2:
            break
        gain += short
    work.warn(f"The peaks of {source.path} were limited to reach {settings.target:g} LUFS.")
    return filters


def _outputs(source: Media, tracks: list[int], filters: str, hidden: str) -> list[str]:
    """The picture and the other tracks are copied. The programme's tracks keep their codec and place."""
    streams, graph = _streams(source, tracks), _programme(source, tracks) + filters
    extension = os.path.splitext(hidden)[1].lower()
    if extension in SOUND_FILES:
        same = source.path.lower().endswith(extension)
        codec = _codec(streams[0], 0) if same else ["-c:a", "pcm_s24le"] * (extension == ".wav")
        broadcast_wav = ["-rf64", "auto", "-write_bext", "1"] * (extension == ".wav")
        return ["-filter_complex", f"{graph}[out]", "-map", "[out]", *codec, *broadcast_wav]
    graph += f",asplit={len(streams)}" + "".join(f"[s{each['index']}]" for each in streams)
    first = 0
    for stream in streams:
        count = stream["channels"]
        picks = "|".join(f"c{place}=c{first + place}" for place in range(count))
        # pan mixes channels when it is given other names for them, so the names are put back afterwards.
        split = f"pan={count}c|{picks},channelmap=channel_layout={_layout(stream)}"
        graph += f";[s{stream['index']}]{split if len(streams) > 1 else 'anull'}[t{stream['index']}]"
        first += count
    arguments = ["-filter_complex", graph, "-map", "0:v?", "-c", "copy"]
    for number, stream in enumerate(source.audio):
        index = stream["index"]
        arguments += (
            ["-map", f"[t{index}]", *_codec(stream, number)] if stream in streams else ["-map", f"0:{index}"]
        )
        arguments += [f"-map_metadata:s:a:{number}", f"0:s:{index}"]
    return arguments + ["-map", "0:s?"] + (["-timecode", source.timecode] if source.timecode else [])


def _layout(stream: Stream) -> str:
    """As a filter takes it. ffprobe describes an unusual one in words."""
    named = stream.get("channel_layout", "unknown")
    if " " in named or named == "unknown":
        return "+".join(speakers(stream)) or f"{stream['channels']}c"
    return str(named)


def _codec(stream: Stream, number: int) -> list[str]:
    arguments = [f"-c:a:{number}", stream["codec_name"]]
    if "bit_rate" in stream and not stream["codec_name"].startswith(_LOSSLESS):
        arguments += [f"-b:a:{number}", stream["bit_rate"]]
    return arguments
