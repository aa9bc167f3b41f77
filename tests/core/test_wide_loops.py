"""A loop's waiting items cost nothing while others move."""

from collections import Counter

import pytest
from sqlalchemy import select

from relay.executor.running.work import Work
from relay.executor.tables import jobs
from tests.catdv.house import House, in_turn, read
from tests.core.steps import approval, for_each, log, until_exists
from tests.files.bench import action
from tests.files.test_storages import Share
from tests.harness import eventually, workflow
from tests.simulators.catdv import CatdvSimulator

WIDTH = 12


@pytest.fixture
def tries(monkeypatch):
    """How often the steps of each slug have been tried."""
    counted, in_commit = Counter(), Work.in_commit

    def count(work, tx):
        counted[work.step.slug] += 1
        return in_commit(work, tx)

    monkeypatch.setattr(Work, "in_commit", count)
    return counted


def wide(step):
    return {"each": for_each(list(range(WIDTH)), {"item": step}, concurrency=WIDTH)}


async def test_an_item_that_waits_for_a_pool_tries_again_only_when_it_has_a_place(relay, tries):
    job = await relay.run(wide({"type": "shell.run", "with": {"command": ["true"]}, "pool": "one"}))
    assert job.status == "succeeded"
    assert tries["item"] < 3 * WIDTH


async def test_an_item_that_waits_for_a_child_tries_again_only_when_that_has_ended(sqlite_relay, tries):
    child = workflow({"say": log()}, id="child", trigger={"type": "trigger.start"}, concurrent_jobs=1)
    child["steps"]["say"] = {"type": "shell.run", "with": {"command": ["sleep", "0.02"]}}
    await sqlite_relay.apply(child)
    job = await sqlite_relay.run(
        wide({"type": "workflow.start", "with": {"workflow": "child", "wait": True}})
    )
    assert job.status == "succeeded"
    assert tries["item"] < 3 * WIDTH


async def test_an_answer_to_one_items_approval_leaves_the_others_alone(relay, tries):
    await relay.apply(workflow(wide(approval())))
    await relay.waiting(job_id := await relay.start())
    for done, entry in enumerate(await relay.attention(), 1):
        await relay.call("DecideApproval", id=entry.id, approved=True)
        await relay.until(
            job_id, lambda job, done=done: sum(step.outcome == "approved" for step in job.steps) == done
        )
    assert (await relay.finished(job_id)).status == "succeeded"
    assert tries["item"] < 3 * WIDTH


async def test_one_item_asks_for_the_seat_and_the_others_follow_when_it_has_one(
    sqlite_relay, tries, tmp_path
):
    relay = sqlite_relay
    with CatdvSimulator(seats=5) as catdv:
        house = await House(relay, catdv).connect(seats=1)
        holder = await house.start(in_turn(get=read(), work=until_exists(tmp_path / "go")), id="holder")
        await relay.until(holder, lambda job: "work" in job.step)
        job_id = await house.start(wide(read()))
        await relay.until(job_id, lambda job: sum(step.status == "waiting" for step in job.steps) == WIDTH)
        for _ in range(3):
            before = tries["item"]
            await relay.database.write(
                lambda tx: relay.node.services["executor"].parts.waker.wake(tx, job_id)
            )
            await eventually(lambda before=before: tries["item"] > before)
            await relay.waiting(job_id)
            assert tries["item"] - before < WIDTH
        (tmp_path / "go").touch()
        assert (await relay.finished(job_id)).status == "succeeded"
        await house.all_signed_out()


async def test_items_that_have_waited_for_a_seat_and_then_for_a_pool_all_go_on(sqlite_relay, tries, tmp_path):
    relay = sqlite_relay
    with CatdvSimulator(seats=5) as catdv:
        house = await House(relay, catdv).connect(seats=1)
        holder = await house.start(in_turn(get=read(), work=until_exists(tmp_path / "go")), id="holder")
        await relay.until(holder, lambda job: "work" in job.step)
        job_id = await house.start(wide(read() | {"pool": "one"}))
        # Each has asked for the pool, and then for the seat.
        await eventually(lambda: tries["item"] >= 2 * WIDTH)
        (tmp_path / "go").touch()
        assert (await relay.finished(job_id)).status == "succeeded"
        await house.all_signed_out()


async def test_items_that_share_a_pool_come_to_rest_while_their_storage_is_away(relay, tries, tmp_path):
    share = Share(tmp_path / "nas")
    await relay.settings(storages=[share.setting()])
    share.unmount()
    write = action("file.write", to=f"{share.path}/${{loop.value}}.txt", text="x") | {"pool": "one"}
    await relay.apply(workflow(wide(write)))
    job_id = await relay.start()
    parked = select(jobs.c.id).where(jobs.c.owner.is_(None), jobs.c.submitted_at.is_(None))

    async def at_rest():
        assert tries["item"] < 4 * WIDTH
        return await relay.database.read(lambda tx: tx.scalar(parked))

    await eventually(at_rest)
    share.mount()
    assert (await relay.finished(job_id)).status == "succeeded"
    assert tries["item"] < 6 * WIDTH
