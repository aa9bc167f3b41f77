"""Keeps out of a node's memory what its libraries would load and it never uses."""

import importlib
import sys

# If these can be imported, structlog uses rich and greenlet, and httpx has a command line.
_LIBRARIES = ("structlog", "httpx")
_EXTRAS = ("rich", "greenlet", "click")


def import_without_extras() -> None:
    """Call it before anything else imports those libraries. The extras can still be imported afterwards."""
    hidden = [name for name in _EXTRAS if name not in sys.modules]
    # None there makes an import fail as if the package were not installed.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        for name in _LIBRARIES:
            importlib.import_module(name)
    finally:
        for name in hidden:
            del sys.modules[name]
