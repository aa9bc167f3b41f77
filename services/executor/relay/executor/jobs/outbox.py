"""What connectors must hear about a job. It is committed with the job, and repeated until it is heard."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import structlog
from google.protobuf import json_format
from sqlalchemy import delete, select

from relay.api.v1 import actions_pb2, actions_pb2_grpc, attention_pb2
from relay.executor.attention.entries import set_entries
from relay.executor.jobs.slots import SEAT, Slots
from relay.executor.tables import attention, jobs, outbox
from relay.shared import clock, rpc
from relay.shared.database import Database, Row, Tx, upsert
from relay.shared.peers import PeerError
from relay.shared.presence import Presence

log = structlog.get_logger()
_AT_ONCE = 100
_LONGEST_WAIT = 300
_FAILURES_BEFORE_ATTENTION = 3
_MOST_ENTRIES = 100
_SOURCE = "outbox:"


class _Failing(NamedTuple):
    note: str
    failures: int
    due_at: float


class Outbox:
    def __init__(
        self,
        database: Database,
        presence: Presence,
        slots: Slots,
        connectors: actions_pb2_grpc.ActionServiceStub,
    ) -> None:
        self.filled = asyncio.Event()
        self._database = database
        self._presence = presence
        self._slots = slots
        self._connectors = connectors
        self._failing: dict[str, _Failing] = {}

    def put(self, tx: Tx, note: actions_pb2.JobNote) -> None:
        text = json_format.MessageToJson(note, indent=None)
        upsert(tx, outbox, {"job_id": note.job_id, "note": text, "sender": self._presence.id})
        Database.after_commit(tx, self.filled.set)

    async def deliver(self) -> None:
        """Its own notes, and those of executors that have gone. One that fails is left until later."""
        after, present = "", set[str]()
        while rows := await self._page(after):
            after = rows[-1].job_id
            present.update(row.job_id for row in rows)
            if due := [row for row in rows if self._is_due(row)]:
                await self._deliver(due)
        self._failing = {job_id: each for job_id, each in self._failing.items() if job_id in present}

    async def _page(self, after: str) -> Sequence[Row]:
        sender = outbox.c.sender
        mine = select(outbox).where((sender == self._presence.id) | ~self._presence.alive(sender))
        page = mine.where(outbox.c.job_id > after).order_by(outbox.c.job_id).limit(_AT_ONCE)
        return await self._database.read(lambda tx: tx.execute(page).all())

    def _is_due(self, row: Row) -> bool:
        failing = self._failing.get(row.job_id)
        return failing is None or failing.note != row.note or failing.due_at <= clock.now()

    async def _deliver(self, rows: list[Row]) -> None:
        errors: list[Exception | None] = [None] * len(rows)
        if error := await self._send(rows):
            # If this fails too, the fault is not in the notes.
            await self._connectors.NoteJobs(actions_pb2.NoteJobsRequest())
            errors = await asyncio.gather(*(self._send([row]) for row in rows)) if rows[1:] else [error]
        outcomes = list(zip(rows, errors, strict=True))
        if heard := [row for row, error in outcomes if error is None]:
            await self._database.write(lambda tx: self._remove(tx, heard))
        for row, error in outcomes:
            if error:
                await self._back_off(row, error)
            else:
                self._failing.pop(row.job_id, None)

    async def _send(self, rows: list[Row]) -> Exception | None:
        try:
            await self._connectors.NoteJobs(actions_pb2.NoteJobsRequest(notes=map(_note_of, rows)))
        except Exception as error:
            return error
        return None

    def _remove(self, tx: Tx, rows: list[Row]) -> None:
        for row in rows:
            tx.execute(delete(outbox).where(outbox.c.job_id == row.job_id, outbox.c.note == row.note))
        tx.execute(delete(attention).where(attention.c.source.in_([_SOURCE + row.job_id for row in rows])))
        if any(note.ended or note.resting for note in map(_note_of, rows)):
            self._slots.advance_all(tx, SEAT)

    async def _back_off(self, row: Row, error: Exception) -> None:
        failures = 1 + (before.failures if (before := self._failing.get(row.job_id)) else 0)
        wait = min(2 ** min(failures - 1, 10), _LONGEST_WAIT)
        self._failing[row.job_id] = _Failing(row.note, failures, clock.now() + wait)
        cause = rpc.report(error) if isinstance(error, rpc.AWAY) else "The note cannot be read."
        # A replica may have stopped just then, which is no fault.
        was_away = isinstance(error, PeerError) and error.is_outage
        if failures == (_FAILURES_BEFORE_ATTENTION if was_away else 1):
            log.error("Connectors could not be told about a job", job=row.job_id, cause=cause)
        stuck = sum(each.failures >= _FAILURES_BEFORE_ATTENTION for each in self._failing.values())
        if failures == _FAILURES_BEFORE_ATTENTION and stuck <= _MOST_ENTRIES:
            await self._database.write(lambda tx: _announce(tx, row.job_id, cause))


def _note_of(row: Row) -> actions_pb2.JobNote:
    return json_format.Parse(row.note, actions_pb2.JobNote(), ignore_unknown_fields=True)


def _announce(tx: Tx, job_id: str, cause: str) -> None:
    entry = attention_pb2.AttentionEntry(
        id="outbox",
        kind="outbox",
        message=f"The connectors service has not taken the news of this job. {cause}",
        advice="Relay keeps trying. Until it works, the job's CatDV seat may stay taken, and Iconik's job "
        "list may be behind.",
        workflow=tx.scalar(select(jobs.c.workflow).where(jobs.c.id == job_id)),
        job_id=job_id,
    )
    set_entries(tx, _SOURCE + job_id, [entry])
