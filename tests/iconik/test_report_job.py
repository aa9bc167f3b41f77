"""Iconik's job list follows a job to its ending, whatever that is."""

import pytest

from relay.shared import clock
from tests.delivery.steps import cancel, chain, outputs, step
from tests.harness import eventually
from tests.iconik.conftest import Runner
from tests.simulators.iconik.samples import ASSET_ID
from tests.simulators.server import Drop, Hang, Reply

REPORT = step("iconik.report_job", title="Archive", asset_id=ASSET_ID)
READ = step("iconik.get_asset", asset_id=ASSET_ID)
MISSING = step("iconik.get_asset", asset_id="5e1f0a9c-0000-11f0-8000-00000000dead")
WAIT = step("flow.wait", **{"for": "1h"})


async def shown(iconik, status, hurry=0):
    def reached():
        if hurry:
            clock.advance(hurry)
        return [job for job in list(iconik.jobs.values()) if job["status"] == status]

    (job,) = await eventually(reached, what=lambda: iconik.jobs)
    assert len(iconik.jobs) == 1
    return job


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ({}, "FINISHED"),
        ({"read": READ}, "FINISHED"),
        ({"end": step("flow.end", status="warning")}, "FINISHED_WITH_WARNING"),
        ({"end": step("flow.end", status="failed", message="Too loud")}, "FAILED"),
        ({"end": step("flow.end", status="cancelled")}, "ABORTED"),
        ({"read": MISSING}, "FAILED"),
    ],
)
async def test_each_ending_is_reported(run, iconik, rest, status):
    iconik.switches.finished_job_is_frozen = True
    job = await run.steps(chain(it=REPORT, **rest))
    listed = await shown(iconik, status)
    assert (listed["id"], listed["object_id"]) == (job.step["it"].outputs["job_id"], ASSET_ID)
    assert listed["error_message"] == (job.message if status == "FAILED" else "")
    assert (listed["progress"] == 100) or not status.startswith("FINISHED")


async def test_progress_is_shown_while_the_job_waits_and_a_cancel_after_a_restart_ends_it(relay, iconik):
    run = await Runner(relay).connect(iconik)
    job_id = await run.begin(chain(it=REPORT, read=READ, wait=WAIT, last=READ))
    await relay.waiting(job_id)
    await eventually(lambda: 0 < next(iter(iconik.jobs.values()))["progress"] < 100, what=lambda: iconik.jobs)
    await relay.restart()
    await cancel(relay, job_id)
    await shown(iconik, "ABORTED")


async def test_a_cancel_while_the_entry_is_being_made_still_ends_it(run, iconik):
    iconik.fail("POST", "*/jobs/", hang := Hang())
    job_id = await run.begin(chain(it=REPORT, wait=WAIT))
    await eventually(hang.reached.is_set)
    await cancel(run.node, job_id)
    hang.release()
    await shown(iconik, "ABORTED")


async def test_a_resumed_job_is_followed_to_its_new_ending(run, iconik):
    iconik.fail("GET", "*/assets/*", Reply(403))
    job = await run.steps(chain(it=REPORT, read=READ))
    await shown(iconik, "FAILED")
    await run.node.call("ResumeJobs", ids=[job.id])
    assert not (await shown(iconik, "FINISHED"))["error_message"]


async def test_an_ending_outlasts_an_outage_and_a_restart_and_is_not_sent_twice(sqlite_relay, iconik):
    relay = sqlite_relay
    run = await Runner(relay).connect(iconik)
    outage = iconik.fail("PATCH", "*", Reply(503), times=None)
    outputs(await run.steps({"it": REPORT}))

    async def noticed():
        clock.advance(0.3)
        return await relay.attention()

    (entry,) = await eventually(noticed)
    assert "has not been told" in entry.message
    iconik.fail("PATCH", "*", Drop(after=True))
    await relay.restart()
    iconik.heal(outage)
    await shown(iconik, "FINISHED", hurry=0.5)

    async def cleared():
        return not await noticed()

    await eventually(cleared)
    assert len(iconik.applied("PATCH")) == 1


async def test_endings_that_fail_alike_are_one_entry(relay, iconik):
    run = await Runner(relay).connect(iconik)
    iconik.fail("PATCH", "*", Reply(503), times=None)
    for _ in range(3):
        outputs(await run.steps({"it": REPORT}))

    async def all_counted():
        clock.advance(0.3)
        return [each for each in await relay.attention() if "how 3 jobs ended" in each.message]

    (entry,) = await eventually(all_counted)
    assert (len(await relay.attention()), entry.job_id, "503" in entry.message) == (1, "", True)


async def test_a_replay_reports_nothing(run, iconik):
    job = await run.steps({"it": REPORT})
    await shown(iconik, "FINISHED")
    replay = (await run.node.call("StartTest", replay_job_id=job.id)).test
    assert outputs(await run.node.finished(replay.job_id)) == {"job_id": ""}
    assert len(iconik.jobs) == 1
