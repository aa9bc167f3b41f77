"""How long a step bears with a share that hangs before it gives up its place, and with that its work.

A share may only be slow: one long flush can keep a probe waiting. So the more a step has to lose, the longer
it waits, and a step that has lost its work waits longer the next time, until it gets through.
"""

import time
from collections import OrderedDict

_LONGEST_EARNED_SECONDS = 60
_AFTER_SETBACKS_SECONDS = (0, 20, 80, 320, 1280)
_MOST_REMEMBERED = 10_000
# By step run, which outlasts each try at it.
_setbacks: OrderedDict[tuple[str, int], int] = OrderedDict()


class Patience:
    """One try at a step run. Call it for the seconds."""

    def __init__(self, job_id: str, visit: int) -> None:
        # For a write that cannot be made again, to which a hang is an end and not a pause.
        self.least = 0.0
        self._run = job_id, visit
        self._began = time.monotonic()
        self._setbacks = min(_setbacks.get(self._run, 0), len(_AFTER_SETBACKS_SECONDS) - 1)
        self._has_run_out = False

    def __call__(self) -> float:
        if self._has_run_out:
            return 0
        earned = min((time.monotonic() - self._began) // 10, _LONGEST_EARNED_SECONDS)
        return max(earned + _AFTER_SETBACKS_SECONDS[self._setbacks], self.least)

    def run_out(self) -> None:
        self._has_run_out = True
        _setbacks[self._run] = self._setbacks + 1
        if len(_setbacks) > _MOST_REMEMBERED:
            _setbacks.popitem(last=False)
