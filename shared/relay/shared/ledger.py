"""The send ledger: each write to the outside is committed here before it leaves, so it leaves at most once.

A row is sending, answered, refused, not applied or unknown. *Not applied* may be sent again at any time,
*refused* (the other side said no) only in a later round, and the others never.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

import structlog
from sqlalchemy import Column, Integer, MetaData, Row, Table, Text, bindparam, delete, select, update

from relay.shared import heavy, jsontext
from relay.shared.database import Database, Tx, change_often, insert_new, run_often, upsert
from relay.shared.encryption import Keyring
from relay.shared.errors import ErrorKind, NotNow, StepFailed, Superseded
from relay.shared.hiding import hider
from relay.shared.presence import Presence

log = structlog.get_logger()
_ASK_AGAIN_SECONDS = 0.2
_LARGE = 256 << 10
# As a key's name for `settled`: all the sends of that step run.
ANY_SEND = "*"


class State(StrEnum):
    SENDING = "sending"
    ANSWERED = "answered"
    REFUSED = "refused"
    NOT_APPLIED = "not_applied"
    UNKNOWN = "unknown"


class NotApplied(Exception):
    """Raised by a transmit function: the write provably had no effect, so it may be sent again."""


class SentElsewhere(Exception):
    """Another process is sending it, or died doing so and still has its lease. Ask again later."""


class SendKey(NamedTuple):
    job_id: str
    visit: int
    name: str


@dataclass(frozen=True, slots=True)
class Send:
    key: SendKey
    round: int
    claim: int
    # Sends it once and returns the answer as JSON data. NotApplied and StepFailed are recorded as what
    # they say; any other exception leaves the outcome unknown.
    transmit: Callable[[], Awaitable[Any]]
    # What the caller gets when the sender died before it heard back.
    if_lost: StepFailed


@dataclass(frozen=True, slots=True)
class Confirmed:
    """In place of an answer: a person says that the write was applied, and gave these values."""

    values: dict[str, str]


class LedgerTables(NamedTuple):
    sends: Table
    fences: Table


def ledger_tables(prefix: str, metadata: MetaData) -> LedgerTables:
    return LedgerTables(
        Table(
            f"{prefix}_sends",
            metadata,
            Column("job_id", Text, primary_key=True),
            Column("visit", Integer, primary_key=True, autoincrement=False),
            Column("name", Text, primary_key=True),
            Column("state", Text, nullable=False),
            Column("round", Integer, nullable=False),
            Column("sender", Text),
            Column("ticket", Text),
            Column("answer", Text),
            sqlite_with_rowid=False,
        ),
        # The highest claim seen for each job that has had more than one.
        Table(
            f"{prefix}_fences",
            metadata,
            Column("job_id", Text, primary_key=True),
            Column("claim", Integer, nullable=False),
            sqlite_with_rowid=False,
        ),
    )


class Ledger:
    def __init__(
        self,
        database: Database,
        tables: LedgerTables,
        presence: Presence,
        keys: Keyring,
        patience: float = math.inf,
    ) -> None:
        """`patience` is the seconds for which a send waits for another process, before SentElsewhere."""
        self._patience = patience
        self._database = database
        self._sends, self._fences = tables
        self._presence = presence
        self._keys = keys
        self._under_way: dict[asyncio.Task[Any], SendKey] = {}
        self._transmitting: dict[SendKey, asyncio.Task[Any]] = {}
        sends = self._sends.c
        of_step = (sends.job_id == bindparam("job")) & (sends.visit == bindparam("step"))
        this = of_step & (sends.name == bindparam("send"))
        self._in_doubt = select(sends.name).where(
            of_step,
            (sends.name == bindparam("send", type_=Text)) | (bindparam("send", type_=Text) == ANY_SEND),
            sends.state.in_((State.SENDING, State.UNKNOWN)),
        )
        self._get = select(self._sends, presence.alive(sends.sender).label("alive")).where(this)
        self._set = update(self._sends).where(this)
        self._set_own = self._set.where(sends.ticket == bindparam("own"))
        self._fence = select(self._fences.c.claim).where(self._fences.c.job_id == bindparam("job"))

    async def send(self, send: Send) -> Any:
        """Returns the answer, fresh or stored, or Confirmed. The send outlives a cancelled caller."""
        abandoned = asyncio.Event()
        task = asyncio.create_task(self._send(send, abandoned))
        self._under_way[task] = send.key
        task.add_done_callback(self._forget_task)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            abandoned.set()
            raise

    async def interrupt(self, key: SendKey) -> None:
        """Breaks off a long send, and waits until its ending is recorded."""
        if transmitting := self._transmitting.get(key):
            transmitting.cancel()
        await self.drain(key)

    async def drain(self, only: SendKey | None = None) -> None:
        if tasks := [task for task, key in self._under_way.items() if only in (None, key)]:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        """Breaks off whatever is still under way."""
        for task in self._transmitting.values():
            task.cancel()
        if self._under_way:
            _, stuck = await asyncio.wait(list(self._under_way), timeout=5)
            for task in stuck:
                task.cancel()

    async def raise_fence(self, job_id: str, claim: int) -> None:
        """Refuses lower claims from now on, or raises Superseded if this is one."""
        if claim > 1:
            await self._database.write_patiently(lambda tx: self.fence(tx, job_id, claim))

    async def recall(self, key: SendKey) -> Any:
        """The stored answer, or None."""
        row = await self._database.read(lambda tx: self._row(tx, key))
        return await heavy.run(lambda: self._open(row)) if row and row.state == State.ANSWERED else None

    async def remember(self, key: SendKey, value: Any) -> None:
        """Stores a value that decides later writes, replacing any before it."""
        await self.remember_all({key: value})

    async def remember_all(self, values: Mapping[SendKey, Any]) -> None:
        """In one commit."""
        sealed = await heavy.run(lambda: {key: self._seal({"value": value}) for key, value in values.items()})

        def store(tx: Tx) -> None:
            for key, answer in sealed.items():
                self._put(tx, key, answer)

        await self._database.write_patiently(store)

    async def is_settled(self, key: SendKey) -> bool:
        return bool(await self._database.read(lambda tx: self.settled(tx, [key])))

    def fence(self, tx: Tx, job_id: str, claim: int) -> None:
        fences = self._fences.c
        if insert_new(tx, self._fences, {"job_id": job_id, "claim": claim}):
            return
        raised = update(self._fences).where(fences.job_id == job_id, fences.claim <= claim)
        if tx.execute(raised.values(claim=claim)).rowcount == 0:
            raise Superseded

    def stored(self, tx: Tx, key: SendKey) -> Any:
        row = self._row(tx, key)
        return self._open(row) if row and row.state == State.ANSWERED else None

    def store(self, tx: Tx, key: SendKey, value: Any) -> None:
        self._put(tx, key, self._seal({"value": value}))

    def once(self, tx: Tx, key: SendKey, change: Callable[[], Any]) -> Any:
        """For a change to Relay's own tables, whose answer can be committed with it."""
        if row := self._row(tx, key):
            return self._open(row)
        self.store(tx, key, value := change())
        return value

    def resolve(self, tx: Tx, key: SendKey, applied: bool, values: dict[str, str]) -> None:
        """Stores a person's answer. What the other side itself has answered meanwhile stands."""
        row = self._row(tx, key, for_update=True)
        if row is None or row.state not in (State.SENDING, State.UNKNOWN):
            return
        if row.state == State.SENDING and row.alive:
            raise NotNow("That write is still under way. Wait for its answer.")
        state = State.ANSWERED if applied else State.NOT_APPLIED
        answer = self._seal({"confirmed": values}) if applied else None
        tx.execute(self._set, _where(key) | {"state": state, "answer": answer, "ticket": None})

    def settled(self, tx: Tx, keys: Iterable[SendKey]) -> list[SendKey]:
        """Those whose outcome is not in doubt."""
        return [key for key in keys if not tx.execute(self._in_doubt, _where(key)).first()]

    def forget(self, tx: Tx, job_ids: Collection[str]) -> None:
        for table in (self._sends, self._fences):
            tx.execute(delete(table).where(table.c.job_id.in_(job_ids)))

    def _put(self, tx: Tx, key: SendKey, sealed: str) -> None:
        upsert(tx, self._sends, key._asdict() | {"state": State.ANSWERED, "round": 0, "answer": sealed})

    def _forget_task(self, task: asyncio.Task[Any]) -> None:
        del self._under_way[task]
        if not task.cancelled():
            task.exception()  # Seen: a caller that has gone away will find it in the ledger.

    async def _send(self, send: Send, abandoned: asyncio.Event) -> Any:
        ticket, began = secrets.token_hex(6), time.monotonic()
        while True:
            await self._presence.until_fresh()
            row = await self._database.write_patiently(lambda tx: self._begin(tx, send, ticket))
            if row is None:
                return await self._transmit(send, ticket, abandoned)
            if row.state == State.SENDING and row.alive and not abandoned.is_set():
                # A send of this process is waited for, so that a cancel can still break it off.
                if row.sender != self._presence.id and time.monotonic() - began > self._patience:
                    raise SentElsewhere
                await asyncio.sleep(_ASK_AGAIN_SECONDS)
            elif row.state == State.ANSWERED:
                return await heavy.run(partial(self._open, row))
            else:
                raise self._open(row) if row.answer else send.if_lost

    def _begin(self, tx: Tx, send: Send, ticket: str) -> Row[Any] | None:
        """Takes the right to send, or returns the row that says why not."""
        if (run_often(tx, self._fence, {"job": send.key.job_id}).scalar() or 0) > send.claim:
            raise Superseded
        mine = {
            "state": State.SENDING,
            "round": send.round,
            "sender": self._presence.id,
            "ticket": ticket,
            "answer": None,
        }
        if insert_new(tx, self._sends, send.key._asdict() | mine):
            return None
        row = self._row(tx, send.key, for_update=True)
        assert row is not None
        # Its own ticket means an earlier try at this commit, which went through unconfirmed.
        if (
            row.ticket == ticket
            or row.state == State.NOT_APPLIED
            or (row.state == State.REFUSED and row.round < send.round)
        ):
            tx.execute(self._set, _where(send.key) | mine)
            return None
        return row

    async def _transmit(self, send: Send, ticket: str, abandoned: asyncio.Event) -> Any:
        async def record(state: State, answer: dict[str, Any] | None = None) -> None:
            sealed = None if answer is None else await heavy.run(lambda: self._seal(answer))
            values = {"own": ticket, "state": state, "answer": sealed, "sender": None, "ticket": None}
            await self._database.write_patiently(
                lambda tx: change_often(tx, self._set_own, _where(send.key) | values)
            )

        if abandoned.is_set() or not self._presence.fresh:
            await record(State.NOT_APPLIED)
            if abandoned.is_set():
                raise asyncio.CancelledError
            return await self._send(send, abandoned)
        transmitting = self._transmitting[send.key] = asyncio.ensure_future(send.transmit())
        try:
            value = await transmitting
        except NotApplied:
            await record(State.NOT_APPLIED)
            raise
        except StepFailed as failure:
            state = State.UNKNOWN if failure.kind is ErrorKind.OUTCOME_UNKNOWN else State.REFUSED
            fields = [failure.kind, failure.message, failure.details, failure.maybe_applied]
            await record(state, {"failure": fields})
            raise
        except (Exception, asyncio.CancelledError) as error:
            log.warning("A send broke off", job=send.key.job_id, cause=type(error).__name__)
            await record(State.UNKNOWN)
            raise send.if_lost from error
        finally:
            if self._transmitting.get(send.key) is transmitting:
                del self._transmitting[send.key]
        await record(State.ANSWERED, {"value": value})
        return value

    def _row(self, tx: Tx, key: SendKey, for_update: bool = False) -> Row[Any] | None:
        statement = self._get.with_for_update(of=self._sends) if for_update else self._get
        return tx.execute(statement, _where(key)).first()

    def _seal(self, answer: dict[str, Any]) -> str:
        text = jsontext.dumps(answer)
        # Whoever reads it back may not have met an access token that it holds.
        if found := hider.found_in(text):
            text = jsontext.dumps(answer | {"secrets": found})
        return self._keys.seal(text)

    def _open(self, row: Row[Any]) -> Any:
        if len(row.answer) > _LARGE:
            heavy.leave_loop()
        answer = jsontext.loads(self._keys.open(row.answer))
        for secret in answer.get("secrets", ()):
            hider.add_passing(secret)
        if "confirmed" in answer:
            return Confirmed(answer["confirmed"])
        if "failure" in answer:
            kind, message, details, maybe_applied = answer["failure"]
            # A newer replica may know more kinds.
            known = next((each for each in ErrorKind if each == kind), ErrorKind.BAD_RESPONSE)
            return StepFailed(known, message, details, maybe_applied=maybe_applied)
        return answer["value"]


def _where(key: SendKey) -> dict[str, Any]:
    return {"job": key.job_id, "step": key.visit, "send": key.name}
