"""What only PostgreSQL has: a queue that executors share, and a server that can go away."""

import asyncio
import threading
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from sqlalchemy import bindparam, literal, select, text

from relay.executor.dispatch.pg_queuer import PgQueuerDispatcher
from relay.executor.tables import executors
from relay.shared.database import lock, upsert
from relay.shared.database.postgres import PostgresDatabase, connection_info
from relay.shared.presence import Presence
from tests.cluster.traffic import Sink
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.harness.postgres import Postgres
from tests.simulators.server import Hang

LOG = {"say": {"type": "log", "with": {"message": "hello"}}}


@pytest.fixture
async def database(postgres_url):
    database = PostgresDatabase(connection_info(postgres_url, 15))
    yield database
    await database.close()


def run(statement):
    return lambda tx: tx.execute(text(statement)).close()


async def test_a_read_sees_one_snapshot(database):
    def count_twice(tx):
        before = tx.scalar(text("SELECT count(*) FROM executors"))
        with database.engine.begin() as other:
            other.execute(text("INSERT INTO executors VALUES ('new', 0)"))
        return before, tx.scalar(text("SELECT count(*) FROM executors"))

    assert await database.read(count_twice) == (0, 0)


async def test_a_connection_that_broke_while_it_was_idle_fails_nobody(database):
    first = await database.read(lambda tx: tx.scalar(text("SELECT pg_backend_pid()")))
    other = PostgresDatabase(database.connection_info)
    await other.write(run(f"SELECT pg_terminate_backend({first}, 30000)"))
    await other.close()
    await database.write(run("INSERT INTO executors VALUES ('once', 0)"))
    assert await database.read(lambda tx: tx.scalar(text("SELECT count(*) FROM executors"))) == 1


async def test_a_process_that_was_cut_off_gives_the_others_time_to_renew_before_it_counts_them_dead(database):
    me, other = (Presence(database, executors, lease_seconds=1) for _ in range(2))

    async def counts_it_dead():
        return not await database.read(lambda tx: tx.scalar(select(me.alive(literal(other.id)))))

    await me.renew()
    await other.renew()
    await asyncio.sleep(1.1)
    assert not await counts_it_dead()

    async def at_last():
        await me.renew()
        return await counts_it_dead()

    await eventually(at_last)


async def test_executors_take_no_more_than_their_caps_and_each_entry_goes_to_one(database):
    taken, gate = [], asyncio.Event()
    async with AsyncExitStack() as stack:
        for cap in (3, 5):
            dispatcher = PgQueuerDispatcher(database.connection_info, 600)
            await dispatcher.prepare()
            dispatcher.set_cap(cap)

            async def handle(job_id, cap=cap):
                taken.append((cap, job_id))
                await gate.wait()

            serving = asyncio.create_task(dispatcher.serve(handle))
            stack.push_async_callback(asyncio.wait, [serving])
            stack.callback(serving.cancel)
        job_ids = [f"{number:02}" for number in range(40)]
        await database.write(lambda tx: dispatcher.submit(tx, job_ids))
        await eventually(lambda: len(taken) >= 8)
        assert Counter(cap for cap, _ in taken) == {3: 3, 5: 5}
        gate.set()

        async def emptied():
            return not await database.read(lambda tx: tx.scalar(text("SELECT count(*) FROM pgqueuer")))

        await eventually(emptied)
    assert sorted(job_id for _, job_id in taken) == job_ids


@pytest.mark.parametrize(
    "mishap",
    [
        "DELETE FROM pgqueuer",
        "UPDATE pgqueuer SET status = 'picked', heartbeat = now(), queue_manager_id = gen_random_uuid()",
    ],
    ids=["lost", "taken by an executor that died before its claim"],
)
async def test_a_job_runs_although_its_queue_entry_was(mishap, data, postgres_url):
    async with InProcess(data, postgres_url, lease_seconds=2) as relay:
        await relay.apply(workflow(LOG))
        await relay.settings(paused=True)
        job_id = await relay.start()
        await relay.database.write(run(mishap))
        await relay.settings(paused=False)
        assert (await relay.finished(job_id)).status == "succeeded"


async def test_a_lost_database_refuses_work_clearly_breaks_off_no_step_and_heals(postgres, data, tmp_path):
    began, gate = tmp_path / "began", tmp_path / "gate"
    script = f"echo once >> {began}; until [ -e {gate} ]; do sleep 0.1; done"
    webhook = {"type": "trigger.webhook", "with": {"auth": "none"}}
    with Postgres() as own, Sink(0) as sink:
        async with InProcess(data, own.new_database(), lease_seconds=4) as relay:
            await relay.apply(workflow({"run": {"type": "shell.run", "with": {"script": script}}}, "command"))
            await relay.apply(workflow({"post": sink.post("post", "once")}, "write"))
            await relay.apply(workflow(LOG, "hook", webhook))
            sink.fail("POST", "*", hang := Hang())
            job_ids = [await relay.start("command"), await relay.start("write")]
            await eventually(lambda: began.exists() and hang.reached.is_set())

            await asyncio.to_thread(own.stop)
            refused = await relay.http.post("/hooks/hook")
            await asyncio.sleep(4.5)
            await asyncio.to_thread(own.start)

            job_ids.append((await relay.http.post("/hooks/hook")).json()["run_id"])
            await relay.finished(job_ids[-1])
            # Two rounds of the sweep, which must not take the outage for anybody's death.
            await asyncio.sleep(2)
            gate.touch()
            hang.release()
            assert [(await relay.finished(each)).status for each in job_ids] == ["succeeded"] * 3
    assert (refused.status_code, "database" in refused.json()["error"]) == (503, True)
    assert (began.read_text(), sink.writes()) == ("once\n", [("once", "post")])


async def test_a_process_that_stalls_in_the_middle_of_many_rows_lets_go_of_its_locks(database, postgres_url):
    stalling = PostgresDatabase(connection_info(postgres_url, lease_seconds=0.5))
    stalled, thawed = threading.Event(), threading.Event()

    def rows():
        # Enough for the driver to have sent some.
        yield from ({"id": f"{number:01000}"} for number in range(1200))
        stalled.set()
        thawed.wait(120)

    def work(tx):
        lock(tx, "wanted")
        tx.connection.cursor().executemany("INSERT INTO executors VALUES (%(id)s, 0)", rows())

    writing = asyncio.create_task(stalling.write(work))
    await eventually(stalled.is_set)
    try:
        await asyncio.wait_for(database.write(lambda tx: lock(tx, "wanted")), 20)
    finally:
        thawed.set()
        await asyncio.gather(writing, return_exceptions=True)
        await stalling.close()


async def test_a_statement_for_many_rows_keeps_every_value_and_counts_them_all(database):
    rows = [{"id": f"{number} it's 100% \\ é; --", "expires_at": number / 7} for number in range(1200)]
    await database.write(lambda tx: upsert(tx, executors, rows))
    stored = await database.read(
        lambda tx: tx.execute(select(executors).order_by("expires_at")).mappings().all()
    )
    assert stored == rows
    removal = executors.delete().where(executors.c.id == bindparam("id"))
    assert await database.write(lambda tx: tx.execute(removal, rows).rowcount) == len(rows)
