"""Finding the credential of an upload whose custody entry, written by an older release, names none."""

from typing import Any

from sqlalchemy import Row, select

from relay.executor.custody.store import entry_id
from relay.executor.tables import history, jobs
from relay.executor.workflows.definitions import plan_of
from relay.shared import jsontext
from relay.shared.database import Tx


def credential_of(tx: Tx, upload: Row[Any]) -> str:
    """Reads it from the workflow that the upload's job ran. Empty once that job has been pruned."""
    job = tx.execute(select(jobs.c.definition, jobs.c.blocks).where(jobs.c.id == upload.job_id)).first()
    if job is None or job.definition is None:
        return ""
    source, location = jsontext.loads(upload.source), jsontext.loads(upload.destination)
    system = location.partition("://")[0]
    plan, step_type = plan_of(tx, job.definition), f"{system}.upload"
    if system == "iconik":
        return plan.workflow.connections.get("iconik", "")
    runs = select(history.c.visit, history.c.slug).where(
        history.c.job_id == upload.job_id, history.c.type == step_type
    )
    slugs = {
        run.slug
        for run in tx.execute(runs)
        if entry_id(upload.job_id, run.visit, "upload", source, location, upload.checksum) == upload.id
    }
    blocks = [plan_of(tx, digest) for digest in (jsontext.loads(job.blocks) or {}).values()]
    steps = [each.steps[slug].step for each in (plan, *blocks) for slug in slugs & each.steps.keys()]
    named = {str(step.with_["credential"]) for step in steps if step.type == step_type}
    # A block may have a step of the same name, with another credential.
    return named.pop() if len(named) == 1 else ""
