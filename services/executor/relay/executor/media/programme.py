"""Which of a file's audio tracks make up its programme."""

import re

from relay.executor.media.probing import Media, Stream
from relay.shared.errors import ErrorKind, StepFailed

# In the order in which ffmpeg keeps channels.
_SPEAKERS = ("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "SL", "SR")
# The two halves of a matrix-encoded or folded-down mix.
_DOWNMIX = ("DL", "DR")
_NAMED = {"mono": ["FC"], "stereo": ["FL", "FR"]}


def programme_tracks(media: Media) -> list[int]:
    """The tracks, counted from 1 and in the order of their speakers. Fails if the layout shows none."""
    tracks = media.audio
    if len(tracks) < 2:
        return [1]
    if labelled := _labelled_mix(tracks):
        return labelled
    if tracks[0]["channels"] > 1:
        return [1]
    if len(tracks) == 2 and _are_a_pair(*tracks):
        return [1, 2]
    counts = ", ".join(str(each["channels"]) for each in tracks)
    raise StepFailed(
        ErrorKind.INVALID_REQUEST,
        f"{media.path} has {len(tracks)} audio tracks (channels in each: {counts}), and nothing shows which "
        "are the programme. Name them in tracks, such as [1, 2] for a stereo pair.",
    )


def speakers(track: Stream) -> list[str]:
    """The labels of a mono or stereo track, or of one with an unusual layout. Empty for any other."""
    layout = track.get("channel_layout", "")
    listed = re.fullmatch(r"[0-9]+ channels \((.+)\)", layout)
    return listed[1].split("+") if listed else _NAMED.get(layout, [])


def joint_layout(tracks: list[Stream]) -> str:
    """The layout of these tracks as one, if their labels give it."""
    labels = [label for track in tracks for label in speakers(track)]
    whole = len(labels) == sum(track["channels"] for track in tracks)
    return "+".join(labels) if whole and labels == [each for each in _SPEAKERS if each in labels] else ""


def _labelled_mix(tracks: list[Stream]) -> list[int]:
    """The first tracks, as far as each is labelled for other speakers of one mix."""
    order = _DOWNMIX if set(speakers(tracks[0])) & set(_DOWNMIX) else _SPEAKERS
    taken: list[str] = []
    places = {}
    for number, track in enumerate(tracks, 1):
        labels = speakers(track)
        if not labels or not set(labels) <= set(order) - set(taken):
            break
        taken += labels
        places[number] = order.index(labels[0])
    if not set(order[:2]) <= set(taken):
        return []
    # "Mono" is also the label of a centre speaker, and is one only in a mix that has more than the front.
    if set(taken) == {"FL", "FR", "FC"}:
        return _labelled_mix(tracks[: len(places) - 1]) if len(places) > 1 and taken[-1] == "FC" else []
    return sorted(places, key=places.__getitem__)


def _are_a_pair(*tracks: Stream) -> bool:
    languages = {each.get("tags", {}).get("language", "und") for each in tracks}
    return len(languages) == 1 and all(
        each["channels"] == 1 and speakers(each) in ([], ["FC"]) for each in tracks
    )
