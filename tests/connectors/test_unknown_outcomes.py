"""What a person can do about a write that may have been applied, and what a crash or a cancel does to one."""

import grpc
import pytest

from relay.shared import clock
from tests.connectors.web import entries_of, http, log
from tests.harness import NodeProcess, eventually, workflow
from tests.simulators.server import Drop, Hang, Reply


async def stopped_in_doubt(relay, server, **more):
    server.fail("POST", "/orders", Drop(after=True))
    steps = {
        "before": http(f"{server.url}/before", "POST", next="order"),
        "order": http(f"{server.url}/orders", "POST", json={"n": 1}, next="after") | more,
        "after": log(),
    }
    job = await relay.run(steps)
    [entry] = await entries_of(relay, job.id)
    return job, entry


def paths(server):
    return [each.path for each in server.requests]


async def test_an_unknown_outcome_is_listed_and_blocks_a_plain_resume(node, server):
    job, entry = await stopped_in_doubt(node, server)
    assert (job.status, job.reason) == ("failed", "outcome_unknown")
    assert (entry.kind, entry.workflow, entry.step) == ("outcome_unknown", "flow", "order")
    assert f"POST {server.url}/orders" in entry.message
    assert "Check whether 127.0.0.1 has acted" in entry.advice
    [refused] = (await node.call("ResumeJobs", ids=[job.id])).refused
    assert "applied" in refused.message
    with pytest.raises(grpc.aio.AioRpcError):
        await node.call("DismissAttention", id=entry.id)
    assert paths(server) == ["/before", "/orders"]


@pytest.mark.parametrize(("applied", "orders"), [(True, 1), (False, 2)], ids=["applied", "not_applied"])
async def test_a_job_goes_on_once_a_person_has_answered(relay, server, applied, orders):
    job, entry = await stopped_in_doubt(relay, server)
    assert (await relay.call("ResolveOutcome", id=entry.id, applied=applied)).resumed
    job = await relay.until(job.id, lambda job: job.status == "succeeded")
    assert job.step["after"].status == "succeeded"
    assert paths(server) == ["/before"] + ["/orders"] * orders
    assert not await relay.attention()
    with pytest.raises(grpc.aio.AioRpcError) as second_answer:
        await relay.call("ResolveOutcome", id=entry.id, applied=False)
    assert second_answer.value.code() == grpc.StatusCode.NOT_FOUND


async def test_a_resend_that_is_lost_again_is_listed_again(node, server):
    job, entry = await stopped_in_doubt(node, server)
    server.fail("POST", "/orders", Reply(502))
    await node.call("ResolveOutcome", id=entry.id, applied=False)
    [entry] = await eventually(lambda: entries_of(node, job.id))
    await node.finished(job.id)
    assert (await node.call("ResumeJobs", ids=[job.id])).refused
    await node.call("ResolveOutcome", id=entry.id, applied=True)
    await node.until(job.id, lambda job: job.status == "succeeded")
    assert paths(server) == ["/before", "/orders", "/orders"]


@pytest.mark.parametrize("route", ["error", "outcome_unknown"])
async def test_the_answer_is_only_recorded_when_the_job_took_a_route(node, server, route):
    job, entry = await stopped_in_doubt(node, server, next={route: "after"})
    assert job.status == "warning"
    assert not (await node.call("ResolveOutcome", id=entry.id, applied=False)).resumed
    assert ((await node.job(job.id)).status, await entries_of(node, job.id)) == ("warning", [])
    assert paths(server) == ["/before", "/orders"]


@pytest.mark.parametrize("fault", [Reply(503), Reply(501)], ids=["unknown", "unclassified"])
async def test_a_steps_own_retry_never_repeats_a_write_that_may_have_been_applied(node, server, fault):
    server.fail("*", "*", fault)
    retry = {"on": ["unavailable"], "every": "1s", "for": "1h"}
    job = await node.run({"order": http(server.url, "POST") | {"retry": retry}})
    assert (job.status, len(server.requests)) == ("failed", 1)


async def test_a_steps_own_retry_repeats_a_write_that_was_turned_away(node, server):
    server.fail("*", "*", Reply(429))
    retry = {"on": ["rate_limited"], "every": "5m", "for": "1h"}
    await node.apply(workflow({"order": http(server.url, "POST") | {"retry": retry}}))
    job = await node.waiting(await node.start())
    clock.advance(300)
    assert ((await node.finished(job.id)).status, len(server.requests)) == ("succeeded", 2)


async def test_a_resume_sends_a_refused_write_again_and_no_earlier_one(node, server):
    server.fail("POST", "/orders", Reply(403))
    before = http(f"{server.url}/before", "POST", next="order")
    job = await node.run({"before": before, "order": http(f"{server.url}/orders", "POST")})
    assert (job.reason, await entries_of(node, job.id)) == ("permission", [])
    assert not (await node.call("ResumeJobs", ids=[job.id])).refused
    await node.until(job.id, lambda job: job.status == "succeeded")
    assert paths(server) == ["/before", "/orders", "/orders"]


async def test_a_resume_does_not_repeat_a_write_whose_answer_was_unusable(node, server):
    server.fail("*", "*", Reply(200, b"not gzip", {"content-encoding": "gzip"}))
    job = await node.run({"order": http(server.url, "POST")})
    await node.call("ResumeJobs", ids=[job.id])
    await node.idle()
    assert ((await node.job(job.id)).reason, len(server.requests)) == ("bad_response", 1)


async def test_a_write_under_way_at_a_cancel_is_listed_until_its_answer_comes(node, server):
    server.fail("*", "*", hang := Hang(after=True))
    await node.apply(
        workflow({"order": http(server.url, "POST", timeout="10m", next="after"), "after": log()})
    )
    job_id = await node.start()
    await eventually(hang.reached.is_set)
    await node.call("CancelJobs", ids=[job_id])
    job = await node.finished(job_id)
    assert (job.status, "after" in job.step) == ("cancelled", False)
    assert [entry.kind for entry in await entries_of(node, job_id)] == ["outcome_unknown"]
    hang.release()

    async def closed():
        clock.advance(5)
        return not await entries_of(node, job_id)

    await eventually(closed)
    assert len(server.requests) == 1


async def test_a_steps_timeout_with_a_write_under_way_is_an_unknown_outcome(node, server):
    server.fail("*", "*", hang := Hang(after=True))
    await node.apply(workflow({"order": http(server.url, "POST", timeout="10m") | {"timeout": "5m"}}))
    job_id = await node.start()
    await eventually(hang.reached.is_set)
    clock.advance(300)
    assert ((await node.finished(job_id)).reason, len(server.requests)) == ("outcome_unknown", 1)


async def test_after_a_kill_a_write_is_not_sent_again_unless_it_has_a_key(tmp_path, server):
    sends = {
        "plain": {"method": "POST"},
        "keyed": {"method": "POST", "idempotency_header": "X-Key"},
        "read": {},
    }
    async with NodeProcess(tmp_path) as process:
        relay, jobs = process.client, {}
        for name, settings in sends.items():
            server.fail("*", f"/{name}", hang := Hang(after=True))
            await relay.apply(
                workflow({"call": http(f"{server.url}/{name}", timeout="10m", **settings)}, id=name)
            )
            jobs[name] = await relay.start(name)
            await eventually(hang.reached.is_set)
        await process.restart()
        ended = [await relay.finished(job_id) for job_id in jobs.values()]
        assert [job.status for job in ended] == ["failed", "succeeded", "succeeded"]
        assert [paths(server).count(f"/{name}") for name in sends] == [1, 2, 2]
        assert len({each.headers["x-key"] for each in server.received("POST", "/keyed")}) == 1
        [entry] = await relay.attention()
        assert (entry.job_id, entry.kind) == (jobs["plain"], "outcome_unknown")
        assert f"POST {server.url}/plain" in entry.message
