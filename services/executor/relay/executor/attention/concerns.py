"""Keeps the attention list in step with what others know: connectors and the send ledgers."""

from sqlalchemy import delete, select

from relay.api.v1 import actions_pb2
from relay.executor.attention.entries import CONNECTORS, UNKNOWN_OUTCOME, set_entries
from relay.executor.parts import Parts
from relay.executor.tables import attention
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx
from relay.shared.hiding import hider
from relay.shared.ledger import SendKey
from relay.shared.loops import each_of

# An answer can be late only by as long as its sender keeps waiting for it.
_NEWEST_DOUBTS = (
    select(attention)
    .where(attention.c.kind == UNKNOWN_OUTCOME)
    .order_by(attention.c.since.desc())
    .limit(1000)
)
_OF_CONNECTORS = select(attention.c.id, attention.c.message).where(attention.c.source == CONNECTORS)


class Concerns:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._database = parts.database

    async def catch_up(self) -> None:
        doubts, listed = await self._database.read(
            lambda tx: (tx.execute(_NEWEST_DOUBTS).all(), {tuple(row) for row in tx.execute(_OF_CONNECTORS)})
        )
        local: dict[SendKey, Row] = {}
        remote: dict[SendKey, Row] = {}
        for row in doubts:
            facts = jsontext.loads(row.facts)
            if facts["send"]:
                (remote if facts["remote"] else local)[SendKey(row.job_id, row.visit, facts["send"])] = row
        if local:
            await self._close(
                [
                    local[key]
                    for key in await self._database.read(lambda tx: self._parts.ledger.settled(tx, local))
                ]
            )
        asked = [actions_pb2.SendKey(**key._asdict()) for key in remote]
        answer = await self._parts.connectors.ListConcerns(
            actions_pb2.ListConcernsRequest(unknown_sends=asked)
        )
        await self._close([remote[SendKey(key.job_id, key.visit, key.name)] for key in answer.answered])
        if {(each.id, hider.hide(each.message)) for each in answer.entries} != listed:
            await self._database.write(lambda tx: set_entries(tx, CONNECTORS, answer.entries))

    async def _close(self, answered: list[Row]) -> None:
        line = {"at": clock.now(), "level": "info", "message": "The write's outcome is now known."}

        def close(tx: Tx, row: Row) -> None:
            unchanged = (attention.c.id == row.id) & (attention.c.since == row.since)
            if tx.execute(delete(attention).where(unchanged)).rowcount:
                self._parts.history.add_log_line(tx, row.job_id, row.visit, line)

        await each_of(answered, lambda row: self._database.write(lambda tx: close(tx, row)))
