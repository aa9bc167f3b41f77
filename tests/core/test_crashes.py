"""Real processes, killed with SIGKILL under webhook load."""

import asyncio
import itertools
import random
from collections import Counter

import httpx
import pytest
from sqlalchemy import text

from relay.shared.data_folder import DATABASE
from relay.shared.database.postgres import postgres_engine
from relay.shared.database.sqlite import sqlite_engine
from tests.core.steps import set_vars
from tests.harness import Cluster, NodeProcess, eventually, workflow

CALLERS = 4


class Sink:
    """Counts the POSTs that it has read, and is slow to answer, so that kills meet sends under way."""

    def __init__(self):
        self.seen = Counter()
        self.open = 0

    async def serve(self, reader, writer):
        try:
            while line := await reader.readuntil(b"\r\n\r\n"):
                self.seen[line.split()[1].decode().lstrip("/")] += 1
                self.open += 1
                try:
                    await asyncio.sleep(0.1)
                finally:
                    self.open -= 1
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


@pytest.fixture
async def sink():
    sink = Sink()
    server = await asyncio.start_server(sink.serve, "127.0.0.1", 0)
    sink.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield sink
    server.close()


async def under_load(client, sink, disturb):
    """Calls the webhook for as long as `disturb` runs, and gives the jobs that got a 202."""
    post = {"type": "http.request", "with": {"method": "POST", "url": sink.url + "/${job.id}"}}
    hook = {"type": "trigger.webhook", "with": {"auth": "none"}}
    await client.apply(
        workflow({"note": set_vars("post", n="${trigger.payload.n}"), "post": post}, trigger=hook)
    )
    accepted, numbers = [], itertools.count()

    async def call():
        while not disturbing.done():
            try:
                answer = await client.http.post("/hooks/flow", json={"n": next(numbers)})
            except httpx.TransportError:
                answer = None
            if answer and answer.status_code == 202:
                accepted.append(answer.json()["run_id"])
            await asyncio.sleep(0.1)

    disturbing = asyncio.ensure_future(disturb())
    await asyncio.gather(disturbing, *(call() for _ in range(CALLERS)))
    await client.idle()
    return accepted


async def a_moment_with_sends_under_way(sink, chance):
    await asyncio.sleep(chance.uniform(0.1, 0.5))
    await eventually(lambda: sink.open)


def sends_under_way(node, database_url):
    """Read from the dead node's own ledger."""
    engine = postgres_engine(database_url) if database_url else sqlite_engine(node.data / DATABASE)
    with engine.connect() as tx:
        job_ids = set(tx.scalars(text("SELECT job_id FROM connectors_sends WHERE state = 'sending'")))
    engine.dispose()
    return job_ids


async def test_killing_the_node_loses_no_accepted_job_and_sends_nothing_twice(tmp_path, database_url, sink):
    chance, under_way = random.Random(2), set()
    async with NodeProcess(tmp_path, database_url) as node:

        async def kill():
            for _ in range(3):
                await a_moment_with_sends_under_way(sink, chance)
                await node.kill()
                under_way.update(sends_under_way(node, database_url))
                await node.start()

        accepted = await under_load(node.client, sink, kill)
        jobs = {job.id: job for job in await node.client.jobs()}
        unknown = {job.id for job in jobs.values() if job.reason == "outcome_unknown"}
        assert accepted and set(accepted) <= jobs.keys()
        assert set(sink.seen.values()) == {1}
        assert {job.status for job in jobs.values() if job.id not in unknown} == {"succeeded"}
        assert jobs.keys() - sink.seen.keys() <= unknown
        assert unknown and unknown <= under_way
        assert {entry.job_id for entry in await node.client.attention()} == unknown


async def test_killing_only_executors_leaves_no_outcome_unknown(tmp_path, postgres_url, sink):
    chance = random.Random(3)
    async with Cluster(tmp_path, postgres_url, executor=2, trigger=2) as cluster:

        async def kill():
            await a_moment_with_sends_under_way(sink, chance)
            await cluster.executor[0].restart()
            await a_moment_with_sends_under_way(sink, chance)
            # These never come back.
            await cluster.executor[1].kill()
            await cluster.trigger[0].kill()
            await a_moment_with_sends_under_way(sink, chance)

        accepted = await under_load(cluster.client, sink, kill)
        jobs = await cluster.client.jobs()
        assert accepted and set(accepted) <= {job.id for job in jobs}
        assert {job.status for job in jobs} == {"succeeded"}
        assert sink.seen == {job.id: 1 for job in jobs}


async def test_a_queue_under_a_cap_of_one_drains_after_a_kill_and_never_runs_two(tmp_path, database_url):
    # The lock is the kernel's, so only a command that is still alive can hold it.
    code = f"""\
import fcntl, os, time
def main(context):
    with open({str(tmp_path / "lock")!r}, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        open({str(tmp_path / "begun")!r}, "w").close()
        while not os.path.exists({str(tmp_path / "go")!r}):
            time.sleep(0.02)
        time.sleep(0.2)
    return {{}}
"""
    async with NodeProcess(tmp_path, database_url) as node:
        await node.client.settings(job_cap=1)
        await node.client.apply(
            workflow({"work": {"type": "script.python", "with": {"code": code, "repeatable": True}}})
        )
        job_ids = [await node.client.start() for _ in range(3)]
        await eventually((tmp_path / "begun").exists)
        await node.restart()
        (tmp_path / "go").touch()
        assert [(await node.client.finished(each)).status for each in job_ids] == ["succeeded"] * 3
