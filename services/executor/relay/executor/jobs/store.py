"""Claiming a job, and the guarded commit by which its owner moves it on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import bindparam, case, delete, func, select, update

from relay.api.v1 import actions_pb2
from relay.executor.attention.entries import short_id
from relay.executor.custody.store import record as record_custody
from relay.executor.interpreter.state import TRIGGER_VISIT, Chore, JobState, Json, Phase
from relay.executor.job_format import JOB_FORMAT, TooNew, Unreadable, require_known_format
from relay.executor.jobs import deaths
from relay.executor.jobs.admission import CAPPED
from relay.executor.jobs.claims import Claimed, Owned, Signals, Unloaded
from relay.executor.jobs.control import Control, job_row
from relay.executor.jobs.endings import Endings
from relay.executor.jobs.history import History
from relay.executor.jobs.long_loops import Kept
from relay.executor.jobs.outbox import Outbox
from relay.executor.jobs.own_outputs import note_own_outputs
from relay.executor.jobs.queue_length import QueueLength
from relay.executor.jobs.slots import WHOLE_JOB, WORKFLOW, Slots
from relay.executor.jobs.unreadable import UnreadableJobs
from relay.executor.jobs.waking import Waker
from relay.executor.tables import attention, jobs
from relay.executor.workflows.definitions import runnable_plan
from relay.shared import clock, jsontext
from relay.shared.database import Database, Row, Tx, change_often, run_often
from relay.shared.errors import NotNow, Superseded
from relay.shared.jsontext import printable
from relay.shared.presence import Presence
from relay.shared.steps.run import Report

_WHILE_QUEUED = ("queued", "resumed", CAPPED["reason"])
_PHASES, _CHORES = set(Phase), set(Chore)
_THIS = jobs.c.id == bindparam("job")
_CLAIM = (
    update(jobs)
    .where(_THIS, jobs.c.submitted_at.is_not(None), jobs.c.held.is_(None))
    .values(
        owner=bindparam("me"),
        claim=jobs.c.claim + 1,
        format=case((jobs.c.format > JOB_FORMAT, jobs.c.format), else_=JOB_FORMAT),
        submitted_at=None,
        started_at=func.coalesce(jobs.c.started_at, bindparam("now")),
        # A job that only looks whether it can go on keeps showing what it waits for.
        status=case((jobs.c.status == "waiting", "waiting"), else_="running"),
    )
    .returning(jobs)
)
_OWNED = _THIS & (jobs.c.claim == bindparam("own_claim")) & (jobs.c.owner == bindparam("me"))
_COMMIT = update(jobs).where(_OWNED, jobs.c.signals == bindparam("seen"))
_FIRST_COMMIT = update(jobs).where(_THIS, jobs.c.claim == 0, jobs.c.signals == 0)
_SIGNALS = select(jobs.c.signals, jobs.c.cancelled, jobs.c.cancelled_visits).where(_OWNED).with_for_update()


@dataclass(slots=True)
class Commit:
    """All that a job's owner writes in one transaction. Writing it twice is harmless."""

    job: Owned
    signals_seen: int
    # The job's columns; and its state alone, for when a signal keeps it from parking or ending.
    columns: Json
    state: str
    history: list[Json]
    untied: list[int] = field(default_factory=list)
    # Steps' slots and lines, custody entries and the like.
    also: list[Callable[[Tx], object]] = field(default_factory=list)
    resting: bool = False
    claiming: bool = False
    note: actions_pb2.JobNote | None = None


class JobStore:
    def __init__(
        self,
        presence: Presence,
        job_history: History,
        waker: Waker,
        slots: Slots,
        control: Control,
        outbox: Outbox,
        endings: Endings,
        queue: QueueLength,
        unreadable: UnreadableJobs,
    ) -> None:
        self._endings = endings
        self._queue = queue
        self._unreadable = unreadable
        self._me = presence.id
        self._history = job_history
        self._waker = waker
        self._slots = slots
        self._control = control
        self._outbox = outbox

    def claim(
        self, tx: Tx, job_id: str, kept: Kept | None, *, careful: bool, has_turn: bool
    ) -> Claimed | Unloaded | None:
        """None unless the job may run here now. It may be delivered twice, held, capped or unreadable.

        With `careful`, even a new job is left to be loaded. `has_turn` is a suspect's turn to run alone.
        """
        row = run_often(tx, _CLAIM, {"job": job_id, "me": self._me, "now": clock.now()}).first()
        if row is None:
            return None
        may_be_suspect = row.claim > 1 and not (has_turn or row.cancelled)
        if may_be_suspect and (number := deaths.count(tx, row)) >= deaths.ALONE_AFTER:
            deaths.park(tx, row, number)
            return None
        try:
            require_known_format(row.format)
            digests = {"": row.definition} | (jsontext.loads(row.blocks) or {})
            unloaded = Unloaded(row, {name: runnable_plan(tx, digest) for name, digest in digests.items()})
        except Unreadable as unreadable:
            self._note_left_queue(tx, row)
            self._leave_whole(tx, row, unreadable, tried=False)
            return None
        line = WORKFLOW + row.workflow
        if (
            row.capped
            and not row.cancelled
            and not self._slots.take(tx, line, job_id, WHOLE_JOB, row.created_at)
        ):
            parked = {"owner": None, "status": "waiting" if row.state else "queued"} | CAPPED
            tx.execute(
                update(jobs)
                .where(jobs.c.id == job_id)
                .values(parked | ({} if row.state else {"started_at": None}))
            )
            return None
        self._note_left_queue(tx, row)
        if not kept and (careful or row.state):
            return unloaded
        try:
            return self.load(tx, unloaded, kept)
        except Unreadable as unreadable:
            self._leave_whole(tx, row, unreadable, tried=True)
            return None

    def load(self, tx: Tx, unloaded: Unloaded, kept: Kept | None = None) -> Claimed:
        """Only reads. Raises Unreadable, after which the job must be given back."""
        row, plans = unloaded
        try:
            state = _known_state(self._history.state_json(tx, row.state)) if row.state else None
            visits = state.visits_needed() if state else {TRIGGER_VISIT}
            entries = kept.still_true(state) if kept and state else {}
            entries |= self._history.entries(tx, row.id, visits - entries.keys())
        except NotNow as error:
            raise Unreadable(f"Waiting for an executor that can decrypt the job's values. {error}") from None
        return Claimed(Owned.of(row._mapping), Signals.of(row), plans, state, entries)

    def give_back(self, tx: Tx, unloaded: Unloaded, why: Unreadable) -> None:
        job = job_row(tx, unloaded.row.id, for_update=True)
        if (job.owner, job.claim) == (self._me, unloaded.row.claim):
            self._leave_whole(tx, job, why, tried=True)

    def _note_left_queue(self, tx: Tx, claimed: Row) -> None:
        if claimed.status == "running" and claimed.reason in _WHILE_QUEUED:
            Database.after_commit(tx, self._queue.note_left)

    def _leave_whole(self, tx: Tx, row: Row, why: Unreadable, tried: bool) -> None:
        """Gives back a job that has just been claimed, for an executor that can read it."""
        # Not queued, since a full queue would refuse other workflows' events.
        columns: Json = {"owner": None, "status": "waiting", "reason": "upgrade"}
        columns |= {"message": printable(str(why))} | ({} if row.state else {"started_at": None})
        if isinstance(why, TooNew):
            columns |= {"submitted_at": clock.now()}
            self._waker.dispatcher.pass_on(tx, row.id, why.job_format)
        elif row.cancelled:
            self._endings.end_unrun(tx, row, "cancelled", "cancelled", "The job was cancelled.")
            return
        else:
            # It may wait for long, and other versions of its workflow can use its places.
            self._endings.rest(tx, row, columns["message"])
        self._unreadable.join(tx, row.id, row.workflow, tried)
        tx.execute(update(jobs).where(jobs.c.id == row.id).values(columns))

    def signals(self, tx: Tx, job: Owned) -> Signals:
        """Locks the job's row. Raises Superseded unless this executor still owns it."""
        if (row := tx.execute(_SIGNALS, self._guard(job)).first()) is None:
            raise Superseded
        return Signals.of(row)

    def commit(self, tx: Tx, commit: Commit) -> Signals | None:
        """Returns the signals that the owner has missed, if any. It then neither parks nor ends the job."""
        job, missed, columns = commit.job, None, commit.columns
        if commit.claiming:
            claim = {
                "job": job.id,
                "owner": self._me,
                "claim": 1,
                "format": JOB_FORMAT,
                "submitted_at": None,
                "started_at": job.started_at,
            }
            if not change_often(tx, _FIRST_COMMIT, claim | columns):
                raise Superseded
            Database.after_commit(tx, self._queue.note_left)
        elif not change_often(tx, _COMMIT, self._guard(job) | {"seen": commit.signals_seen} | columns):
            missed = self.signals(tx, job)
            tx.execute(update(jobs).where(jobs.c.id == job.id).values(state=commit.state))
        self._history.write(tx, commit.history)
        for write in commit.also:
            write(tx)
        for visit in commit.untied:
            self._untie(tx, job.id, visit)
        if missed:
            return missed
        ended = commit.columns.get("ended_at") is not None
        if job.capped and (ended or commit.resting):
            self._slots.leave(tx, job.id, WHOLE_JOB)
        if commit.note:
            self._outbox.put(tx, commit.note)
        if ended:
            self._endings.announce(tx, job, commit.columns)
        return None

    def hand_over(self, tx: Tx, job: Owned) -> None:
        """Does nothing if the job has another owner already."""
        if tx.execute(_SIGNALS, self._guard(job)).first():
            self._waker.submit(tx, [job.id], first=True)

    def _guard(self, job: Owned) -> Json:
        return {"job": job.id, "own_claim": job.claim, "me": self._me}

    def _untie(self, tx: Tx, job_id: str, visit: int) -> None:
        self._slots.leave(tx, job_id, visit)
        tx.execute(delete(attention).where(attention.c.id == approval_id(job_id, visit)))
        self._control.cancel_children(tx, job_id, jobs.c.parent_visit == visit)


def _known_state(stored: Json) -> JobState:
    """Keys that only a newer release knows are ignored."""
    try:
        state = JobState.from_json(stored)
        if all(each.phase in _PHASES and each.chore in _CHORES for each in state.root.walk()):
            return state
    except (KeyError, TypeError):
        pass
    raise Unreadable("Waiting for an executor that can read the job's state.")


def approval_id(job_id: str, visit: int) -> str:
    return short_id(job_id, visit)


def record_reports(tx: Tx, job: Owned, visit: int, reports: list[Report]) -> None:
    """The reports that have tables of their own."""
    if custody := [report for report in reports if report["kind"] == "custody"]:
        record_custody(tx, job.id, job.workflow, visit, custody)
    if produced := [report for report in reports if report["kind"] == "produces"]:
        note_own_outputs(tx, job.workflow, produced)
