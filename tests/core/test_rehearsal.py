"""Tests, replays and rehearsals of drafts."""

import json

from sqlalchemy import text

from relay.executor.records.store import Collection
from relay.shared import clock
from tests.core.refusals import refused
from tests.core.steps import approval, end, for_each, in_stock, log, record, stock, transaction, wait
from tests.harness import eventually, workflow

HOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


async def test_a_rehearsals_record_changes_are_seen_by_later_steps_and_then_dropped(relay):
    await stock(relay, tape={"state": "new"})
    before = await in_stock(relay)
    steps = {
        "make": record("create", "change", values={"code": "x"}),
        "change": record("update", "pause", id="${steps.make.id}", values={"count": 5}),
        "pause": wait("3d", next="ask"),
        "ask": approval(next={"approved": "find"}),
        "find": record("find", where={"count": 5}),
    }
    job = await relay.rehearse(workflow(steps))
    assert (job.status, job.mode, job.step["find"].outputs["values"]["code"]) == (
        "succeeded",
        "rehearsal",
        "x",
    )
    assert (await in_stock(relay), await relay.attention()) == (before, [])


async def test_a_rehearsal_makes_each_record_change_once_and_leaves_no_copy(relay, monkeypatch):
    await stock(relay, tape={"code": "taken"})
    made, create = [], Collection.create
    monkeypatch.setattr(Collection, "create", lambda *given: made.append(given[2]) or create(*given))
    inner = {"make": record("create", values={"code": "${loop.value}"})}
    each = for_each([*"abcd", "a", "taken"], inner, "count", on_item_error="continue")
    count = transaction({"op": "increment", "id": "tape", "field": "count"})
    job = await relay.rehearse(workflow({"each": each, "count": count}))
    assert (job.step["each"].outputs["failed_count"], job.step["count"].outcome) == (2, "committed")
    assert (len(made), job.step["make"].error.message) == (
        6,
        "Another record of stock already has that code.",
    )
    kept = "SELECT name FROM collections UNION ALL SELECT collection FROM records"
    kept += " UNION ALL SELECT collection FROM record_values"
    assert await relay.database.read(lambda tx: tx.scalars(text(kept)).all()) == ["stock"] * 3


async def test_any_step_of_a_rehearsal_can_be_given_a_result_or_an_error(sqlite_relay):
    run = {"type": "shell.run", "with": {"command": ["true"]}, "next": {"success": "ask", "timeout": "late"}}
    ask = approval(next={"rejected": "done"})
    draft = workflow(
        {"run": run, "ask": ask, "late": log(), "done": end(outputs={"said": "${steps.run.stdout}"})}
    )

    job = await sqlite_relay.rehearse(draft, forced=[{"step": "run", "error_kind": "timeout"}])
    assert [step.slug for step in job.steps] == ["start", "run", "late"]
    forced = [{"step": "run", "outputs_json": '{"stdout": "hi"}'}, {"step": "ask", "outcome": "rejected"}]
    job = await sqlite_relay.rehearse(draft, forced=forced)
    assert job.outputs == {"said": "hi"}
    again = await sqlite_relay.finished((await sqlite_relay.call("RunAgain", id=job.id)).job_id)
    assert (again.mode, again.outputs) == ("rehearsal", {"said": "hi"})
    with refused("INVALID_ARGUMENT", "no outcome maybe"):
        await sqlite_relay.rehearse(draft, forced=[{"step": "ask", "outcome": "maybe"}])


async def test_a_test_takes_one_event_from_the_saved_workflow_and_keeps_it_encrypted_for_replay(relay):
    def says(word):
        return workflow({"say": log(word + " ${trigger.payload.n}")}, trigger=HOOK)

    async def deliver(n):
        answer = await relay.http.post("/hooks/flow", json={"n": n})
        job = await relay.finished(answer.json()["run_id"])
        return job, (job.mode, job.step["say"].outputs["message"])

    await relay.apply(says("saved"))
    test = (await relay.call("StartTest", source=json.dumps(says("draft")))).test
    job, result = await deliver("confidential")
    assert result == ("test", "draft confidential")
    assert (await relay.call("GetTest", id=test.id)).test.job_id == job.id
    assert (await deliver(2))[1] == ("production", "saved 2")

    replay = await relay.call("StartTest", source=json.dumps(says("next")), replay_job_id=job.id)
    assert (await relay.finished(replay.test.job_id)).step["say"].outputs["message"] == "next confidential"
    stored = await relay.database.read(
        lambda tx: [tx.execute(text(f"SELECT * FROM {t}")).all() for t in ("jobs", "history")]
    )
    assert "confidential" not in str(stored)


async def test_a_test_that_no_event_comes_for_is_disarmed_after_ten_minutes(sqlite_relay):
    test = (
        await sqlite_relay.call("StartTest", source=json.dumps(workflow({"say": log()}, trigger=HOOK)))
    ).test

    async def armed():
        return (await sqlite_relay.call("ListTriggerStates")).triggers

    async def disarmed():
        return not await armed()

    await eventually(armed)
    clock.advance(600)
    assert (await sqlite_relay.http.post("/hooks/flow")).status_code == 404
    assert (await sqlite_relay.call("GetTest", id=test.id)).test.state == "expired"
    await eventually(disarmed)
