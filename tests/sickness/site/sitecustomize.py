"""Put on a node's PYTHONPATH, this keeps its clock ahead by the seconds in the file $CLOCK_AHEAD.

The file is read at the start, so that time does not go back with a restart, and again on SIGUSR1.
"""

import os

# The node's children have no such clock.
if _file := os.environ.pop("CLOCK_AHEAD", ""):
    import asyncio
    import signal
    from pathlib import Path

    from relay.shared import clock

    _ahead = 0.0

    def _catch_up():
        global _ahead
        before, _ahead = _ahead, float(Path(_file).read_text())
        clock.advance(_ahead - before)

    _catch_up()
    signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_catch_up))
