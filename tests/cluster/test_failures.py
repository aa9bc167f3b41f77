"""The manifests' processes on PostgreSQL, while they are rolled, frozen and killed."""

import asyncio
import sys
import time

import httpx
import pytest

from tests.cluster.chaos import REPLICAS, scene, shuffled
from tests.cluster.deployment import Deployment
from tests.cluster.faults import DATABASE
from tests.cluster.manifests import SERVICES
from tests.cluster.mutations import without
from tests.cluster.traffic import Sink
from tests.cluster.verdict import TAKEOVER_SECONDS
from tests.cluster.witness import Witness
from tests.harness import eventually, workflow
from tests.harness.postgres import Postgres
from tests.simulators.server import Hang

PACE = 0.3
ONE_EACH = dict.fromkeys(SERVICES, 1)
pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.usefixtures("kubectl"),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a loopback address for each pod"),
]


async def test_chaos_loses_no_job_doubles_no_write_and_strands_no_seat(postgres, tmp_path):
    faults = [("kill", service) for service in SERVICES]
    faults += [("freeze", "trigger"), ("freeze", "executor"), ("freeze", "connectors"), DATABASE]
    # A server of its own, since this one is restarted.
    with Postgres() as own:
        async with scene(tmp_path, own, seed=1, pace=PACE, **REPLICAS) as stage:
            await stage.suffer(shuffled(faults, seed=1), events=160, per_second=10)
            verdict = await stage.verdict()
            workers = stage.cluster.of("executor") + stage.cluster.of("connectors")
            assert (await stage.witness.work_done()).keys() == {pod.name for pod in workers}
    assert not verdict.broken, str(verdict)
    assert len(stage.traffic.accepted) == 160


async def test_a_rolling_restart_under_load_gives_no_unknown_outcome_and_no_failed_job(postgres, tmp_path):
    async with scene(tmp_path, postgres, seed=2, pace=PACE, **ONE_EACH) as stage:
        old = list(stage.cluster.pods)
        rolling = asyncio.gather(*map(stage.cluster.roll, SERVICES))
        while not rolling.done():
            await stage.traffic.feed(1, per_second=8)
        await rolling
        await stage.traffic.feed(10, per_second=20)
        verdict = await stage.verdict()
        assert {job.status for job in await stage.cluster.client.jobs()} == {"succeeded"}, str(verdict)
        assert not set(old) & set(stage.cluster.pods)
    assert not verdict.broken, str(verdict)


class Pair:
    """Two executors, and a job that stands in the middle of a step until it is let go."""

    def __init__(self, cluster, witness, sink):
        self.cluster, self.witness, self.sink, self.client = cluster, witness, sink, cluster.client

    async def owner_of(self, job_id):
        async def owners():
            return [pod for pod in self.cluster.of("executor") if job_id in await self.witness.held_by(pod)]

        return (await eventually(owners))[0]

    async def freeze_during_a_command_and_thaw_after_the_end(self):
        """The frozen executor wakes with a result to commit and a write to send next."""
        began, gate = self.cluster.media / "began", self.cluster.media / "gate"
        script = f"touch {began}; until [ -e {gate} ]; do sleep 0.1; done"
        wait = {"type": "shell.run", "with": {"script": script, "repeatable": True}, "next": "tell"}
        await self.client.apply(workflow({"wait": wait, "tell": self.sink.post("tell", "frozen")}, "frozen"))
        job_id = await self.client.start("frozen")
        await eventually(began.exists)
        pod = await self.owner_of(job_id)
        pod.freeze()
        gate.touch()
        ended = await self.client.finished(job_id)
        pod.thaw()
        await eventually(lambda: has_let_go(pod))
        return ended

    async def hang_a_write(self, name):
        self.sink.fail("POST", f"/{name}", hang := Hang())
        await self.client.apply(workflow({"tell": self.sink.post(name, name)}, name))
        job_id = await self.client.start(name)
        await eventually(hang.reached.is_set)
        return job_id, hang


async def has_let_go(pod):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        metrics = await http.get(f"http://{pod.variables['RELAY_METRICS']}/metrics")
    return "relay_jobs_running 0.0" in metrics.text.splitlines()


@pytest.fixture
async def pair(request, tmp_path, postgres_url):
    variables = {}
    for safeguard in getattr(request, "param", ()):
        variables = without(safeguard, tmp_path / "mutant")
    witness = Witness(postgres_url)
    await witness.install()
    replicas = ONE_EACH | {"executor": 2}
    async with Deployment(tmp_path, postgres_url, pace=PACE, variables=variables, **replicas) as cluster:
        with Sink(0) as sink:
            yield Pair(cluster, witness, sink)


async def test_the_jobs_of_a_frozen_or_dead_executor_go_on_elsewhere_and_it_does_nothing_more(pair):
    ended = await pair.freeze_during_a_command_and_thaw_after_the_end()
    assert ended.status == "succeeded"
    assert await pair.client.job(ended.id) == ended

    job_id, hang = await pair.hang_a_write("dead")
    pod, died_at = await pair.owner_of(job_id), time.time()
    await pair.cluster.delete(pod, gracefully=False)
    taken = await eventually(lambda: pair.witness.taken_after([job_id], died_at))
    assert taken[job_id] < TAKEOVER_SECONDS
    hang.release()
    assert (await pair.client.finished(job_id)).status == "succeeded"

    assert pair.sink.writes() == [("frozen", "tell"), ("dead", "dead")]
    assert await pair.witness.trespasses() == []


@pytest.mark.parametrize("pair", [["owner-check", "send-ledger"]], indirect=True)
async def test_without_the_owner_check_and_the_send_ledger_the_same_faults_do_harm(pair):
    job_id, _ = await pair.hang_a_write("twice")
    await (await pair.owner_of(job_id)).kill()
    await pair.client.finished(job_id)
    assert pair.sink.writes() == [("twice", "twice")] * 2

    await pair.freeze_during_a_command_and_thaw_after_the_end()
    assert await pair.witness.trespasses()
