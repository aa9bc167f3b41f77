"""Loops and branches that are ended, left or resumed half way."""

import pytest
from sqlalchemy import update

from relay.executor.jobs.history import History
from relay.executor.tables import jobs
from relay.shared import clock
from tests.core.steps import approval, end, failing, for_each, in_stock, log, record, slugs, stock, wait
from tests.harness import eventually, workflow


def parallel(first, **steps):
    return {"type": "flow.parallel", "first": first, "steps": steps}


def checksum(source, **more):
    return {"type": "file.checksum", "with": {"source": str(source)}, **more}


async def resume(relay, job):
    assert not (await relay.call("ResumeJobs", ids=[job.id])).refused


async def test_on_error_can_run_branches_after_flow_end_has_failed_the_job_inside_a_loop(sqlite_relay):
    steps = {
        "each": for_each([1, 2], {"stop": end(status="failed", message="No.")}),
        "alarm": parallel(["mail", "chat"], mail=log(), chat=log()),
    }
    job = await sqlite_relay.run(steps, on_error="alarm")
    assert (job.status, job.message, slugs(job)[-2:]) == ("failed", "No.", ["mail", "chat"])


@pytest.mark.parametrize("status", ["succeeded", "cancelled"])
async def test_flow_end_in_one_branch_does_not_hide_the_failure_of_another(sqlite_relay, status):
    both = parallel(["bad", "done"], bad=failing(), done=end(status=status))
    job = await sqlite_relay.run({"both": both, "alarm": log("${error.action_id}")}, on_error="alarm")
    assert (job.status, job.reason) == ("failed", "missing_value")
    assert job.step["alarm"].outputs == {"message": "bad"}


@pytest.mark.parametrize("leaves_first", [True, False])
async def test_a_resumed_loop_that_was_also_left_starts_no_further_item(sqlite_relay, tmp_path, leaves_first):
    pick = {"type": "flow.if", "with": {"condition": "${loop.index == 0}"}}
    inner = {
        "pick": pick | {"next": {"then": "pause", "else": "read"}},
        "pause": wait(0 if leaves_first else "1h", next="outside"),
        "read": checksum(tmp_path / "late"),
    }
    steps = {"each": for_each([0, 1, 2], inner, concurrency=2), "outside": log()}
    await sqlite_relay.apply(workflow(steps))
    job_id = await sqlite_relay.start()
    await sqlite_relay.until(job_id, lambda job: "read" in job.step and job.step["read"].error)
    clock.advance(3600)
    job = await sqlite_relay.finished(job_id)
    (tmp_path / "late").write_text("here")
    await resume(sqlite_relay, job)
    job = await sqlite_relay.finished(job_id)
    assert (job.status, slugs(job).count("pick"), slugs(job)[-1]) == ("succeeded", 2, "outside")


async def test_history_shows_a_record_change_that_was_saved_as_another_branch_stopped_the_job(sqlite_relay):
    await stock(sqlite_relay)
    lose = record("update_if", id="absent", expected={"state": "new"}, values={"state": "taken"})
    job = await sqlite_relay.run(
        {"both": parallel(["lose", "make"], lose=lose, make=record("create", values={}))}
    )
    assert (job.reason, job.step["make"].status) == ("no_route", "succeeded")
    assert list(await in_stock(sqlite_relay)) == [job.step["make"].outputs["id"]]


async def test_a_resumed_control_has_its_timeout_again(sqlite_relay, tmp_path):
    inner = {"read": checksum(tmp_path / "late", next="ask"), "ask": approval()}
    job = await sqlite_relay.run({"each": for_each([1], inner) | {"timeout": "1h"}})
    (tmp_path / "late").write_text("here")
    await resume(sqlite_relay, job)
    await sqlite_relay.waiting(job.id)
    clock.advance(3600)
    assert (await sqlite_relay.finished(job.id)).reason == "timeout"


async def test_a_cancel_that_came_too_late_for_a_step_does_not_strike_it_after_a_resume(
    sqlite_relay, tmp_path
):
    read = checksum(tmp_path / "late") | {"retry": {"on": "empty_source", "every": "1h", "for": "1d"}}
    job = await sqlite_relay.run({"read": read})
    # As CancelStep leaves it when the step fails at the same moment.
    late = update(jobs).values(cancelled_visits=f"[{job.step['read'].visit}]")
    await sqlite_relay.database.write(lambda tx: tx.execute(late).close())
    (tmp_path / "late").touch()
    await resume(sqlite_relay, job)
    await sqlite_relay.waiting(job.id)
    (tmp_path / "late").write_text("here")
    clock.advance(3600)
    assert (await sqlite_relay.finished(job.id)).status == "succeeded"


async def test_a_loop_whose_results_are_over_the_limit_does_not_load_them_all(sqlite_relay, monkeypatch):
    monkeypatch.setattr("relay.executor.interpreter.interpreter.MOST_OUTPUT_BYTES", 10_000)
    loaded, entry = [], History.entry

    def count(history, row, *more):
        loaded.extend([row.visit] if row.type == "item" else [])
        return entry(history, row, *more)

    monkeypatch.setattr(History, "entry", count)
    job = await sqlite_relay.run({"each": for_each(list(range(300)), {"say": log("x" * 1000)})})
    assert (job.reason, "over the limit" in job.message) == ("invalid_request", True)
    assert 0 < len(loaded) < 150


async def test_retry_counts_its_time_from_the_first_failure(sqlite_relay, tmp_path):
    script = "touch begun; until [ -e go ]; do sleep 0.02; done; [ -e failed ] || { touch failed; exit 1; }"
    run = {"type": "shell.run", "with": {"script": script, "cwd": str(tmp_path)}}
    run["retry"] = {"on": "command_failed", "every": "1ms", "for": "1h"}
    await sqlite_relay.apply(workflow({"run": run}))
    job_id = await sqlite_relay.start()
    await eventually((tmp_path / "begun").exists)
    clock.advance(7200)
    (tmp_path / "go").touch()
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"


async def test_a_job_that_relay_gives_up_on_cancels_the_child_that_it_waits_for(relay, monkeypatch):
    await relay.apply(workflow({"ask": approval()}, "child", {"type": "trigger.start"}))
    call = {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}
    await relay.apply(workflow({"both": parallel(["call", "pause"], call=call, pause=wait("1h"))}))
    job_id = await relay.start()
    await eventually(relay.attention)
    await relay.waiting(job_id)
    (child,) = await relay.jobs(workflow="child")
    monkeypatch.setattr("relay.executor.interpreter.interpreter.Interpreter._wake", None)
    clock.advance(3600)
    assert (await relay.finished(job_id)).reason == "internal"
    assert (await relay.finished(child.id)).status == "cancelled"
