"""Whether a process is fit to work, for health checks and metrics."""

import asyncio
import shutil
from contextlib import suppress

from sqlalchemy import select

from relay.shared.database import Database
from relay.shared.errors import Unavailable

_DATABASE_SECONDS = 3
_LEAST_FREE_BYTES = 1 << 20


class Health:
    def __init__(self, database: Database) -> None:
        # False while the process starts, and again once it drains.
        self.serving = False
        self.broken = asyncio.Event()
        self.dead_loops: dict[str, str] = {}
        self._database = database
        self._asking: asyncio.Task[bool] | None = None

    def note_death(self, service: str, loop: str) -> None:
        self.dead_loops.setdefault(service, loop)
        self.broken.set()

    def why_broken(self) -> str:
        """What only a restart cures. Empty when there is nothing."""
        return " ".join(
            f"The {name} service's loop '{loop}' has died." for name, loop in self.dead_loops.items()
        )

    async def why_not_ready(self) -> str:
        if self.dead_loops:
            return self.why_broken()
        if not self.serving:
            return "Relay is starting or stopping."
        if not await self.database_answers():
            return "Relay cannot use its database."
        return "The disk of Relay's database is full." if await asyncio.to_thread(self._disk_is_full) else ""

    async def database_answers(self) -> bool:
        # Health checks need no token, so however many arrive, they share one query.
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(self._asking), _DATABASE_SECONDS)
        return False

    def _disk_is_full(self) -> bool:
        """SQLite still answers reads then."""
        if self._database.shared:
            return False
        try:
            return shutil.disk_usage(str(self._database.engine.url.database)).free < _LEAST_FREE_BYTES
        except OSError:
            return False

    async def _ask(self) -> bool:
        try:
            await self._database.read(lambda tx: tx.scalar(select(1)))
        except Unavailable:
            return False
        return True
