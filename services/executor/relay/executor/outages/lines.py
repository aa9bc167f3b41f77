"""The lines in which jobs wait for something that is sick, and which of them a job belongs in."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import delete, false, func, select, update

from relay.executor.jobs.slots import SEAT
from relay.executor.tables import jobs, slots
from relay.shared.database import Tx, upsert
from relay.shared.files.access import MOUNT_LINE
from relay.shared.files.storages import STORAGE_LINE
from relay.shared.jsontext import printable
from relay.shared.steps.declare import StepType
from relay.shared.steps.types.delivery import S3_PRESIGN

SERVICE = "service:"
# Jobs that will try a service again at a time of their own. They stand here only to be counted.
RETRYING = "retrying:"
KINDS = (STORAGE_LINE, MOUNT_LINE, SERVICE, RETRYING)
_CREDENTIAL = "credential/"
# A job stands in such a line once, however many of its steps wait there.
_ANY_STEP = -1
_LONGEST_NAME = 300


def service_line(
    step_type: StepType[Any], settings: Mapping[str, Any], connections: Mapping[Any, str]
) -> str:
    """The line for the host or credential that a step calls. Blank for a step that calls none."""
    if not step_type.remote or step_type is S3_PRESIGN:
        return ""
    try:
        host = urlsplit(str(settings.get("url", ""))).netloc.rpartition("@")[2].lower()
    except ValueError:
        host = ""
    credential = connections.get(step_type.system) or settings.get("credential")
    if host and not step_type.system:
        return SERVICE + printable(host[:_LONGEST_NAME])
    return credential_line(str(credential)) if credential else ""


def credential_line(credential_id: str) -> str:
    return SERVICE + _CREDENTIAL + printable(credential_id[:_LONGEST_NAME])


def service_name(line: str) -> str:
    """As it follows "the service" in a sentence."""
    name = line.removeprefix(SERVICE)
    return (
        f"of credential '{name.removeprefix(_CREDENTIAL)}'" if name.startswith(_CREDENTIAL) else f"at {name}"
    )


def retrying_line(line: str) -> str:
    return RETRYING + line.removeprefix(SERVICE)


def lines_behind(line: str) -> list[str]:
    """All in which jobs wait for a service. While CatDV is down, most wait for the seats of those who try."""
    lines = [line, retrying_line(line)]
    if line.startswith(SERVICE + _CREDENTIAL):
        lines.append(SEAT + line.removeprefix(SERVICE + _CREDENTIAL))
    return lines


def stand_in(tx: Tx, job_id: str, joins: Mapping[str, float], leaves: Collection[str]) -> None:
    """`joins` has the moment that gives the job its place in each line."""
    if leaves:
        tx.execute(delete(slots).where(slots.c.job_id == job_id, slots.c.line.in_(leaves)))
    for line, since in joins.items():
        upsert(tx, slots, {"job_id": job_id, "visit": _ANY_STEP, "line": line, "held": False, "since": since})


def one_of_each_workflow(tx: Tx, line: str, but: Collection[str]) -> list[str]:
    """The ids of jobs that wait in the line. It reads the whole line."""
    waiting = select(func.min(slots.c.job_id)).join_from(slots, jobs, jobs.c.id == slots.c.job_id)
    waiting = waiting.where(slots.c.line == line, slots.c.held == false(), jobs.c.workflow.not_in(but))
    return list(tx.scalars(waiting.group_by(jobs.c.workflow)))


def move_to_head(tx: Tx, line: str, job_ids: Collection[str]) -> None:
    tx.execute(update(slots).where(slots.c.line == line, slots.c.job_id.in_(job_ids)).values(since=0))


def count_jobs(tx: Tx, lines: Collection[str], also: Collection[str] = ()) -> int:
    """How many jobs stand in any of the lines, or are among `also`."""
    others = select(func.count(slots.c.job_id.distinct())).where(slots.c.line.in_(lines))
    return len(also) + (tx.scalar(others.where(slots.c.job_id.not_in(also))) or 0)
