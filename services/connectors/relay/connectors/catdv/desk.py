"""Signs one seat in or out, and records each stage before the request that depends on it."""

from dataclasses import asdict
from enum import Enum, auto
from typing import Any

import structlog

from relay.connectors.catdv import sign_in as wire
from relay.connectors.catdv.client import SESSION_COOKIE, Account, Client
from relay.connectors.catdv.seat_store import Holder, Seat, SeatStore, State
from relay.connectors.catdv.sign_in import InDoubt, Outcome, Standing
from relay.connectors.credentials.store import Credential
from relay.connectors.failures import SendFailed, silent_if
from relay.connectors.subject import Core
from relay.shared import clock, jsontext
from relay.shared.credential_kinds import CatdvValues
from relay.shared.database import Tx
from relay.shared.errors import NotNow

log = structlog.get_logger()
_LONGEST_PAUSE_SECONDS = 60


class TakenOver(Exception):
    """The seat is no longer this task's: it was given back, or this process was thought dead."""


class _Fate(Enum):
    FREE = auto()
    LOST = auto()
    REFUSED = auto()
    UNREACHABLE = auto()


def seal(core: Core, client: Client) -> str:
    return core.host.keys.seal(jsontext.dumps({"account": asdict(client.account), "cookies": client.cookies}))


def unseal(core: Core, seat: Seat) -> Client:
    stored = jsontext.loads(core.host.keys.open(seat.sealed))
    return Client(core.network, Account(**stored["account"]), stored["cookies"])


class Desk:
    """Works on a seat that bears its ticket. Whatever happens, it leaves the seat unattended or gone."""

    def __init__(self, core: Core, store: SeatStore, seat: Seat) -> None:
        self._core = core
        self._database = core.host.database
        self._store = store
        self._seat = seat

    async def sign_in(self, holder: Holder, credential: Credential[CatdvValues]) -> Seat:
        """One try. Raises SendFailed or TakenOver."""
        try:
            if self._seat.state != State.RESERVED:
                if (fate := await self._clear()) is not _Fate.FREE:
                    await self._leave(fate)
                    raise TakenOver
                await self._change(state=State.RESERVED, sealed=None)
            await self._sign_in(holder, credential)
            return self._seat
        except BaseException:
            await self.step_away()
            raise

    async def sign_out(self) -> None:
        seat = self._seat
        try:
            expired = seat.state != State.RESERVED and clock.now() >= seat.used_at + seat.session_timeout
            fate = _Fate.FREE if seat.state == State.RESERVED else await self._clear()
            await self._leave(_Fate.FREE if expired else fate)
        except TakenOver:
            pass
        except BaseException:
            await self.step_away()
            raise

    async def step_away(self) -> None:
        await self._database.write_patiently(lambda tx: self._store.change(tx, self._seat, worker=None))

    async def _sign_in(self, holder: Holder, credential: Credential[CatdvValues]) -> None:
        client = Client(self._core.network, Account.of(credential.values))
        digest = client.account.digest
        server = await self._database.read(lambda tx: self._store.server(tx, digest))
        await wire.greet(client, credential.id, answered_before=server is not None)
        first_id = client.cookies.get(SESSION_COOKIE)
        if server is None:
            await self._database.write(lambda tx: self._store.note_server(tx, digest))
        await self._core.presence.until_fresh()
        await self._change(state=State.SIGNING_IN, sealed=seal(self._core, client))
        try:
            if self._seat.holder is None:
                raise TakenOver
            try:
                await wire.sign_in(client, credential.id, credential.values.password)
            except InDoubt as doubt:
                await self._change(sealed=seal(self._core, client))
                await self._settle(doubt, client, credential.id, keeps_id=bool(server and server.keeps_id))
        except InDoubt as doubt:
            await self._bar(holder, credential, Outcome.UNCONFIRMED)
            await self._leave(await self._clear(may_be_queued=doubt.may_be_queued))
            raise wire.failure(
                Outcome.UNCONFIRMED, credential.id, health=silent_if(doubt.may_be_queued)
            ) from None
        except (SendFailed, TakenOver) as failure:
            if isinstance(failure, SendFailed) and failure.details["catdv"]["outcome"] == Outcome.REFUSED:
                await self._bar(holder, credential, Outcome.REFUSED)
            await self._change(state=State.RESERVED, sealed=None)
            raise
        await self._confirm(client, keeps_id=client.cookies.get(SESSION_COOKIE) == first_id)

    async def _settle(self, doubt: InDoubt, client: Client, credential_id: str, *, keeps_id: bool) -> None:
        """Returns if an answer that was no envelope came with a seat. Raises the doubt if it stays one."""
        if doubt.http_status is None:
            raise doubt
        found = await wire.standing(client)
        if found is Standing.SIGNED_IN:
            return
        # A 500 is the server's own and has its cookies. A proxy's answer may lack those that matter.
        if doubt.http_status == 500:
            no_seat = found is not Standing.UNKNOWN
        else:
            ours = found is Standing.ANONYMOUS or (found is Standing.GONE and keeps_id)
            no_seat = ours and bool(await wire.sign_out(client))
        raise wire.failure(doubt.if_no_seat_was_taken, credential_id) if no_seat else doubt

    async def _confirm(self, client: Client, *, keeps_id: bool) -> None:
        values = {"state": State.SIGNED_IN, "sealed": seal(self._core, client), "used_at": clock.now()}

        def confirm(tx: Tx) -> Seat | None:
            self._store.note_server(tx, client.account.digest, keeps_id)
            self._store.lift_poll_bar(tx, self._seat.credential)
            return self._store.change(tx, self._seat, worker=None, **values)

        if (seat := await self._database.write_patiently(confirm)) is None:
            # No row counts this seat any more, and only this process has its cookie.
            await wire.sign_out(client)
            raise TakenOver
        self._seat = seat

    async def _clear(self, *, may_be_queued: bool = False) -> _Fate:
        """Signs out of whatever the seat's cookie may hold."""
        if self._seat.state == State.LOST:
            return _Fate.LOST
        try:
            client = unseal(self._core, self._seat)
        except NotNow:
            return _Fate.LOST
        lost = self._seat.state == State.SIGNING_IN and await self._is_lost(client, may_be_queued)
        signed_out = await wire.sign_out(client)
        if lost:
            return _Fate.LOST
        return {True: _Fate.FREE, False: _Fate.REFUSED, None: _Fate.UNREACHABLE}[signed_out]

    async def _is_lost(self, client: Client, may_be_queued: bool) -> bool:
        """Whether a sign-in with no answer may hold a seat under a cookie that Relay does not have."""
        server = await self._database.read(lambda tx: self._store.server(tx, client.account.digest))
        keeps_id = server.keeps_id if server else None
        found = await wire.standing(client)
        if found is Standing.UNKNOWN and keeps_id is not False:
            return False
        lost = (
            may_be_queued if found is Standing.ANONYMOUS else found is not Standing.SIGNED_IN and not keeps_id
        )
        # Signing out destroys the evidence, so the finding is stored first.
        await self._change(state=State.LOST if lost else State.SPENT, used_at=clock.now())
        return lost

    async def _leave(self, fate: _Fate) -> None:
        seat, now = self._seat, clock.now()
        if fate is _Fate.FREE:
            await self._database.write_patiently(lambda tx: self._store.remove(tx, seat))
            return
        stuck_since = seat.stuck_since or now
        # A try that reaches CatDV restarts its idle timer. So the tries stop in the end, to let it run out.
        used_at = now if fate is _Fate.REFUSED else seat.used_at
        next_try_at = used_at + seat.session_timeout
        if fate is not _Fate.LOST and now < stuck_since + seat.session_timeout:
            pause = min(0.5 * 2 ** min(seat.failed_sign_outs, 10), _LONGEST_PAUSE_SECONDS)
            next_try_at = min(now + pause, next_try_at)
        if seat.stuck_since is None:
            log.warning("A CatDV seat was not freed", credential=seat.credential, why=fate.name.lower())
        await self._change(
            holder=None,
            worker=None,
            state=State.LOST if fate is _Fate.LOST else seat.state,
            used_at=used_at,
            stuck_since=stuck_since,
            failed_sign_outs=seat.failed_sign_outs + 1,
            next_try_at=next_try_at,
        )

    async def _bar(self, holder: Holder, credential: Credential[Any], outcome: Outcome) -> None:
        await self._database.write_patiently(lambda tx: self._store.bar(tx, holder, credential, outcome))

    async def _change(self, **values: Any) -> None:
        seat = await self._database.write_patiently(lambda tx: self._store.change(tx, self._seat, **values))
        if seat is None:
            raise TakenOver
        self._seat = seat
