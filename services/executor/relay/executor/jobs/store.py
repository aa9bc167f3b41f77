"""Claiming a job, and the guarded commit by which its owner moves it on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, bindparam, case, delete, func, select, update

from relay.api.v1 import actions_pb2, attention_pb2
from relay.executor.attention.entries import APPROVAL, OPEN, UNKNOWN_OUTCOME, raise_entry, short_id
from relay.executor.attention.news import post_failure
from relay.executor.custody.store import record as record_custody
from relay.executor.interpreter.job import first_state
from relay.executor.interpreter.state import TRIGGER_VISIT, Chore, Entry, JobState, Json, Phase
from relay.executor.job_format import JOB_FORMAT, TooNew, Unreadable, require_known_format
from relay.executor.jobs import deaths
from relay.executor.jobs.admission import CAPPED, PRODUCTION, REHEARSAL
from relay.executor.jobs.claims import Claimed, Owned, Signals, Unloaded
from relay.executor.jobs.control import Control, job_row
from relay.executor.jobs.history import History
from relay.executor.jobs.long_loops import Kept
from relay.executor.jobs.outbox import Outbox
from relay.executor.jobs.own_outputs import note_own_outputs
from relay.executor.jobs.queue_length import QueueLength
from relay.executor.jobs.slots import WHOLE_JOB, WORKFLOW, Slots
from relay.executor.jobs.unreadable import UnreadableJobs
from relay.executor.jobs.waking import Waker
from relay.executor.records.copies import drop_copies
from relay.executor.tables import attention, history, jobs
from relay.executor.workflows.definitions import runnable_plan
from relay.shared import clock, jsontext
from relay.shared.database import Database, Row, Tx, change_often, run_often
from relay.shared.errors import ErrorKind, NotNow, Superseded
from relay.shared.jsontext import printable
from relay.shared.ledger import ANY_SEND, Ledger, SendKey
from relay.shared.presence import Presence
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Effect
from relay.shared.steps.run import Report

_WHILE_QUEUED = ("queued", "resumed", CAPPED["reason"])
RUNS_ALONE = "It runs alone, to show whether it is why a process of Relay's has died."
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
        ledger: Ledger,
        queue: QueueLength,
        unreadable: UnreadableJobs,
    ) -> None:
        # The job that runs alone here, which says so.
        self.alone: str | None = None
        self._ledger = ledger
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
            self._end_unrun(tx, row, "cancelled", "cancelled", "The job was cancelled.")
            return
        else:
            # It may wait for long, and other versions of its workflow can use its places.
            self._rest(tx, row, columns["message"])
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
        if job.id == self.alone and columns["status"] == "running" and "owner" not in columns:
            columns = columns | {"reason": deaths.ALONE, "message": f"{columns['message']} {RUNS_ALONE}"}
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
            self._announce_end(tx, job, commit.columns)
        return None

    def hand_over(self, tx: Tx, job: Owned) -> None:
        """Does nothing if the job has another owner already."""
        if tx.execute(_SIGNALS, self._guard(job)).first():
            self._waker.submit(tx, [job.id], first=True)

    def give_up(self, tx: Tx, job_id: str, claim: int | None, message: str) -> None:
        """For a job that Relay's own fault keeps from going on. Trying again for ever would hide that."""
        job = job_row(tx, job_id, for_update=True)
        if job.ended_at is not None or (job.claim != claim if claim else job.owner is not None):
            return
        self._end_unrun(tx, job, "failed", "internal", message)

    def set_aside(self, tx: Tx, job: Row, number: int) -> None:
        deaths.park(tx, job, number)
        self._rest(tx, job, "Set aside until a person resumes it.")

    def end_in_place(self, tx: Tx, job: Row, status: str, message: str) -> None:
        """Ends a job that kills its process, without reading its values.

        A failed one keeps its state as the last commit left it, and its children go on, so that a resume
        is no more than another start after a crash.
        """
        # The last owner may only be frozen, and must send nothing more.
        tx.execute(update(jobs).where(jobs.c.id == job.id).values(claim=jobs.c.claim + 1))
        job = job_row(tx, job.id)
        self._ledger.fence(tx, job.id, job.claim)
        state = job.state
        # Without the key to a job's values, the ledger still keeps its writes from being sent again.
        with suppress(NotNow):
            state = state or self._first_state(tx, job.id)
            self._raise_doubts_of(tx, job, message)
        if status == "failed":
            self._end_unrun(tx, job, status, deaths.CRASHED, message, state)
        else:
            self._end_unrun(tx, job, status, status, message)

    def _first_state(self, tx: Tx, job_id: str) -> str:
        of_trigger = (history.c.job_id == job_id) & (history.c.visit == TRIGGER_VISIT)
        slug, given = tx.execute(select(history.c.slug, history.c.settings).where(of_trigger)).one()
        trigger = Entry(TRIGGER_VISIT, slug, "", "", 0, settings=self._history.value(given))
        return self._history.state_text(first_state(trigger).to_json())

    def _raise_doubts_of(self, tx: Tx, job: Row, message: str) -> None:
        """For each write that was under way, whether or not history had heard of it yet."""
        light = select(*(each for each in history.c if each.name not in ("job_id", "settings", "outputs")))
        under_way = light.where(history.c.job_id == job.id, history.c.visit.in_(deaths.visits_under_way(job)))
        for row in tx.execute(under_way).all() if job.mode != REHEARSAL else ():
            columns, step_type = row._asdict(), catalog().get(row.type)
            notes = self._history.value(columns.pop("notes"))
            entry = Entry.from_row(columns, notes)
            if not step_type or (step_type.effect is Effect.READ and not entry.doubts):
                continue
            if step_type.remote or not self._ledger.settled(tx, [SendKey(job.id, entry.visit, ANY_SEND)]):
                entry.error = {"kind": ErrorKind.INTERNAL, "message": message}
                raise_doubts(tx, Owned.of(job._mapping), entry, step_type.remote, unnamed=ANY_SEND)

    def _rest(self, tx: Tx, job: Row, message: str) -> None:
        """Frees the places and the seat of a job that is parked without its interpreter."""
        self._slots.leave(tx, job.id)
        if job.state:
            note = actions_pb2.JobNote(job_id=job.id, claim=job.claim, status="waiting", resting=True)
            note.message = message
            self._outbox.put(tx, note)

    def _end_unrun(
        self, tx: Tx, job: Row, status: str, reason: str, message: str, state: str | None = None
    ) -> None:
        """Ends a job without its interpreter, and frees all that it holds. With a state it can be resumed."""
        columns = {"status": status, "reason": reason, "message": message, "ended_at": clock.now()}
        cleared = dict.fromkeys(("owner", "submitted_at", "wake_at")) | {"state": state}
        tx.execute(update(jobs).where(jobs.c.id == job.id).values(cleared | columns))
        self._slots.leave(tx, job.id)
        approvals = delete(attention).where(attention.c.job_id == job.id, attention.c.kind == APPROVAL)
        if state:
            # A decision that has been made stays for the resume.
            tx.execute(approvals.where(OPEN))
        else:
            self._cancel_children(tx, job.id, jobs.c.parent_visit.is_not(None))
            tx.execute(approvals)
        note = actions_pb2.JobNote(job_id=job.id, claim=job.claim, status=status, message=message, ended=True)
        self._outbox.put(tx, note)
        self._announce_end(tx, Owned.of(job._mapping), columns)

    def _guard(self, job: Owned) -> Json:
        return {"job": job.id, "own_claim": job.claim, "me": self._me}

    def _untie(self, tx: Tx, job_id: str, visit: int) -> None:
        self._slots.leave(tx, job_id, visit)
        tx.execute(delete(attention).where(attention.c.id == approval_id(job_id, visit)))
        self._cancel_children(tx, job_id, jobs.c.parent_visit == visit)

    def _cancel_children(self, tx: Tx, job_id: str, which: ColumnElement[bool]) -> None:
        awaited = (jobs.c.parent_id == job_id) & which & jobs.c.ended_at.is_(None)
        for child_id in tx.scalars(select(jobs.c.id).where(awaited).with_for_update()).all():
            self._control.cancel(tx, child_id)

    def _announce_end(self, tx: Tx, job: Owned, columns: Json) -> None:
        if job.parent_id and job.parent_visit is not None:
            self._waker.wake(tx, job.parent_id)
        if job.mode == REHEARSAL:
            drop_copies(tx, job.id)
        if columns["status"] == "failed" and job.mode == PRODUCTION:
            post_failure(tx, job.workflow, job.id, job.file_name, columns["message"])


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
