"""Workflow files by digest. They never change, so their plans are cached."""

import hashlib
import threading
from collections import OrderedDict

from sqlalchemy import bindparam, select

from relay.executor.interpreter.plan import Plan
from relay.executor.tables import definitions, workflows
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx, upsert
from relay.shared.workflow.model import Workflow

_CACHED_PLANS = 512
_plans: OrderedDict[str, Plan] = OrderedDict()
_plans_lock = threading.Lock()
_WORKFLOW = select(workflows).where(workflows.c.id == bindparam("id"))


def store_definition(tx: Tx, source: str, document: object) -> str:
    """`document` is None for a file that cannot run."""
    digest = hashlib.sha256(source.encode()).hexdigest()[:24]
    row = {"digest": digest, "source": jsontext.dumps(source), "stored_at": clock.now()}
    # A text that was valid once keeps its document, whatever it lacks today.
    upsert(tx, definitions, row | ({"document": jsontext.dumps(document)} if document else {}))
    return digest


def source_of(tx: Tx, digest: str) -> str:
    return str(jsontext.loads(tx.scalar(select(definitions.c.source).where(definitions.c.digest == digest))))


def plan_of(tx: Tx, digest: str) -> Plan:
    with _plans_lock:
        if digest in _plans:
            _plans.move_to_end(digest)
            return _plans[digest]
    document = tx.scalar(select(definitions.c.document).where(definitions.c.digest == digest))
    plan = Plan(Workflow.model_validate(jsontext.loads(document)))
    with _plans_lock:
        _plans[digest] = plan
        if len(_plans) > _CACHED_PLANS:
            _plans.popitem(last=False)
    return plan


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
