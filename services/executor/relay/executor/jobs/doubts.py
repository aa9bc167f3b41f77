"""Puts writes with an unknown outcome on the attention list."""

from sqlalchemy import select

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import UNKNOWN_OUTCOME, raise_entry, short_id
from relay.executor.interpreter.state import Entry
from relay.executor.jobs import deaths
from relay.executor.jobs.admission import REHEARSAL
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.history import History
from relay.executor.tables import history
from relay.shared.database import Row, Tx
from relay.shared.errors import ErrorKind
from relay.shared.jsontext import printable
from relay.shared.ledger import ANY_SEND, Ledger, SendKey
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Effect


def raise_doubts(tx: Tx, job: Owned, entry: Entry, remote: bool, unnamed: str = "") -> None:
    """Puts each of a step's writes with an unknown outcome on the attention list.

    `unnamed` is the send to ask the ledger about if history names none.
    """
    said = f" The step {'failed' if entry.error else 'was cancelled'} before the answer came."
    if entry.error and entry.error["kind"] == UNKNOWN_OUTCOME:
        said = f" {entry.error['message']}"
    for name, doubt in (entry.doubts or {unnamed: {"what": entry.type, "check": "", "needs": []}}).items():
        # A step's own message may end with what to check, which the entry gives as its advice.
        message = said.removesuffix(doubt["check"]).rstrip()
        question = attention_pb2.AttentionEntry(
            id=short_id(job.id, entry.visit, name),
            kind=UNKNOWN_OUTCOME,
            message=printable(message.strip() if doubt["what"] in message else f"{doubt['what']}:{message}"),
            advice=printable(f"{doubt['check']} Then answer: applied, or not applied.".strip()),
            workflow=job.workflow,
            job_id=job.id,
            step=entry.slug,
        )
        facts = {"send": name, "remote": remote, "needs": doubt["needs"]}
        # After a cancel the answer usually follows within moments, and closes the entry. So does the ledger's
        # word that there was no send.
        announce = bool(entry.error) and name != ANY_SEND
        raise_entry(tx, question, source="job", visit=entry.visit, facts=facts, announce=announce)


def raise_doubts_under_way(tx: Tx, job: Row, message: str, job_history: History, ledger: Ledger) -> None:
    """For each write that was under way, whether or not history had heard of it yet."""
    light = select(*(each for each in history.c if each.name not in ("job_id", "settings", "outputs")))
    under_way = light.where(history.c.job_id == job.id, history.c.visit.in_(deaths.visits_under_way(job)))
    for row in tx.execute(under_way).all() if job.mode != REHEARSAL else ():
        columns, step_type = row._asdict(), catalog().get(row.type)
        notes = job_history.value(columns.pop("notes"))
        entry = Entry.from_row(columns, notes)
        if not step_type or (step_type.effect is Effect.READ and not entry.doubts):
            continue
        if step_type.remote or not ledger.settled(tx, [SendKey(job.id, entry.visit, ANY_SEND)]):
            entry.error = {"kind": ErrorKind.INTERNAL, "message": message}
            raise_doubts(tx, Owned.of(job._mapping), entry, step_type.remote, unnamed=ANY_SEND)
