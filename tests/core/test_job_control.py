"""Cancel, resume, run again, caps, pools and child jobs."""

import asyncio

import pytest
from sqlalchemy import event

from relay.executor.local_step import actions
from relay.shared import clock
from tests.core.refusals import refused
from tests.core.steps import approval, end, failing, for_each, log, set_vars, slugs, until_exists, wait
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess


def start_child(wait=True, workflow="child", **more):
    return {"type": "workflow.start", "with": {"workflow": workflow, "wait": wait, "body": {"n": 2}}, **more}


def child(steps, id="child", **more):
    return workflow(steps, id, {"type": "trigger.start"}, **more)


async def at_step(relay, job_id, slug):
    return await relay.until(job_id, lambda job: slug in job.step and job.step[slug].status == "running")


async def test_cancel_stops_a_running_step_and_no_route_overrides_it(relay, tmp_path):
    steps = {"work": until_exists(tmp_path / "never", next={"error": "after"}), "after": log()}
    await relay.apply(workflow(steps, on_error="after", continue_after_cancelled_step=True))
    job = await at_step(relay, await relay.start(), "work")
    assert not (await relay.call("CancelJobs", ids=[job.id])).refused
    job = await relay.finished(job.id)
    assert (job.status, job.step["work"].status, slugs(job)) == ("cancelled", "cancelled", ["start", "work"])
    assert "only a failed job" in (await relay.call("ResumeJobs", ids=[job.id])).refused[0].message


async def test_queued_and_waiting_jobs_are_cancelled_for_good_even_when_the_node_is_full(relay, tmp_path):
    await relay.settings(job_cap=1)
    await relay.apply(workflow({"pause": wait("1h", next="after"), "after": log()}))
    await relay.apply(workflow({"work": until_exists(tmp_path / "go")}, "busy"))
    waiting = (await relay.waiting(await relay.start())).id
    busy = (await at_step(relay, await relay.start("busy"), "work")).id
    queued = await relay.start()
    answer = await relay.call("CancelJobs", ids=[waiting, queued, "nonsense"])
    assert [each.id for each in answer.refused] == ["nonsense"]
    for job_id in (waiting, queued):
        assert (await relay.finished(job_id)).status == "cancelled"
    (tmp_path / "go").touch()
    await relay.restart()
    clock.advance(3600)
    assert (await relay.finished(busy)).status == "succeeded"
    assert [slugs(await relay.job(each)) for each in (waiting, queued)] == [["start", "pause"], ["start"]]


@pytest.mark.parametrize(("goes_on", "status"), [(False, "cancelled"), (True, "warning")])
async def test_cancelling_one_step(sqlite_relay, tmp_path, goes_on, status):
    steps = {"work": until_exists(tmp_path / "never", next="after"), "after": log()}
    await sqlite_relay.apply(workflow(steps, continue_after_cancelled_step=goes_on))
    job = await at_step(sqlite_relay, await sqlite_relay.start(), "work")
    with refused("FAILED_PRECONDITION", "not under way"):
        await sqlite_relay.call("CancelStep", job_id=job.id, slug="after")
    await sqlite_relay.call("CancelStep", job_id=job.id, slug="work")
    job = await sqlite_relay.finished(job.id)
    assert (job.status, job.reason, "after" in job.step) == (status, "step_cancelled", goes_on)
    assert job.step["work"].outputs is None


async def test_a_failed_job_resumes_from_its_failed_step_or_runs_again_from_its_input(relay, tmp_path):
    count = {
        "type": "shell.run",
        "with": {"script": "echo run >> runs", "cwd": str(tmp_path)},
        "next": "read",
    }
    read = {"type": "file.checksum", "with": {"source": f"{tmp_path}/${{trigger.payload.name}}"}}
    job = await relay.run({"count": count, "read": read, "alarm": log()}, {"name": "late"}, on_error="alarm")
    assert (job.status, job.reason, job.resumable) == ("failed", "not_found", True)
    (tmp_path / "late").write_text("here")

    assert not (await relay.call("ResumeJobs", ids=[job.id])).refused
    resumed = await relay.finished(job.id)
    assert (resumed.status, resumed.step["read"].outputs["size"]) == ("succeeded", 4)
    assert (tmp_path / "runs").read_text() == "run\n"

    again = await relay.finished((await relay.call("RunAgain", id=job.id)).job_id)
    assert (again.status, again.trigger["payload"]) == ("succeeded", {"name": "late"})
    assert (tmp_path / "runs").read_text() == "run\n" * 2


async def test_resuming_a_loop_repeats_only_the_item_that_failed(sqlite_relay, tmp_path):
    script = 'echo "$N" >> runs; [ "$N" != b ] || [ -e mended ]'
    run = {
        "type": "shell.run",
        "with": {"script": script, "cwd": str(tmp_path), "env": {"N": "${loop.value}"}},
    }
    each = {
        "type": "flow.for_each",
        "with": {"items": ["a", "b", "c"]},
        "first": "run",
        "steps": {"run": run},
    }
    job = await sqlite_relay.run({"each": each})
    (tmp_path / "mended").touch()
    assert not (await sqlite_relay.call("ResumeJobs", ids=[job.id])).refused
    job = await sqlite_relay.finished(job.id)
    assert (job.status, len(job.step["each"].outputs["results"])) == ("succeeded", 3)
    assert (tmp_path / "runs").read_text().split() == ["a", "b", "b", "c"]


async def test_concurrent_jobs_caps_a_workflow_in_order_and_holds_up_no_other(relay, tmp_path):
    await relay.apply(workflow({"work": until_exists(tmp_path / "go")}, concurrent_jobs=1))
    first, *others = [await relay.start() for _ in range(3)]
    await at_step(relay, first, "work")
    assert (await relay.run({"say": log()}, id="other")).status == "succeeded"
    assert [((job := await relay.job(each)).status, job.reason) for each in others] == [
        ("queued", "concurrent_jobs")
    ] * 2
    (tmp_path / "go").touch()
    jobs = [await relay.finished(each) for each in (first, *others)]
    times = [moment for job in jobs for moment in (job.step["work"].started_at, job.step["work"].ended_at)]
    assert times == sorted(times)


async def test_a_pool_caps_its_steps_and_those_in_line_hold_no_executor_slot(relay, tmp_path):
    await relay.settings(job_cap=3, pools={"encode": 2})
    await relay.apply(workflow({"work": until_exists(tmp_path / "go", pool="encode")}))
    heavy = [await relay.start() for _ in range(6)]

    async def in_line():
        (pool,) = (await relay.call("GetStats")).pools
        return (len(pool.holder_job_ids), pool.waiting) == (2, 4)

    await eventually(in_line)
    assert (await relay.run({"say": log()}, id="light")).status == "succeeded"
    assert [job.reason for job in await relay.jobs(statuses=["waiting"])] == ["pool"] * 4
    (tmp_path / "go").touch()
    assert {(await relay.finished(each)).status for each in heavy} == {"succeeded"}
    assert not (await relay.call("GetStats")).pools[0].holder_job_ids


async def test_loops_that_share_a_pool_do_not_deadlock(data, postgres_url, tmp_path):
    look = {"type": "file.list", "with": {"source": str(tmp_path)}, "pool": "encode"}
    async with InProcess(data, postgres_url) as relay:
        errors = []
        event.listen(
            relay.database.engine, "handle_error", lambda fault: errors.append(fault.original_exception)
        )
        await relay.settings(pools={"encode": 4})
        await relay.apply(workflow({"each": for_each(list(range(9)), {"look": look}, concurrency=3)}))
        job_ids = await asyncio.gather(*(relay.start() for _ in range(4)))
        assert {(await relay.finished(each)).status for each in job_ids} == {"succeeded"}
        assert errors == []


async def test_a_full_queue_refuses_and_a_paused_node_keeps_what_it_accepted(relay):
    await relay.settings(queue_limit=2, paused=True)
    await relay.apply(workflow({"say": log()}))
    accepted = [await relay.start(), await relay.start()]
    with refused("RESOURCE_EXHAUSTED", "queue is full"):
        await relay.start()
    assert {(job.status, job.reason) for job in await relay.jobs()} == {("queued", "paused")}
    await relay.settings(paused=False)
    assert {(await relay.finished(each)).status for each in accepted} == {"succeeded"}
    assert (await relay.finished(await relay.start())).status == "succeeded"


async def test_run_now_needs_an_enabled_workflow_and_sound_input(sqlite_relay):
    await sqlite_relay.apply(workflow({"say": log()}))
    for payload, words in [
        ("{bad", "line 1, column 2"),
        ("[" * 101 + "]" * 101, "deeper"),
        ("1" * 2**21, "1 MiB"),
    ]:
        with refused("INVALID_ARGUMENT", words):
            await sqlite_relay.call("StartJob", workflow="flow", payload_json=payload)
    with refused("INVALID_ARGUMENT", "cannot find /no/such/file"):
        await sqlite_relay.start(file="/no/such/file")
    with refused("NOT_FOUND", "no workflow"):
        await sqlite_relay.start("other")
    await sqlite_relay.call("SetEnabled", id="flow", enabled=False)
    with refused("FAILED_PRECONDITION", "not enabled"):
        await sqlite_relay.start()
    assert await sqlite_relay.jobs() == []


async def test_one_request_id_starts_one_job_however_it_races(relay):
    await relay.apply(workflow({"say": log()}))
    answers = await asyncio.gather(
        *(relay.call("StartJob", workflow="flow", request_id="r") for _ in range(10))
    )
    assert {each.job_id for each in answers} == {job.id for job in await relay.jobs()}
    assert len(await relay.jobs()) == 1


async def test_a_parent_gets_its_childs_outputs_under_the_tightest_caps(relay):
    await relay.settings(job_cap=1)
    await relay.apply(
        child({"done": end(outputs={"twice": "${trigger.start.payload.n * 2}"})}, concurrent_jobs=1)
    )
    await relay.apply(workflow({"call": start_child()}, concurrent_jobs=1))
    for job_id in [await relay.start() for _ in range(4)]:
        parent = await relay.finished(job_id)
        (started,) = await relay.jobs(parent_id=job_id)
        assert (parent.status, parent.step["call"].outputs["twice"]) == ("succeeded", 4)
        assert parent.step["call"].outputs["run_id"] == started.id
        assert started.trigger["start"]["parent_run_id"] == job_id


async def test_endings_travel_between_parent_and_child(relay):
    await relay.apply(child({"bad": failing()}))
    assert (await relay.run({"call": start_child()})).reason == "child_failed"
    assert (await relay.run({"call": start_child(wait=False)})).status == "succeeded"

    await relay.apply(child({"ask": approval()}))
    await relay.apply(workflow({"call": start_child()}))
    for cancel_parent in (True, False):
        parent = (await relay.waiting(await relay.start())).id
        started = (await relay.waiting((await relay.jobs(parent_id=parent))[0].id)).id
        await relay.call("CancelJobs", ids=[parent if cancel_parent else started])
        assert [(await relay.finished(each)).status for each in (parent, started)] == ["cancelled"] * 2
    assert await relay.attention() == []


async def test_a_chain_of_jobs_stops_at_twenty(sqlite_relay):
    await sqlite_relay.apply(child({"call": start_child()}))
    job = await sqlite_relay.run({"call": start_child()})
    chain = await sqlite_relay.jobs(workflow="child")
    assert (job.reason, len(chain), chain[0].reason) == ("child_failed", 20, "configuration")


async def test_a_cycle_stops_at_the_limit_of_step_runs(sqlite_relay, monkeypatch):
    monkeypatch.setattr("relay.executor.interpreter.interpreter.MOST_STEP_RUNS", 500)
    job = await sqlite_relay.run({"spin": set_vars("pause", n=1), "pause": wait(0, next="spin")})
    assert (job.status, job.reason, len(job.steps)) == ("failed", "step_limit", 501)


async def test_a_failure_that_relay_cannot_classify_is_never_routed(sqlite_relay, monkeypatch, tmp_path):
    async def broken(settings, step):
        raise ZeroDivisionError("a secret")

    monkeypatch.setitem(actions._functions, "file.list", broken)
    look = {"type": "file.list", "with": {"source": str(tmp_path)}, "next": {"error": "after"}}
    job = await sqlite_relay.run({"look": look, "after": log()}, on_error="after")
    assert (job.status, job.reason, slugs(job)) == ("failed", "internal", ["start", "look"])
    assert "a secret" not in job.message


async def test_job_lists_filter_and_page_and_stats_count_production_alone(relay, tmp_path):
    for name in ("Cafe\u0301 100%.mov", "b.mov"):
        (tmp_path / name).touch()
    first = await relay.run({"say": log()}, file=tmp_path / "Cafe\u0301 100%.mov")
    second = await relay.run({"bad": failing()}, file=tmp_path / "b.mov", id="other")
    third = await relay.rehearse(workflow({"say": log()}))

    async def ids(**filters):
        return [job.id for job in await relay.jobs(**filters)]

    assert await ids() == [third.id, second.id, first.id]
    assert await ids(statuses=["failed", "succeeded"], workflow="flow") == [third.id, first.id]
    assert await ids(file_name="CAF\u00c9") == await ids(file_name="%") == [first.id]
    assert await ids(modes=["test", "rehearsal"]) == [third.id]
    page = await relay.call("ListJobs", page_size=2)
    assert [job.id for job in (await relay.call("ListJobs", page_token=page.next_page_token)).jobs] == [
        first.id
    ]
    with refused("INVALID_ARGUMENT", "no status 'done'"):
        await ids(statuses=["done"])
    counted = {each.workflow: dict(each.jobs_by_status) for each in (await relay.call("GetStats")).buckets}
    assert counted == {"flow": {"succeeded": 1}, "other": {"failed": 1}}
