"""What a trigger knows of a restore. Its memory is the backup's, so it may meet events that were handled."""

from sqlalchemy import delete

from relay.shared import jsontext
from relay.shared.database import Database, Tx, upsert
from relay.trigger.arming.armed import Armed
from relay.trigger.notes import Note
from relay.trigger.source_tables import source_notes

KIND = "restored"


def mark_restored(tx: Tx, triggers: list[tuple[str, str]], now: float) -> None:
    """Leaves a note for each trigger, by workflow and slug, in a database that is being restored."""
    tx.execute(delete(source_notes).where(source_notes.c.name.startswith(f"{KIND}:")))
    note = jsontext.dumps({"at": now})
    rows = [
        {"workflow": workflow, "name": f"{KIND}:{slug}", "value_json": note} for workflow, slug in triggers
    ]
    upsert(tx, source_notes, rows)


async def predates_restore(database: Database, armed: Armed, moment: float) -> bool:
    """Whether an event of that moment may have started a job that the restored database lacks."""
    noted = await Note(database, armed, KIND).read()
    return bool(noted) and moment <= noted["at"]
