"""Counts the processes that have died while they were running a job, at the step where the job still is.

Nothing is written until a process has died, so the count costs other jobs nothing.
"""

from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, select, update

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import raise_entry, short_id
from relay.executor.interpreter.state import JobState, Phase, Position
from relay.executor.tables import attention, deaths, history, jobs
from relay.shared import clock, jsontext
from relay.shared.database import Row, Tx, upsert

ALONE_AFTER = 2
FAILS_AFTER = 3
# A job that is never alone at a death may not fail, and must not go on killing either.
SET_ASIDE_AFTER = 8
# Jobs' reasons: it waits to run alone or does so; it has failed; it waits for a person.
ALONE, CRASHED, SET_ASIDE = "alone", "crashed", "set_aside"
RUNS_ALONE = "It runs alone, to show whether it is why a process of Relay's has died."
_START = "start"
_ACTIVE = (Phase.WORKING, Phase.READY)
_AWAITS_TURN = (
    (jobs.c.reason == ALONE) & jobs.c.owner.is_(None) & jobs.c.submitted_at.is_(None) & jobs.c.held.is_(None)
)


class Suspect(NamedTuple):
    job_id: str
    deaths: int
    began_at: float


def record(tx: Tx, job: Row, process: str) -> int:
    """Returns how many deaths the job has now had at one step."""
    state, positions = _positions(job)
    active = [each for each in positions if each.phase in _ACTIVE] or positions
    steps = {_key(state, each) for each in active if state} or {_START}
    visits = [each.visit for each in active if each.visit]
    of_steps = (history.c.job_id == job.id) & history.c.visit.in_(visits)
    began_at = tx.scalar(select(func.max(history.c.started_at)).where(of_steps)) or job.created_at
    earlier = _rows(tx, job.id)
    # While one item of a loop kills, the others may get further each time.
    if same := steps.intersection(jsontext.loads(earlier[0].steps) if earlier else ()):
        steps, began_at = same, max(began_at, earlier[0].began_at)
    else:
        forget(tx, job.id)
    shared = {"steps": jsontext.dumps(sorted(steps)), "began_at": began_at}
    upsert(tx, deaths, {"job_id": job.id, "process": process} | shared)
    return tx.execute(update(deaths).where(deaths.c.job_id == job.id).values(shared)).rowcount


def count(tx: Tx, job: Row) -> int:
    """Zero once the job has got further."""
    if not (rows := _rows(tx, job.id)):
        return 0
    state, positions = _positions(job)
    here = {_key(state, each) for each in positions if state} or {_START}
    return len(rows) if here.intersection(jsontext.loads(rows[0].steps)) else 0


def forget(tx: Tx, job_id: str) -> None:
    tx.execute(delete(deaths).where(deaths.c.job_id == job_id))
    withdraw_entry(tx, job_id)


def forget_ended(tx: Tx) -> None:
    tx.execute(delete(deaths).where(_is_over()))


def any_ended(tx: Tx) -> bool:
    return tx.scalar(select(deaths.c.job_id).where(_is_over()).limit(1)) is not None


def retract(tx: Tx, process: str) -> list[str]:
    """For a process that was only frozen or cut off. Returns the jobs that had a death counted."""
    return list(tx.scalars(delete(deaths).where(deaths.c.process == process).returning(deaths.c.job_id)))


def acquit_others(tx: Tx, culprit: Row) -> list[str]:
    """Takes the culprit's deaths off the jobs that ran beside it, and returns those jobs.

    Jobs of its own workflow may well have its fault, so they keep enough to be tried alone.
    """
    processes = [row.process for row in _rows(tx, culprit.id)]
    beside = deaths.c.process.in_(processes) & (deaths.c.job_id != culprit.id)
    job_ids = list(tx.scalars(select(deaths.c.job_id).where(beside).distinct()))
    others = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.workflow != culprit.workflow)
    excused = deaths.c.job_id.in_(others) | deaths.c.process.in_(processes[ALONE_AFTER:])
    tx.execute(delete(deaths).where(beside, excused))
    return job_ids


def next_suspect(tx: Tx) -> Suspect | None:
    """The likeliest first: the one with the most deaths, and then the one that began last before them."""
    number, began_at = func.count(), func.max(deaths.c.began_at)
    waiting = select(deaths.c.job_id, number, began_at).join(jobs, jobs.c.id == deaths.c.job_id)
    waiting = waiting.where(_AWAITS_TURN).group_by(deaths.c.job_id).order_by(number.desc(), began_at.desc())
    row = tx.execute(waiting.limit(1)).first()
    return Suspect(*row) if row else None


def begin_turn(tx: Tx, job_id: str, message: str) -> bool:
    """Makes a waiting suspect ready to be claimed. False if it no longer waits."""
    turn = {"submitted_at": clock.now(), "status": "running", "message": message}
    if not tx.execute(update(jobs).where(jobs.c.id == job_id, _AWAITS_TURN).values(turn)).rowcount:
        return False
    tx.execute(update(deaths).where(deaths.c.job_id == job_id).values(began_at=clock.now()))
    return True


def park(tx: Tx, job: Row, number: int) -> None:
    """Has the job wait for its turn to run alone, or after too many deaths for a person."""
    reason, message = ALONE, f"Waiting to run alone. {what_happened(job, number)}"
    if number >= SET_ASIDE_AFTER:
        reason, message = SET_ASIDE, f"Set aside. {what_happened(job, number)} Other jobs were running too."
        advice = "Look in Relay's log and the system's for the cause. Then resume the job, or cancel it."
        entry = attention_pb2.AttentionEntry(
            id=short_id(job.id, SET_ASIDE),
            kind=SET_ASIDE,
            message=message,
            advice=advice,
            workflow=job.workflow,
            job_id=job.id,
        )
        raise_entry(tx, entry, source="job")
    cleared = dict.fromkeys(("owner", "submitted_at", "wake_at"))
    parked = {"status": "waiting", "reason": reason, "message": message}
    tx.execute(update(jobs).where(jobs.c.id == job.id).values(cleared | parked))


def withdraw_entry(tx: Tx, job_id: str) -> None:
    tx.execute(delete(attention).where(attention.c.id == short_id(job_id, SET_ASIDE)))


def what_happened(job: Row, number: int) -> str:
    state, positions = _positions(job)
    active = [each for each in positions if each.phase in _ACTIVE] or positions
    slugs = " or ".join(sorted({each.at for each in active})[:3])
    # Steps with no outside effect leave no trace until the next commit.
    where = f"in or just after its step {slugs}" if state and state.last_visit else "in its first steps"
    return f"A process of Relay's has died {number} times while this job was {where}."


def visits_under_way(job: Row) -> set[int]:
    return {each.visit for each in _positions(job)[1] if each.visit and each.phase == Phase.WORKING}


def _is_over() -> ColumnElement[bool]:
    return ~exists().where(jobs.c.id == deaths.c.job_id, jobs.c.ended_at.is_(None))


def _rows(tx: Tx, job_id: str) -> list[Row]:
    return list(tx.execute(select(deaths).where(deaths.c.job_id == job_id).order_by(deaths.c.process)))


def _positions(job: Row) -> tuple[JobState | None, list[Position]]:
    """The paths that are at a step of their own. None for a job that has committed no step."""
    try:
        state = JobState.from_json(jsontext.loads(job.state)) if job.state else None
    except (KeyError, TypeError, ValueError):
        # It may be a newer release's, and one such job must not stop the sweep of the others.
        state = None
    walk = state.root.walk() if state else ()
    return state, [each for each in walk if each.phase not in (Phase.NESTED, Phase.FAILED)]


def _key(state: JobState, position: Position) -> str:
    visit = position.visit or f"after {state.last_visit}"
    return f"{position.path} {position.at} {visit} {position.round}"
