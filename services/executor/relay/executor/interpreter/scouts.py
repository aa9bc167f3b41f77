"""Chooses which of a job's waiting steps try again, so that a wide loop's items do not all try at a signal.

Of the items that wait in one line at one step, one is the scout and tries for all. The others follow once it
has left that line.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import CHILD_LINE, Chore, Json, Phase, Position


class _Party(NamedTuple):
    line: str
    block: str
    slug: str


class _Scout(NamedTuple):
    position: Position
    visit: int | None

    def has_left(self, line: str) -> bool:
        """On its way to the line it may wait for the step's pool."""
        wait = self.position.wait
        if not wait or self.position.visit != self.visit:
            return True
        return bool(wait.get("line") != line and wait["reason"] != "pool")


class Scouts:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._out: dict[_Party, _Scout] = {}

    def to_wake(
        self, waiting: list[tuple[Position, Json]], signalled: bool, still_waiting: Container[int | None]
    ) -> Iterator[tuple[Position, Json]]:
        """Those of the positions that are still in these waits, and should try now."""
        state = self._job.state
        through = {party for party, scout in self._out.items() if scout.has_left(party.line)}
        for party in through:
            del self._out[party]
        # Such an item will try anyway. Each place that a pool hands on is a signal, so one more scout for
        # each would never end.
        in_pool = {(each.block, each.at): each for each, wait in waiting if wait["reason"] == "pool"}
        sent: set[_Party] = set()
        for position, wait in waiting:
            if position.wait is not wait or position.phase != Phase.WAITING or state.ended:
                continue
            line, wake = wait.get("line", ""), signalled and position.visit not in still_waiting
            party = _Party(line, position.block, position.at)
            if party in through or (position.chore == Chore.CHECK_SOURCE and state.source_checked):
                wake = True
            elif not line or line.startswith(CHILD_LINE):
                # No signal brings a time nearer.
                wake &= wait["until"] is None or wait["reason"] == "approval"
            elif wake := wake and party not in sent:
                scout = in_pool.get((party.block, party.slug))
                scout = scout if scout and scout.wait else position
                sent.add(party)
                self._out[party], wake = _Scout(scout, scout.visit), scout is position
            if wake:
                yield position, wait
