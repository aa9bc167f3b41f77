"""CatdvService: CatDV outside of jobs."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from sqlalchemy import select

from relay.api.v1 import catdv_pb2 as pb
from relay.api.v1 import catdv_pb2_grpc
from relay.connectors.catdv import search
from relay.connectors.catdv.clips import publish_all
from relay.connectors.catdv.fields import fetch_fields
from relay.connectors.catdv.seat_store import POLLS, Seat, State
from relay.connectors.catdv.seats import Seats
from relay.connectors.catdv.session import errand
from relay.connectors.catdv.sign_in import SHORT_SECONDS
from relay.connectors.catdv.tables import field_lists
from relay.connectors.subject import Core
from relay.shared import clock, heavy, jsontext, rpc
from relay.shared.credential_kinds import CatdvValues
from relay.shared.database import upsert
from relay.shared.errors import Invalid, NotFound, NotNow, StepFailed
from relay.shared.steps.perform import describe_invalid
from relay.shared.steps.types.catdv import MOST_CLIPS, CatdvQuery

ENTRY_PREFIX = "seat:"
_RESENDS = 2


class CatdvServicer(catdv_pb2_grpc.CatdvServiceServicer):
    def __init__(self, core: Core, seats: Seats) -> None:
        self._core = core
        self._database = core.host.database
        self._seats = seats

    async def ListCatdvFields(
        self, request: pb.ListCatdvFieldsRequest, context: rpc.Context
    ) -> pb.ListCatdvFieldsResponse:
        with _as_refusal():
            credential = await self._core.credentials.get(request.credential, CatdvValues)
            key = {"credential": credential.id, "revision": credential.revision}
            kept = await self._database.read(
                lambda tx: tx.execute(select(field_lists).filter_by(**key)).first()
            )
            if kept and not request.refresh:
                fields, fetched_at = jsontext.loads(kept.fields_json), kept.fetched_at
            else:
                async with errand(self._core, self._seats, credential, resends=_RESENDS) as session:
                    fields, fetched_at = await fetch_fields(session), clock.now()
                row = key | {"fields_json": jsontext.dumps(fields), "fetched_at": fetched_at}
                await self._database.write(lambda tx: upsert(tx, field_lists, row))
        return pb.ListCatdvFieldsResponse(fields=fields, fetched_at=rpc.stamp(fetched_at))

    async def ListSeats(self, request: pb.ListSeatsRequest, context: rpc.Context) -> pb.ListSeatsResponse:
        await self._core.credentials.refresh()
        uses = {
            credential_id: pb.SeatUse(credential=credential_id, cap=entry.values.seats)
            for credential_id, entry in self._core.credentials.entries.items()
            if isinstance(entry.values, CatdvValues)
        }
        for seat in await self._database.read(self._seats.store.all):
            use = uses.setdefault(seat.credential, pb.SeatUse(credential=seat.credential))
            use.seats.add(id=seat.id, job_id=seat.job_id, state=_in_words(seat), since=rpc.stamp(seat.since))
        return pb.ListSeatsResponse(credentials=uses.values())

    async def ReleaseSeat(
        self, request: pb.ReleaseSeatRequest, context: rpc.Context
    ) -> pb.ReleaseSeatResponse:
        store, seat_id = self._seats.store, request.id.removeprefix(ENTRY_PREFIX)
        if (seat := await self._seat(seat_id)) is None:
            raise NotFound("Relay holds no such seat. It may have been signed out meanwhile.")
        if seat.holder is not None:
            raise NotNow("That seat is in use. Cancel its job to have it given back.")
        if request.forget:
            await self._database.write(lambda tx: store.forget(tx, seat_id))
            return pb.ReleaseSeatResponse()
        if seat.state == State.LOST:
            raise NotNow("Relay has no cookie for that seat. End its session in CatDV, then forget it here.")
        await self._database.write(lambda tx: store.hasten(tx, seat_id))
        await self._seats.sign_out([seat_id], patience=2 * SHORT_SECONDS)
        if await self._seat(seat_id):
            raise NotNow("CatDV has still not signed that seat out. Relay keeps trying.")
        return pb.ReleaseSeatResponse()

    async def PollClips(self, request: pb.PollClipsRequest, context: rpc.Context) -> pb.PollClipsResponse:
        try:
            wanted = CatdvQuery.model_validate(
                jsontext.parse(request.search_json, "The search"), extra="ignore"
            )
        except ValidationError as error:
            raise Invalid(describe_invalid(error)) from None
        with _as_refusal():
            credential = await self._core.credentials.get(request.credential, CatdvValues)
            async with errand(
                self._core, self._seats, credential, resends=_RESENDS, barred_as=POLLS
            ) as session:
                clips, more = await search.find(session, wanted, MOST_CLIPS)
        if more:
            raise NotNow(f"The search finds more than {MOST_CLIPS:,} clips. Narrow it.")
        texts = await heavy.run(lambda: list(map(jsontext.dumps, publish_all(clips))))
        values = zip((clip["ID"] for clip in clips), texts, strict=True)
        return pb.PollClipsResponse(clips=[pb.PolledClip(id=id_, values_json=text) for id_, text in values])

    async def _seat(self, seat_id: str) -> Seat | None:
        seats = await self._database.read(self._seats.store.all)
        return next((seat for seat in seats if seat.id == seat_id), None)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except StepFailed as failure:
        raise NotNow(jsontext.printable(failure.message)) from None


def _in_words(seat: Seat) -> str:
    if seat.state == State.LOST:
        return "waiting for CatDV's timeout"
    if seat.holder is None:
        return "would not sign out" if seat.stuck_since else "signing out"
    return "signed in" if seat.state == State.SIGNED_IN else "signing in"
