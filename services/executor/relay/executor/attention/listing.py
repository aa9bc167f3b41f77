"""The attention list as people see it. A sick thing is one entry, which counts what is behind it."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import func, select

from relay.executor.attention.entries import OPEN
from relay.executor.jobs.unreadable import UPGRADE
from relay.executor.outages.lines import SERVICE, count_jobs, retrying_line
from relay.executor.tables import attention
from relay.shared import jsontext
from relay.shared.database import Row, Tx
from relay.shared.files.access import MOUNT_LINE
from relay.shared.files.storages import STORAGE_LINE, lies_in

_MOST_LISTED = 1000


@dataclass(frozen=True)
class Listed:
    row: Row
    message: str
    waiting_jobs: int


def count_open(tx: Tx) -> int:
    return (tx.scalar(select(func.count()).where(OPEN)) or 0) - len(_covered(tx))


def oldest_open(tx: Tx, calling: Mapping[str, Collection[str]]) -> list[Listed]:
    """`calling` are the jobs that have a turn at each service, and so stand in no line."""
    covered = _covered(tx)
    folders = Counter(covered.values())
    oldest = select(attention).where(OPEN).order_by(attention.c.since, attention.c.id)
    rows = [row for row in tx.execute(oldest.limit(_MOST_LISTED + len(covered))) if row.id not in covered]
    listed = []
    for row in rows[:_MOST_LISTED]:
        jobs = _jobs_behind(tx, row, calling.get(row.source, ()))
        counts = _sentence(folders[row.id], "watch folder", "down with it") + _sentence(
            jobs, "job", "waiting for it"
        )
        listed.append(Listed(row, row.message + counts, jobs))
    return listed


def _covered(tx: Tx) -> dict[str, str]:
    """For each watch folder that is down with its storage or share: its entry's id, and that one's."""

    def facts_of(kind: str) -> list[tuple[str, dict[str, str]]]:
        rows = tx.execute(select(attention.c.id, attention.c.facts).where(OPEN, attention.c.kind == kind))
        return [(row.id, jsontext.loads(row.facts)) for row in rows]

    away = {folder: id for id, facts in facts_of("storage") for folder in facts.get("folders", ())}
    return {
        id: its_entry
        for id, facts in (facts_of("trigger") if away else ())
        for folder, its_entry in away.items()
        if "folder" in facts and lies_in(facts["folder"], folder)
    }


def _jobs_behind(tx: Tx, row: Row, calling: Collection[str]) -> int:
    """Zero unless the entry's source is the line for something that is sick."""
    if row.source.startswith(SERVICE):
        return count_jobs(tx, [row.source, retrying_line(row.source)], calling)
    if row.source.startswith((STORAGE_LINE, MOUNT_LINE, UPGRADE)):
        return count_jobs(tx, {row.source, *jsontext.loads(row.facts).get("lines", ())})
    return 0


def _sentence(count: int, noun: str, state: str) -> str:
    if not count:
        return ""
    return f" 1 {noun} is {state}." if count == 1 else f" {count:,} {noun}s are {state}."
