"""Notices a workflow that feeds on what its own script writes, under names that Relay was never told."""

import re

from relay.trigger.watch.memory import Memory
from relay.trigger.watch.units import Hold

# People name a file 'x - Copy - Copy' too, so twice is not enough.
_THRICE = re.compile(r"(.{2,40}?)\1\1", re.DOTALL)


def chain_hold(memory: Memory, path: str) -> Hold | None:
    """For a path like x_proxy_proxy_proxy.mov, each of whose shorter forms has started a job."""
    for found in _THRICE.finditer(path):
        part, before, after = found[1], path[: found.start()], path[found.end() :]
        forebears = (memory.get(f"{before}{part * count}{after}") for count in range(3))
        if any(map(str.isalpha, part)) and all(file and file.job_id for file in forebears):
            reason = f"it looks like this workflow's own output, in a chain that began with '{before}{after}'"
            return Hold("job_chain", reason)
    return None
