"""A rehearsal that waits for a real event copies it. Production gets that event as if there were none."""

import json

import pytest

from relay.shared import clock
from tests.harness.waiting import eventually
from tests.hooks.hooked import SECRET, feed, hooked
from tests.hooks.test_iconik_clicks import click as send_click
from tests.hooks.test_iconik_clicks import define
from tests.trigger.sources.driving import put, state_when, triggered_by, watching, why_when
from tests.trigger.sources.queues import click
from tests.trigger.sources.test_catdv_query import add_clip, catdv, searching  # noqa: F401 (a fixture)

enabled_or_not = pytest.mark.parametrize("enabled", [True, False], ids=["enabled", "disabled"])


async def rehearse(relay, draft):
    """Returns once the rehearsal listens, with a function that waits for its ended job."""
    test = (await relay.call("StartTest", source=json.dumps(draft), rehearse=True)).test
    intake = relay.node.services["trigger"].core.intake
    (trigger,) = await eventually(lambda: [each for each in intake.armed if each.test_id == test.id])
    await state_when(relay, lambda state: (state.state, state.test_only) == ("armed", trigger.test_only))

    async def its_job(moving=0):
        async def started():
            clock.advance(moving)
            return (await relay.call("GetTest", id=test.id)).test.job_id

        job = await relay.finished(await eventually(started))
        assert (job.mode, job.status) == ("rehearsal", "succeeded"), job.message
        return job

    return its_job


async def in_production(relay, moving=0):
    """The first production job, once it has ended."""

    async def found():
        jobs = await relay.jobs(workflow="flow", modes=["production"])
        clock.advance(0 if jobs else moving)
        return jobs

    return await relay.finished((await eventually(found))[-1].id)


async def enable(relay):
    await relay.call("SetEnabled", id="flow", enabled=True)


@pytest.mark.parametrize("saved", ["enabled", "enabled with other settings", "disabled"])
async def test_a_rehearsed_file_is_still_archived(relay, folder, tmp_path, saved):
    keep = {"keep": {"type": "file.copy", "with": {"to": f"{tmp_path}/archive/"}}}
    settle = "1h" if saved == "enabled with other settings" else "50ms"
    await relay.apply(watching(folder, keep, enabled=saved != "disabled", settle=settle))
    its_job = await rehearse(relay, watching(folder, keep))
    clip = put(folder / "D004.mov")
    assert (await its_job()).trigger["path"] == str(clip)
    if saved == "disabled":
        await relay.restart()
        await why_when(relay, clip, "workflow_disabled")
        await enable(relay)
    job = await in_production(relay, moving=600)
    assert (job.status, (tmp_path / "archive/D004.mov").read_bytes()) == ("succeeded", b"media")
    assert (await why_when(relay, clip, "started")).job_id == job.id
    assert len(await relay.jobs()) == 2


async def test_a_rehearsal_leaves_an_edit_that_it_saw_for_production(sqlite_relay, folder):
    relay = sqlite_relay
    await relay.apply(watching(folder, on_change="start"))
    await why_when(relay, put(folder / "cut.mov"), "started")
    await relay.idle()
    await relay.call("SetEnabled", id="flow", enabled=False)
    its_job = await rehearse(relay, watching(folder))
    put(folder / "cut.mov", b"a longer cut")
    await state_when(relay, lambda state: state.state == "armed")
    put(folder / "new.mov")
    await its_job()
    await enable(relay)

    async def both_have_started():
        return len(await relay.jobs(modes=["production"])) == 3

    await eventually(both_have_started)


@pytest.mark.parametrize(
    "draft", [{"auth": "none"}, {"auth": "none", "path": "flow"}], ids=["same", "edited"]
)
async def test_a_rehearsed_request_is_answered_with_its_production_job(relay, draft):
    await relay.apply(hooked())
    its_job = await rehearse(relay, hooked(**draft))
    answers = [
        (await relay.http.post("/hooks/flow", json={"reel": 7}, headers={"Idempotency-Key": "k"})).json()
        for _ in range(2)
    ]
    copy, job = await its_job(), await in_production(relay)
    assert answers == [{"accepted": True, "workflow": "flow", "run_id": job.id}] * 2
    assert copy.trigger["payload"] == job.trigger["payload"] == {"reel": 7}
    assert (await feed(relay))[-1].headers["idempotency-key"] == "k"
    assert len(await relay.jobs()) == 2


async def test_a_request_that_only_a_rehearsal_heard_is_told_so_and_can_be_sent_again(sqlite_relay):
    relay, key = sqlite_relay, {"Idempotency-Key": "order-17"}
    await relay.apply(hooked() | {"enabled": False})
    its_job = await rehearse(relay, hooked())
    first = (await relay.http.post("/hooks/flow", headers=key)).json()
    assert (first["rehearsal"], first["run_id"]) == (True, (await its_job()).id)
    await enable(relay)
    await relay.armed("flow")
    again = (await relay.http.post("/hooks/flow", headers=key)).json()
    assert again["run_id"] == (await in_production(relay)).id


@enabled_or_not
async def test_a_rehearsed_click_leaves_the_job_that_it_would_have_left(sqlite_relay, enabled):
    relay, file = sqlite_relay, triggered_by("iconik_job", {}, enabled=enabled)
    await relay.apply(file)
    await define(relay)
    its_job = await rehearse(relay, file)
    body = {"context": "ASSET", "asset_ids": ["a"], "date_created": "2026-01-05T10:00:00.123456"}
    answer = await send_click(relay, body, SECRET)
    copy, job = await its_job(), await in_production(relay)
    assert (answer.json()["run_id"], copy.trigger["iconik"]) == (job.id, job.trigger["iconik"])
    assert (job.status, job.reason) == (("succeeded", "") if enabled else ("failed", "workflow_disabled"))
    await enable(relay)
    again = await relay.finished((await relay.call("RunAgain", id=job.id)).job_id)
    assert (again.status, again.trigger["iconik"]) == ("succeeded", job.trigger["iconik"])


@enabled_or_not
async def test_a_rehearsed_message_still_starts_its_job_and_is_no_duplicate(sqlite_relay, queue, enabled):
    relay, file = sqlite_relay, triggered_by("sqs", {"queue": queue.url}, enabled=enabled)
    await queue.connect(relay)
    await relay.apply(file)
    its_job = await rehearse(relay, file)
    message_id = queue.send(click("a"))
    assert (await its_job()).trigger["queue"]["message_id"] == message_id
    await enable(relay)
    job = await in_production(relay)
    assert (job.status, job.trigger["queue"]["message_id"]) == ("succeeded", message_id)
    await eventually(queue.is_empty)


@enabled_or_not
async def test_a_rehearsed_clip_still_starts_its_job(sqlite_relay, catdv, enabled):  # noqa: F811
    relay = sqlite_relay
    await relay.credential("house", "catdv", **catdv.credential())
    await relay.apply(searching(enabled=enabled))
    its_job = await rehearse(relay, searching())
    add_clip(catdv, 9001)
    clock.advance(60)
    assert (await its_job()).trigger["clip"]["name"] == "Clip 9001"
    await enable(relay)
    assert (await in_production(relay)).trigger["clip"]["name"] == "Clip 9001"


@pytest.mark.parametrize("draft", [{}, {"overlap": "skip"}], ids=["same", "edited"])
async def test_a_rehearsed_run_of_a_schedule_still_starts_its_job(sqlite_relay, draft):
    relay = sqlite_relay
    clock.advance(3600 - clock.now() % 3600 + 3300)
    await relay.apply(triggered_by("schedule", {"every": "1h"}))
    its_job = await rehearse(relay, triggered_by("schedule", {"every": "1h"} | draft))
    clock.advance(3600 - clock.now() % 3600)
    assert (await its_job()).trigger["scheduled_at"] == (await in_production(relay)).trigger["scheduled_at"]


@pytest.mark.parametrize("draft", [{}, {"events": ["job_failed"]}], ids=["same", "edited"])
async def test_rehearsed_news_still_raises_the_alert(sqlite_relay, draft):
    relay, prompt = sqlite_relay, {"group_for": "10ms"}
    await relay.apply(triggered_by("event", prompt))
    its_job = await rehearse(relay, triggered_by("event", prompt | draft))
    failed = await relay.run({"fail": {"type": "shell.run", "with": {"command": ["false"]}}}, id="broken")
    for job in (await its_job(moving=1), await in_production(relay, moving=1)):
        assert [each["job_id"] for each in job.trigger["events"]] == [failed.id]
