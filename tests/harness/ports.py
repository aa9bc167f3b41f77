"""Ports for processes that bind them later, and again after a kill.

They lie below the system's own range, from which any connection or `bind` to port 0 could take one meanwhile.
Each test worker has a block of its own.
"""

import itertools
import os
import socket
from contextlib import suppress

_FIRST, _BLOCK, _BLOCKS = 12_000, 1000, 20
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
# Two runs at once begin at different places.
_turns = itertools.count(os.getpid() * 97)


def free_port():
    for turn in itertools.islice(_turns, _BLOCK):
        port = _FIRST + _worker % _BLOCKS * _BLOCK + turn % _BLOCK
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("Every port of this worker's block is in use.")
