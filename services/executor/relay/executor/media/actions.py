import os

from relay.executor.local_step import LocalStep, runs
from relay.executor.media import loudness, thumbnails, transcoding
from relay.executor.media.changes import fingerprints
from relay.executor.media.damage import require_undamaged, require_undamaged_frame
from relay.executor.media.ffmpeg import ffmpeg
from relay.executor.media.options import parse, values_in
from relay.executor.media.probing import Media, describe, probe
from relay.executor.media.programme import programme_tracks
from relay.executor.media.results import make, probe_result, reading, require_same_length
from relay.executor.media.side_outputs import SideOutputs, side_outputs
from relay.executor.media.transfer import Conversion, conversion
from relay.shared.errors import StepFailed
from relay.shared.files.access import reach
from relay.shared.files.paths import absolute, target
from relay.shared.files.produce import Produced
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.types import media

_LENGTH_ADVICE = " If that is meant, set check_duration: false."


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


def _log_conversion(work: Work, conversion: Conversion | None) -> None:
    if conversion:
        work.tell(work.step.log, f"The picture is {conversion.transfer}, and is converted for a screen.")


@runs(media.MEDIA_PROBE)
async def probe_media(settings: media.MediaSettings, step: LocalStep) -> media.Probed:
    source = await _source(settings, step)
    await in_thread(step, source.require_unchanged, [source.path])
    return describe(source)


@runs(media.MEDIA_TRANSCODE)
async def transcode(settings: media.Transcode, step: LocalStep) -> media.Transcoded:
    paths = [absolute(path) for path in (step.source(settings.source), *settings.inputs)]
    source_options = transcoding.reading_options(settings)
    # Options that name the format are all that makes a raw file readable.
    describing = source_options if "-f" in source_options else []

    def probe_inputs(work: Work) -> list[Media]:
        first = probe(work, paths[0], settings.frame_rate, describing)
        return [first, *(probe(work, path, settings.frame_rate) for path in paths[1:])]

    inputs = await in_thread(step, probe_inputs, paths)
    source = inputs[0]
    final = transcoding.destination(settings, source)
    command = await in_thread(step, lambda work: transcoding.Command(settings, inputs, final), paths)
    made: list[Media] = []

    def encode(work: Work, hidden: str, others: SideOutputs) -> None:
        _log_conversion(work, command.conversion)
        arguments, what = others.redirect(command.arguments), f"transcode {source.path}"
        run = ffmpeg(work, arguments, what, seconds=source.duration, fps=float(source.rate))
        others.collect()
        if settings.check_duration:
            made.append(probe_result(work, hidden))
        # Damage on the way is told as such, and not as the time that it cost.
        if transcoding.keeps_length(settings) and not run.got_past_damage:
            require_same_length(work, source, made[0], _LENGTH_ADVICE)
        if settings.allow_damage:
            return
        for each in inputs:
            streams = command.streams_used(each) if run.complaint else command.streams_unheard(each)
            excerpt = (source_options, transcoding.cut_options(settings)) if each is source else ()
            require_undamaged(work, each, streams, *excerpt)
        if transcoding.keeps_length(settings) and run.got_past_damage:
            require_same_length(work, source, made[0], _LENGTH_ADVICE)

    def write(work: Work, hidden: str) -> None:
        with side_outputs(work, step, final, hidden) as others:
            with reading(work, [*inputs, *_own_inputs(work, step, settings)]):
                encode(work, hidden, others)
            others.publish(settings.if_exists)

    produced = await make(step, inputs, final, settings.if_exists, write)
    result = await _described(step, produced, made)
    duration, timecode = (result.duration, result.timecode) if result else (0, "")
    return media.Transcoded(**produced._asdict(), duration=duration, timecode=timecode)


def _own_inputs(work: Work, step: LocalStep, settings: media.Transcode) -> list[Media]:
    """The files that the author's options add with -i. Refuses an option that names one of Relay's files."""
    options = parse([*settings.input_args, *settings.args])
    for value in values_in(options):
        reach(path := value.removeprefix("file:"))
        # Fonts and LUTs may lie outside the storages, so the guard is asked only about the data folder.
        if os.path.isfile(path) and work.private.reached_by(path):
            work.ask(step.guard([path], []))
    added = {os.path.realpath(each.value) for each in options if each.name == "i" and each.value}
    return [Media(path, [], "", fingerprints(work, [path])) for path in added if os.path.isfile(path)]


@runs(media.MEDIA_LOUDNESS)
async def measure_loudness(settings: media.Loudness, step: LocalStep) -> media.Measured:
    source = await _source(settings, step)
    tracks = settings.tracks or programme_tracks(source)

    def measure(work: Work) -> loudness.Reading:
        with reading(work, [source]):
            return loudness.measure(work, source, tracks, refuse_damage=not settings.allow_damage)

    before = await in_thread(step, measure, [source.path])
    after, path, size = before, source.path, source.size
    if settings.to is not None:
        final = target(settings.to, os.path.basename(source.path))
        made: list[loudness.Reading] = []

        def write(work: Work, hidden: str) -> None:
            with reading(work, [source]):
                made.append(loudness.correct(work, source, tracks, before, settings, hidden))

        def measure_again(work: Work) -> loudness.Reading:
            with reading(work, [there := probe(work, path)]):
                return loudness.measure(work, there, loudness.tracks_in(path, tracks))

        path, size, skipped = await make(step, [source], final, settings.if_exists, write)
        after = made[0] if made and not skipped else await in_thread(step, measure_again, [path])
    gain = round(after.integrated - before.integrated, 1)
    return media.Measured(
        **after._asdict(), compliant=after.complies(settings), gain=gain, path=path, size=size
    )


@runs(media.MEDIA_THUMBNAIL)
async def thumbnail(settings: media.Thumbnail, step: LocalStep) -> media.Still:
    source = await _source(settings, step)
    final = thumbnails.destination(settings, source)
    seek = thumbnails.seek_to(settings, source)
    made: list[Media] = []

    def write(work: Work, hidden: str) -> None:
        with reading(work, [source]):
            _log_conversion(work, converted := conversion(source))
            arguments = thumbnails.arguments(settings, source, seek, converted, final)
            run = ffmpeg(work, [*arguments, hidden], f"take a frame from {source.path}")
            if run.complaint and not settings.allow_damage:
                require_undamaged_frame(work, source, seek.input_options, seek.filters)
            made.append(probe_result(work, hidden))

    produced = await make(step, [source], final, settings.if_exists, write)
    result = await _described(step, produced, made)
    width, height = result.dimensions if result else (0, 0)
    return media.Still(**produced._asdict(), width=width, height=height)
