"""Drops what the triggers of a deleted workflow remembered."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import delete, select, union

from relay.shared import clock, jsontext
from relay.shared.database import Database, Tx, insert_new
from relay.trigger.source_tables import source_notes, watched_files

# A workflow that is deleted and soon applied again must not start every file in its folder a second time.
_KEPT_SECONDS = 30 * 24 * 3600
# The note that holds when the workflow was first found missing.
_MISSED = "missed"
_FILES_AT_ONCE = 2000


async def forget_all_but(database: Database, workflows: Collection[str]) -> None:
    owners = union(select(source_notes.c.workflow), select(watched_files.c.workflow).distinct())
    orphans = await database.read(lambda tx: set(tx.scalars(owners))) - {*workflows}
    for workflow in await database.write(partial(_overdue, orphans)):
        while await database.write(partial(_forget_some, workflow)):
            pass


def _overdue(orphans: set[str], tx: Tx) -> list[str]:
    """Notes which workflows are missing now, and returns those that have been for long enough."""
    notes, now = source_notes.c, clock.now()
    tx.execute(delete(source_notes).where(notes.name == _MISSED, notes.workflow.not_in(orphans)))
    for workflow in sorted(orphans):
        insert_new(
            tx, source_notes, {"workflow": workflow, "name": _MISSED, "value_json": jsontext.dumps(now)}
        )
    missed = tx.execute(select(notes.workflow, notes.value_json).where(notes.name == _MISSED))
    return [workflow for workflow, since in missed if now - jsontext.loads(since) >= _KEPT_SECONDS]


def _forget_some(workflow: str, tx: Tx) -> bool:
    """Whether more may be left. A million files in one commit would hold up every other writer."""
    own = watched_files.c.workflow == workflow
    some = select(watched_files.c.path_hash).where(own).limit(_FILES_AT_ONCE)
    if tx.execute(delete(watched_files).where(own, watched_files.c.path_hash.in_(some))).rowcount:
        return True
    tx.execute(delete(source_notes).where(source_notes.c.workflow == workflow))
    return False
