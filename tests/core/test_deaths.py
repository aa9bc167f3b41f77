"""What counts as a death, and what follows from it. The rows are left as a killed executor leaves them."""

from prometheus_client import REGISTRY
from sqlalchemy import func, insert, select, update

from relay.connectors.action_service import ActionServicer
from relay.executor.tables import deaths, jobs, undrained
from relay.shared import clock
from relay.shared.errors import Unavailable
from relay.shared.ids import new_id
from tests.catdv.house import House, in_turn, read
from tests.core.steps import for_each, log, until_exists
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.operations.conftest import sink
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Hang

__all__ = ["sink"]


def engine_of(relay):
    return relay.node.services["executor"]._engine


async def die(relay, *job_ids, times=1):
    """The node stops, and finds at its next start that an executor has died with these jobs."""
    await relay.settings(paused=True)
    await relay.restart()

    def leave(tx):
        tx.execute(insert(undrained).values(executor=(dead := new_id())))
        tx.execute(update(jobs).where(jobs.c.id.in_(job_ids)).values(owner=dead, submitted_at=None))

    for _ in range(times):
        await relay.database.write(leave)
        await engine_of(relay).sweep()
    await relay.settings(paused=False)


def counted(relay):
    return relay.database.read(lambda tx: tx.scalar(select(func.count()).select_from(deaths)))


def failures_in_metrics():
    return REGISTRY.get_sample_value("relay_jobs_ended_total", {"status": "failed"}) or 0


def running(relay, job_id, slug):
    return relay.until(job_id, lambda job: slug in job.step and job.status == "running")


def ended_with_time(relay, job_id):
    async def ended():
        clock.advance(1)
        return (job := await relay.job(job_id)).ended_at and job

    return eventually(ended)


async def test_a_suspect_says_that_it_runs_alone_and_holds_other_jobs_back_only_briefly(
    relay, tmp_path, monkeypatch
):
    monkeypatch.setattr("relay.executor.running.suspects._SHORTEST_HOLD_SECONDS", 3600)
    await relay.apply(workflow({"copy": until_exists(tmp_path / "gate")}, "long"))
    await relay.apply(workflow({"say": log()}))
    first, second = [(await running(relay, await relay.start("long"), "copy")).id for _ in range(2)]
    await die(relay, first, second, times=2)
    await relay.until(second, lambda job: job.message.startswith("Running copy. It runs alone"))
    quick, waiting = await relay.start(), await relay.job(first)
    assert (waiting.status, waiting.reason, "died 2 times" in waiting.message) == ("waiting", "alone", True)
    assert (await relay.job(quick)).status == "queued"

    clock.advance(3600)
    assert (await ended_with_time(relay, quick)).status == "succeeded"
    for job_id in (first, second):
        await relay.until(job_id, lambda job: job.message == "Running copy.")
    (tmp_path / "gate").touch()
    assert [(await relay.finished(each)).status for each in (first, second)] == ["succeeded"] * 2

    async def forgotten():
        return not await counted(relay)

    await eventually(forgotten)


async def test_drains_are_no_deaths(relay, tmp_path):
    await relay.apply(workflow({"copy": until_exists(tmp_path / "gate")}))
    job_id = await relay.start()
    await running(relay, job_id, "copy")
    # Killed in the middle of its drain, an executor leaves its jobs as they are.
    me = relay.node.services["executor"].parts.presence.id
    await relay.settings(paused=True)
    await relay.restart()
    await relay.database.write(lambda tx: tx.execute(update(jobs).values(owner=me, submitted_at=None)))
    await engine_of(relay).sweep()
    await relay.settings(paused=False)
    await running(relay, job_id, "copy")
    assert await counted(relay) == 0


async def test_the_count_starts_again_at_each_item_of_a_loop_and_at_a_resume(sqlite_relay, tmp_path):
    relay, copy = sqlite_relay, until_exists(f"{tmp_path}/${{loop.value}}")
    await relay.apply(workflow({"each": for_each(["a", "b"], {"copy": copy})}))
    job_id = (await running(relay, await relay.start(), "copy")).id
    await die(relay, job_id, times=2)
    (tmp_path / "a").touch()
    await relay.until(job_id, lambda job: job.step["copy"].position == "each[1]")
    await die(relay, job_id, times=2)
    assert (await relay.job(job_id)).ended_at is None
    before = failures_in_metrics()
    await die(relay, job_id)
    assert ((await relay.job(job_id)).reason, failures_in_metrics()) == ("crashed", before + 1)
    await relay.call("ResumeJobs", ids=[job_id])
    await die(relay, job_id, times=2)
    (tmp_path / "b").touch()
    job = await relay.finished(job_id)
    assert [step.status for step in job.steps] == ["succeeded"] * 4


async def test_an_item_that_kills_is_found_while_the_other_items_get_further(sqlite_relay, tmp_path):
    relay, copy = sqlite_relay, until_exists(f"{tmp_path}/${{loop.value}}")
    await relay.apply(workflow({"each": for_each(list("abcd"), {"copy": copy}, concurrency=2)}))
    job_id = await relay.start()
    for index, name in enumerate("bcd", 1):
        await relay.until(job_id, lambda job: job.steps[-1].position == f"each[{index}]")  # noqa: B023
        await die(relay, job_id)
        (tmp_path / name).touch()
    assert (await relay.job(job_id)).reason == "crashed"


async def test_an_executor_that_was_only_frozen_takes_its_death_back(data, postgres_url, tmp_path):
    async with InProcess(data, postgres_url) as relay:
        await relay.apply(workflow({"copy": until_exists(tmp_path / "gate")}))
        job_id = (await running(relay, await relay.start(), "copy")).id
        await die(relay, job_id)
        me = relay.node.services["executor"].parts.presence.id

        def taken_for_dead(tx):
            assert tx.execute(update(deaths).values(process=me)).rowcount == 1
            tx.execute(undrained.delete())

        await relay.database.write(taken_for_dead)
        await engine_of(relay).sweep()
        assert await counted(relay) == 0


async def test_a_job_that_is_never_alone_at_a_death_does_not_fail_and_is_set_aside_at_the_eighth(
    relay, tmp_path
):
    for name in ("old", "new"):
        await relay.apply(workflow({"copy": until_exists(tmp_path / "gate")}, name))
    both = [(await running(relay, await relay.start(name), "copy")).id for name in ("old", "new")]
    await die(relay, *both, times=7)
    assert [(job.ended_at, job.resumable) for job in await relay.jobs()] == [(None, False)] * 2
    await die(relay, *both)
    (tmp_path / "gate").touch()
    assert (await relay.finished(both[0])).status == "succeeded"
    job, (entry,) = await relay.job(both[1]), await relay.attention()
    assert (job.status, job.reason, job.resumable, entry.job_id) == ("waiting", "set_aside", True, job.id)
    await relay.call("ResumeJobs", ids=[job.id])
    assert (await relay.finished(job.id)).status == "succeeded"
    assert await relay.attention() == []


async def test_a_suspect_can_be_cancelled_while_it_waits_for_its_turn(sqlite_relay, tmp_path):
    relay = sqlite_relay
    await relay.apply(workflow({"copy": until_exists(tmp_path / "gate")}))
    both = [(await running(relay, await relay.start(), "copy")).id for _ in range(2)]
    await die(relay, *both, times=2)
    await relay.call("CancelJobs", ids=both)
    assert [(await relay.finished(each)).status for each in both] == ["cancelled"] * 2


async def test_a_write_under_way_at_the_deaths_is_asked_about_and_not_sent_again(relay, sink):
    sink.fail("POST", "*", hang := Hang())
    post = {"type": "http.request", "with": {"method": "POST", "url": sink.url}}
    await relay.apply(workflow(in_turn(post=post, say=log())))
    job_id = await relay.start()
    await eventually(hang.reached.is_set)
    await die(relay, job_id, times=3)
    (entry,) = await relay.attention()
    assert ((await relay.job(job_id)).reason, entry.kind, entry.step) == (
        "crashed",
        "outcome_unknown",
        "post",
    )
    (refusal,) = (await relay.call("ResumeJobs", ids=[job_id])).refused
    assert "unknown outcome" in refusal.message
    assert (await relay.call("ResolveOutcome", id=entry.id, applied=True)).resumed
    assert ((await relay.finished(job_id)).status, len(sink.received())) == ("succeeded", 1)


async def test_the_failed_job_gives_back_its_seat(sqlite_relay, tmp_path):
    with CatdvSimulator(seats=1, idle_timeout=None) as catdv:
        house = await House(sqlite_relay, catdv).connect(seats=1)
        await house.apply(in_turn(get=read(), copy=until_exists(tmp_path / "gate")))
        job_id = (await running(sqlite_relay, await sqlite_relay.start(), "copy")).id
        await die(sqlite_relay, job_id, times=2)
        await running(sqlite_relay, job_id, "copy")
        await die(sqlite_relay, job_id)
        assert (await sqlite_relay.job(job_id)).reason == "crashed"
        await house.all_signed_out()


async def test_a_proxy_that_has_no_connectors_behind_it_is_no_death(data, sink, monkeypatch):
    refused, run_actions = [], ActionServicer.RunActions

    async def as_a_proxy(self, requests, context):
        if len(refused) < 16:
            refused.append(await anext(requests))
            raise Unavailable("no healthy upstream")
        async for response in run_actions(self, requests, context):
            yield response

    monkeypatch.setattr(ActionServicer, "RunActions", as_a_proxy)
    monkeypatch.setattr("relay.executor.running.inquest._SAME_LOSS_SECONDS", 0)
    async with InProcess(data) as relay:
        await relay.apply(workflow({"fetch": {"type": "http.request", "with": {"url": sink.url}}}))
        assert (await ended_with_time(relay, await relay.start())).status == "succeeded"
