"""The figures behind the stats page."""

from sqlalchemy import Integer, case, cast, false, func, literal_column, select, true

from relay.api.v1 import node_pb2 as api
from relay.executor.jobs.admission import PRODUCTION
from relay.executor.jobs.slots import POOL, SEAT, Slots
from relay.executor.jobs.waking import UNFINISHED
from relay.executor.node.settings_store import stored_settings
from relay.executor.tables import jobs, slots
from relay.shared import clock, rpc
from relay.shared.database import Tx
from relay.shared.database.statements import is_postgres
from relay.shared.ids import first_id_at
from relay.shared.jsontext import printable

_BUCKETS = 24


def read_stats(tx: Tx, workflow: str, hours: float) -> api.GetStatsResponse:
    answer = api.GetStatsResponse(
        buckets=_buckets(tx, printable(workflow), hours), loads=_loads(tx, printable(workflow))
    )
    settings = stored_settings(tx)
    for name in sorted({*settings.pools, *(line.removeprefix(POOL) for line in Slots.lines(tx, POOL))}):
        holders = tx.scalars(
            select(slots.c.job_id).where(slots.c.line == POOL + name, slots.c.held == true())
        )
        answer.pools.add(
            name=name,
            size=settings.pool_size(name),
            holder_job_ids=holders.all(),
            waiting=_waiting(tx, POOL + name),
        )
    for line in Slots.lines(tx, SEAT):
        answer.waiting_for_seats[line.removeprefix(SEAT)] = _waiting(tx, line)
    return answer


def _waiting(tx: Tx, line: str) -> int:
    return tx.scalar(select(func.count()).where(slots.c.line == line, slots.c.held == false())) or 0


def _buckets(tx: Tx, workflow: str, hours: float) -> list[api.StatsBucket]:
    width = hours * 3600 / _BUCKETS
    # On round times, so that a chart does not shift at each refresh.
    start = (clock.now() // width - _BUCKETS + 1) * width
    place = (jobs.c.created_at - start) / width
    worked = case((jobs.c.started_at.is_not(None), jobs.c.ended_at - jobs.c.started_at))
    queued = jobs.c.started_at - jobs.c.created_at
    grouped = (
        select(
            cast(func.floor(place) if is_postgres(tx) else place, Integer).label("bucket"),
            jobs.c.workflow,
            jobs.c.status,
            func.count(),
            *(total(each) for each in (worked, queued) for total in (func.sum, func.count)),
        )
        .where(jobs.c.id >= first_id_at(start), jobs.c.mode == PRODUCTION)
        .where(jobs.c.workflow == workflow if workflow else true())
        .group_by(literal_column("bucket"), jobs.c.workflow, jobs.c.status)
    )
    buckets: dict[tuple[int, str], api.StatsBucket] = {}
    sums: dict[tuple[int, str], list[float]] = {}
    for number, name, status, count, *figures in tx.execute(grouped):
        key = (number, name)
        bucket = buckets.setdefault(
            key, api.StatsBucket(start=rpc.stamp(start + number * width), workflow=name)
        )
        bucket.jobs_by_status[status] = count
        sums[key] = [sum_ + (each or 0) for sum_, each in zip(sums.get(key, [0] * 4), figures, strict=True)]
    for key, (worked_seconds, ended, queued_seconds, started) in sums.items():
        buckets[key].mean_seconds = worked_seconds / (ended or 1)
        buckets[key].mean_queued_seconds = queued_seconds / (started or 1)
    return [buckets[key] for key in sorted(buckets)]


def _loads(tx: Tx, workflow: str) -> list[api.WorkflowLoad]:
    loads: dict[str, api.WorkflowLoad] = {}
    unfinished = select(jobs.c.workflow, jobs.c.status, func.count()).where(
        jobs.c.status.in_(UNFINISHED), jobs.c.mode == PRODUCTION
    )
    for name, status, count in tx.execute(unfinished.group_by(jobs.c.status, jobs.c.workflow)):
        if workflow in ("", name):
            setattr(loads.setdefault(name, api.WorkflowLoad(workflow=name)), status, count)
    return [loads[name] for name in sorted(loads)]
