"""Limits guesses at passwords, across all replicas."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Sequence

from sqlalchemy import delete, func, insert, select

from relay.gateway.access.callers import digest
from relay.gateway.access.proxies import Source
from relay.gateway.access.tables import attempts, users
from relay.shared import clock
from relay.shared.database import Database, Tx, lock
from relay.shared.errors import Full
from relay.shared.ids import new_id

WINDOW_SECONDS = 300
MOST_FOR_A_NAME = 5
MOST_FROM_AN_ADDRESS = 50
# What is left for each name at an address that has reached its limit, but may be a proxy's.
MOST_FOR_A_NAME_IN_A_CROWD = 2
MOST_WAITING = 2000
_MOST_ROWS = 200
_MOST_IN_MEMORY = 20_000


class Attempts:
    """However many sign-ins arrive, they use one database connection, and keep the table small."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turn = asyncio.Lock()
        self._waiting = 0
        # Once the table is full, names that are nobody's are counted here. They must close like any other,
        # or the answer would tell which names exist.
        self._overflow: OrderedDict[str, list[float]] = OrderedDict()

    async def count(self, user_key: str, source: Source) -> None:
        """Called before the password is checked, so that guesses sent all at once are limited too."""
        if self._waiting >= MOST_WAITING:
            raise Full(f"{MOST_WAITING:,} sign-ins are waiting already. Try again shortly.")
        self._waiting += 1
        try:
            async with self._turn:
                await self._count(user_key, source)
        finally:
            self._waiting -= 1

    async def _count(self, user_key: str, source: Source) -> None:
        name = digest(user_key)
        unstored = [at for at in self._overflow.get(name, ()) if at > clock.now() - WINDOW_SECONDS]

        def must_be_stored(tx: Tx) -> bool:
            is_user = tx.scalar(select(users.c.key).where(users.c.key == user_key)) is not None
            _require_room(tx, name, source, () if is_user else unstored)
            recent = select(func.count()).where(attempts.c.at > clock.now() - WINDOW_SECONDS)
            return (tx.scalar(recent) or 0) < _MOST_ROWS or is_user

        if await self._database.read(must_be_stored):
            await self._database.write(lambda tx: _store(tx, name, source))
            return
        self._overflow[name] = [*unstored, clock.now()]
        if len(self._overflow) > _MOST_IN_MEMORY:
            self._overflow.popitem(last=False)


def _store(tx: Tx, name: str, source: Source) -> None:
    lock(tx, "password attempts")
    tx.execute(delete(attempts).where(attempts.c.at <= clock.now() - WINDOW_SECONDS))
    # Another replica may have counted meanwhile.
    _require_room(tx, name, source, ())
    tx.execute(insert(attempts).values(id=new_id(), name_digest=name, address=source.address, at=clock.now()))


def _require_room(tx: Tx, name: str, source: Source, unstored: Sequence[float]) -> None:
    now = clock.now()
    recent = select(attempts.c.at).where(attempts.c.at > now - WINDOW_SECONDS).order_by(attempts.c.at.desc())
    for_name = sorted([*tx.scalars(recent.where(attempts.c.name_digest == name)), *unstored], reverse=True)
    from_here = recent.where(attempts.c.address == source.address).limit(MOST_FROM_AN_ADDRESS)

    def closed_for(times: Sequence[float], most: int) -> float:
        return times[most - 1] + WINDOW_SECONDS - now if len(times) >= most else 0

    seconds = closed_for(tx.scalars(from_here).all(), MOST_FROM_AN_ADDRESS)
    if not source.is_own:
        seconds = min(seconds, closed_for(for_name, MOST_FOR_A_NAME_IN_A_CROWD))
    if seconds := max(seconds, closed_for(for_name, MOST_FOR_A_NAME)):
        minutes = math.ceil(seconds / 60)
        raise Full(f"Too many wrong passwords. Try again in {minutes} minute{'s' * (minutes > 1)}.")


def forgive_attempts(tx: Tx, user_key: str) -> None:
    lock(tx, "password attempts")
    tx.execute(delete(attempts).where(attempts.c.name_digest == digest(user_key)))
