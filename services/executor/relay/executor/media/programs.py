"""Finding ffmpeg and ffprobe."""

import shutil

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.node_settings import NodeSettings


def missing_programs(node: NodeSettings) -> set[str]:
    return {name for name in ("ffmpeg", "ffprobe") if not shutil.which(name, path=node.ffmpeg_folder or None)}


def program(node: NodeSettings, name: str) -> str:
    if found := shutil.which(name, path=node.ffmpeg_folder or None):
        return found
    where = f"in {node.ffmpeg_folder}" if node.ffmpeg_folder else "on PATH"
    message = f"{name} is not {where}. Install it, or name its folder in the node setting ffmpeg_folder."
    raise StepFailed(ErrorKind.CONFIGURATION, message)
