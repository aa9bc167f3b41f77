"""Calls the jobs that wait for a storage or a share, once it is back."""

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import compress

from relay.executor.jobs.slots import Slots
from relay.executor.node.settings_store import Configuration
from relay.executor.storages.state import state_of
from relay.shared.database import Database
from relay.shared.files.access import MOUNT_LINE, ShareHangs, answers, touch, was_mounted
from relay.shared.files.storages import STORAGE_LINE, is_mounted, lies_in, line_for, server_error
from relay.shared.loops import each_of
from relay.shared.node_settings import NodeSettings

UNMOUNTED = "is gone: nothing is mounted there"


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

    async def require_mounted(self, line: str) -> None:
        """For a step that last waited in this line. Its job may have been woken for another step's sake."""
        point = line.removeprefix(MOUNT_LINE)
        if line != point and await _is_unmounted(point, self._configuration.settings):
            raise ShareHangs(point, f"Waiting for the share at {point}, which {UNMOUNTED}.")

    async def _call(self, line: str) -> None:
        room = 1 if line in self._doubted else self._configuration.settings.job_cap
        await self._database.write(partial(self._slots.call, line=line, room=room, first=False))

    async def _is_well(self, line: str) -> bool:
        if line.startswith(MOUNT_LINE):
            return not await share_problem(line.removeprefix(MOUNT_LINE), self._configuration.settings)
        storages = [each for each in self._configuration.settings.storages if line_for(each) == line]
        # One that is no longer declared holds nobody back.
        return not storages or (await state_of(storages[0])).present


async def share_problem(point: str, node: NodeSettings) -> str:
    """Blank if the jobs that wait for the share there may go on."""
    try:
        if await answers(point):
            if await _is_unmounted(point, node):
                return UNMOUNTED
            error = await touch([point], lambda: server_error(point))
            return f"cannot be read ({error})" if error else ""
    except ShareHangs:
        pass
    return "does not answer"


async def _is_unmounted(point: str, node: NodeSettings) -> bool:
    """Mending a share often begins with that, and its waiters must not take the disk beneath for it.

    Unless a storage there counts as present, which is how an administrator says that the folder is now local.
    """
    if not was_mounted(point) or await touch([point], lambda: is_mounted(point)):
        return False
    states = await asyncio.gather(*(state_of(each) for each in node.storages if lies_in(each.path, point)))
    return not any(state.present for state in states)
