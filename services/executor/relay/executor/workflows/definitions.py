"""Workflow files by digest. They never change, so their plans are cached."""

import hashlib
import threading
from collections import OrderedDict
from typing import NamedTuple

from sqlalchemy import bindparam, select

from relay.executor.interpreter.plan import Plan
from relay.executor.job_format import JOB_FORMAT, Unreadable, is_too_new, require_known_format
from relay.executor.tables import definitions, workflows
from relay.executor.workflows.unknown_parts import read_workflow
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx, upsert


class _Definition(NamedTuple):
    plan: Plan
    job_format: int | None
    # The first part of it that this release lacks.
    unknown: str


_CACHED_PLANS = 512
_plans: OrderedDict[str, _Definition] = OrderedDict()
_plans_lock = threading.Lock()
_WORKFLOW = select(workflows).where(workflows.c.id == bindparam("id"))


def store_definition(tx: Tx, source: str, document: object) -> str:
    """`document` is None for a file that cannot run."""
    digest = hashlib.sha256(source.encode()).hexdigest()[:24]
    row = {"digest": digest, "source": jsontext.dumps(source), "stored_at": clock.now()}
    # A text that was valid once keeps its document, whatever it lacks today.
    if document and (text := jsontext.dumps(document)) != _stored_document(tx, digest):
        row |= {"document": text, "format": JOB_FORMAT}
    upsert(tx, definitions, row)
    return digest


def source_of(tx: Tx, digest: str) -> str:
    return str(jsontext.loads(tx.scalar(select(definitions.c.source).where(definitions.c.digest == digest))))


def plan_of(tx: Tx, digest: str) -> Plan:
    """For arming triggers and accepting jobs. It may be only an outline; jobs run a `runnable_plan`."""
    return _definition(tx, digest).plan


def runnable_plan(tx: Tx, digest: str) -> Plan:
    """Raises Unreadable if the workflow is of a newer release, or has a part that this one lacks."""
    plan, job_format, unknown = _definition(tx, digest)
    require_known_format(job_format)
    if unknown:
        raise Unreadable(f"Waiting for an executor that knows {unknown}, which {plan.workflow.id} uses.")
    return plan


def is_runnable(tx: Tx, digest: str) -> bool:
    _, job_format, unknown = _definition(tx, digest)
    return not (unknown or is_too_new(job_format))


def unknown_part(tx: Tx, digest: str) -> str:
    """The first part of it that this release lacks, or a blank."""
    return _definition(tx, digest).unknown


def _stored_document(tx: Tx, digest: str) -> str | None:
    text: str | None = tx.scalar(select(definitions.c.document).where(definitions.c.digest == digest))
    return text


def _definition(tx: Tx, digest: str) -> _Definition:
    with _plans_lock:
        if digest in _plans:
            _plans.move_to_end(digest)
            return _plans[digest]
    stored = select(definitions.c.document, definitions.c.format).where(definitions.c.digest == digest)
    document, job_format = tx.execute(stored).one()
    workflow, unknown = read_workflow(jsontext.loads(document))
    definition = _Definition(Plan(workflow), job_format, unknown)
    with _plans_lock:
        _plans[digest] = definition
        if len(_plans) > _CACHED_PLANS:
            _plans.popitem(last=False)
    return definition


def workflow_row(tx: Tx, workflow_id: str) -> Row | None:
    return tx.execute(_WORKFLOW, {"id": jsontext.printable(workflow_id)}).first()


def current_blocks(tx: Tx, plan: Plan) -> dict[str, str]:
    """The definition of each block that it calls, directly or not."""
    pinned: dict[str, str] = {}
    wanted = set(plan.blocks)
    while wanted:
        if (row := workflow_row(tx, wanted.pop())) and row.definition:
            pinned[row.id] = row.definition
            wanted |= plan_of(tx, row.definition).blocks - pinned.keys()
    return pinned
