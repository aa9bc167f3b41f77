import pytest

from relay.shared import clock
from tests.catdv.house import read
from tests.harness import eventually, workflow
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Reply
from tests.trigger.sources.driving import jobs_of, listen, state_when, triggered_by

WANTED = "Ready for playout"


@pytest.fixture
def catdv():
    with CatdvSimulator() as simulator:
        yield simulator


def searching(enabled=True, **settings):
    search = {"where": [{"field": "status", "value": WANTED}], "every": "1m", **settings}
    return triggered_by("catdv_query", search, connections={"catdv": "house"}, enabled=enabled)


def add_clip(catdv, clip_id, status=WANTED):
    catdv.library.add_clip({"name": f"Clip {clip_id}", "status": status}, clip_id=clip_id)


async def polled(relay, clips):
    await state_when(relay, lambda state: state.message.endswith(f"result: {clips}."), moving=20)


async def test_a_clip_fires_each_time_it_enters_the_result_and_not_after_a_failed_poll(sqlite_relay, catdv):
    relay = sqlite_relay
    add_clip(catdv, 9001)
    await relay.credential("house", "catdv", **catdv.credential())
    await relay.apply(searching())
    first = await relay.job((await jobs_of(relay, 1))[0].id)
    assert (first.trigger["clip"]["name"], "fields" in first.trigger) == ("Clip 9001", True)
    catdv.fail("GET", "*/clips*", Reply(200, "<html>proxy</html>"), times=None)
    await state_when(relay, lambda state: state.state == "problem", moving=20)
    catdv.heal()
    await relay.restart()
    await polled(relay, 1)
    await jobs_of(relay, 1)
    for status, clips in (("Rejected", 0), (WANTED, 1)):
        catdv.library.update_clip(9001, {"status": status})
        await polled(relay, clips)
    await jobs_of(relay, 2)


async def test_a_catdv_that_is_down_is_one_entry_for_its_triggers_and_jobs(sqlite_relay, catdv, monkeypatch):
    monkeypatch.setattr("relay.connectors.catdv.service._RESENDS", 0)
    relay = sqlite_relay
    await relay.credential("house", "catdv", **catdv.credential(seats=3))
    catdv.fail("*", "*", Reply(503), times=None)
    for name in ("first", "second"):
        await relay.apply(searching(every="10s") | {"id": name})

    async def listed(*kinds, ending=""):
        clock.advance(5)
        found = await relay.call("ListAttention")
        entries = [each.kind for each in found.entries if each.message.endswith(ending)]
        return found.total == len(found.entries) == len(kinds) and entries == list(kinds)

    await eventually(lambda: listed("trigger", ending="1 other trigger is down with it."))
    await relay.apply(workflow({"it": read(retry_window="1h")}, connections={"catdv": "house"}))
    started = [await relay.start() for _ in range(6)]
    await eventually(
        lambda: listed("service", ending="2 triggers are down with it. 6 jobs are waiting for it.")
    )
    catdv.heal()
    await eventually(listed)
    clock.advance(600)
    assert {(await relay.finished(job_id)).status for job_id in started} == {"succeeded"}


async def test_existing_clips_can_be_ignored_and_a_renamed_step_remembers_them(sqlite_relay, catdv):
    add_clip(catdv, 9001)
    await sqlite_relay.credential("house", "catdv", **catdv.credential())
    await sqlite_relay.apply(searching(existing="ignore"))
    renamed = searching()
    renamed["steps"]["approved"] = renamed["steps"].pop("start")
    await sqlite_relay.apply(renamed)
    add_clip(catdv, 9002)
    clock.advance(60)
    await polled(sqlite_relay, 2)
    await jobs_of(sqlite_relay, 1)
    assert (await sqlite_relay.job((await sqlite_relay.jobs())[0].id)).trigger["clip"]["name"] == "Clip 9002"


async def test_a_clip_that_a_test_took_starts_no_normal_job(sqlite_relay, catdv):
    await sqlite_relay.credential("house", "catdv", **catdv.credential())
    its_job = await listen(sqlite_relay, searching(enabled=False))
    add_clip(catdv, 9001)
    clock.advance(60)
    assert (await its_job()).trigger["clip"]["name"] == "Clip 9001"
    await sqlite_relay.apply(searching())
    await polled(sqlite_relay, 1)
    assert [job.mode for job in await sqlite_relay.jobs()] == ["test", "test"]
