"""Roundabout ways to a second send, or to a send that nobody hears of."""

import asyncio

import pytest
from sqlalchemy import select

from relay.executor.attention.concerns import Concerns
from relay.executor.running.job_run import JobRun
from relay.executor.tables import outbox
from relay.shared import clock
from relay.shared.errors import Superseded
from relay.shared.steps.result import Stale
from tests.catdv.house import House, read
from tests.connectors.web import answer_ok
from tests.harness import eventually, workflow
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Hang, LoopbackServer


def shell(script, cwd, **more):
    return {"type": "shell.run", "with": {"script": script, "cwd": str(cwd)}, **more}


async def test_retry_on_a_child_job_does_not_repeat_its_write_that_may_have_been_applied(
    sqlite_relay, tmp_path
):
    run = shell("echo run >> runs; [ $(wc -l < runs) -gt 1 ] || sleep 600", tmp_path, timeout="1h")
    await sqlite_relay.apply(workflow({"run": run}, "child", {"type": "trigger.start"}))
    call = {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}
    call["retry"] = {"on": "child_failed", "every": "1ms", "for": "1d"}
    await sqlite_relay.apply(workflow({"call": call}))
    job_id = await sqlite_relay.start()
    await eventually(lambda: (tmp_path / "runs").exists() and (tmp_path / "runs").read_text())
    clock.advance(3600)
    assert (await sqlite_relay.finished(job_id)).reason == "child_failed"
    assert (tmp_path / "runs").read_text() == "run\n"


async def test_retry_on_a_child_job_resumes_it_after_a_plain_failure(sqlite_relay, tmp_path):
    run = shell("echo run >> runs; [ $(wc -l < runs) -gt 1 ]", tmp_path)
    await sqlite_relay.apply(workflow({"run": run}, "child", {"type": "trigger.start"}))
    call = {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}
    call["retry"] = {"on": "child_failed", "every": "1ms", "for": "1d"}
    assert (await sqlite_relay.run({"call": call})).status == "succeeded"
    assert len(await sqlite_relay.jobs(workflow="child")) == 1


@pytest.mark.parametrize("kind", ["command", "request", "sign-in"])
async def test_an_executor_that_thaws_sends_nothing_for_a_job_cancelled_meanwhile(
    sqlite_relay, monkeypatch, tmp_path, kind
):
    frozen = asyncio.get_running_loop().create_future()

    async def freeze(run, works, *_):
        await sqlite_relay.call("CancelJobs", ids=[run.row.id])
        frozen.set_result(works[0])
        raise Superseded

    async def all_heard():
        return not await sqlite_relay.database.read(lambda tx: tx.execute(select(outbox)).all())

    monkeypatch.setattr(JobRun, "_go_on", freeze)
    with LoopbackServer(answer_ok) as server, CatdvSimulator() as catdv:
        post = {"type": "http.request", "with": {"method": "POST", "url": server.url}}
        step = {"command": shell("touch sent", tmp_path), "request": post, "sign-in": read()}[kind]
        job = await (await House(sqlite_relay, catdv).connect()).run({"step": step})
        await eventually(all_heard)
        assert (job.status, await (await frozen).start()) == ("cancelled", Stale())
        assert not (server.requests or catdv.requests or (tmp_path / "sent").exists())


async def test_an_unknown_outcome_is_listed_though_its_step_then_fails_for_another_cause(
    sqlite_relay, tmp_path
):
    (folder := tmp_path / "work").mkdir()
    await sqlite_relay.apply(workflow({"run": shell("rmdir ../work; sleep 600", folder)}))
    job_id = await sqlite_relay.start()
    history = sqlite_relay.node.services["executor"].parts.history

    async def sending():
        entries = await sqlite_relay.database.read(lambda tx: history.entries(tx, job_id, [1]))
        return entries and entries[1].doubts and not folder.exists()

    await eventually(sending)
    await sqlite_relay.restart()
    assert (await sqlite_relay.finished(job_id)).reason == "not_found"
    (entry,) = await sqlite_relay.attention()
    assert (entry.kind, entry.job_id, "does not exist" in entry.message) == ("outcome_unknown", job_id, False)


async def test_a_rehearsed_unknown_outcome_asks_nobody(sqlite_relay, tmp_path):
    forced = [{"step": "run", "error_kind": "outcome_unknown"}]
    job = await sqlite_relay.rehearse(workflow({"run": shell("true", tmp_path)}), forced=forced)
    assert (job.reason, await sqlite_relay.attention()) == ("outcome_unknown", [])


@pytest.mark.parametrize("kind", ["command", "request"])
async def test_a_cancel_after_a_crash_lists_a_send_that_history_had_not_heard_of(
    relay, monkeypatch, tmp_path, kind
):
    monkeypatch.setattr("relay.executor.running.job_run._FLUSH_SECONDS", 3600)
    with LoopbackServer(answer_ok) as server:
        server.fail("*", "*", hang := Hang(after=True))
        post = {"type": "http.request", "with": {"method": "POST", "url": server.url, "timeout": "10m"}}
        step = {"command": shell("touch sent; sleep 600", tmp_path), "request": post}[kind]
        await relay.apply(workflow({"step": step}))
        job_id = await relay.start()
        await eventually(lambda: hang.reached.is_set() or (tmp_path / "sent").exists())
        await relay.settings(paused=True)
        await relay.restart()
        await relay.call("CancelJobs", ids=[job_id])
        assert (await relay.finished(job_id)).status == "cancelled"
        await Concerns(relay.node.services["executor"].parts).catch_up()
        (entry,) = await relay.attention()
        assert (entry.kind, entry.job_id) == ("outcome_unknown", job_id)
        await relay.call("ResolveOutcome", id=entry.id, applied=True)
        assert await relay.attention() == []


async def test_a_cancel_after_a_crash_asks_nobody_if_nothing_was_sent(sqlite_relay, monkeypatch):
    async def crash(run, *_):
        await sqlite_relay.call("CancelJobs", ids=[run.row.id])
        raise Superseded

    monkeypatch.setattr(JobRun, "_go_on", crash)
    with LoopbackServer(answer_ok) as server:
        post = {"type": "http.request", "with": {"method": "POST", "url": server.url}}
        assert (await sqlite_relay.run({"step": post})).status == "cancelled"
        await Concerns(sqlite_relay.node.services["executor"].parts).catch_up()
        assert (await sqlite_relay.attention(), server.requests) == ([], [])
