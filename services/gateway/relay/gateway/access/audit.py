"""Who changed, ran, approved or resolved what. It is never pruned."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import grpc
import structlog
from google.protobuf.message import Message
from sqlalchemy import Row, insert, select, update

from relay.gateway.access.callers import role_name
from relay.gateway.access.tables import audit
from relay.shared import clock, rpc
from relay.shared.database import Database, Tx
from relay.shared.errors import RelayError, Unavailable
from relay.shared.ids import new_id
from relay.shared.jsontext import printable

log = structlog.get_logger()

# Only fields that name a thing or a decision are recorded, so no secret or payload can get in,
# whatever is added to the API later.
_IDENTIFIERS = ("id", "ids", "name", "new_id", "workflow", "job_id", "job_type", "collection", "slug")
_OPTIONS = ("rehearse", "forget", "keep_tokens")
_ASKED = (*_IDENTIFIERS, "version", "kind", "role", "fields", "replay_job_id", *_OPTIONS)
_DECISIONS = ("enabled", "approved", "applied")
_ANSWERED = ("id", "name", "workflow", "job_id", "version")
_LONGEST_VALUE = 200


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def note(self, who: str, action: str, subject: str, result: str) -> str:
        return await self._database.write(lambda tx: write_entry(tx, who, action, subject, result))

    async def recording(
        self, who: str, action: str, request: Message, change: Callable[[], Awaitable[Message]]
    ) -> Message:
        """The entry is on disk before the change is asked for, so a crash cannot hide who made it."""
        facts = dict(_facts(request, _ASKED, _DECISIONS))
        entry_id = await self.note(who, action, _subject(facts), "unknown")
        try:
            response = await change()
        except (RelayError, grpc.aio.AioRpcError) as error:
            await self._complete(entry_id, facts, rpc.explain(error)[0].name.lower())
            raise
        for name, value in _facts(response, _ANSWERED, ()):
            facts.setdefault(name, value)
        await self._complete(entry_id, facts, _result(response))
        return response

    async def page(self, size: int, before: str) -> list[Row[Any]]:
        query = select(audit).order_by(audit.c.id.desc()).limit(size)
        if before:
            query = query.where(audit.c.id < printable(before))
        return await self._database.read(lambda tx: list(tx.execute(query)))

    async def _complete(self, entry_id: str, facts: dict[str, str], result: str) -> None:
        ending = update(audit).where(audit.c.id == entry_id).values(subject=_subject(facts), result=result)
        try:
            await self._database.write(lambda tx: tx.execute(ending).close())
        except Unavailable:
            log.warning("An audit entry keeps the result 'unknown'", entry=entry_id, result=result)


def write_entry(tx: Tx, who: str, action: str, subject: str, result: str) -> str:
    """Returns its id."""
    row = {"id": new_id(), "at": clock.now(), "who": who, "action": action}
    tx.execute(insert(audit).values(**row, subject=subject, result=result))
    return str(row["id"])


def _facts(
    message: Message, wanted: tuple[str, ...], decisions: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type is not None:
            if isinstance(value, Message) and message.HasField(field.name):
                yield from _facts(value, wanted, decisions)
        elif isinstance(value, bool):
            if field.name in decisions or (value and field.name in wanted):
                yield field.name, str(value).lower()
        elif value and field.name == "role" and field.name in wanted and field.enum_type is not None:
            yield field.name, role_name(value) if value in field.enum_type.values_by_number else str(value)
        elif value and field.name in wanted:
            values = [value] if isinstance(value, str | int) else value
            yield field.name, " ".join(str(each)[:_LONGEST_VALUE] for each in values[:1000])


def _subject(facts: dict[str, str]) -> str:
    return printable(", ".join(f"{name}={value}" for name, value in facts.items()))


def _result(response: Any) -> str:
    """Some calls turn a change down in their answer rather than with an error."""
    if getattr(response, "result", "") == "refused" or not getattr(response, "saved", True):
        return "refused"
    refused = getattr(response, "refused", ())
    return f"ok, {len(refused)} refused" if refused else "ok"
