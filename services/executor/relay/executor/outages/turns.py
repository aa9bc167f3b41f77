"""One running job's turns at services, and its places in the lines for what is sick."""

from collections.abc import Callable, Collection
from functools import partial

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import Json, Phase, Position
from relay.executor.jobs.claims import Owned
from relay.executor.outages.lines import KINDS, SERVICE, retrying_line, service_line, service_name, stand_in
from relay.executor.outages.services import Services
from relay.executor.outages.shares import Shares
from relay.shared import clock
from relay.shared.database import Tx
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind
from relay.shared.steps.result import Failed, Waiting


class Turns:
    """The job's rows in those lines follow from its state, so no path through the interpreter leaves one."""

    def __init__(self, services: Services, shares: Shares, row: Owned, job: Job) -> None:
        self._services, self._shares, self._row, self._job = services, shares, row, job
        self._stored = set(self._lines_waited_in())
        # It has stood in these, and need not queue again for its next step.
        self._called = set(self._stored)
        # Nor after a pool or a seat. It would give that up to queue, and go round the two lines for ever.
        for position in job.state.root.walk():
            if position.wait and position.wait["reason"] in ("pool", "seat") and job.under_way(position):
                self._called.add(self.service_of(position))
        self._turned_away: set[str] = set()
        self._taken: set[str] = set()

    def service_of(self, position: Position) -> str:
        job = self._job
        settings = job.entry_at(position).settings or {}
        return service_line(job.step_at(position).type, settings, job.plans[""].workflow.connections)

    async def take_turn(self, line: str) -> bool:
        self._taken.add(line)
        called = line in self._called
        if taken := await self._services.take_turn(line, self._row.id, self._row.workflow, called=called):
            self._called.add(line)
        return taken

    def without_turn(self, line: str, waited: Json | None, timeout: float | None) -> Waiting | Failed:
        """A step's timeout ends its wait for a service that is down, but not for one that is only busy."""
        name, now, until = service_name(line), clock.now(), None
        if timeout:
            until = (waited["since"] if waited and waited.get("line") == line else now) + timeout
            if until <= now and (service := self._services.at(line)).down:
                late = f"The step did not finish within {describe_duration(timeout)}."
                return Failed(ErrorKind.TIMEOUT, f"{late} The service {name} is down. {service.fault}")
        message = f"Waiting for a turn at the service {name}."
        return Waiting("service", message, until if until and until > now else None, line)

    def keep_turns(self, lines: Collection[str]) -> None:
        """Ends the job's other turns."""
        for line in self._taken.difference(lines):
            self._taken.remove(line)
            self._services.end_turn(line, self._row.id)

    def turned_away(self, line: str) -> None:
        self._turned_away.add(line)

    def changes(self) -> list[Callable[[Tx], object]]:
        """What the next commit must write."""
        waited_in = self._lines_waited_in()
        before, self._stored = self._stored, set(waited_in)
        self._called |= self._stored
        again, self._turned_away = self._turned_away & before & self._stored, set()
        joins, leaves = self._stored - before | again, before - self._stored
        if not joins and not leaves:
            return []
        self._shares.note(sent_back=again, let_through=leaves)
        places = {line: waited_in[line] for line in sorted(joins)}
        return [partial(stand_in, job_id=self._row.id, joins=places, leaves=leaves)]

    def _lines_waited_in(self) -> dict[str, float]:
        """Each with the moment that gives the job its place in it."""
        lines: dict[str, float] = {}
        for position in () if self._job.state.ended else self._job.state.root.walk():
            if not (wait := position.wait) or position.phase == Phase.FAILED:
                continue
            # The oldest job goes first, so one that has begun does not queue anew for each of its steps.
            since = self._row.created_at
            if (line := wait.get("line", "")).startswith(KINDS):
                # But a step that is run again and again would keep younger jobs from a service for ever.
                if position.round and line.startswith(SERVICE):
                    since = wait["since"]
                lines[line] = min(since, lines.get(line, since))
            elif wait["reason"] in ("retry", "backoff") and (line := self.service_of(position)):
                lines[retrying_line(line)] = since
        return lines
