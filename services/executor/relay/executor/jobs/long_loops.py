"""Keeps a long loop's values for a short while when its job parks.

Its list would otherwise be read again for each item that waits, which takes quadratic time.
"""

import asyncio
from dataclasses import dataclass

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import Entry, JobState, Phase, Position

_LONG = 100
_MOST_JOBS = 8
_KEPT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Kept:
    items: int
    # Each loop's visit and round.
    loops: set[tuple[int | None, int]]
    entries: dict[int, Entry]
    expiry: asyncio.TimerHandle

    def still_true(self, state: JobState) -> dict[int, Entry]:
        """Another executor may have ended or resumed a loop since. A step that succeeded never changes."""
        if not self.loops <= {(each.visit, each.round) for each in _long_loops(state)}:
            return {}
        return {visit: self.entries[visit] for visit in state.visits_needed() & self.entries.keys()}


class LongLoops:
    def __init__(self) -> None:
        self._kept: dict[str, Kept] = {}

    def keep(self, job_id: str, job: Job) -> None:
        """Call it once all of the job has been committed."""
        self.take(job_id)
        if not (loops := _long_loops(job.state)):
            return
        visits = {each.visit for each in loops}
        self._kept[job_id] = Kept(
            sum(each.items_total for each in loops),
            {(each.visit, each.round) for each in loops},
            {
                visit: entry
                for visit, entry in job.entries.items()
                if visit in visits or entry.status == "succeeded"
            },
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self.take, job_id),
        )
        if len(self._kept) > _MOST_JOBS:
            self.take(min(self._kept, key=lambda each: self._kept[each].items))

    def take(self, job_id: str) -> Kept | None:
        if kept := self._kept.pop(job_id, None):
            kept.expiry.cancel()
        return kept


def _long_loops(state: JobState) -> list[Position]:
    return [each for each in state.root.walk() if each.phase == Phase.NESTED and each.items_total >= _LONG]
