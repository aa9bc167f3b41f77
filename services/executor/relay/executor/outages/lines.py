"""The lines in which jobs wait for something that is sick, and which of them a job belongs in."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import delete, func, select

from relay.executor.tables import slots
from relay.shared.database import Tx, upsert
from relay.shared.files.access import MOUNT_LINE
from relay.shared.files.storages import STORAGE_LINE
from relay.shared.jsontext import printable
from relay.shared.steps.declare import StepType

SERVICE = "service:"
# Jobs that will try a service again at a time of their own. They stand here only to be counted.
RETRYING = "retrying:"
KINDS = (STORAGE_LINE, MOUNT_LINE, SERVICE, RETRYING)
_CREDENTIAL = "credential/"
# A job stands in such a line once, however many of its steps wait there.
_ANY_STEP = -1
_LONGEST_HOST = 300


def service_line(
    step_type: StepType[Any], settings: Mapping[str, Any], connections: Mapping[Any, str]
) -> str:
    """The line for the host or credential that a step calls. Blank for a step that calls none."""
    if not step_type.remote:
        return ""
    try:
        host = urlsplit(str(settings.get("url", ""))).netloc.rpartition("@")[2].lower()
    except ValueError:
        host = ""
    credential = connections.get(step_type.system) or settings.get("credential")
    name = host if host and not step_type.system else credential and f"{_CREDENTIAL}{credential}"
    return SERVICE + printable(name[:_LONGEST_HOST]) if name else ""


def service_name(line: str) -> str:
    """As it follows "the service" in a sentence."""
    name = line.removeprefix(SERVICE)
    return (
        f"of credential '{name.removeprefix(_CREDENTIAL)}'" if name.startswith(_CREDENTIAL) else f"at {name}"
    )


def retrying_line(line: str) -> str:
    return RETRYING + line.removeprefix(SERVICE)


def stand_in(tx: Tx, job_id: str, since: float, joins: Iterable[str], leaves: Collection[str]) -> None:
    """A job that was called and joins again has its old place."""
    if leaves:
        tx.execute(delete(slots).where(slots.c.job_id == job_id, slots.c.line.in_(leaves)))
    for line in joins:
        upsert(tx, slots, {"job_id": job_id, "visit": _ANY_STEP, "line": line, "held": False, "since": since})


def count_jobs(tx: Tx, lines: Collection[str], also: Collection[str] = ()) -> int:
    """How many jobs stand in any of the lines, or are among `also`."""
    others = select(func.count(slots.c.job_id.distinct())).where(slots.c.line.in_(lines))
    return len(also) + (tx.scalar(others.where(slots.c.job_id.not_in(also))) or 0)
