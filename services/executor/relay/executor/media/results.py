"""Where a new media file goes, and whether it is whole."""

import os
from collections.abc import Callable, Sequence

from relay.executor.local_step import LocalStep
from relay.executor.media.probing import Media, probe
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.produce import Produced, produce
from relay.shared.files.work import Work, in_thread

# Codecs pad sound to whole packets.
_SLACK_SECONDS = 0.15


async def make(
    step: LocalStep, inputs: Sequence[Media], final: str, if_exists: str, write: Callable[[Work, str], None]
) -> Produced:
    """`write` fills and checks the hidden file that it is given."""
    paths = [each.path for each in inputs]

    def refuse_own_source(work: Work) -> None:
        if if_exists != "rename" and os.path.realpath(final) in map(os.path.realpath, paths):
            message = f"{final} is the source itself. Give the result another name or folder."
            raise StepFailed(ErrorKind.INVALID_REQUEST, message)

    async def fill(hidden: str) -> None:
        def run(work: Work) -> None:
            try:
                write(work, hidden)
            except StepFailed as error:
                error.message = error.message.replace(hidden, final)
                raise
            # A source on a share that went away in mid-read looks like one that has ended.
            work.require_storages()

        await in_thread(step, run, [*paths, final])

    await in_thread(step, refuse_own_source)
    return await produce(step, final, if_exists, fill, extension=os.path.splitext(final)[1])


def probe_result(work: Work, hidden: str) -> Media:
    try:
        return probe(work, hidden)
    except StepFailed as error:
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED, f"The result was discarded. {error.message}"
        ) from None


def require_same_length(source: Media, result: Media, advice: str = "") -> None:
    """Picture is compared with picture, since sound may be longer or come from another file."""
    if source.video and result.video:
        expected, found = source.duration_of(source.video), result.duration_of(result.video)
    else:
        expected, found = (
            max(map(each.duration_of, each.audio), default=each.duration) for each in (source, result)
        )
    if source.frame_count and source.rate == result.rate:
        slack = float(1 / source.rate) / 2
    else:
        slack = max(_SLACK_SECONDS, *(2 / float(each.rate) for each in (source, result) if each.rate), 0)
    if expected and not result.is_still and abs(expected - found) > slack:
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED,
            f"The result was discarded: it lasts {found:.2f} s, and {source.path} should last "
            f"{expected:.2f} s. The source may be cut short or damaged.{advice}",
        )
