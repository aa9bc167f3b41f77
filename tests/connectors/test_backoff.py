"""A long back-off parks the job. What the step was owed and what it had used outlast that, and a crash."""

import gc

import pytest

from relay.connectors.remote_step import RemoteStep
from relay.shared import clock
from tests.connectors.fixtures import parked
from tests.connectors.web import call, ending, http
from tests.delivery.steps import begin, cancel, step
from tests.harness import eventually
from tests.harness.processes import Cluster, NodeProcess
from tests.simulators.server import Call, Hang, Reply

WRITE = {"method": "POST", "json": {"n": 1}, "refusal_statuses": [503]}


def later(seconds):
    return Reply(503, headers={"retry-after": str(seconds)})


async def test_a_long_wait_parks_the_job_which_shows_as_waiting_to_retry_and_counts_the_wait_once(
    sqlite_relay, server
):
    await sqlite_relay.settings(job_cap=1)
    server.fail("*", "*", later(600))
    job_id = await begin(sqlite_relay, {"it": http(server.url, retry_window="1h", **WRITE)})
    job = await parked(sqlite_relay, job_id)
    [attempt] = job.step["it"].attempts
    assert (job.status, job.step["it"].status) == ("waiting", "retrying")
    assert job.message.startswith("The server answered 503 Service Unavailable. Trying again at 20")
    assert (attempt.what, int(attempt.retry_in_seconds)) == (f"POST {server.url}/", 600)
    assert (
        await sqlite_relay.run({"other": step("log", message="on air")}, id="other")
    ).status == "succeeded"
    clock.advance(601)
    done = (await sqlite_relay.finished(job_id)).step["it"]
    assert (done.status, len(server.requests), len(done.attempts)) == ("succeeded", 2, 2)
    assert 590 < done.retry_wait_seconds <= done.ended_at - done.started_at
    assert done.queued_seconds < 100


async def test_short_waits_are_slept_until_they_add_up(node, server, waits):
    server.fail("*", "*", later(1), times=2)
    assert (ending(await call(node, server.url)), waits.parks) == ("succeeded", 0)
    server.fail("*", "*", later(1), times=4)
    assert (ending(await call(node, server.url)), waits.parks) == ("succeeded", 1)


async def test_a_step_that_is_woken_early_sends_nothing(sqlite_relay, server, other_server):
    server.fail("*", "*", later(600))
    branches = {
        "it": http(server.url, retry_window="1h"),
        "nap": step("flow.wait", **{"for": "100s"}) | {"next": "up"},
        "up": http(other_server.url),
    }
    both = {"type": "flow.parallel", "first": ["it", "nap"], "steps": branches}
    job_id = await begin(sqlite_relay, {"both": both})
    await sqlite_relay.until(job_id, lambda job: job.status == "waiting" and job.step["it"].attempts)
    clock.advance(101)
    job = await sqlite_relay.until(job_id, lambda job: job.status == "waiting" and "up" in job.step)
    assert (len(server.requests), len(job.step["it"].attempts), job.reason) == (1, 1, "backoff")
    clock.advance(500)
    assert ((await sqlite_relay.finished(job_id)).status, len(server.requests)) == ("succeeded", 2)


@pytest.mark.parametrize(("faults", "status"), [(1, "succeeded"), (None, "failed")])
async def test_a_step_that_comes_back_after_its_window_gets_one_try(sqlite_relay, server, faults, status):
    server.fail("*", "*", later(30), times=faults)
    job_id = await begin(sqlite_relay, {"it": http(server.url)})
    await parked(sqlite_relay, job_id)
    clock.advance(3600)
    job = await sqlite_relay.finished(job_id)
    assert (job.status, len(server.requests)) == (status, 2)
    assert status == "succeeded" or "end of the retry window of 2m" in job.message


async def test_the_timeout_keeps_counting_across_parks_and_cuts_one_short(sqlite_relay, server):
    server.fail("*", "*", later(400), times=None)
    job_id = await begin(sqlite_relay, {"it": http(server.url, retry_window="1h") | {"timeout": "10m"}})
    await parked(sqlite_relay, job_id)
    clock.advance(401)
    await parked(sqlite_relay, job_id, attempts=2)
    clock.advance(200)
    job = await sqlite_relay.finished(job_id)
    assert (job.reason, len(server.requests)) == ("timeout", 2)
    assert "within 10m" in job.message


async def test_a_write_before_the_request_that_parks_is_neither_sent_nor_shown_again(node, server, waits):
    server.fail("POST", "/", Reply(303, headers={"location": "/result"}))
    server.fail("GET", "/result", later(20), times=2)
    done = await call(node, server.url, **WRITE)
    assert (ending(done), waits.parks) == ("succeeded", 2)
    assert [each.method for each in server.requests] == ["POST", "GET", "GET", "GET"]
    assert len(done.attempts) == 4


async def test_a_parked_job_can_be_cancelled(sqlite_relay, server):
    server.fail("*", "*", later(60))
    job_id = await begin(sqlite_relay, {"it": http(server.url, **WRITE)})
    await parked(sqlite_relay, job_id)
    await cancel(sqlite_relay, job_id)
    assert len(server.requests) == 1
    assert not [entry for entry in await sqlite_relay.attention() if entry.job_id == job_id]


async def test_the_retry_after_and_the_deadline_outlast_a_kill(tmp_path, database_url, server):
    server.fail("POST", "/once", later(6))
    server.fail("POST", "/never", later(6), times=None)
    async with NodeProcess(tmp_path, database_url) as process:
        node = process.client
        once = await begin(node, {"it": http(f"{server.url}/once", **WRITE)}, id="once")
        never = await begin(node, {"it": http(f"{server.url}/never", retry_window=11, **WRITE)}, id="never")
        await node.until(never, lambda job: "it" in job.step and job.step["it"].attempts)
        await node.until(once, lambda job: "it" in job.step and job.step["it"].attempts)
        await process.restart()
        assert (await node.finished(once)).status == "succeeded"
        assert "retry window of 11s" in (await node.finished(never)).message
    for path in ("/once", "/never"):
        first, second = server.received("POST", path)
        assert second.at - first.at >= 6


async def test_a_step_parks_while_another_replica_is_sending_its_write(tmp_path, postgres_url, server):
    server.fail("POST", "*", hang := Hang())
    async with Cluster(tmp_path, postgres_url, connectors=2, RELAY_LEASE_SECONDS="60") as cluster:
        node, (sender, other) = cluster.client, cluster.connectors
        await other.kill()
        job_id = await begin(node, {"it": http(server.url, timeout="10m", **WRITE)})
        await eventually(hang.reached.is_set)
        await other.start()
        await sender.kill()
        job = await node.until(job_id, lambda job: job.reason == "service" and "earlier try" in job.message)
        assert (job.status, len(server.requests)) == ("waiting", 1)


@pytest.mark.parametrize(
    ("fault", "sent", "states"),
    [
        (Call(lambda _: None), {}, []),
        (Reply(404), {}, []),
        (Reply(503), {}, ["failing", "answering"]),
        (later(30), {}, ["failing", "answering"]),
        (Reply(429), {"method": "POST"}, ["failing"]),
        (Reply(502), {"method": "POST"}, ["failing"]),
        (Hang(), {"timeout": "1s"}, ["silent", "answering"]),
        (Hang(), {"method": "POST", "timeout": "1s"}, ["silent"]),
    ],
)
async def test_the_executor_is_told_how_the_server_is(node, server, waits, health, fault, sent, states):
    server.fail("*", "*", fault)
    await call(node, server.url, **sent)
    assert health == states


async def test_a_server_that_outlasts_the_steps_timeout_is_silent(node, server, health):
    server.fail("*", "*", hang := Hang())
    job_id = await begin(node, {"it": http(server.url, timeout="1h") | {"timeout": "10m"}})
    await eventually(hang.reached.is_set)
    clock.advance(601)
    assert ((await node.finished(job_id)).reason, health) == ("timeout", ["silent"])


async def test_a_missing_local_file_says_nothing_of_the_server(node, server, health, tmp_path):
    assert (await call(node, server.url, "PUT", file=str(tmp_path / "gone.mov"))).error
    assert health == []


async def test_a_step_that_has_ended_is_freed_without_the_collector(sqlite_relay, server):
    def steps_in_memory():
        return sum(type(each) is RemoteStep for each in gc.get_objects())

    gc.collect()
    before = steps_in_memory()
    gc.disable()
    try:
        for _ in range(5):
            assert (await sqlite_relay.run({"it": http(server.url, **WRITE)})).status == "succeeded"
        # A connection that is kept open may still refer to the last one.
        assert steps_in_memory() - before <= 1
    finally:
        gc.enable()
