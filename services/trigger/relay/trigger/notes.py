"""Small facts that a workflow's triggers keep across restarts and from one replica to the next."""

from typing import Any

from sqlalchemy import select

from relay.shared import jsontext
from relay.shared.database import Database, Tx, upsert
from relay.shared.errors import Unavailable
from relay.trigger.arming.armed import Armed
from relay.trigger.source_tables import source_notes


async def read_notes(database: Database, workflow: str, prefix: str) -> dict[str, Any]:
    query = select(source_notes.c.name, source_notes.c.value_json).where(
        source_notes.c.workflow == workflow, source_notes.c.name.startswith(prefix, autoescape=True)
    )
    rows = await database.read(lambda tx: tx.execute(query).all())
    return {name: jsontext.loads(value) for name, value in rows}


async def read_note(database: Database, workflow: str, name: str) -> Any:
    return (await read_notes(database, workflow, name)).get(name)


async def write_note(database: Database, armed: Armed, name: str, value: Any) -> None:
    row = {"workflow": armed.workflow, "name": name, "value_json": jsontext.dumps(value)}

    def write(tx: Tx) -> None:
        require_lease(tx, armed)
        upsert(tx, source_notes, row)

    await database.write(write)


def require_lease(tx: Tx, armed: Armed) -> None:
    """Keeps a replica that was frozen from writing over what its successor has learnt."""
    if not armed.is_held(tx):
        raise Unavailable("Another replica has taken this trigger over.")


class Note:
    """One trigger's own note. A test reads it and leaves it as it was."""

    def __init__(self, database: Database, armed: Armed, kind: str) -> None:
        self._database = database
        self._armed = armed
        self._name = f"{kind}:{armed.slug}"

    async def read(self) -> dict[str, Any]:
        return await read_note(self._database, self._armed.workflow, self._name) or {}

    async def write(self, **facts: Any) -> None:
        if not self._armed.test_only:
            await write_note(self._database, self._armed, self._name, facts)
