"""Paths as settings give them, and where a step may write."""

import os

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.storages import lies_in
from relay.shared.steps.run import StepContext


def absolute(path: str) -> str:
    try:
        usable = bool(path) and b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        usable = False
    if not usable:
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{path!r} is not a path.")
    if path.startswith("~/"):
        raise StepFailed(ErrorKind.CONFIGURATION, f"Relay does not expand the ~ in {path}. Write it in full.")
    return "/" + os.path.abspath(path).lstrip("/")


def target(to: str, name: str) -> str:
    """A trailing slash means into that folder."""
    return absolute(os.path.join(to, name) if to.endswith("/") else to)


def refuse_links(context: StepContext, path: str) -> None:
    """Refuses a destination that is a symbolic link or lies behind one.

    A link is trusted only where the administrator has vouched for it, as part of a storage's path or the
    scratch folder's, or where the system made it, like /tmp on macOS.
    """
    trusted = [storage.path for storage in context.node.storages] + [context.scratch or "/"]
    part = path
    while part == path or os.path.dirname(part) != "/":
        if os.path.islink(part) and (part == path or not any(lies_in(each, part) for each in trusted)):
            raise StepFailed(
                ErrorKind.PERMISSION,
                f"{part} is a symbolic link, and Relay does not write through one. "
                "Use the real path, or add the folder as a storage.",
            )
        if (part := os.path.dirname(part)) == "/":
            return
