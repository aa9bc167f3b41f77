import asyncio
import json

import grpc
import pytest

from tests.gateway.stored import everything_stored
from tests.harness import workflow
from tests.hooks.hooked import LOG, SECRET, job_of, states
from tests.simulators.iconik import IconikSimulator

CLICKED = {"type": "trigger.iconik_job"}
EXPORT = {"job_type": "export", "name": "Export", "contexts": ["ASSET"], "enabled": True, "workflow": "flow"}


@pytest.fixture
def iconik():
    with IconikSimulator() as simulator:
        yield simulator


async def define(relay, **changes):
    return (await relay.call("SaveIconikJob", job=EXPORT | changes, secret=SECRET)).job


async def click(relay, body, secret=SECRET, job_type="export"):
    content = body if isinstance(body, bytes) else json.dumps(body)
    return await relay.http.post(f"/iconik/{job_type}", content=content, headers={"X-Relay-Secret": secret})


async def connect(relay, iconik, steps=LOG):
    await relay.credential("house", "iconik", **iconik.credential)
    await relay.apply(workflow(steps, trigger=CLICKED, connections={"iconik": "house"}))


async def test_a_registered_action_delivered_twice_starts_one_job_without_its_token(relay, iconik):
    await connect(relay, iconik)
    job = await define(relay, contexts=["bulk", "ASSET"])
    assert (job.url, job.problem) == (f"{relay.url}/iconik/export", "")
    action_ids = (await relay.call("RegisterIconikJob", job_type="export")).action_ids
    assert (await relay.call("RegisterIconikJob", job_type="export")).action_ids == action_ids
    actions = {each["context"]: each["id"] for each in iconik.custom_actions.values()}
    assert (len(iconik.custom_actions), set(actions)) == (2, {"ASSET", "BULK"})

    iconik.switches.deliver_clicks_twice = True
    user = iconik.add_user("Ana", "Silva")
    assert await asyncio.to_thread(iconik.click, actions["BULK"], asset_ids=["a1"], user_id=user["id"]) == [
        202,
        202,
    ]
    (job,) = await relay.jobs()
    job = await relay.finished(job.id)
    clicked = job.trigger["iconik"]
    assert (job.status, clicked["job_type"], clicked["context"]) == ("succeeded", "export", "BULK")
    assert (clicked["user_name"], clicked["payload"]["asset_ids"]) == ("Ana Silva", ["a1"])
    assert job.trigger["payload"] == clicked["payload"]
    stored = await everything_stored(relay)
    assert iconik.click_token not in stored and SECRET not in stored

    await asyncio.to_thread(iconik.click, actions["BULK"], asset_ids=["a1"], user_id="someone-unknown")
    newest, _ = await relay.jobs()
    assert (await relay.job(newest.id)).trigger["iconik"]["user_name"] == "someone-unknown"


async def test_a_click_without_the_right_secret_leaves_no_job(sqlite_relay):
    await define(sqlite_relay)
    assert (await click(sqlite_relay, {"context": "ASSET"}, secret="wrong")).status_code == 401
    assert (await sqlite_relay.http.get("/iconik/export")).status_code == 405
    assert (await click(sqlite_relay, {}, job_type="other%00")).status_code == 404
    await sqlite_relay.call("DeleteIconikJob", job_type="export")
    assert (await click(sqlite_relay, {"context": "ASSET"})).status_code == 404
    assert await sqlite_relay.jobs() == []


async def test_a_click_that_cannot_run_leaves_one_failed_job_with_the_exact_reason(relay):
    reasons = []

    async def fails(reason, body=None):
        job = await job_of(
            relay, await click(relay, body or {"context": "ASSET", "auth_token": "live-token"})
        )
        assert (job.status, job.reason) == ("failed", reason)
        reasons.append(reason)
        return job.message

    async def listed_problem():
        return (await relay.call("ListIconikJobs")).jobs[0].problem

    await define(relay, workflow="")
    await fails("no_workflow")
    await define(relay)
    assert "does not exist" in await fails("no_workflow")

    good = workflow(LOG, trigger=CLICKED)
    another = {"next": "say"}
    for steps in (
        {"start": {"type": "trigger.manual"} | another},
        {"second": CLICKED | another},
        {"second": {"type": "trigger.start"} | another},
    ):
        await relay.apply(good | {"steps": good["steps"] | steps})
        assert await fails("workflow_not_eligible") == await listed_problem()
    await relay.apply(good | {"enabled": False})
    await fails("workflow_disabled")

    await relay.apply(good | {"steps": good["steps"] | {"second": {"type": "trigger.manual"} | another}})
    assert await listed_problem() == ""
    assert "not BULK" in await fails("wrong_context", {"context": "BULK"})
    await fails("malformed_message", b'{"auth_token": "live-token"')
    await fails("malformed_message", b" " * (2 << 20))
    await define(relay, enabled=False)
    await fails("iconik_job_off")

    await define(relay, workflow="broken")
    broken = workflow({"say": {"type": "no.such_step"}}, "broken", CLICKED, enabled=False)
    await relay.call("SaveWorkflow", source=json.dumps(broken))
    await fails("workflow_invalid")

    await define(relay)
    await relay.settings(queue_limit=1, paused=True)
    await click(relay, {"context": "ASSET"})
    await fails("queue_full")
    assert [job.reason for job in reversed(await relay.jobs(statuses=["failed"]))] == reasons
    assert "live-token" not in await everything_stored(relay)


async def test_a_workflow_that_also_starts_others_is_eligible_and_sees_no_headers(sqlite_relay):
    await sqlite_relay.apply(workflow(LOG, "child", {"type": "trigger.start"}))
    start_child = {"child": {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}}
    await sqlite_relay.apply(workflow(start_child, trigger=CLICKED))
    await define(sqlite_relay)
    job = await job_of(sqlite_relay, await click(sqlite_relay, {"context": "asset", "user_id": "u-1"}))
    assert job.status == "succeeded"
    payload = {"context": "asset", "user_id": "u-1"}
    clicked = {"job_type": "export", "context": "ASSET", "payload": payload, "user_name": "u-1"}
    assert job.trigger["iconik"] == clicked
    assert set(job.trigger) == {"type", "label", "node_id", "fired_at", "iconik", "payload"}


async def test_a_test_takes_one_click_and_its_replay_keeps_the_name_and_reports_nothing(sqlite_relay, iconik):
    relay = sqlite_relay
    await connect(relay, iconik, {"report": {"type": "iconik.report_job"}})
    await relay.call("SetEnabled", id="flow", enabled=False)
    await relay.call("StartTest", workflow="flow")
    user = iconik.add_user("Ana", "Silva")
    await define(relay, enabled=False)
    assert (await job_of(relay, await click(relay, iconik.click_body("a")))).reason == "iconik_job_off"

    await define(relay)
    tested = await job_of(relay, await click(relay, iconik.click_body("a", user_id=user["id"])))
    assert (tested.mode, tested.status) == ("test", "succeeded")
    assert (await job_of(relay, await click(relay, iconik.click_body("a")))).reason == "workflow_disabled"
    assert await states(relay) == {}

    user["first_name"] = "Renamed"
    replay = await relay.call("StartTest", workflow="flow", replay_job_id=tested.id)
    replayed = await relay.finished(replay.test.job_id)
    assert (replayed.status, replayed.trigger["iconik"]["user_name"]) == ("succeeded", "Ana Silva")
    assert len(iconik.jobs) == 1


async def test_an_iconik_job_that_makes_no_sense_is_refused_with_the_cause(sqlite_relay):
    await sqlite_relay.credential("plain", "secret", secret="not for webhooks")
    for change, cause in [
        ({"job_type": "Export/All"}, "lower-case"),
        ({"name": " "}, "needs a name"),
        ({"contexts": []}, "ASSET, BULK or both"),
        ({"contexts": ["COLLECTION"]}, "ASSET, BULK or both"),
        ({}, "needs a secret"),
        ({"secret_credential": "plain"}, "no webhook secret 'plain'"),
        ({"iconik_credential": "plain"}, "no Iconik credential 'plain'"),
    ]:
        with pytest.raises(grpc.aio.AioRpcError, match=cause):
            await sqlite_relay.call("SaveIconikJob", job=EXPORT | change)
    assert not (await sqlite_relay.call("ListIconikJobs")).jobs
    await define(sqlite_relay)
    with pytest.raises(grpc.aio.AioRpcError, match="no Iconik credential to register with"):
        await sqlite_relay.call("RegisterIconikJob", job_type="export")
