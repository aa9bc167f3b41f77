"""Looks at the jobs that wait for something sick."""

from sqlalchemy import select

from relay.executor.tables import jobs, slots
from relay.shared import clock
from tests.harness import eventually


async def parked(relay, count, reason):
    """The jobs that have left the executor for this reason, oldest first, once there are so many."""
    resting = jobs.c.owner.is_(None) & jobs.c.submitted_at.is_(None) & (jobs.c.status == "waiting")
    query = select(jobs.c.id).where(resting, jobs.c.reason == reason).order_by(jobs.c.created_at)

    async def all_there():
        found = await relay.database.read(lambda tx: tx.scalars(query).all())
        return found if len(found) == count else None

    return await eventually(all_there)


async def claims(relay):
    """How often each job has been given to an executor."""
    return dict(await relay.database.read(lambda tx: tx.execute(select(jobs.c.id, jobs.c.claim)).all()))


async def places(relay):
    return await relay.database.read(lambda tx: tx.execute(select(slots)).all())


async def in_time(condition, step=1):
    """`eventually`, while the node's clock runs fast."""

    def later():
        clock.advance(step)
        return condition()

    return await eventually(later)


async def no_entries(relay):
    return not await relay.attention()
