"""Workflows and their numbered versions in the database. Changes go through `Configuration.change`."""

import itertools
from typing import Any

from sqlalchemy import delete, insert, select, update

from relay.executor.jobs.slots import WORKFLOW, Slots
from relay.executor.tables import definitions, versions, workflows
from relay.executor.workflows.definitions import source_of, store_definition, workflow_row
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx, insert_new
from relay.shared.errors import NotFound
from relay.shared.workflow.check import Checked

_NEWEST = (
    select(workflows, definitions.c.digest, definitions.c.source)
    .join(versions, (versions.c.workflow == workflows.c.id) & (versions.c.version == workflows.c.version))
    .join(definitions, definitions.c.digest == versions.c.definition)
    .order_by(workflows.c.id)
)
_LONGEST_STEM = 80


def existing(tx: Tx, workflow_id: str) -> Row:
    if row := workflow_row(tx, workflow_id):
        return row
    raise NotFound(f"There is no workflow {workflow_id}.")


def with_newest_source(tx: Tx, workflow_id: str | None = None) -> list[Row]:
    """Each workflow's row, with its newest version's `digest` and its `source` as JSON text."""
    which = _NEWEST if workflow_id is None else _NEWEST.where(workflows.c.id == existing(tx, workflow_id).id)
    return list(tx.execute(which))


def source_at(tx: Tx, workflow_id: str, version: int = 0) -> str:
    """Zero is the newest."""
    row = existing(tx, workflow_id)
    wanted = (versions.c.workflow == row.id) & (versions.c.version == (version or row.version))
    if digest := tx.scalar(select(versions.c.definition).where(wanted)):
        return source_of(tx, digest)
    raise NotFound(f"The workflow {workflow_id} has no version {version}.")


def versions_of(tx: Tx, workflow_id: str) -> list[Row]:
    of_it = select(versions).where(versions.c.workflow == existing(tx, workflow_id).id)
    return list(tx.execute(of_it.order_by(versions.c.version.desc())))


def free_id(tx: Tx, stem: str, suffix: str) -> str:
    first = f"{stem[:_LONGEST_STEM]}-{suffix}"
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    return next(name for name in names if workflow_row(tx, name) is None)


class WorkflowStore:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots

    def add_version(self, tx: Tx, workflow_id: str, source: str, checked: Checked, author: str) -> int:
        now = clock.now()
        insert_new(tx, workflows, {"id": workflow_id, "enabled": False, "version": 0, "updated_at": now})
        number: int = existing(tx, workflow_id).version + 1
        version = {
            "workflow": workflow_id,
            "version": number,
            "definition": store_definition(tx, source, None),
        }
        tx.execute(
            insert(versions),
            version | {"valid": False, "author": jsontext.printable(author), "saved_at": now},
        )
        self._update(tx, workflow_id, version=number, updated_at=now)
        if checked.valid:
            self.run_newest(tx, workflow_id, source, checked)
        return number

    def run_newest(self, tx: Tx, workflow_id: str, source: str, checked: Checked) -> None:
        """Makes the newest version, which has no blocking problems, the one that new jobs run."""
        assert checked.workflow is not None
        number = existing(tx, workflow_id).version
        digest = store_definition(tx, source, checked.document)
        newest = (versions.c.workflow == workflow_id) & (versions.c.version == number)
        tx.execute(update(versions).where(newest).values(valid=True))
        self._update(
            tx, workflow_id, valid_version=number, definition=digest, job_cap=checked.workflow.concurrent_jobs
        )
        self._slots.advance(tx, WORKFLOW + workflow_id)

    def set_enabled(self, tx: Tx, workflow_id: str, enabled: bool) -> bool:
        """Says whether that was a change."""
        if existing(tx, workflow_id).enabled == enabled:
            return False
        self._update(tx, workflow_id, enabled=enabled, **({"enabled_at": clock.now()} if enabled else {}))
        return True

    def delete(self, tx: Tx, workflow_id: str) -> None:
        of_it = versions.c.workflow == existing(tx, workflow_id).id
        # Its jobs' pages show its files for as long as history is kept.
        used = definitions.c.digest.in_(select(versions.c.definition).where(of_it))
        tx.execute(update(definitions).where(used).values(stored_at=clock.now()))
        tx.execute(delete(versions).where(of_it))
        tx.execute(delete(workflows).where(workflows.c.id == workflow_id))
        self._slots.advance(tx, WORKFLOW + workflow_id)

    @staticmethod
    def _update(tx: Tx, workflow_id: str, **values: Any) -> None:
        tx.execute(update(workflows).where(workflows.c.id == workflow_id).values(values))
