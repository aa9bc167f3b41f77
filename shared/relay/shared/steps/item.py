"""The carried file, as workflows see it under `item`."""

import os
import stat
from typing import Any


def item_of(path: str, size: int | None = None) -> dict[str, Any]:
    """Without a size, this asks the file system: call it off the event loop then."""
    path = path.rstrip("/") or "/"
    name = os.path.basename(path)
    basename, extension = os.path.splitext(name)
    if size is None:
        try:
            found = os.lstat(path)
            size = 0 if stat.S_ISDIR(found.st_mode) else found.st_size
        except (OSError, ValueError):
            size = 0
    return {"path": path, "name": name, "basename": basename, "ext": extension, "size": size}
