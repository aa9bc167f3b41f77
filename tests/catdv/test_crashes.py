"""Real processes, killed for real, against a CatDV that never times a session out."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import grpc
import psycopg
import pytest

from tests.catdv.house import House, in_turn, leaks, read, text_in, update
from tests.connectors.web import log
from tests.harness import Cluster, NodeProcess, eventually, workflow
from tests.simulators.catdv import CatdvSimulator, replies
from tests.simulators.catdv.seed import HARBOUR, LOCKED, STATE
from tests.simulators.server import Call, Hang

JOBS, IN_LINE, KILLS = 200, 5, 3


@pytest.fixture
def catdv():
    with CatdvSimulator(seats=5, idle_timeout=None) as simulator:
        yield simulator


async def test_after_a_kill_at_any_stage_a_job_keeps_its_seat_or_it_is_signed_out(tmp_path, catdv):
    stages = {
        "signing_in": ("POST", "*/session", Hang(after=True)),
        "reading": ("GET", "*/clips/*", Hang()),
        "writing": ("PUT", "*", Hang(after=True)),
        "signing_out": ("DELETE", "*", Hang()),
    }
    async with NodeProcess(tmp_path) as process:
        relay, jobs = process.client, {}
        house = await House(relay, catdv).connect(seats=5)
        await house.apply(in_turn(get=read(), update=update(value="${trigger.payload}")))
        for stage, (method, path, hang) in stages.items():
            catdv.fail(method, path, hang)
            jobs[stage] = await relay.start(payload=stage)
            await eventually(hang.reached.is_set)
        catdv.fail("GET", "*/catalogs", verifying := Hang())
        verification = asyncio.create_task(relay.call("VerifyCredential", id=house.credential))
        await eventually(verifying.reached.is_set)
        assert catdv.seats_in_use == 5
        await process.restart()
        with pytest.raises(grpc.aio.AioRpcError):
            await verification
        ended = {stage: await relay.finished(job_id) for stage, job_id in jobs.items()}
        await house.all_signed_out()
    assert [stage for stage, job in ended.items() if job.status != "succeeded"] == ["writing"]
    assert ended["writing"].step["update"].error.details["catdv"]["kind"] == "outcome_unknown"
    assert sorted(sent["fields"][STATE] for *_, sent in catdv.writes) == sorted(stages)
    # Only the job whose sign-in was never confirmed signs in a second time.
    assert (house.count("POST session"), catdv.sessions.peak) == (6, 5)


async def answers(relay):
    with suppress(grpc.aio.AioRpcError):
        return await relay.call("GetSettings") is not None
    return False


async def run_through_kills(house, victims):
    """Returns all that the API shows afterwards, as text."""
    relay, catdv, chance = house.relay, house.catdv, random.Random(3)
    # What goes wrong by itself: sign-outs, reads, and now and then a write that is refused.
    for _ in range(6):
        catdv.fail(
            "DELETE", "*", replies.crash(), times=chance.choice([1, 2]), skip=chance.randrange(10, 150)
        )
    catdv.fail("GET", "*/clips/*", replies.busy(), times=2, skip=20)
    await house.apply(in_turn(get=read(), update=update("${trigger.payload.clip}", "${trigger.payload.n}")))
    await relay.apply(workflow({"tell": log()}, id="seatless"))

    jobs = {}

    async def start_jobs(count):
        for n in range(len(jobs), len(jobs) + count):
            payload = {"n": str(n), "clip": LOCKED if n % 50 == 49 else HARBOUR}
            jobs[await relay.start(payload=payload)] = payload

    catdv.fail("POST", "*/session", gate := Hang(), times=2)
    await start_jobs(IN_LINE)
    assert ((await relay.finished(await relay.start("seatless"))).status, catdv.writes) == ("succeeded", [])
    gate.release()

    for number in range(KILLS):
        # Paused, so that each kill finds jobs under way however quick the machine is.
        await relay.settings(paused=True)
        await start_jobs((JOBS - IN_LINE) // KILLS)
        await relay.settings(paused=False)
        victim = victims[number % len(victims)]
        kill = Call(lambda _, victim=victim: victim.popen.kill(), after=chance.random() < 0.5)
        catdv.fail("*", "*", kill, skip=chance.randrange(20, 100))
        await eventually(lambda victim=victim: victim.popen.poll() is not None, 120, what=house.traffic)
        await victim.start()
        await eventually(lambda: answers(relay))
    await relay.idle(180)
    await house.all_signed_out()

    applied = Counter(sent["fields"][STATE] for *_, sent in catdv.writes)
    ended = await relay.jobs(workflow="flow")
    unknown = [job for job in ended if job.reason == "outcome_unknown"]
    assert (catdv.sessions.peak, set(applied.values()), len(ended)) == (2, {1}, JOBS)
    assert len(unknown) <= 2 * KILLS
    for job in (job for job in ended if job not in unknown):
        expected = ("failed", 0) if jobs[job.id]["clip"] == LOCKED else ("succeeded", 1)
        assert (job.status, applied[jobs[job.id]["n"]]) == expected, job
    histories = [await relay.job(job.id) for job in ended if job.status == "failed"]
    listings = [await relay.call("GetWorkflow", id="flow"), await relay.call("ListCredentials")]
    return str([ended, histories, listings, await relay.attention()])


async def test_200_jobs_keep_to_two_seats_through_kills_of_a_node(tmp_path, catdv):
    async with NodeProcess(tmp_path, RELAY_LOG_LEVEL="debug") as process:
        shown = await run_through_kills(await House(process.client, catdv).connect(), [process])
    assert not leaks(catdv, shown, text_in(tmp_path.rglob("*")))


async def test_200_jobs_keep_to_two_seats_through_kills_with_two_connectors(tmp_path, catdv, postgres_url):
    async with Cluster(tmp_path, postgres_url, connectors=2, RELAY_LOG_LEVEL="debug") as cluster:
        victims = [cluster.connectors[0], cluster.executor[0], cluster.connectors[1]]
        shown = await run_through_kills(await House(cluster.client, catdv).connect(), victims)
    with psycopg.connect(postgres_url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        rows = [database.execute(f'SELECT * FROM "{name}"').fetchall() for (name,) in tables]
    assert not leaks(catdv, shown, str(rows), cluster.output())
