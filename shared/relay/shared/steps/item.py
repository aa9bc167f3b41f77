"""The carried file, as workflows see it under `item`."""

import os
import stat
from typing import Any


def item_of(path: str, size: int) -> dict[str, Any]:
    path = path.rstrip("/") or "/"
    name = os.path.basename(path)
    basename, extension = os.path.splitext(name)
    return {"path": path, "name": name, "basename": basename, "ext": extension, "size": size}


def size_at(path: str) -> int:
    """Asks the file system. A folder, or what cannot be found, has size 0."""
    try:
        found = os.lstat(path.rstrip("/") or "/")
    except (OSError, ValueError):
        return 0
    return 0 if stat.S_ISDIR(found.st_mode) else found.st_size
