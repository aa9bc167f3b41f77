"""Keeps Iconik's job list in step with the jobs that asked for that.

A note only stores what Iconik should show. Sending happens apart from that, so an Iconik that is away
holds up no job, and no other system's notes.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Row, bindparam, delete, func, literal_column, select, update

from relay.api.v1.actions_pb2 import JobNote
from relay.api.v1.attention_pb2 import AttentionEntry
from relay.connectors.failures import SendFailed
from relay.connectors.iconik.api import Api, Call, Json
from relay.connectors.iconik.tables import reports
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.subject import Core
from relay.shared import clock, jsontext
from relay.shared.credential_kinds import IconikValues
from relay.shared.database import Tx, insert_new
from relay.shared.errors import ErrorKind, StepFailed, Unavailable
from relay.shared.hiding import hider

log = structlog.get_logger()
_ENDINGS = {
    "succeeded": "FINISHED",
    "warning": "FINISHED_WITH_WARNING",
    "cancelled": "ABORTED",
    "failed": "FAILED",
}
_PROGRESS_SECONDS = 1
_LONGEST_WAIT = 300
# How soon a replica notices reports that a dead one left.
_LOOK_AGAIN_SECONDS = 5
# For each credential, so that an Iconik that is silent holds up no reports to another.
_AT_ONCE = 16
_FAILURES_BEFORE_ATTENTION = 3
_OF_JOB = select(reports).where(reports.c.job_id == bindparam("job"))
# A problem names its Iconik job. Without that, the reports that fail alike are one entry.
_CAUSE = func.replace(reports.c.problem, reports.c.iconik_job, literal_column("'ID'"))
_STUCK = (
    select(
        reports.c.credential,
        _CAUSE.label("cause"),
        func.count(reports.c.job_id.distinct()).label("jobs"),
        *(
            func.min(reports.c[name]).label(name)
            for name in ("job_id", "workflow", "problem", "failing_since")
        ),
    )
    .where(reports.c.due_at.is_not(None), reports.c.ended, reports.c.failures >= _FAILURES_BEFORE_ATTENTION)
    .group_by(reports.c.credential, _CAUSE)
    .limit(100)
)


class Reports:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._database = core.host.database
        self._changed = asyncio.Event()
        self._sending: dict[asyncio.Task[None], Row[Any]] = {}

    async def open(self, step: RemoteStep, credential_id: str) -> None:
        """Comes before the job is made in Iconik, so that no note is missed meanwhile."""
        row = {"job_id": step.job_id, "visit": step.visit, "workflow": step.workflow, "claim": step.claim}
        await self._database.write(lambda tx: insert_new(tx, reports, row | {"credential": credential_id}))

    async def attach(self, step: RemoteStep, iconik_job: str) -> None:
        statement = update(reports).where(_this(step)).values(iconik_job=iconik_job)
        await self._database.write_patiently(lambda tx: tx.execute(statement).close())
        self._changed.set()

    async def note(self, note: JobNote) -> None:
        def store(tx: Tx) -> None:
            for row in tx.execute(_OF_JOB.with_for_update(), {"job": note.job_id}).all():
                # Only a resume, which has a higher claim, goes on after an ending.
                if note.claim > row.claim or (note.claim == row.claim and not row.ended):
                    tx.execute(update(reports).where(_this(row)).values(_noted(row, note)))

        if await self._database.read(lambda tx: tx.execute(_OF_JOB, {"job": note.job_id}).first()):
            await self._database.write(store)
            self._changed.set()

    async def serve(self) -> None:
        try:
            while True:
                await self._send_due()
        finally:
            for task in self._sending:
                task.cancel()

    async def concerns(self) -> list[AttentionEntry]:
        return list(map(_entry, await self._database.read(lambda tx: tx.execute(_STUCK).all())))

    async def forget(self, job_ids: Sequence[str]) -> None:
        statement = delete(reports).where(reports.c.job_id.in_(job_ids))
        await self._database.write(lambda tx: tx.execute(statement).close())

    async def _send_due(self) -> None:
        busy = list(self._sending.values())
        try:
            due_at = await self._database.read(partial(self._next_due, busy=busy))
            if due_at is not None and due_at <= clock.now():
                for row in await self._database.write_patiently(partial(self._take, busy=busy)):
                    task = asyncio.create_task(self._deliver(row))
                    self._sending[task] = row
                    task.add_done_callback(self._delivered)
                return
        except Unavailable:
            due_at = None
        wait = _LOOK_AGAIN_SECONDS if due_at is None else min(due_at - clock.now(), _LOOK_AGAIN_SECONDS)
        await clock.wait(self._changed, wait)

    def _delivered(self, task: asyncio.Task[None]) -> None:
        row = self._sending.pop(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A job report could not be recorded", job=row.job_id, exc_info=error)
        else:
            self._changed.set()

    def _free(self, busy: Sequence[Row[Any]]) -> ColumnElement[bool]:
        """`busy` are the rows that this process is sending. Any other that still names it was never sent."""
        presence, sender = self._core.presence, reports.c.sender
        full = [name for name, count in Counter(row.credential for row in busy).items() if count >= _AT_ONCE]
        idle = reports.c.job_id.not_in([row.job_id for row in busy])
        return (
            reports.c.iconik_job.is_not(None)
            & reports.c.credential.not_in(full)
            & idle
            & (~presence.alive(sender) | (sender == presence.id))
        )

    def _next_due(self, tx: Tx, busy: Sequence[Row[Any]]) -> float | None:
        pending = reports.c.due_at.is_not(None)
        due_at: float | None = tx.scalar(select(func.min(reports.c.due_at)).where(pending, self._free(busy)))
        return due_at

    def _take(self, tx: Tx, busy: Sequence[Row[Any]]) -> list[Row[Any]]:
        due = select(reports).where(reports.c.due_at <= clock.now(), self._free(busy))
        first = due.order_by(reports.c.due_at).limit(_AT_ONCE).with_for_update(of=reports, skip_locked=True)
        counts, taken = Counter(row.credential for row in busy), []
        for row in tx.execute(first).all():
            if counts[row.credential] < _AT_ONCE:
                counts[row.credential] += 1
                taken.append(row)
                tx.execute(
                    update(reports).where(_this(row)).values(sender=self._core.presence.id, in_doubt=True)
                )
        return taken

    async def _deliver(self, row: Row[Any]) -> None:
        failure = None
        try:
            await self._send(row)
        except (SendFailed, StepFailed) as error:
            if error.kind in (ErrorKind.NOT_FOUND, ErrorKind.INVALID_REQUEST, ErrorKind.CONFLICT):
                log.warning("Iconik will not take a job report", job=row.job_id, cause=error.message)
            else:
                failure = error
        except Unavailable as error:
            failure = StepFailed(ErrorKind.UNAVAILABLE, str(error))
        except Exception as error:
            if not row.failures:
                log.error("A job report failed unexpectedly", job=row.job_id, exc_info=error)
            failure = StepFailed(
                ErrorKind.INTERNAL, "Relay met an unexpected error. Its log has the details."
            )
        await self._database.write_patiently(lambda tx: self._record(tx, row, failure))

    async def _send(self, row: Row[Any]) -> None:
        api = Api(self._core, await self._core.credentials.get(row.credential, IconikValues), Recovery())
        path, about, change = (
            f"jobs/v1/jobs/{row.iconik_job}",
            f"job {row.iconik_job}",
            jsontext.loads(row.change),
        )
        # Nothing is sent again on a guess: Iconik is asked what it holds.
        if row.in_doubt:
            held = await api.once(Call("GET", path, about))
            if all((held.get(name) or "") == (value or "") for name, value in change.items()):
                return
        await api.once(Call("PATCH", path, about, body=change))

    def _record(self, tx: Tx, sent: Row[Any], failure: SendFailed | StepFailed | None) -> None:
        mine = _this(sent) & (reports.c.sender == self._core.presence.id)
        if (row := tx.execute(select(reports).where(mine).with_for_update()).first()) is None:
            return
        now = clock.now()
        values: Json = {"in_doubt": False, "failures": 0, "failing_since": None, "problem": None}
        if failure:
            asked = failure.retry_after if isinstance(failure, SendFailed) else None
            values = {
                "failures": row.failures + 1,
                "failing_since": row.failing_since or now,
                "problem": jsontext.printable(hider.hide(failure.message)),
                "due_at": now + (asked or min(2 ** min(row.failures, 10), _LONGEST_WAIT)),
            }
        elif row.change == sent.change:
            values |= {"change": None, "due_at": None}
        tx.execute(update(reports).where(mine).values(values | {"sender": None}))


def _entry(stuck: Row[Any]) -> AttentionEntry:
    entry = AttentionEntry(
        id=f"iconik_report:{jsontext.digest(stuck.credential, stuck.cause)[:12]}",
        kind="iconik_report",
        message=f"Iconik's job list has not been told how {stuck.jobs:,} jobs ended. {stuck.cause}",
        advice=f"Relay keeps trying. Verify credential '{stuck.credential}' if this stays.",
        credential=stuck.credential,
    )
    if stuck.jobs == 1:
        entry.message = f"Iconik's job list has not been told how this job ended. {stuck.problem}"
        entry.workflow, entry.job_id = stuck.workflow, stuck.job_id
    entry.since.FromSeconds(int(stuck.failing_since))
    return entry


def _this(run: Row[Any] | RemoteStep) -> ColumnElement[bool]:
    return (reports.c.job_id == run.job_id) & (reports.c.visit == run.visit)


def _noted(row: Row[Any], note: JobNote) -> Json:
    total = max(note.steps_total, note.steps_done, 1)
    change: Json = {"progress_processed": note.steps_done, "progress_total": total, "message": note.message}
    if note.ended:
        change["status"] = _ENDINGS.get(note.status, "FAILED")
        change["error_message"] = note.message if change["status"] == "FAILED" else ""
        if change["status"].startswith("FINISHED"):
            change["progress_processed"] = total
    # Progress names no status, so one that arrives late cannot undo an ending. Only a resume does.
    elif row.ended or "status" in (jsontext.loads(row.change) or {}):
        change |= {"status": "STARTED", "error_message": ""}
    due_at = clock.now() if note.ended else row.due_at or clock.now() + _PROGRESS_SECONDS
    return {"claim": note.claim, "ended": note.ended, "change": jsontext.dumps(change), "due_at": due_at}
