"""A status between services that is no outage is told as what it is, and loses nothing."""

import asyncio

import httpx
import pytest
import trustme
from structlog.testing import capture_logs

from relay.api.v1 import intake_pb2, jobs_pb2, jobs_pb2_grpc
from relay.cli import client
from relay.executor.intake.service import IntakeServicer
from relay.executor.jobs.admission import Admission
from relay.executor.jobs.service import JobServicer
from relay.shared import peers, rpc
from relay.shared.config import Config
from relay.shared.errors import NotFound, NotNow
from tests.gateway.visitors import over_http
from tests.harness import eventually
from tests.harness.in_process import InProcess
from tests.harness.ports import free_port
from tests.harness.processes import Cluster
from tests.hooks.hooked import hooked, job_of

WRONG_TOKEN = "service refuses the service token. Give every service the same RELAY_SERVICE_TOKEN."


async def problems(url):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        return " ".join((await http.get(f"{url}/readyz")).raise_for_status().json().get("problems", []))


async def test_jobs_wait_out_a_wrong_service_token_and_say_so_and_end_once_it_is_mended(
    tmp_path, postgres_url
):
    cluster = Cluster(tmp_path, postgres_url)
    [executor], [connectors], relay = cluster.executor, cluster.connectors, cluster.client
    executor.variables["RELAY_METRICS"] = metrics = f"127.0.0.1:{free_port()}"
    async with cluster:
        await relay.apply(hooked({"get": {"type": "http.request", "with": {"url": f"{relay.url}/healthz"}}}))
        right = connectors.variables["RELAY_SERVICE_TOKEN"]
        connectors.variables["RELAY_SERVICE_TOKEN"] = "another-token"
        await connectors.restart()
        accepted = [await relay.http.post("/hooks/flow") for _ in range(3)]

        async def all_say_why():
            jobs = await relay.jobs()
            said = [each.message for each in jobs] + [(await over_http(relay, "ListCredentials")).text]
            said += [await problems(relay.url), await problems(f"http://{metrics}")]
            return len(jobs) == 3 and all(f"connectors {WRONG_TOKEN}" in each for each in said)

        async def tried_often():
            counts = (await relay.http.get(f"http://{metrics}/metrics")).text.splitlines()
            return any(
                each.startswith("relay_service_faults") and float(each.split()[1]) > 30 for each in counts
            )

        await eventually(all_say_why)
        await eventually(tried_often)
        for process in (executor, *cluster.gateway, *cluster.trigger):
            assert process.output().count(WRONG_TOKEN) == 1, process.output()

        connectors.variables["RELAY_SERVICE_TOKEN"] = right
        await connectors.restart()
        assert [(await job_of(relay, each)).status for each in accepted] == ["succeeded"] * 3
        assert await problems(f"http://{metrics}") == ""


async def test_an_unexpected_error_reaches_callers_and_health_by_its_name_and_is_logged_once(
    data, monkeypatch
):
    broken = True

    def breakable(servicer, name):
        really = getattr(servicer, name)

        async def method(self, request, context):
            if broken:
                raise KeyError("a secret")
            return await really(self, request, context)

        monkeypatch.setattr(servicer, name, method)

    breakable(IntakeServicer, "StartJobs")
    breakable(JobServicer, "ListJobs")
    async with InProcess(data) as relay:
        await relay.apply(hooked())
        with capture_logs() as logs:
            for _ in range(5):
                refused = await relay.http.post("/hooks/flow")
                assert refused.status_code == 503 and "StartingJobs with INTERNAL" in refused.text
                failed = await over_http(relay, "ListJobs")
                assert failed.status_code == 500
                assert "executor service answered ListJobs with INTERNAL" in failed.text
        # For each of the two: the caller's line, and the executor's with its traceback.
        assert [each["log_level"] for each in logs].count("error") == 4
        with pytest.raises(NotNow, match="ListJobs with INTERNAL"):
            await asyncio.to_thread(client.call, data, "jobs.ListJobs")
        shown = await problems(relay.url)
        assert shown.count("INTERNAL") == 2 and "a secret" not in shown

        broken = False
        assert (await job_of(relay, await relay.http.post("/hooks/flow"))).status == "succeeded"
        await relay.call("ListJobs")
        assert await problems(relay.url) == ""


async def test_an_event_that_the_executor_fails_on_holds_up_none_that_came_with_it(relay, monkeypatch):
    really = Admission.create

    def create(self, tx, new):
        if new.id == "sick":
            raise KeyError
        return really(self, tx, new)

    monkeypatch.setattr(Admission, "create", create)
    await relay.apply(hooked())
    intake, ids = relay.node.services["trigger"].core.intake, ["before", "sick", "after"]
    events = [intake_pb2.Event(workflow="flow", trigger="start", job_id=id, values_json="{}") for id in ids]
    before, sick, after = await asyncio.gather(*map(intake.offer, events), return_exceptions=True)
    assert "INTERNAL" in rpc.report(sick) and (before.job_id, after.job_id) == ("before", "after")
    assert sorted(job.id for job in await relay.jobs()) == ["after", "before"]


async def failure_of(channel):
    with pytest.raises(peers.PeerError) as failure:
        await jobs_pb2_grpc.JobServiceStub(channel).GetJob(jobs_pb2.GetJobRequest(id="absent"))
    return failure.value


async def test_an_outage_is_no_fault_and_a_refusal_is_one_only_to_a_caller_that_must_try_again(sqlite_relay):
    config = sqlite_relay.node.config
    away = rpc.Channel(f"127.0.0.1:{free_port()}", "", None, "executor")
    there = rpc.Channel(config.executor_address, config.service_token, None, "executor")
    outage, refusal = await failure_of(away), await failure_of(there)
    assert rpc.is_outage(outage) and rpc.report(outage) == peers.unreachable("executor")
    assert rpc.explain(refusal)[0] == rpc.STATUS_CODES[NotFound] and not peers.faults()
    assert "answered GetJob with NOT_FOUND" in rpc.report(refusal) and peers.faults() == [refusal.fault]
    await away.close()
    await there.close()
    assert not peers.faults()


@pytest.mark.parametrize(("name", "same_authority"), [("127.0.0.1", False), ("another.example", True)])
async def test_a_certificate_that_is_not_trusted_is_no_outage(tmp_path, name, same_authority):
    authority = trustme.CA()
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    (authority if same_authority else trustme.CA()).cert_pem.write_to_path(tmp_path / "authority.pem")
    tls = Config(tls_certificate=tmp_path / "tls.pem", tls_authority=tmp_path / "authority.pem")
    server = rpc.new_server([], replicated=False)
    channel = rpc.Channel(rpc.listen(server, "127.0.0.1:0", tls), "", tls, "executor")
    await server.start()
    failure = await failure_of(channel)
    await channel.close()
    await server.stop(0)
    assert not rpc.is_outage(failure) and "certificate of Relay's executor service" in rpc.report(failure)
