"""Finding the companions that travel with a file."""

import os
import re

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.sources import SourceFile, found_file
from relay.shared.files.work import Work

# A clip of the same name is footage in its own right, and may have a job of its own.
_FOOTAGE = {
    *(".mov", ".mp4", ".m4v", ".mxf", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"),
    *(".r3d", ".braw", ".crm", ".ari"),
}


def find_sidecars(
    work: Work, path: str, wanted: bool | list[str], from_trigger: list[str]
) -> list[SourceFile]:
    """`wanted` is true for every file of the same name, or a list of names like {basename}.xml."""
    if not wanted:
        return []
    folder, name = os.path.split(path)
    stem = os.path.splitext(name)[0]
    siblings = sorted(each for each in os.listdir(folder) if each.startswith(stem) and each != name)
    if wanted is True:
        endings = {each: os.path.splitext(each) for each in siblings}
        found = [
            each
            for each, (start, extension) in endings.items()
            if (start in (stem, name) and extension and extension.lower() not in _FOOTAGE)
            or os.path.join(folder, each) in from_trigger
        ]
    else:
        names = {_filled(template, name, stem).casefold() for template in wanted}
        found = [each for each in siblings if each.casefold() in names]
    paths = [os.path.join(folder, each) for each in found]
    return [found_file(work, each, os.path.basename(each)) for each in paths if not os.path.isdir(each)]


def _filled(template: str, name: str, stem: str) -> str:
    if not (start := re.match(r"\{(basename|name)\}", template)):
        message = (
            f"The sidecar {template!r} must start with {{basename}} or {{name}}, as in {{basename}}.xml."
        )
        raise StepFailed(ErrorKind.CONFIGURATION, message)
    return (name if start[1] == "name" else stem) + template[start.end() :]
