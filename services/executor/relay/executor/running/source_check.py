"""Jobs use the original file, so just before their first action Relay confirms that it is still that file."""

import os
import stat

from relay.executor.interpreter.state import Json
from relay.shared.steps.result import Done, Failed, Result


def check_source(files: list[Json]) -> Result:
    for file in files:
        path = file["path"]
        try:
            found = os.lstat(path)
        except OSError as error:
            return Failed("source_unavailable", f"{path} can no longer be read: {error.strerror}.")
        if not stat.S_ISREG(found.st_mode):
            return Failed("source_changed", f"{path} is now a link or a folder, and was left alone.")
        changed_ns, inode = file["changed_ns"] or found.st_ctime_ns, file["inode"] or found.st_ino
        seen = (file["size"], file["modified_ns"], changed_ns, inode)
        if (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino) != seen:
            return Failed(
                "source_changed", f"{path} was edited or replaced after it arrived, and was left alone."
            )
    return Done()
