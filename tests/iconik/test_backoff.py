"""Steps that park for a rate limit go on from where they were."""

import pytest

from relay.connectors.iconik import content
from relay.shared import clock
from tests.delivery.steps import begin, clip, outputs, step
from tests.harness import eventually
from tests.iconik.conftest import Runner
from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import ASSET_ID, COLLECTION_ID, add_samples
from tests.simulators.server import Hang, Reply

LATER = Reply(429, headers={"retry-after": "20"})


@pytest.fixture
async def run(sqlite_relay, iconik):
    return await Runner(sqlite_relay).connect(iconik)


@pytest.mark.parametrize(
    ("action", "settings"),
    [
        ("search", {"collection_id": COLLECTION_ID}),
        ("list_collection", {"collection_id": COLLECTION_ID, "recursive": True}),
        ("expand_selection", {"asset_ids": [ASSET_ID], "collection_ids": [COLLECTION_ID]}),
    ],
)
async def test_a_listing_reads_no_page_twice(run, iconik, waits, health, action, settings):
    iconik.switches.largest_page = 2
    for number in range(5):
        iconik.add_asset(f"More {number}", collection=COLLECTION_ID)
    expected, requests = outputs(await run(action, **settings)), len(iconik.requests)
    for skip in (2, 0, requests - 3):
        iconik.fail("*", "*", LATER, skip=skip)
    assert outputs(await run(action, **settings)) == expected
    assert (waits.parks, len(iconik.requests)) == (3, 2 * requests + 3)
    assert health[0] == "failing" and health[-1] == "answering"


async def test_an_upload_that_parks_reads_its_file_once_and_makes_nothing_twice(
    run, iconik, waits, monkeypatch, tmp_path
):
    reads, real = [], content.take_checksums
    monkeypatch.setattr(content, "take_checksums", lambda *given: reads.append(1) or real(*given))
    places = [("POST", "*/file_sets/"), ("PUT", "/storage/*"), ("PATCH", "*/files/*")]
    for place in places:
        iconik.fail(*place, LATER)
    job = await run("upload", source=clip(tmp_path / "a.mov"))
    assert (outputs(job)["verified"], waits.parks, len(reads)) == (True, 3, 1)
    assert [len(iconik.received(*place)) for place in places] == [2, 2, 2]
    assert len(iconik.received("POST", "*/assets/")) == 1
    assert sum("Creating the Iconik asset" in each.what for each in job.step["it"].attempts) == 1


async def test_jobs_park_for_a_slow_pace_and_all_get_their_turn(sqlite_relay, iconik):
    run = await Runner(sqlite_relay).connect(iconik, requests_per_second=0.01)
    jobs = [await run.begin({"it": step("iconik.get_asset", asset_id=ASSET_ID)})]
    await sqlite_relay.finished(jobs[0])
    jobs += [await sqlite_relay.start() for _ in range(3)]
    for job_id in jobs[1:]:
        assert "allows 0.01 requests a second" in (await sqlite_relay.waiting(job_id)).message
    began = clock.now()

    async def all_done():
        clock.advance(50)
        return len(await sqlite_relay.jobs(statuses=["succeeded"])) == 4

    await eventually(all_done)
    assert len(iconik.requests) == 4 and clock.now() - began > 250


async def test_a_silent_iconik_holds_up_no_report_to_another(run, iconik, sqlite_relay):
    report = {"it": step("iconik.report_job", title="Archive")}
    with IconikSimulator() as silent:
        add_samples(silent)
        for method in ("GET", "PATCH"):
            silent.fail(method, "*/jobs/*", Hang(), times=None)
        await sqlite_relay.credential("silent", "iconik", **silent.credential | {"requests_per_second": 1e4})
        await begin(sqlite_relay, report, id="other", connections={"iconik": "silent"})
        for _ in range(19):
            await sqlite_relay.start("other")
        await sqlite_relay.idle()
        await eventually(lambda: len(silent.requests) == 20 + 16)
        outputs(await run.steps(report))
        await eventually(lambda: [job["status"] for job in list(iconik.jobs.values())] == ["FINISHED"], 30)
        assert len(silent.requests) == 20 + 16
