"""Jobs use the original file, so just before their first action Relay confirms that it is still that file."""

import os
import stat

from relay.executor.interpreter.state import Json
from relay.shared.files.access import ShareHangs, touch
from relay.shared.files.storages import lies_in, require_present, server_error
from relay.shared.mounts import mount_of
from relay.shared.node_settings import NodeSettings
from relay.shared.steps.result import Done, Failed, Result


async def check_source(node: NodeSettings, files: list[Json]) -> Result:
    """Raises StepWaits while the files' storage is away, or their share does not answer."""
    folders = {os.path.dirname(file["path"]) for file in files}
    storages = [each for each in node.storages if any(lies_in(folder, each.path) for folder in folders)]

    def check() -> Result:
        # Other files may show beneath a mount that is away.
        require_present(storages)
        result = _compare(files)
        if isinstance(result, Failed):
            require_present(storages)
            for folder in folders:
                _require_server(folder)
        return result

    return await touch(folders, check)


def _compare(files: list[Json]) -> Result:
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


def _require_server(folder: str) -> None:
    """A file is not gone because its server is down, so this waits even for a share that is no storage."""
    if cause := server_error(folder):
        point = mount_of(folder).point
        raise ShareHangs(point, f"Waiting for the share at {point}, which cannot be read ({cause}).")
