"""One step's or errand's dealings with CatDV: its seat, its recovery and its writes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from relay.connectors.catdv import calls, sign_in
from relay.connectors.catdv.calls import Call
from relay.connectors.catdv.client import Account, Client
from relay.connectors.catdv.desk import seal, unseal
from relay.connectors.catdv.seat_store import Holder, Seat, State
from relay.connectors.catdv.seats import Seats
from relay.connectors.catdv.sign_in import Outcome
from relay.connectors.credentials.store import Credential, CredentialMissing, CredentialWrongKind
from relay.connectors.failures import NotApplied, Refused
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.subject import Core
from relay.shared import clock
from relay.shared.credential_kinds import CatdvValues
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.ids import new_id
from relay.shared.ledger import SendKey

ERRAND_PATIENCE_SECONDS = 20
_ERRAND_WINDOW_SECONDS = 5
_ASK_AGAIN_SECONDS = 0.1
_NOTE_USE_SECONDS = 10
_CATDV_KINDS = {ErrorKind.RATE_LIMITED: ErrorKind.UNAVAILABLE}


class Session:
    def __init__(
        self,
        core: Core,
        seats: Seats,
        holder: Holder,
        credential: Credential[CatdvValues],
        recovery: Recovery,
    ) -> None:
        self.account = Account.of(credential.values)
        self.recovery = recovery
        self._core = core
        self._seats = seats
        self._holder = holder
        self._credential = credential
        self._signed_in: tuple[Seat, Client] | None = None
        # The requests that have had their one fresh sign-in.
        self._renewed_for: set[str] = set()
        self._renewed_for.update(recovery.keep("renewed", lambda: sorted(self._renewed_for)) or ())

    async def read(self, call: Call) -> Any:
        async def attempt() -> Any:
            await self.sit_down()
            return await self.send(call)

        return await self.recovery.read(call.what, attempt)

    async def sit_down(self) -> None:
        """Makes one try at being signed in, unless it is."""
        while self._signed_in is None:
            seat = await self._seats.take(self._holder, self._credential) or await self._queue()
            client = unseal(self._core, seat)
            if client.account == self.account:
                self._signed_in = (seat, client)
            else:
                await self._record(seat, state=State.SPENT)

    async def send(self, call: Call) -> Any:
        """Sends once, and returns the envelope's data."""
        if self._signed_in is None:
            raise NotApplied(ErrorKind.SESSION, "Relay has to sign in to CatDV first.")
        seat, client = self._signed_in
        cookies = dict(client.cookies)
        reply = await calls.send(client, call)
        if reply.word == "BUSY":
            raise sign_in.failure(Outcome.NO_SEAT, self._credential.id)
        if reply.word == "AUTH":
            raise await self._turned_away(call, seat)
        if client.cookies != cookies or clock.now() > seat.used_at + _NOTE_USE_SECONDS:
            noted = await self._record(seat, sealed=seal(self._core, client), used_at=clock.now())
            self._signed_in = (noted or seat, client)
        return reply.data

    async def _turned_away(self, call: Call, seat: Seat) -> NotApplied | Refused:
        # AUTH after a fresh sign-in is how some servers say "no permission".
        if call.what in self._renewed_for:
            return call.forbidden()
        self._renewed_for.add(call.what)
        self._signed_in = None
        await self._record(seat, state=State.SPENT)
        details = {"catdv": {"outcome": Outcome.TEMPORARY.value}}
        return NotApplied(ErrorKind.SESSION, "The CatDV session had expired.", details)

    async def _queue(self) -> Seat:
        credential = self._credential
        cap = f"credential '{credential.id}' allows Relay {credential.values.seats}"
        if self._holder.is_job:
            raise StepWaits("seat", f"Waiting for a CatDV seat: {cap}.", line=f"seat:{credential.id}")
        deadline = clock.monotonic() + ERRAND_PATIENCE_SECONDS
        with self.recovery.off_the_clock():
            while clock.monotonic() < deadline:
                await asyncio.sleep(_ASK_AGAIN_SECONDS)
                if seat := await self._seats.take(self._holder, credential):
                    return seat
        raise Refused(ErrorKind.SESSION, f"No CatDV seat came free: {cap}, and all are in use.")

    async def _record(self, seat: Seat, **values: Any) -> Seat | None:
        store = self._seats.store
        return await self._core.host.database.write_patiently(lambda tx: store.change(tx, seat, **values))


class JobSession(Session):
    def __init__(self, step: RemoteStep, seats: Seats, credential: Credential[CatdvValues], window: float):
        holder = Holder(step.job_id, True, step.claim, step.context.first_in_line, barred_as=step.job_id)
        super().__init__(step.core, seats, holder, credential, Recovery(step, window))
        self._step = step

    async def sit_down(self) -> None:
        if self._signed_in is None:
            await super().sit_down()
            # The executor then lets the next in line ask for a seat.
            self._step.report({"kind": "seated"})

    async def write(
        self,
        name: str,
        what: str,
        attempt: Callable[[], Awaitable[Any]],
        *,
        check: str,
        prepare: Callable[[], Awaitable[None]] | None = None,
        needs: Sequence[str] = (),
        if_confirmed: Callable[[dict[str, str]], Any] = dict,
    ) -> Any:
        """At most once. `prepare` makes the reads that decide it, afresh before each try."""
        prepared = False

        async def before() -> None:
            nonlocal prepared
            prepared = False
            # What an earlier run sent needs no seat, and a failed sign-in must not hide how it ended.
            key = SendKey(self._step.job_id, self._step.visit, name)
            if await self._step.ledger.is_settled(key) and await self._step.recall(name) is None:
                await self.sit_down()
                if prepare:
                    await prepare()
                prepared = True

        async def prepared_attempt() -> Any:
            # An earlier run's try was still under way, and has since been turned away.
            if not prepared:
                raise NotApplied(ErrorKind.SESSION, "CatDV turned an earlier try away.")
            return await attempt()

        try:
            return await self.recovery.write(
                name,
                what,
                prepared_attempt,
                check=check,
                needs=needs,
                if_confirmed=if_confirmed,
                before=before,
                details=_details(ErrorKind.OUTCOME_UNKNOWN),
            )
        except StepFailed as failure:
            if failure.kind is not ErrorKind.OUTCOME_UNKNOWN:
                raise
            raise StepFailed(failure.kind, f"{failure.message} {check}", failure.details) from failure

    async def close(self) -> None:
        """A step that never got in leaves its place to the next job, whatever route it takes."""
        if self._signed_in is None:
            store = self._seats.store
            await self._core.host.database.write(lambda tx: store.drop_reservation(tx, self._holder))


@asynccontextmanager
async def job_session(step: RemoteStep, seats: Seats, window: float) -> AsyncIterator[JobSession]:
    try:
        session = JobSession(step, seats, await _connection(step), window)
        try:
            yield session
        except (StepFailed, asyncio.CancelledError):
            await session.close()
            raise
    except StepFailed as failure:
        failure.details = _details(failure.kind, failure.details.get("catdv", {}).get("outcome", ""))
        raise


@asynccontextmanager
async def errand(
    core: Core,
    seats: Seats,
    credential: Credential[CatdvValues],
    *,
    resends: int,
    barred_as: str | None = None,
) -> AsyncIterator[Session]:
    """A sign-in of its own, for work outside any job."""
    holder = Holder(f"errand:{new_id()}", barred_as=barred_as)
    try:
        yield Session(core, seats, holder, credential, Recovery(None, _ERRAND_WINDOW_SECONDS, resends))
    finally:
        await seats.give_back(holder.id)


async def _connection(step: RemoteStep) -> Credential[CatdvValues]:
    try:
        return await step.connection(CatdvValues)
    except (CredentialMissing, CredentialWrongKind) as failure:
        if not step.context.connections.get("catdv"):
            raise
        missing = isinstance(failure, CredentialMissing)
        outcome = Outcome.CREDENTIAL_UNAVAILABLE if missing else Outcome.CREDENTIAL_WRONG_KIND
        raise StepFailed(ErrorKind.SESSION, failure.message, _details(ErrorKind.SESSION, outcome)) from None


def _details(kind: ErrorKind, outcome: str = "") -> dict[str, Any]:
    return {"catdv": {"kind": str(_CATDV_KINDS.get(kind, kind)), "outcome": str(outcome)}}
