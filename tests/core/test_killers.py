"""Jobs that kill real processes, which are started again as a service manager would."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import grpc
import pytest

from tests.core.steps import log, set_vars
from tests.harness import Cluster, NodeProcess, eventually, workflow
from tests.operations.conftest import sink
from tests.simulators.server import Call

__all__ = ["sink"]
SITE = str(Path(__file__).with_name("killers"))
pytestmark = pytest.mark.timeout(600)


@asynccontextmanager
async def supervised(process):
    """Gives the list of the exit statuses that the process has had."""
    deaths = []

    async def supervise():
        while True:
            if (status := process.popen.poll()) is not None:
                deaths.append(status)
                process.launch()
            await asyncio.sleep(0.02)

    supervising = asyncio.create_task(supervise())
    try:
        yield deaths
    finally:
        supervising.cancel()


def kills(process):
    return Call(lambda *_: os.kill(process.pid, signal.SIGKILL))


def request(method, url, **more):
    return {"type": "http.request", "with": {"method": method, "url": url}, **more}


async def resume(relay, job_id):
    """Once connectors has said that the step had no write under way."""

    async def no_question():
        return not await relay.attention()

    await eventually(no_question)
    assert not (await relay.call("ResumeJobs", ids=[job_id])).refused


async def only_job(relay, workflow_id):
    async def listed():
        with suppress(grpc.aio.AioRpcError):
            return await relay.jobs(workflow=workflow_id)

    return (await eventually(listed, 200))[0].id


async def test_a_job_that_kills_the_node_fails_at_the_third_death_and_those_beside_it_succeed(
    tmp_path, database_url, sink
):
    gate, begun = tmp_path / "gate", tmp_path / "begun"
    script = f"echo >> {begun}; until [ -e {gate} ]; do sleep 1; done"
    long_step = {"type": "shell.run", "with": {"script": script, "repeatable": True}}
    async with NodeProcess(tmp_path, database_url, RELAY_LEASE_SECONDS="3") as node:
        relay = node.client
        await relay.settings(job_cap=100, pools={"deck": 1})
        await relay.apply(workflow({"wait": long_step}, "innocent"))
        steps = {
            "tell": request("POST", f"{sink.url}/tell", next="fetch"),
            "fetch": request("GET", f"{sink.url}/huge", pool="deck"),
        }
        await relay.apply(workflow(steps, "killer"))
        await relay.apply(workflow({"fetch": request("GET", f"{sink.url}/small", pool="deck")}, "next"))
        innocents = [await relay.start("innocent") for _ in range(64)]
        await eventually(lambda: begun.exists() and len(begun.read_text()) == 64, 200)
        rule = sink.fail("GET", "/huge", kills(node), times=100)
        async with supervised(node) as deaths:
            with suppress(grpc.aio.AioRpcError):
                await relay.start("killer")
            failed = await relay.finished(await only_job(relay, "killer"), 300)
            assert (failed.status, failed.reason, failed.resumable) == ("failed", "crashed", True)
            assert "died 3 times" in failed.message and "step fetch" in failed.message
            assert [step.status for step in failed.steps] == ["succeeded", "succeeded", "failed"]
            gate.touch()
            await relay.idle()
            assert {job.status for job in await relay.jobs(ids=innocents)} == {"succeeded"}
            assert (await relay.finished(await relay.start("next"))).status == "succeeded"

            sink.heal(rule)
            await resume(relay, failed.id)
            assert (await relay.finished(failed.id)).status == "succeeded"
        assert deaths == [-signal.SIGKILL] * 3
        assert len(sink.received("POST")) == 1


async def test_deaths_before_a_jobs_first_commit_and_while_it_is_loaded_are_counted(tmp_path):
    async with NodeProcess(tmp_path, PYTHONPATH=SITE, KILLERS=str(tmp_path)) as node:
        relay = node.client
        await relay.apply(workflow({"say": log()}, "pure"))
        ask = {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "note"}}
        await relay.apply(workflow({"ask": ask, "note": set_vars(done=True)}, "large"))
        large = (await relay.waiting(await relay.start("large"))).id
        async with supervised(node) as deaths:
            (tmp_path / "pure").touch()
            with suppress(grpc.aio.AioRpcError):
                await relay.start("pure")
            pure = await relay.finished(await only_job(relay, "pure"), 300)
            assert (pure.reason, "in its first steps" in pure.message, len(deaths)) == ("crashed", True, 3)

            (tmp_path / large).touch()
            (question,) = await relay.attention()
            with suppress(grpc.aio.AioRpcError):
                await relay.call("DecideApproval", id=question.id, approved=True)
            assert ((await relay.finished(large, 300)).reason, len(deaths)) == ("crashed", 6)

            for name in ("pure", large):
                (tmp_path / name).unlink()
            await relay.call("ResumeJobs", ids=[pure.id, large])
            assert (await relay.finished(pure.id)).step["say"].status == "succeeded"
            assert (await relay.finished(large)).step["note"].status == "succeeded"


async def test_a_step_that_kills_connectors_fails_its_job_at_the_third_death(tmp_path, postgres_url, sink):
    async with Cluster(tmp_path, postgres_url) as cluster:
        relay, (connectors,) = cluster.client, cluster.connectors
        await relay.apply(workflow({"fetch": request("GET", f"{sink.url}/huge")}))
        rule = sink.fail("GET", "/huge", kills(connectors), times=100)
        async with supervised(connectors) as deaths:
            failed = await relay.finished(await relay.start(), 300)
            assert (failed.status, failed.reason, len(sink.received())) == ("failed", "crashed", 3)
            sink.heal(rule)
            await resume(relay, failed.id)
            assert (await relay.finished(failed.id, 200)).status == "succeeded"
        assert len(deaths) == 3
