from collections.abc import Sequence
from typing import Any

import grpc

from relay.api.v1 import catdv_pb2_grpc
from relay.api.v1.actions_pb2 import JobNote
from relay.api.v1.attention_pb2 import AttentionEntry
from relay.connectors.catdv.search import CATALOGS
from relay.connectors.catdv.seat_store import Seat, State
from relay.connectors.catdv.seats import Seats
from relay.connectors.catdv.service import ENTRY_PREFIX, CatdvServicer
from relay.connectors.catdv.session import errand
from relay.connectors.credentials.store import Credential
from relay.connectors.subject import Core, Subject
from relay.shared import clock, rpc


class Catdv(Subject):
    kinds = ("catdv",)

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.seats = Seats(core)
        self._database = core.host.database
        self._store = self.seats.store

    def register(self, server: grpc.aio.Server) -> list[str]:
        catdv_pb2_grpc.add_CatdvServiceServicer_to_server(CatdvServicer(self.core, self.seats), server)
        return ["relay.api.v1.CatdvService"]

    async def start(self) -> None:
        self.core.host.loops.keep("catdv seats", self.seats.sweep)

    async def stop(self) -> None:
        await self.seats.stop()

    async def verify(self, credential: Credential[Any]) -> str:
        async with errand(self.core, self.seats, credential, resends=0) as session:
            catalogs = await session.read(CATALOGS)
        count = len(catalogs) if isinstance(catalogs, list) else 0
        return f"Relay signed in to CatDV, and can see {count} catalog{'' if count == 1 else 's'}."

    async def note(self, note: JobNote) -> None:
        if not (note.ended or note.resting):
            return
        if await self._database.read(lambda tx: self._store.concerns_job(tx, note.job_id)):
            await self.seats.give_back(note.job_id, note.claim)
            if note.ended:
                await self._database.write(lambda tx: self._store.lift_bars(tx, [note.job_id], note.claim))

    async def concerns(self) -> list[AttentionEntry]:
        return [_entry(seat) for seat in await self._database.read(self._store.all) if seat.stuck_since]

    async def forget(self, job_ids: Sequence[str]) -> None:
        await self._database.write(lambda tx: self._store.lift_bars(tx, job_ids))


def _entry(seat: Seat) -> AttentionEntry:
    if seat.state == State.LOST:
        message = f"A sign-in of credential '{seat.credential}' may hold a CatDV seat that Relay cannot free."
        then = f"It counts against the credential's seats until {clock.iso(seat.next_try_at)}."
    else:
        message = f"CatDV would not sign out a seat of credential '{seat.credential}'."
        then = "Relay keeps trying, and counts the seat until that works or the session must have expired."
    return AttentionEntry(
        id=ENTRY_PREFIX + seat.id,
        kind="seat",
        message=message,
        advice=f"{then} To get it back sooner, end the session in CatDV, then forget the seat here.",
        job_id=seat.job_id or "",
        since=rpc.stamp(seat.stuck_since),
    )
