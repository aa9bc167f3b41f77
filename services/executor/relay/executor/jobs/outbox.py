"""What connectors must hear about a job. It is committed with the job, and repeated until it is heard."""

import asyncio
from collections.abc import Sequence

from google.protobuf import json_format
from sqlalchemy import delete, select

from relay.api.v1 import actions_pb2, actions_pb2_grpc
from relay.executor.jobs.slots import SEAT, Slots
from relay.executor.tables import outbox
from relay.shared.database import Database, Row, Tx, upsert
from relay.shared.presence import Presence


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

    def put(self, tx: Tx, note: actions_pb2.JobNote) -> None:
        text = json_format.MessageToJson(note, indent=None)
        upsert(tx, outbox, {"job_id": note.job_id, "note": text, "sender": self._presence.id})
        Database.after_commit(tx, self.filled.set)

    async def deliver(self) -> None:
        """Its own notes, and those of executors that have gone."""
        sender = outbox.c.sender
        due = select(outbox).where((sender == self._presence.id) | ~self._presence.alive(sender)).limit(100)
        while rows := await self._database.read(lambda tx: tx.execute(due).all()):
            notes = [
                json_format.Parse(row.note, actions_pb2.JobNote(), ignore_unknown_fields=True) for row in rows
            ]
            await self._connectors.NoteJobs(actions_pb2.NoteJobsRequest(notes=notes))

            def heard(tx: Tx, rows: Sequence[Row] = rows, notes: list[actions_pb2.JobNote] = notes) -> None:
                for row in rows:
                    tx.execute(delete(outbox).where(outbox.c.job_id == row.job_id, outbox.c.note == row.note))
                if any(note.ended or note.resting for note in notes):
                    self._slots.advance_all(tx, SEAT)

            await self._database.write(heard)
