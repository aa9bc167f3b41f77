"""Keeps all replicas together under a credential's rate limit."""

from sqlalchemy import Double, bindparam, cast, func, select

from relay.connectors.iconik.tables import pace
from relay.shared import clock
from relay.shared.database import Database, Tx, is_postgres, lock, upsert

# Iconik allows 1,000 requests in 20 seconds. At the default 40 a second, this burst makes it 880.
BURST_SECONDS = 2
_PACE = select(pace).where(pace.c.credential == bindparam("id"))
_DATABASE_TIME = select(cast(func.extract("epoch", func.clock_timestamp()), Double))


async def wait_for_turn(database: Database, credential_id: str, per_second: float) -> None:
    await clock.sleep(await database.write(lambda tx: reserve(tx, credential_id, per_second)))


def reserve(tx: Tx, credential_id: str, per_second: float) -> float:
    """Books one request, and returns the seconds until it may leave."""
    lock(tx, f"iconik:{credential_id}")
    # Replicas need not agree on the time.
    now: float = tx.execute(_DATABASE_TIME).scalar_one() if is_postgres(tx) else clock.now()
    row = tx.execute(_PACE, {"id": credential_id}).first()
    backlog: float = max(row.backlog - max(now - row.at, 0), 0) if row else 0
    upsert(tx, pace, {"credential": credential_id, "backlog": backlog + 1 / per_second, "at": now})
    return max(backlog - BURST_SECONDS, 0)
