"""The attention list as people see it. A sick thing is one entry, which counts what is behind it."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import func, select

from relay.executor.attention.entries import OPEN
from relay.executor.jobs.unreadable import UPGRADE
from relay.executor.outages.lines import SERVICE, count_jobs, credential_line, lines_behind
from relay.executor.tables import attention
from relay.shared import jsontext
from relay.shared.database import Row, Tx
from relay.shared.files.access import MOUNT_LINE
from relay.shared.files.storages import STORAGE_LINE, lies_in

_MOST_LISTED = 1000
_OLDEST_FIRST = (attention.c.since, attention.c.id)
# Those that may stand for others, or be stood for.
_FOLDED_KINDS = ("storage", "service", "trigger", "iconik_report")
_NOUNS = ("watch folder", "trigger", "other trigger")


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
    behind = Counter(covered.values())
    oldest = select(attention).where(OPEN).order_by(*_OLDEST_FIRST)
    rows = [row for row in tx.execute(oldest.limit(_MOST_LISTED + len(covered))) if row.id not in covered]
    listed = []
    for row in rows[:_MOST_LISTED]:
        jobs = _jobs_behind(tx, row, calling.get(row.source, ()))
        down = "".join(_sentence(behind[row.id, noun], noun, "down with it") for noun in _NOUNS)
        listed.append(Listed(row, row.message + down + _sentence(jobs, "job", "waiting for it"), jobs))
    return listed


def _covered(tx: Tx) -> dict[str, tuple[str, str]]:
    """By id, the entries that another stands for: that one's id, and the noun that counts them, if any."""
    of_kinds = select(attention).where(OPEN, attention.c.kind.in_(_FOLDED_KINDS))
    rows = [(row, jsontext.loads(row.facts)) for row in tx.execute(of_kinds.order_by(*_OLDEST_FIRST))]
    away = {folder: row.id for row, facts in rows for folder in facts.get("folders", ())}
    down = {row.source: row.id for row, _ in rows if row.kind == "service"}
    alike: dict[tuple[str, str], str] = {}
    covered = {}
    for row, facts in rows:
        if folder := facts.get("folder"):
            if its_entry := next((id for each, id in away.items() if lies_in(folder, each)), None):
                covered[row.id] = (its_entry, "watch folder")
        elif credential := facts.get("credential"):
            if its_entry := down.get(credential_line(credential)):
                covered[row.id] = (its_entry, "trigger" if row.kind == "trigger" else "")
            elif row.kind == "trigger":
                # With no job to find the service down, the first trigger stands for those that fail alike.
                cause = row.message.partition(" is down. ")[2]
                if (first := alike.setdefault((credential, cause), row.id)) != row.id:
                    covered[row.id] = (first, "other trigger")
    return covered


def _jobs_behind(tx: Tx, row: Row, calling: Collection[str]) -> int:
    """Zero unless the entry's source is the line for something that is sick."""
    if row.source.startswith(SERVICE):
        return count_jobs(tx, lines_behind(row.source), calling)
    if row.source.startswith((STORAGE_LINE, MOUNT_LINE, UPGRADE)):
        return count_jobs(tx, {row.source, *jsontext.loads(row.facts).get("lines", ())})
    return 0


def _sentence(count: int, noun: str, state: str) -> str:
    if not count:
        return ""
    return f" 1 {noun} is {state}." if count == 1 else f" {count:,} {noun}s are {state}."
