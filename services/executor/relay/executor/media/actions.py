import os

from relay.executor.local_step import LocalStep, runs
from relay.executor.media import loudness, thumbnails, transcoding
from relay.executor.media.ffmpeg import ffmpeg
from relay.executor.media.probing import Media, describe, probe
from relay.executor.media.results import make, probe_result, require_same_length
from relay.shared.errors import StepFailed
from relay.shared.files.paths import absolute, target
from relay.shared.files.produce import Produced
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types import media


async def _source(settings: media.MediaSettings, step: LocalStep) -> Media:
    path = absolute(step.source(settings.source))
    return await in_thread(step, lambda work: probe(work, path), [path])


async def _described(step: LocalStep, produced: Produced, known: list[Media]) -> Media | None:
    """The result as it was probed when made, unless it was there already. That may be any file at all."""
    if known and not produced.skipped:
        return known[0]
    try:
        return await in_thread(step, lambda work: probe(work, produced.path), [produced.path])
    except StepFailed:
        return None


@runs(media.MEDIA_PROBE)
async def probe_media(settings: media.MediaSettings, step: LocalStep) -> media.Probed:
    return describe(await _source(settings, step))


@runs(media.MEDIA_TRANSCODE)
async def transcode(settings: media.Transcode, step: LocalStep) -> media.Transcoded:
    paths = [absolute(path) for path in (step.source(settings.source), *settings.inputs)]
    # Options that name the format are all that makes a raw file readable.
    describing = settings.input_args if "-f" in settings.input_args else []

    def probe_inputs(work: Work) -> list[Media]:
        first = probe(work, paths[0], settings.frame_rate, describing)
        return [first, *(probe(work, path, settings.frame_rate) for path in paths[1:])]

    inputs = await in_thread(step, probe_inputs, paths)
    source = inputs[0]
    final = transcoding.destination(settings, source)
    command = transcoding.Command(settings, inputs, final)
    made: list[Media] = []

    def write(work: Work, hidden: str) -> None:
        what = f"transcode {source.path}"
        ffmpeg(work, [*command.arguments, hidden], what, seconds=source.duration, fps=float(source.rate))
        if settings.check_duration:
            made.append(probe_result(work, hidden))
        if transcoding.keeps_length(settings):
            require_same_length(source, made[0], " If that is meant, set check_duration: false.")

    produced = await make(step, inputs, final, settings.if_exists, write)
    result = await _described(step, produced, made)
    duration, timecode = (result.duration, result.timecode) if result else (0, "")
    return media.Transcoded(**produced._asdict(), duration=duration, timecode=timecode)


@runs(media.MEDIA_LOUDNESS)
async def measure_loudness(settings: media.Loudness, step: LocalStep) -> media.Measured:
    source = await _source(settings, step)
    before = await in_thread(
        step, lambda work: loudness.measure(work, source, settings.tracks), [source.path]
    )
    reading, path, size = before, source.path, source.size
    if settings.to is not None:
        final = target(settings.to, os.path.basename(source.path))
        made: list[loudness.Reading] = []

        def write(work: Work, hidden: str) -> None:
            made.append(loudness.correct(work, source, before, settings, hidden))

        def measure_again(work: Work) -> loudness.Reading:
            return loudness.measure(work, probe(work, path), loudness.tracks_in(path, settings))

        path, size, skipped = await make(step, [source], final, settings.if_exists, write)
        reading = made[0] if made and not skipped else await in_thread(step, measure_again, [path])
    gain = round(reading.integrated - before.integrated, 1)
    return media.Measured(
        **reading._asdict(), compliant=reading.complies(settings), gain=gain, path=path, size=size
    )


@runs(media.MEDIA_THUMBNAIL)
async def thumbnail(settings: media.Thumbnail, step: LocalStep) -> media.Still:
    source = await _source(settings, step)
    final = thumbnails.destination(settings, source)
    arguments = thumbnails.arguments(settings, source, final)
    made: list[Media] = []

    def write(work: Work, hidden: str) -> None:
        ffmpeg(work, [*arguments, hidden], f"take a frame from {source.path}")
        made.append(probe_result(work, hidden))

    produced = await make(step, [source], final, settings.if_exists, write)
    result = await _described(step, produced, made)
    width, height = result.dimensions if result else (0, 0)
    return media.Still(**produced._asdict(), width=width, height=height)
