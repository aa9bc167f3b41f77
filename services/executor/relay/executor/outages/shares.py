"""Calls the jobs that wait for a storage or a share, once it is back."""

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import compress

from relay.executor.jobs.slots import Slots
from relay.executor.node.settings_store import Configuration
from relay.executor.storages.state import state_of
from relay.shared.database import Database
from relay.shared.files.access import MOUNT_LINE, ShareHangs, answers, touch
from relay.shared.files.storages import STORAGE_LINE, line_for, server_error
from relay.shared.loops import each_of


class Shares:
    def __init__(self, database: Database, slots: Slots, configuration: Configuration) -> None:
        # Set when a called job has got through, so that the next may follow.
        self.moving = asyncio.Event()
        self._database, self._slots, self._configuration = database, slots, configuration
        # They look well from here, but not from where their jobs ran: connectors, or another executor.
        self._doubted: set[str] = set()

    def note(self, sent_back: Iterable[str], let_through: Iterable[str]) -> None:
        self._doubted.update(line for line in sent_back if line.startswith((STORAGE_LINE, MOUNT_LINE)))
        if lines := [line for line in let_through if line.startswith((STORAGE_LINE, MOUNT_LINE))]:
            self._doubted.difference_update(lines)
            self.moving.set()

    async def call_jobs(self) -> None:
        """A few at a time and behind other jobs, so that a long line does not hold the node up."""
        slots = self._slots
        lines = await self._database.read(
            lambda tx: slots.lines(tx, STORAGE_LINE) + slots.lines(tx, MOUNT_LINE)
        )
        self._doubted.intersection_update(lines)
        await each_of(compress(lines, await asyncio.gather(*map(self._is_well, lines))), self._call)

    async def _call(self, line: str) -> None:
        room = 1 if line in self._doubted else self._configuration.settings.job_cap
        await self._database.write(partial(self._slots.call, line=line, room=room, first=False))

    async def _is_well(self, line: str) -> bool:
        if line.startswith(MOUNT_LINE):
            return not await share_problem(line.removeprefix(MOUNT_LINE))
        storages = [each for each in self._configuration.settings.storages if line_for(each) == line]
        # One that is no longer declared holds nobody back.
        return not storages or (await state_of(storages[0])).present


async def share_problem(point: str) -> str:
    """Blank if the share mounted there answers, or if none is."""
    try:
        if await answers(point):
            error = await touch([point], lambda: server_error(point))
            return f"cannot be read ({error})" if error else ""
    except ShareHangs:
        pass
    return "does not answer"
