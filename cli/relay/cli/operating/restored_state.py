"""Prepares a restored database so that the node repeats nothing that it did after the backup was made."""

from sqlalchemy import delete, false, select, update

from relay.connectors.catdv.tables import seats
from relay.connectors.iconik.tables import reports
from relay.executor.jobs.held import hold_all
from relay.executor.node.settings_store import store_settings, stored_settings
from relay.executor.tables import workflows
from relay.executor.workflows.definitions import plan_of
from relay.gateway.access.tables import sessions, setup_codes
from relay.shared import clock
from relay.shared.database import Tx
from relay.trigger.restored import mark_restored


def prepare_restored(tx: Tx) -> int:
    """Returns the number of jobs that it has held."""
    store_settings(tx, stored_settings(tx).model_copy(update={"paused": True}))
    mark_restored(tx, _triggers(tx), clock.now())
    # Connectors signs these out, so that held jobs keep no seat from new ones.
    tx.execute(update(seats).values(holder=None, next_try_at=0))
    # Iconik may have heard of the job's end since. It is asked before it is told of one again.
    tx.execute(update(reports).where(reports.c.ended == false()).values(change=None, due_at=None))
    tx.execute(update(reports).where(reports.c.due_at.is_not(None)).values(in_doubt=True))
    # People may have signed out since, and the link that creates the administrator may have been used.
    tx.execute(delete(sessions))
    tx.execute(delete(setup_codes))
    return hold_all(tx)


def _triggers(tx: Tx) -> list[tuple[str, str]]:
    valid = tx.execute(select(workflows).where(workflows.c.definition.is_not(None))).all()
    return [(row.id, trigger.slug) for row in valid for trigger in plan_of(tx, row.definition).triggers]
