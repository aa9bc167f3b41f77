"""The attention list's rows."""

import hashlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, false, select, update

from relay.api.v1 import attention_pb2
from relay.executor.attention.news import post_news
from relay.executor.tables import attention
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx, insert_new, lock
from relay.shared.hiding import hider
from relay.shared.jsontext import printable

UNKNOWN_OUTCOME = "outcome_unknown"
APPROVAL = "approval"
HELD_JOBS = "held_jobs"
# Its entries keep their own ids, by which their buttons name them to connectors.
CONNECTORS = "connectors"
OPEN = attention.c.closed == false()


def raise_entry(
    tx: Tx,
    entry: attention_pb2.AttentionEntry,
    *,
    source: str,
    visit: int = 0,
    facts: dict[str, Any] | None = None,
    announce: bool = True,
) -> None:
    """Does nothing if the entry is there already, open or closed."""
    texts = {name: printable(getattr(entry, name)) for name in ("id", "kind")} | _shown(entry)
    place = {"workflow": entry.workflow, "job_id": entry.job_id, "visit": visit, "step": entry.step}
    rest = {"source": source, "since": clock.now(), "facts": jsontext.dumps(facts or {}), "closed": False}
    if insert_new(tx, attention, texts | place | rest) and announce:
        post_news(tx, "attention", entry.message, entry.workflow, entry.job_id)


def set_entries(
    tx: Tx, source: str, entries: Sequence[attention_pb2.AttentionEntry], *, announce: bool = True
) -> None:
    """Makes these the whole of what the source has on the list."""
    source = printable(source)
    lock(tx, f"attention:{source}")
    wanted = {each.id if source == CONNECTORS else short_id(source, each.id): each for each in entries}
    present = {row.id: row for row in tx.execute(select(attention).where(attention.c.source == source))}
    for entry_id in present.keys() - wanted.keys():
        tx.execute(delete(attention).where(attention.c.id == entry_id))
    for entry_id, given in wanted.items():
        entry = attention_pb2.AttentionEntry()
        entry.CopyFrom(given)
        entry.id = entry_id
        if entry_id not in present:
            # Triggers have news of their own.
            raise_entry(
                tx, entry, source=source, facts=_facts(entry), announce=announce and entry.kind != "trigger"
            )
            continue
        now = _shown(entry) | {"workflow": entry.workflow, "job_id": entry.job_id}
        now["facts"] = jsontext.dumps(_facts(entry))
        if any(getattr(present[entry_id], name) != value for name, value in now.items()):
            tx.execute(update(attention).where(attention.c.id == entry_id).values(now))


def listed_sources(tx: Tx, prefix: str) -> set[str]:
    # Not a range: PostgreSQL orders this column by its locale.
    of_kind = attention.c.source.startswith(prefix, autoescape=True)
    return set(tx.scalars(select(attention.c.source).where(of_kind)))


def _facts(entry: attention_pb2.AttentionEntry) -> dict[str, str]:
    """What it depends on, by which another entry may stand for it."""
    return {name: value for name in ("folder", "credential") if (value := getattr(entry, name))}


def _shown(entry: attention_pb2.AttentionEntry) -> dict[str, str]:
    return {name: printable(hider.hide(getattr(entry, name))) for name in ("message", "advice")}


def entry_row(tx: Tx, entry_id: str) -> Row | None:
    return tx.execute(
        select(attention).where(attention.c.id == printable(entry_id)).with_for_update()
    ).first()


def unknown_visits(tx: Tx, job_id: str) -> set[int]:
    """The job's steps with an unknown outcome that nobody has answered."""
    of_job = (attention.c.job_id == job_id) & (attention.c.kind == UNKNOWN_OUTCOME)
    return set(tx.scalars(select(attention.c.visit).where(of_job)))


def short_id(*parts: object) -> str:
    """Short enough to type."""
    return hashlib.sha256(jsontext.dumps(parts).encode()).hexdigest()[:12]
