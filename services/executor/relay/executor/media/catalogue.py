"""The formats and codecs of the installed ffmpeg, asked for once."""

import os
import re
from typing import NamedTuple

from relay.executor.media import ffmpeg
from relay.executor.media.programs import program
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.work import Work

_DEMUXER = re.compile(r"^ D[ Ed]{1,3} (\w\S*)", re.MULTILINE)
_DECODABLE = re.compile(r"^ D.[VA](.).. (\w+)", re.MULTILINE)
_listings: dict[tuple[str, int, str], str] = {}


class Codec(NamedTuple):
    intra_only: bool


def demuxers(work: Work) -> list[str]:
    return _DEMUXER.findall(_listing(work, "-demuxers"))


def decodable(work: Work) -> dict[str, Codec]:
    """The picture and sound codecs that have a decoder, by name."""
    return {name: Codec(intra == "I") for intra, name in _DECODABLE.findall(_listing(work, "-codecs"))}


def _listing(work: Work, option: str) -> str:
    path = program(work.node, "ffprobe")
    if (key := (path, os.stat(path).st_mtime_ns, option)) not in _listings:
        said = bytearray()
        code, log = ffmpeg.run(work, "ffprobe", [option], said.extend, "error")
        if code:
            cause = log.strip()[-300:] or f"it ended with code {code}"
            raise StepFailed(ErrorKind.CONFIGURATION, f"{path} does not work: {cause}.")
        _listings[key] = said.decode(errors="replace")
    return _listings[key]
