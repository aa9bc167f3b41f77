"""Every workflow's row and plan, kept in memory. After a save, only that workflow is read again."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import select

from relay.executor.interpreter.plan import Plan
from relay.executor.node.settings_store import Configuration
from relay.executor.tables import workflows
from relay.executor.workflows.definitions import plan_of
from relay.shared.database import Row, Tx
from relay.shared.workflow.checks.credentials import held_by


@dataclass(frozen=True, eq=False)
class Listed:
    """It is the same object for as long as the workflow is unchanged, so it can be a cache's key."""

    row: Row
    # Of its newest valid version.
    plan: Plan | None
    # It is switched on, and has a valid version.
    enabled: bool
    # Its webhook paths and queues.
    holdings: list[str]


@dataclass(frozen=True)
class Listing:
    revision: str
    workflows: Mapping[str, Listed]


class Directory:
    """Transactions of several threads may use it at once, since a listing is replaced and never changed."""

    def __init__(self) -> None:
        self._listing: Listing | None = None

    def current(self, tx: Tx) -> Listing:
        revision, known = Configuration.revision(tx), self._listing
        if known and known.revision == revision:
            return known
        before = known.workflows if known else {}
        changed = Configuration.saved_between(tx, known.revision, revision) if known else None
        listed, rows = {}, select(workflows)
        if changed is not None:
            listed, rows = dict(before), rows.where(workflows.c.id.in_(changed))
            for workflow_id in changed:
                listed.pop(workflow_id, None)
        for row in tx.execute(rows).all():
            same = before.get(row.id)
            if same is None or same.row != row:
                same = _listed(tx, row)
            listed[row.id] = same
        listing = self._listing = Listing(revision, listed)
        return listing


def _listed(tx: Tx, row: Row) -> Listed:
    if not row.definition:
        return Listed(row, None, False, [])
    plan = plan_of(tx, row.definition)
    return Listed(row, plan, row.enabled, held_by(plan.workflow))
