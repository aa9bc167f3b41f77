"""Keeps all replicas together under a credential's rate limit."""

import math
from typing import NamedTuple

from sqlalchemy import Double, bindparam, cast, func, select

from relay.connectors.iconik.tables import pace
from relay.shared import clock
from relay.shared.database import Tx, is_postgres, lock, upsert

# Iconik allows 1,000 requests in 20 seconds. At the default 40 a second, this burst makes it 880.
BURST_SECONDS = 2
_PACE = select(pace).where(pace.c.credential == bindparam("id"))
_DATABASE_TIME = select(cast(func.extract("epoch", func.clock_timestamp()), Double))


class Turn(NamedTuple):
    seconds: float
    # If not, `seconds` is when to ask again.
    booked: bool


def reserve(tx: Tx, credential_id: str, per_second: float, patience: float = math.inf) -> Turn:
    """Books one request, unless it would have to wait for longer than `patience`.

    Those who are sent away get moments of their own to come back at, so that they do not all come at once.
    They hold no turns meanwhile, which would keep the steps under way waiting behind them.
    """
    lock(tx, f"iconik:{credential_id}")
    # Replicas need not agree on the time.
    now: float = tx.execute(_DATABASE_TIME).scalar_one() if is_postgres(tx) else clock.now()

    def backlog_of(key: str) -> float:
        row = tx.execute(_PACE, {"id": key}).first()
        return max(row.backlog - max(now - row.at, 0), 0) if row else 0

    key, backlog = credential_id, backlog_of(credential_id)
    turn = Turn(max(backlog - BURST_SECONDS, 0), booked=True)
    if turn.seconds > patience:
        key = f"{credential_id} (sent away)"
        backlog = max(backlog_of(key), turn.seconds)
        turn = Turn(backlog, booked=False)
    upsert(tx, pace, {"credential": key, "backlog": backlog + 1 / per_second, "at": now})
    return turn
