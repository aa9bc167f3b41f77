"""Calls jobs from the services' lines as turns come free, and lists each long outage for attention."""

from functools import partial

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import listed_sources, set_entries
from relay.executor.jobs.slots import Slots
from relay.executor.outages.lines import (
    RETRYING,
    SERVICE,
    move_to_head,
    one_of_each_workflow,
    retrying_line,
    service_name,
)
from relay.executor.outages.services import Service, Services
from relay.shared import clock
from relay.shared.database import Database, Tx
from relay.shared.loops import each_of

# An outage with no job behind it is forgotten after this long, since nothing would show its end.
_FORGET_SECONDS = 60
# How often the line of a service that is down is searched for workflows that have not tried it.
_SEARCH_SECONDS = 10
# A host with one sick address is listed again after each answer from another. That is no news so soon.
_SAME_OUTAGE_SECONDS = 900
_ADVICE = "See to the service, or to the network before it. Jobs that wait for it go on by themselves."


class ServiceWatch:
    def __init__(self, database: Database, slots: Slots, services: Services) -> None:
        self._database, self._slots, self._services = database, slots, services
        # When this executor listed each outage, or first saw it listed.
        self._listed_at: dict[str, float] = {}
        self._needed_at: dict[str, float] = {}

    async def call_jobs(self) -> None:
        await each_of([line for line, each in self._services.by_line.items() if each.has_line], self._call)

    async def _call(self, line: str) -> None:
        service, room = self._services.at(line), self._services.room(line)
        if service.down and clock.monotonic() - service.searched_at >= _SEARCH_SECONDS:
            service.searched_at = clock.monotonic()
            untried = partial(one_of_each_workflow, line=line, but=list(service.tried))
            if job_ids := await self._database.read(untried):
                await self._database.write(partial(move_to_head, line=line, job_ids=job_ids))
                room += len(job_ids)
        if room:
            await self._database.write(partial(self._slots.call, line=line, room=room, first=True))

    async def review(self) -> None:
        """Once a second. Other executors fill lines and list outages too."""

        def read(tx: Tx) -> tuple[list[str], list[str], set[str]]:
            slots = self._slots
            return slots.lines(tx, SERVICE), slots.lines(tx, RETRYING), listed_sources(tx, SERVICE)

        lines, retrying, listed = map(set, await self._database.read(read))
        services, now = self._services, clock.monotonic()
        services.new_second()

        async def review(line: str) -> None:
            service = services.at(line)
            service.has_line = line in lines
            if service.has_line or service.turns or service.waiting or retrying_line(line) in retrying:
                self._needed_at[line] = now
            last = max(self._needed_at.setdefault(line, now), service.failed_at)
            if now - last < _FORGET_SECONDS:
                await self._keep_listed(line, service, line in listed)
                return
            del services.by_line[line], self._needed_at[line]
            self._listed_at.pop(line, None)
            if line in listed:
                await self._list(line, "")

        await each_of(lines | listed | services.by_line.keys(), review)

    async def _keep_listed(self, line: str, service: Service, listed: bool) -> None:
        now = clock.monotonic()
        if listed:
            service.seen_listed_at = now
            if service.well_at > self._listed_at.setdefault(line, now):
                await self._list(line, "")
                del self._listed_at[line]
        elif self._listed_at.pop(line, None) is not None:
            # Another executor has had an answer.
            service.answered()
        elif problem := service.problem():
            await self._list(line, problem, is_news=now - service.seen_listed_at > _SAME_OUTAGE_SECONDS)
            self._listed_at[line] = now

    async def _list(self, line: str, problem: str, is_news: bool = False) -> None:
        message = f"The service {service_name(line)} {problem}"
        entry = attention_pb2.AttentionEntry(id="service", kind="service", message=message, advice=_ADVICE)
        entries = [entry] if problem else []
        await self._database.write(lambda tx: set_entries(tx, line, entries, announce=is_news))
