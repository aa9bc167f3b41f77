"""Filter graphs that take audio channels from any tracks and put them together in a given order."""

from collections.abc import Sequence
from typing import NamedTuple

from relay.executor.media.probing import Media

# A track with more channels than 7.1 is a bundle of separate sounds, and no one mix.
MOST_SPEAKERS = 8


class Channel(NamedTuple):
    input: int
    # The stream's index in its input, and the channel's in its stream.
    stream: int
    place: int
    muted: bool = False


def channels_of(inputs: Sequence[Media]) -> list[Channel]:
    return [
        Channel(number, track["index"], place)
        for number, media in enumerate(inputs)
        for track in media.audio
        for place in range(track["channels"])
    ]


def gather(channels: Sequence[Channel], label: str) -> str:
    """A graph whose last chain gives one track of these channels, and is left open for more filters."""
    chains = [
        f"[{each.input}:{each.stream}]pan=mono|c0={'0*' * each.muted}c{each.place}" for each in channels
    ]
    if len(chains) == 1:
        return chains[0]
    # Each is made mono first, since amerge sorts channels that bear different speakers' names.
    pads = [f"[{label}_{number}]" for number in range(len(chains))]
    merge = f"{''.join(pads)}amerge=inputs={len(pads)}"
    return ";".join([*(chain + pad for chain, pad in zip(chains, pads, strict=True)), merge])
