"""What is sent again and what is not, counted where it arrives."""

import asyncio

import pytest

from relay.connectors.iconik.pacing import BURST_SECONDS, reserve
from relay.shared import clock
from tests.delivery.steps import chain, error, outputs, step
from tests.harness import eventually
from tests.harness.client import ENDED
from tests.harness.in_process import InProcess
from tests.iconik.conftest import Runner
from tests.simulators.iconik.samples import ASSET_ID, COLLECTION_ID, VIEW_ID
from tests.simulators.server import CutBody, Drop, Reply

ASSETS = "/API/assets/v1/assets/"
WRITES = {
    "update_metadata": {"asset_id": ASSET_ID, "view_id": VIEW_ID, "fields": {"Tags": "x"}, "mode": "append"},
    "create_asset": {"title": "New"},
    "create_collection": {"title": "New"},
    "add_to_collection": {"asset_id": ASSET_ID, "collection_id": "${trigger.payload.collection}"},
    "add_comment": {"asset_id": ASSET_ID, "text": "Hello"},
}
UNCLEAR = [
    *(Reply(status, "<html>", after=True) for status in (408, 500, 502, 503, 504)),
    Reply(503),
    Drop(after=True),
]


async def hurried(node, job_id):
    """The ended job, with the clock moved past each wait between attempts."""

    async def ended():
        job = await node.job(job_id)
        if job.steps and job.steps[-1].status == "retrying":
            clock.advance(job.steps[-1].attempts[-1].retry_in_seconds)
        return job if job.status in ENDED else None

    return await eventually(ended)


@pytest.mark.parametrize("action", WRITES)
async def test_a_write_is_retried_after_a_429_and_never_after_an_unclear_answer(run, iconik, action):
    payload = {"collection": iconik.add_collection("Other")["id"]}
    job_of = {"it": step(f"iconik.{action}", retry_window=30, **WRITES[action])}
    for fault in UNCLEAR if action == "create_asset" else [Reply(408)]:
        iconik.requests.clear()
        iconik.fail("P*", "*", fault)
        assert error(await run.steps(job_of, payload)).kind == "outcome_unknown"
        assert len(iconik.received("P*")) == 1
    iconik.requests.clear()
    iconik.fail("P*", "*", Reply(429))
    outputs(await run.steps(job_of, payload))
    assert (len(iconik.received("P*")), len(iconik.applied())) == (2, 1)


async def test_a_read_is_sent_again_five_times_at_most(sqlite_relay, iconik):
    run = await Runner(sqlite_relay).connect(iconik)
    search = {"it": step("iconik.search", query="nothing", retry_window="1h")}
    for fault in (Reply(429), Reply(408), Reply(502, "<html>"), Drop(), CutBody()):
        iconik.fail("POST", "*/search/", fault)
    job = await hurried(sqlite_relay, await run.begin(search))
    assert outputs(job)["count"] == 0
    assert len(iconik.requests) == len(job.step["it"].attempts) == 6
    iconik.requests.clear()
    iconik.fail("POST", "*/search/", Reply(503), times=None)
    assert error(await hurried(sqlite_relay, await run.begin(search))).kind == "unavailable"
    assert len(iconik.requests) == 6


async def test_a_retry_after_past_the_window_fails_at_once(run, iconik):
    iconik.fail("POST", ASSETS, Reply(429, headers={"Retry-After": "600"}))
    failure = error(await run("create_asset", title="New"))
    assert failure.kind == "rate_limited" and "Retry-After" in failure.message
    assert len(iconik.requests) == 1


@pytest.mark.parametrize(("status", "kind"), [(403, "permission"), (401, "authentication")])
async def test_a_missing_role_fails_at_once_and_is_named(run, iconik, status, kind):
    vars(iconik.switches).update(missing_roles={"can_create_assets"}, missing_role_status=status)
    failure = error(await run("create_asset", title="New"))
    assert (failure.kind, failure.details["iconik"]["status"]) == (kind, status)
    assert "can_create_assets" in failure.message
    assert len(iconik.requests) == 1


@pytest.mark.parametrize("applied", [True, False])
async def test_a_person_settles_an_unknown_outcome_and_the_job_goes_on(run, iconik, applied):
    iconik.fail("POST", ASSETS, Reply(504, after=applied))
    job = await run.steps(
        chain(
            it=step("iconik.create_asset", title="Maybe"),
            file=step(
                "iconik.add_to_collection", asset_id="${steps.it.asset_id}", collection_id=COLLECTION_ID
            ),
        )
    )
    (entry,) = [each for each in await run.node.attention() if each.job_id == job.id]
    assert list(entry.needs) == ["asset_id"] and "Maybe" in entry.advice
    values = {"asset_id": list(iconik.assets)[-1]} if applied else {}
    await run.node.call("ResolveOutcome", id=entry.id, applied=applied, values=values)
    await run.node.until(job.id, lambda job: job.status == "succeeded")
    (made,) = [key for key, asset in iconik.assets.items() if asset["title"] == "Maybe"]
    assert iconik.parents(made) == [COLLECTION_ID]


async def test_jobs_wait_their_turn_under_the_pace_and_the_wait_uses_no_window(sqlite_relay, iconik):
    run = await Runner(sqlite_relay).connect(iconik, requests_per_second=0.001)
    first = await run.begin({"it": step("iconik.get_asset", asset_id=ASSET_ID, retry_window=30)})
    await sqlite_relay.finished(first)
    iconik.fail("GET", "*", Reply(503))
    second = await sqlite_relay.start()
    await sqlite_relay.until(second, lambda job: "it" in job.step)
    began = clock.now()

    async def ended():
        clock.advance(100)
        return (await sqlite_relay.job(second)).status in ENDED

    await eventually(ended)
    assert outputs(await sqlite_relay.job(second))["asset"]["id"] == ASSET_ID
    assert clock.now() - began > 1800


async def test_replicas_share_one_pace_for_each_credential(data, postgres_url):
    async with InProcess(data, postgres_url) as node:

        async def turn(credential):
            return (await node.database.write(lambda tx: reserve(tx, credential, 0.001))).seconds

        # Each is a transaction on a connection of its own, as another replica's would be.
        waits = sorted(await asyncio.gather(*(turn("one") for _ in range(8))))
        assert [round((wait + BURST_SECONDS) / 1000) for wait in waits] == list(range(8))
        assert await turn("other") == 0
