"""Finding ffmpeg and ffprobe."""

import os
import shutil
from contextlib import suppress

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import ShareHangs, reach, touch
from relay.shared.node_settings import NodeSettings


def missing_programs(node: NodeSettings) -> set[str]:
    return {name for name in ("ffmpeg", "ffprobe") if not _find(node, name)}


async def programs_known_missing(node: NodeSettings) -> set[str]:
    """None, while a folder that may hold them hangs."""
    with suppress(ShareHangs):
        return await touch([], lambda: missing_programs(node))
    return set()


def program(node: NodeSettings, name: str) -> str:
    if found := _find(node, name):
        return found
    where = f"in {node.ffmpeg_folder}" if node.ffmpeg_folder else "on PATH"
    message = f"{name} is not {where}. Install it, or name its folder in the node setting ffmpeg_folder."
    raise StepFailed(ErrorKind.CONFIGURATION, message)


def _find(node: NodeSettings, name: str) -> str | None:
    for folder in node.ffmpeg_folder.split(os.pathsep) if node.ffmpeg_folder else os.get_exec_path():
        reach(folder)
        if found := shutil.which(name, path=folder):
            return found
    return None
