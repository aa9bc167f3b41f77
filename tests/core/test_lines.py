"""What waiting costs a job, and those behind it."""

from relay.executor.jobs.history import History
from relay.shared import clock
from tests.catdv.house import House, in_turn, read
from tests.core.steps import for_each, log, set_vars, until_exists, wait
from tests.harness import eventually, workflow
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Hang


async def test_a_long_loop_whose_items_wait_does_not_read_its_list_again_for_each(sqlite_relay, monkeypatch):
    loaded, entries = [], History.entries

    def count(history, tx, job_id, visits):
        found = entries(history, tx, job_id, visits)
        loaded.extend(entry.slug for entry in found.values())
        return found

    monkeypatch.setattr(History, "entries", count)
    monkeypatch.setattr("relay.executor.jobs.long_loops._LONG", 5)
    inner = {"pause": wait("1h", next="say"), "say": log("${vars.items[loop.index]}")}
    steps = {"list": set_vars("each", items=list("abcde")), "each": for_each("${vars.items}", inner)}
    await sqlite_relay.apply(workflow(steps))
    job_id = await sqlite_relay.start()
    for index in range(5):
        await sqlite_relay.until(job_id, lambda job, at=f"each[{index}]": job.steps[-1].position == at)
        clock.advance(3600)
    results = (await sqlite_relay.finished(job_id)).step["each"].outputs["results"]
    assert [each["steps"]["say"]["message"] for each in results] == list("abcde")
    assert loaded == ["pause"] * 5


async def test_a_job_that_has_got_its_seat_keeps_nobody_in_line_from_a_free_one(sqlite_relay, tmp_path):
    relay = sqlite_relay
    with CatdvSimulator(seats=5) as catdv:
        house = await House(relay, catdv).connect(seats=1)
        holder = await house.start(in_turn(get=read(), work=until_exists(tmp_path / "go")), id="holder")
        await relay.until(holder, lambda job: "work" in job.step)
        catdv.fail("GET", "*/clips/*", hang := Hang(), times=None)
        await house.apply({"get": read()})
        for _ in range(2):
            await relay.waiting(await relay.start())
        await house.connect(seats=3)
        await eventually(lambda: catdv.seats_in_use == 3)
        hang.release()
        (tmp_path / "go").touch()
        await relay.idle()
        await house.all_signed_out()
