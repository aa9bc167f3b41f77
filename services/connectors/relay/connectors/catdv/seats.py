"""Grants seats under each credential's cap, and sees to it that every one is signed out."""

import asyncio
import secrets
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

import structlog
from prometheus_client import Counter

from relay.connectors.catdv import sign_in
from relay.connectors.catdv.desk import Desk, TakenOver
from relay.connectors.catdv.seat_store import Holder, Seat, SeatStore, State
from relay.connectors.catdv.sign_in import Outcome
from relay.connectors.credentials.store import Credential
from relay.connectors.failures import SendFailed
from relay.connectors.subject import Core
from relay.shared import clock
from relay.shared.credential_kinds import CatdvValues
from relay.shared.database import Tx
from relay.shared.errors import Superseded, Unavailable

T = TypeVar("T")
log = structlog.get_logger()
SIGN_INS = Counter("relay_catdv_sign_ins", "Tries at signing in to CatDV.", ["credential", "result"])

_ASK_AGAIN_SECONDS = 0.05
_SWEEP_SECONDS = 0.5
_RESTING_SWEEP_SECONDS = 15
# Long enough for a healthy sign-out, so that the next in line finds the seat free at its first asking.
_SIGN_OUT_PATIENCE_SECONDS = 2
_STOP_SECONDS = 5


class Seats:
    def __init__(self, core: Core) -> None:
        self.store = SeatStore(core.presence)
        self._core = core
        self._database = core.host.database
        self._tasks: set[asyncio.Task[Any]] = set()
        self._signing_out: dict[str, asyncio.Task[None]] = {}
        self._sweep_now = asyncio.Event()
        self._resting = False

    async def take(self, holder: Holder, credential: Credential[CatdvValues]) -> Seat | None:
        """The holder's seat, signed in, or None if it must wait for one. A failed try raises SendFailed."""
        abandoned = asyncio.Event()
        try:
            # A sign-in that was broken off could strand a seat, so it outlives a cancelled caller.
            return await asyncio.shield(self._spawn(self._take(holder, credential, abandoned)))
        except asyncio.CancelledError:
            abandoned.set()
            raise

    async def give_back(self, holder_id: str, claim: int = 0) -> None:
        await asyncio.shield(self._spawn(self._give_back(holder_id, claim)))

    async def sign_out(self, seat_ids: Iterable[str], patience: float = _SIGN_OUT_PATIENCE_SECONDS) -> None:
        """Those that are due. What takes longer than `patience` goes on in the background."""
        if tasks := [self._start_sign_out(seat_id) for seat_id in seat_ids]:
            await asyncio.wait(tasks, timeout=patience)

    async def sweep(self) -> None:
        """Runs for ever. It finds the seats that are idle, orphaned, or due for another try."""
        while True:
            self._resting = False
            try:
                survey = await self._database.read(self.store.survey)
            except Unavailable:
                survey = None
            for seat_id in (seat_id for seat_id, due in (survey or {}).items() if due):
                self._start_sign_out(seat_id)
            self._resting = survey == {} and not self._tasks
            await clock.wait(self._sweep_now, _RESTING_SWEEP_SECONDS if self._resting else _SWEEP_SECONDS)

    async def stop(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_STOP_SECONDS)
        try:
            # With no replica left to look after them, seats could stay taken for as long as Relay is down.
            if await self._database.read(self.store.would_be_deserted):
                await self.sign_out(await self._database.write(self.store.give_all_back), _STOP_SECONDS)
        except Unavailable:
            log.warning("CatDV seats are left for the next start to sign out")
        # The second cancel ends a task that is waiting for a lost database.
        for _ in range(2):
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=1)

    async def _take(
        self, holder: Holder, credential: Credential[CatdvValues], abandoned: asyncio.Event
    ) -> Seat | None:
        while not abandoned.is_set():
            ticket = secrets.token_hex(6)
            seat = await self._reserve(holder, credential, ticket)
            if isinstance(seat, Outcome):
                raise sign_in.failure(seat, credential.id)
            if seat is None or seat.state == State.SIGNED_IN:
                return seat
            if seat.ticket != ticket:
                # Another branch of the job is signing in.
                await asyncio.sleep(_ASK_AGAIN_SECONDS)
            elif abandoned.is_set():
                await Desk(self._core, self.store, seat).sign_out()
            elif signed_in := await self._sign_in(seat, holder, credential):
                return signed_in
        return None

    async def _reserve(
        self, holder: Holder, credential: Credential[CatdvValues], ticket: str
    ) -> Seat | Outcome | None:
        if self._resting:
            self._sweep_now.set()

        def reserve(tx: Tx) -> Seat | Outcome | None:
            if holder.is_job:
                # Once a job has ended elsewhere, no note would follow to sign this seat out.
                self._core.ledger.fence(tx, holder.id, holder.claim)
            return self.store.reserve(tx, holder, credential, ticket)

        return await self._database.write_patiently(reserve)

    async def _sign_in(self, seat: Seat, holder: Holder, credential: Credential[CatdvValues]) -> Seat | None:
        try:
            seat = await Desk(self._core, self.store, seat).sign_in(holder, credential)
        except TakenOver:
            return None
        except SendFailed as failure:
            SIGN_INS.labels(credential.id, failure.details["catdv"]["outcome"]).inc()
            raise
        SIGN_INS.labels(credential.id, "signed_in").inc()
        return seat if seat.holder else None

    async def _give_back(self, holder_id: str, claim: int) -> None:
        given = await self._database.write_patiently(lambda tx: self.store.give_back(tx, holder_id, claim))
        await self.sign_out(given)

    def _start_sign_out(self, seat_id: str) -> asyncio.Task[None]:
        if seat_id not in self._signing_out:
            self._signing_out[seat_id] = self._spawn(self._sign_out(seat_id))
        return self._signing_out[seat_id]

    async def _sign_out(self, seat_id: str) -> None:
        ticket = secrets.token_hex(6)
        try:
            if seat := await self._database.write_patiently(
                lambda tx: self.store.take_on(tx, seat_id, ticket)
            ):
                await Desk(self._core, self.store, seat).sign_out()
        finally:
            del self._signing_out[seat_id]

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, SendFailed | Superseded | Unavailable):
            log.error("Work on a CatDV seat failed unexpectedly", exc_info=error)
