"""Every change to the seats table. Each function is harmless to commit twice."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, func, insert, literal, select, update

from relay.connectors.catdv.sign_in import Outcome
from relay.connectors.catdv.tables import bars, seats, servers
from relay.connectors.credentials.store import Credential
from relay.connectors.tables import replicas
from relay.shared import clock
from relay.shared.credential_kinds import CatdvValues
from relay.shared.database import Tx, insert_new, lock, upsert
from relay.shared.errors import Superseded
from relay.shared.ids import new_id
from relay.shared.presence import Presence

Seat = Row[Any]
IDLE_SECONDS = 5 * 60
# All polls of a credential share one bar, or a wrong password would soon lock the account.
POLLS = "polls"
_POLLS_BARRED_SECONDS = 30 * 60


class State(StrEnum):
    RESERVED = "reserved"
    # The cookie is stored, and the password may have been sent.
    SIGNING_IN = "signing_in"
    SIGNED_IN = "signed_in"
    # It may hold a seat still, and is signed out before its holder signs in again.
    SPENT = "spent"
    # A seat may be held under a cookie that never reached Relay.
    LOST = "lost"


@dataclass(frozen=True)
class Holder:
    """A job, or an errand: one poll, verification or field refresh."""

    id: str
    is_job: bool = False
    claim: int = 0
    first_in_line: bool = True
    # The name under which a refused sign-in is remembered, if it is.
    barred_as: str | None = None


class SeatStore:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._unattended = ~presence.alive(seats.c.worker)

    def reserve(
        self, tx: Tx, holder: Holder, credential: Credential[CatdvValues], ticket: str
    ) -> Seat | Outcome | None:
        """The holder's seat, or what bars it, or None if it must wait.

        A seat that needs signing in, and that nobody is at, comes with this ticket on it.
        """
        lock(tx, f"catdv:{credential.id}")
        now = clock.now()
        held = (seats.c.holder == holder.id) & (seats.c.credential == credential.id)
        query = select(seats, self._unattended.label("unattended")).where(held).with_for_update(of=seats)
        seat = tx.execute(query).first()
        if seat and seat.claim > holder.claim:
            raise Superseded
        changes: dict[str, Any] = {"claim": holder.claim, "used_at": now}
        mine = {"worker": self._presence.id, "ticket": ticket}
        if seat is None or (seat.unattended and seat.state != State.SIGNED_IN):
            if outcome := self._bar(tx, holder, credential):
                return outcome
            changes |= mine
        if seat:
            return tx.execute(update(seats).where(held).values(changes).returning(seats)).one()
        taken = tx.scalar(select(func.count()).where(seats.c.credential == credential.id)) or 0
        if taken >= credential.values.seats or not holder.first_in_line:
            return None
        new = {
            "id": new_id(),
            "credential": credential.id,
            "holder": holder.id,
            "job_id": holder.id if holder.is_job else None,
            "errand_of": None if holder.is_job else self._presence.id,
            "state": State.RESERVED,
            "since": now,
            "session_timeout": credential.values.session_timeout,
            "failed_sign_outs": 0,
            "next_try_at": 0,
        }
        return tx.execute(insert(seats).values(new | changes).returning(seats)).one()

    def change(self, tx: Tx, seat: Seat, **values: Any) -> Seat | None:
        """None if another task has taken the seat on since."""
        return tx.execute(update(seats).where(_same(seat)).values(values).returning(seats)).first()

    def remove(self, tx: Tx, seat: Seat) -> None:
        tx.execute(delete(seats).where(_same(seat)))

    def give_back(self, tx: Tx, holder_id: str, claim: int) -> list[str]:
        """Unless a later claim of the job has used them. Returns the seats' ids."""
        held = (seats.c.holder == holder_id) & (seats.c.claim <= claim)
        return list(tx.scalars(update(seats).where(held).values(holder=None).returning(seats.c.id)))

    def drop_reservation(self, tx: Tx, holder: Holder) -> None:
        unused = (seats.c.state == State.RESERVED) & self._unattended
        tx.execute(delete(seats).where(seats.c.holder == holder.id, seats.c.claim <= holder.claim, unused))

    def would_be_deserted(self, tx: Tx) -> bool:
        """Whether there are seats, and no replica but this one."""
        others = tx.scalars(select(replicas.c.id).where(replicas.c.id != self._presence.id)).all()
        alive = (tx.scalar(select(self._presence.alive(literal(other)))) for other in others)
        return bool(self.all(tx)) and not any(alive)

    def give_all_back(self, tx: Tx) -> list[str]:
        return list(tx.scalars(update(seats).values(holder=None, next_try_at=0).returning(seats.c.id)))

    def survey(self, tx: Tx) -> dict[str, bool]:
        """For each seat, whether it is due to be signed out."""
        return {row[0]: bool(row[1]) for row in tx.execute(select(seats.c.id, self._due()))}

    def take_on(self, tx: Tx, seat_id: str, ticket: str) -> Seat | None:
        """Takes a seat that is due, to sign it out."""
        ready = (seats.c.id == seat_id) & (self._due() | (seats.c.ticket == ticket))
        mine = {"holder": None, "worker": self._presence.id, "ticket": ticket}
        return tx.execute(update(seats).where(ready).values(mine).returning(seats)).first()

    def hasten(self, tx: Tx, seat_id: str) -> None:
        tx.execute(update(seats).where(seats.c.id == seat_id).values(next_try_at=0))

    def forget(self, tx: Tx, seat_id: str) -> None:
        tx.execute(delete(seats).where(seats.c.id == seat_id, seats.c.holder.is_(None)))

    def all(self, tx: Tx) -> list[Seat]:
        return list(tx.execute(select(seats).order_by(seats.c.id)))

    def bar(self, tx: Tx, holder: Holder, credential: Credential[Any], outcome: Outcome) -> None:
        if holder.barred_as and (holder.is_job or outcome is Outcome.REFUSED):
            key = {"who": holder.barred_as, "credential": credential.id}
            why = {"revision": credential.revision, "outcome": outcome}
            upsert(tx, bars, key | why | {"claim": holder.claim, "since": clock.now()})

    def lift_bars(self, tx: Tx, job_ids: Collection[str], up_to_claim: int = 2**31 - 1) -> None:
        tx.execute(delete(bars).where(bars.c.who.in_(job_ids), bars.c.claim <= up_to_claim))

    def lift_poll_bar(self, tx: Tx, credential_id: str) -> None:
        tx.execute(delete(bars).where(bars.c.who == POLLS, bars.c.credential == credential_id))

    def concerns_job(self, tx: Tx, job_id: str) -> bool:
        rows = select(seats.c.id).where(seats.c.holder == job_id)
        return tx.execute(rows.union_all(select(bars.c.who).where(bars.c.who == job_id))).first() is not None

    def server(self, tx: Tx, digest: str) -> Row[Any] | None:
        return tx.execute(select(servers).where(servers.c.digest == digest)).first()

    def note_server(self, tx: Tx, digest: str, keeps_id: bool | None = None) -> None:
        write = insert_new if keeps_id is None else upsert
        write(tx, servers, {"digest": digest, "keeps_id": keeps_id})

    def _bar(self, tx: Tx, holder: Holder, credential: Credential[Any]) -> Outcome | None:
        query = select(bars).where(bars.c.who == holder.barred_as, bars.c.credential == credential.id)
        bar = tx.execute(query).first()
        if bar is None or (bar.who == POLLS and clock.now() > bar.since + _POLLS_BARRED_SECONDS):
            return None
        corrected = bar.outcome == Outcome.REFUSED and bar.revision != credential.revision
        return None if corrected else Outcome(bar.outcome)

    def _due(self) -> ColumnElement[bool]:
        now = clock.now()
        given_back = seats.c.holder.is_(None) & (seats.c.next_try_at <= now)
        idle = seats.c.used_at <= now - IDLE_SECONDS
        orphaned = seats.c.errand_of.is_not(None) & ~self._presence.alive(seats.c.errand_of)
        return self._unattended & (given_back | (seats.c.holder.is_not(None) & (idle | orphaned)))


def _same(seat: Seat) -> ColumnElement[bool]:
    same: ColumnElement[bool] = (seats.c.id == seat.id) & (seats.c.ticket == seat.ticket)
    return same
