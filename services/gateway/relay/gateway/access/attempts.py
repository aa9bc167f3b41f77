"""Limits guesses at passwords, across all replicas."""

import math

from sqlalchemy import delete, insert, select

from relay.gateway.access.callers import digest
from relay.gateway.access.tables import attempts
from relay.shared import clock
from relay.shared.database import Tx, lock
from relay.shared.errors import Full
from relay.shared.ids import new_id

WINDOW_SECONDS = 300
MOST_FOR_A_NAME = 5
MOST_FROM_AN_ADDRESS = 50


def count_attempt(tx: Tx, user_key: str, address: str) -> None:
    """Called before the password is checked, so that guesses sent all at once are limited too."""
    now, name_digest = clock.now(), digest(user_key)
    lock(tx, "password attempts")
    tx.execute(delete(attempts).where(attempts.c.at <= now - WINDOW_SECONDS))
    for alike, most in (
        (attempts.c.name_digest == name_digest, MOST_FOR_A_NAME),
        (attempts.c.address == address, MOST_FROM_AN_ADDRESS),
    ):
        times = tx.execute(select(attempts.c.at).where(alike).order_by(attempts.c.at)).scalars().all()
        if len(times) >= most:
            minutes = math.ceil((times[-most] + WINDOW_SECONDS - now) / 60)
            raise Full(f"Too many wrong passwords. Try again in {minutes} minute{'s' * (minutes > 1)}.")
    tx.execute(insert(attempts).values(id=new_id(), name_digest=name_digest, address=address, at=now))


def forgive_attempts(tx: Tx, user_key: str) -> None:
    lock(tx, "password attempts")
    tx.execute(delete(attempts).where(attempts.c.name_digest == digest(user_key)))
