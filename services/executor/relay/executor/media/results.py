"""Where a new media file goes, and whether it is whole."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from relay.executor.local_step import LocalStep
from relay.executor.media.changes import same_content
from relay.executor.media.probing import Media, first_key_frame, probe
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.produce import Produced, produce
from relay.shared.files.work import Work, in_thread
from relay.shared.mounts import mount_of

# Codecs pad sound to whole packets.
_SLACK_SECONDS = 0.15


@contextmanager
def reading(work: Work, inputs: Sequence[Media]) -> Iterator[None]:
    """Fails if an input is no longer as it was probed. That outranks any failure that it may have caused."""
    try:
        yield
    except StepFailed:
        require_unchanged(work, inputs)
        raise
    require_unchanged(work, inputs)


def require_unchanged(work: Work, inputs: Sequence[Media]) -> None:
    # A source on a share that went away in mid-read looks like one that has ended.
    work.require_storages()
    for each in inputs:
        each.require_unchanged(work)


async def make(
    step: LocalStep, inputs: Sequence[Media], final: str, if_exists: str, write: Callable[[Work, str], None]
) -> Produced:
    """`write` fills and checks the hidden file that it is given, inside `reading`."""
    paths = [each.path for each in inputs]
    own_source = StepFailed(
        ErrorKind.INVALID_REQUEST, f"{final} is the source itself. Give the result another name or folder."
    )

    def refuse_own_source(work: Work) -> None:
        if if_exists != "rename" and os.path.realpath(final) in map(os.path.realpath, paths):
            raise own_source

    async def fill(hidden: str) -> None:
        def run(work: Work) -> None:
            if if_exists == "overwrite" and any(_is_alias(work, final, hidden, each) for each in inputs):
                raise own_source
            try:
                write(work, hidden)
            except StepFailed as error:
                error.message = error.message.replace(hidden, final)
                raise

        await in_thread(step, run, [*paths, final])

    await in_thread(step, refuse_own_source, [*paths, final])
    return await produce(step, final, if_exists, fill, extension=os.path.splitext(final)[1])


def _is_alias(work: Work, final: str, hidden: str, source: Media) -> bool:
    """Whether `final` is a file of the source, in another letter case or through another mount."""
    name = _folded(final)
    path = next((each for each in source.files if _folded(each) == name), None)
    if not path or not os.path.isfile(final) or not same_content(work, path, final):
        return False
    # The hidden file shows in every view of its folder, unless a share's cache keeps it back.
    if os.path.lexists(os.path.join(os.path.dirname(path), os.path.basename(hidden))):
        return True
    if any(mount_of(each).kind != "local" for each in (path, final)):
        raise StepFailed(
            ErrorKind.INVALID_REQUEST,
            f"{final} may be the source itself, {path}, seen through a share. "
            "Give the result another name or folder.",
        )
    return False


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.basename(path)).casefold()


def probe_result(work: Work, hidden: str) -> Media:
    try:
        return probe(work, hidden)
    except StepFailed as error:
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED, f"The result was discarded. {error.message}"
        ) from None


def require_same_length(work: Work, source: Media, result: Media, advice: str = "") -> None:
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
    if not expected or result.is_still or abs(expected - found) <= slack:
        return
    # Up to a stream's first key frame, ffmpeg either leaves the time out or fills it with that frame.
    if source.video and result.video and not source.frame_count:
        file_at, picture_at = (
            float(each.get("start_time", 0)) for each in (source.raw["format"], source.video)
        )
        end = picture_at + expected
        if end - first_key_frame(work, source, picture_at) - slack <= found <= end - file_at + slack:
            return
    raise StepFailed(
        ErrorKind.VERIFICATION_FAILED,
        f"The result was discarded: it lasts {found:.2f} s, and {source.path} should last "
        f"{expected:.2f} s. The source may be cut short or damaged.{advice}",
    )
