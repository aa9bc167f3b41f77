"""A restored node does nothing again that the node did after the backup was made."""

import json
from types import SimpleNamespace

import pytest

from relay.shared import clock
from tests.catdv.house import House, in_turn
from tests.gateway.visitors import PASSWORD, Browser
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.in_process import InProcess
from tests.hooks.hooked import LOG
from tests.operations.posting import posted
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Reply

ASK = {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "post"}}


def post(sink, name="${trigger.payload.key}"):
    return {"type": "http.request", "with": {"method": "POST", "url": f"{sink.url}/{name}"}}


@pytest.fixture
def backup(command, data, tmp_path):
    async def make():
        assert (await command("backup", tmp_path / "backup", "--data", data)).status == 0

    async def restore(folder=tmp_path / "data", *options):
        done = await command("restore", tmp_path / "backup", "--data", folder, *options)
        assert done.status == 0, done.err
        return done.out

    return SimpleNamespace(make=make, restore=restore, folder=tmp_path / "data")


async def approve_all(relay):
    for entry in await relay.attention():
        if entry.kind == "approval":
            await relay.call("DecideApproval", id=entry.id, approved=True)


async def test_held_jobs_outlast_a_kill_and_go_on_alone_or_in_bulk(data, backup, sink, command, tmp_path):
    async with InProcess(data) as relay:
        for name in ("ingest", "publish"):
            await relay.apply(workflow({"ask": ASK, "post": post(sink)}, name))
        keys = {"alone": "ingest", "done": "ingest", "bulk1": "publish", "bulk2": "publish"}
        ids = {key: (await relay.waiting(await relay.start(of, {"key": key}))).id for key, of in keys.items()}
        await backup.make()
    assert "4 unfinished jobs held" in await backup.restore()

    async with NodeProcess(tmp_path) as node:
        relay, here = node.client, ("--data", node.data)
        await relay.settings(paused=False)
        await approve_all(relay)
        await node.restart()
        await relay.apply(workflow({"post": post(sink, "fresh")}))
        await relay.finished(await relay.start())
        listed = json.loads((await command("jobs", "--held", "--json", *here)).out)
        assert {job["id"]: job["reason"] for job in listed} == dict.fromkeys(ids.values(), "restored")
        assert posted(sink) == ["fresh"]
        (entry,) = await relay.attention()
        assert "relay resume ID…, or --held" in (await command("attention", *here)).out
        assert "resumed or cancelled" in (await command("dismiss", entry.id, *here)).err
        assert (await command("cancel", *here)).status == 2
        assert "If its work is not done: relay resume" in (await command("job", ids["alone"], *here)).out

        assert (await command("resume", ids["alone"], "--wait", *here)).status == 0
        assert (await command("resume", "--held", "--workflow", "publish", *here)).out.count("Resumed") == 2
        assert [job.id for job in await relay.jobs(held=True)] == [ids["done"]]
        assert (await command("cancel", "--held", *here)).out == f"Cancelled {ids['done']}.\n"
        await relay.idle()
        assert (posted(sink), await relay.attention()) == (["alone", "bulk1", "bulk2", "fresh"], [])
        assert (await relay.job(ids["done"])).status == "cancelled"


async def test_a_job_that_had_failed_is_held_when_it_is_first_resumed(data, backup, sink, command):
    sink.fail("POST", "/once", Reply(404))
    async with InProcess(data) as relay:
        job = await relay.run({"post": post(sink, "once")})
        await backup.make()
    await backup.restore()
    async with InProcess(backup.folder) as relay:
        await relay.settings(paused=False)
        first = await command("resume", job.id, "--data", backup.folder)
        assert (first.status, "may have been resumed after" in first.err) == (1, True)
        assert ((await relay.job(job.id)).held, posted(sink)) == (True, ["once"])
        assert (await command("resume", job.id, "--wait", "--data", backup.folder)).status == 0


async def test_a_held_parent_stays_held_when_its_child_ends(data, backup, sink):
    call = {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}
    async with InProcess(data) as relay:
        await relay.apply(workflow({"ask": ASK, "post": LOG["say"]}, "child", {"type": "trigger.start"}))
        await relay.apply(workflow(in_turn(call=call, post=post(sink, "parent"))))
        parent = await relay.waiting(await relay.start())
        await eventually(relay.attention)
        await backup.make()
    await backup.restore()
    async with InProcess(backup.folder) as relay:
        await relay.settings(paused=False)
        (child,) = await relay.jobs(parent_id=parent.id)
        await relay.call("ResumeJobs", ids=[child.id])
        await approve_all(relay)
        assert (await relay.finished(child.id)).status == "succeeded"
        await relay.run(LOG, id="later")
        assert ((await relay.job(parent.id)).held, posted(sink)) == (True, [])


@pytest.mark.parametrize("away", [False, True], ids=["folder there", "folder empty at first"])
async def test_a_file_that_was_handled_after_the_backup_is_held_and_a_new_one_runs(
    data, backup, sink, tmp_path, away
):
    (folder := tmp_path / "in").mkdir()
    watch = {
        "type": "trigger.watch_folder",
        "with": {"path": str(folder), "settle": "100ms", "poll": "100ms"},
    }
    async with InProcess(data) as relay:
        await relay.apply(workflow({"post": post(sink, "${item.name}")}, trigger=watch))
        await backup.make()
        (folder / "handled.mov").write_bytes(b"clip")
        await eventually(lambda: posted(sink))
    await backup.restore()
    if away:
        folder.rename(tmp_path / "unmounted")
        folder.mkdir()
    async with InProcess(backup.folder) as relay:
        await relay.settings(paused=False)
        await relay.armed("flow")
        if away:
            await relay.restart()
            await relay.armed("flow")
            (tmp_path / "unmounted").replace(folder)
        (held,) = await eventually(relay.jobs)
        assert (held.file_name, held.held) == ("handled.mov", True)
        assert [entry.kind for entry in await relay.attention()] == ["held_jobs"]
        (folder / "new.mov").write_bytes(b"another clip")
        await eventually(lambda: relay.jobs(statuses=["succeeded"]))
    (folder / "while-stopped.mov").write_bytes(b"a third clip")
    async with InProcess(backup.folder):
        await eventually(lambda: len(posted(sink)) == 3)
    assert posted(sink) == ["handled.mov", "new.mov", "while-stopped.mov"]


async def test_clips_and_alerts_from_before_the_restore_are_held_and_a_schedule_goes_on(data, backup, sink):
    search = {"type": "trigger.catdv_query", "with": {"where": [{"field": "status", "value": "Ready"}]}}
    overdue = {"type": "trigger.overdue", "with": {"workflow": "clips", "within": "1h"}}
    schedule = {"type": "trigger.schedule", "with": {"every": "10s", "overlap": "skip"}}
    with CatdvSimulator(clock=clock) as catdv:
        async with InProcess(data) as relay:
            house = await House(relay, catdv).connect()
            await house.apply({"post": post(sink, "clip")}, id="clips", trigger=search)
            await relay.apply(workflow({"post": post(sink, "late")}, "late", overdue))
            await relay.apply(workflow({"ask": ASK, "post": LOG["say"]}, "ticking", schedule))
            clock.advance(10)
            await eventually(relay.attention)
            await backup.make()
        catdv.library.add_clip({"name": "Handled", "status": "Ready"}, clip_id=9001)
        clock.advance(2 * 3600)
        await backup.restore()
        async with InProcess(backup.folder) as relay:
            await relay.settings(paused=False)

            async def jobs_of(workflow_id, count):
                clock.advance(5)
                jobs = await relay.jobs(workflow=workflow_id)
                return len(jobs) >= count and [job.held for job in jobs]

            assert await eventually(lambda: jobs_of("clips", 1)) == [True]
            assert await eventually(lambda: jobs_of("late", 1)) == [True]
            assert await eventually(lambda: jobs_of("ticking", 2)) == [False, True]
            catdv.library.add_clip({"name": "New", "status": "Ready"}, clip_id=9002)
            assert await eventually(lambda: jobs_of("clips", 2)) == [False, True]
            assert await eventually(lambda: posted(sink)) == ["clip"]


async def test_a_restore_over_the_same_node_gives_back_no_access_that_was_taken_away(data, backup):
    async with InProcess(data) as relay:
        for name in ("ana", "ben", "cleo"):
            await relay.call("SaveUser", name=name, role="ROLE_ADMIN", password=PASSWORD)
        kept, leaked = [await relay.call("CreateToken", name=name, role="ROLE_VIEWER") for name in "AB"]
        await backup.make()
        await relay.call("DeleteUser", name="ben")
        await relay.call("SaveUser", name="cleo", role="ROLE_VIEWER", password=PASSWORD + "-new")
        await relay.call("RevokeToken", id=leaked.token.id)
    assert "not brought back: the user ben, the token B." in await backup.restore(data, "--replace")
    async with InProcess(data) as relay, Browser(relay.url) as browser:
        roles = {user.name: user.role for user in (await relay.call("ListUsers")).users}
        assert (roles.keys(), roles["cleo"] < roles["ana"]) == ({"ana", "cleo"}, True)
        assert [token.id for token in (await relay.call("ListTokens")).tokens] == [kept.token.id]
        assert [(await browser.sign_in(name)).status_code for name in ("cleo", "ana")] == [401, 200]

    async with InProcess(backup.folder) as another_node:
        await another_node.call("SaveUser", name="dev", role="ROLE_ADMIN", password=PASSWORD)
    assert "not brought back" not in await backup.restore(backup.folder, "--replace")
