"""Jobs wait in line for a storage that is away, or a share that does not answer."""

import asyncio

import pytest

from relay.executor.dispatch.in_memory import InMemoryDispatcher
from relay.executor.outages import shares
from relay.executor.running.source_check import check_source
from relay.executor.storages.state import State
from relay.shared import clock
from relay.shared.errors import StepWaits
from relay.shared.files import access
from relay.shared.node_settings import NodeSettings
from tests.core.steps import for_each, log, until_exists
from tests.files.bench import action, put
from tests.files.test_storages import Share
from tests.harness import NodeProcess, eventually, workflow
from tests.outages.lines import claims, in_time, no_entries, parked, places


def note(folder, name="${job.id}"):
    return action("file.write", to=f"{folder}/{name}.txt", text="x")


def watching(folder, steps, **more):
    settings = {"path": str(folder), "settle": "100ms", "mode": "network"}
    return workflow(steps, trigger={"type": "trigger.watch_folder", "with": settings}, **more)


async def queue_behind_a_command(relay, folder, names, gate):
    """Has a watch folder's files wait for the node's only place, until the gate is made."""
    await relay.settings(job_cap=1)
    await relay.apply(workflow({"work": until_exists(gate)}, id="busy"))
    await relay.until(await relay.start("busy"), lambda job: "work" in job.step)
    for name in names:
        put(folder / name)

    async def all_queued():
        return len(await relay.jobs(workflow="flow")) == len(names)

    await eventually(all_queued)


async def test_waiters_are_counted_and_woken_once_in_their_order(relay, tmp_path):
    share = Share(tmp_path / "nas")
    await relay.settings(storages=[share.setting()], job_cap=1)
    share.unmount()
    await relay.apply(workflow({"write": note(share.path)}))
    started = [await relay.start() for _ in range(7)]
    await parked(relay, 7, "storage")
    await relay.call("CancelJobs", ids=[started.pop(2)])
    await parked(relay, 6, "storage")
    await relay.restart()
    for _ in range(5):
        clock.advance(60)
        await asyncio.sleep(0.05)
    (entry,) = await in_time(relay.attention)
    assert (entry.kind, entry.waiting_jobs) == ("storage", 6)
    assert "'nas'" in entry.message and entry.message.endswith("6 jobs are waiting for it.")

    share.mount()
    ended = [await relay.finished(job_id) for job_id in started]
    assert {job.status for job in ended} == {"succeeded"}
    assert ended == sorted(ended, key=lambda job: job.ended_at)
    assert [(await claims(relay))[job_id] for job_id in started] == [2] * 6
    assert await places(relay) == []
    await in_time(lambda: no_entries(relay))


async def test_a_long_line_goes_behind_other_jobs_a_few_at_a_time(sqlite_relay, tmp_path, monkeypatch):
    relay, share = sqlite_relay, Share(tmp_path / "nas")
    await relay.settings(storages=[share.setting()], job_cap=2)
    share.unmount()
    await relay.apply(workflow({"write": note(share.path)}))
    for _ in range(20):
        await relay.start()
    await parked(relay, 20, "storage")
    await relay.settings(paused=True)
    submitted, submit = [], InMemoryDispatcher.submit

    def noted(dispatcher, tx, job_ids, *, first=False):
        submitted.extend([first] * len(job_ids))
        submit(dispatcher, tx, job_ids, first=first)

    monkeypatch.setattr(InMemoryDispatcher, "submit", noted)
    share.mount()
    await parked(relay, 18, "storage")
    clock.advance(5)
    await asyncio.sleep(0.2)
    assert submitted == [False, False]
    await relay.settings(paused=False)
    await relay.idle()
    assert submitted == [False] * 20


async def test_a_storage_that_only_looks_well_from_here_is_tried_by_one_job(
    sqlite_relay, tmp_path, monkeypatch
):
    relay, share = sqlite_relay, Share(tmp_path / "nas")
    await relay.settings(storages=[share.setting()])
    share.unmount()
    await relay.apply(workflow({"write": note(share.path)}))
    first, *others = [await relay.start() for _ in range(5)]
    await parked(relay, 5, "storage")

    async def well(storage):
        return State(True)

    async def tried_often():
        return (await claims(relay))[first] > 8

    monkeypatch.setattr(shares, "state_of", well)
    await eventually(lambda: clock.advance(0.5) or tried_often())
    assert max([(await claims(relay))[job_id] for job_id in others]) <= 4
    share.mount()
    await relay.idle()


async def test_a_loop_stands_in_line_once_and_a_storage_that_is_removed_holds_nobody(sqlite_relay, tmp_path):
    relay, share = sqlite_relay, Share(tmp_path / "nas")
    await relay.settings(storages=[share.setting()])
    share.unmount()
    each = for_each(list("abc"), {"write": note(share.path, "${loop.value}")}, concurrency=3)
    await relay.apply(workflow({"each": each}))
    job_id = await relay.start()
    await parked(relay, 1, "storage")
    assert len(await places(relay)) == 1
    await relay.settings(storages=[])
    assert (await relay.finished(job_id)).status == "succeeded"
    assert sorted(each.name for each in share.path.iterdir()) == ["a.txt", "b.txt", "c.txt"]


async def test_arrivals_whose_storage_is_away_at_their_turn_wait_for_it(relay, tmp_path):
    share, gate = Share(tmp_path / "nas"), tmp_path / "go"
    (share.path / "in").mkdir()
    await relay.settings(storages=[share.setting()])
    await relay.apply(watching(share.path / "in", {"copy": action("file.copy", to=f"{tmp_path}/out/")}))
    await queue_behind_a_command(relay, share.path / "in", ["a.mov", "b.mov", "c.mov"], gate)
    share.unmount()
    gate.touch()
    cancelled, *others = await parked(relay, 3, "storage")
    assert "storage 'nas'" in (await relay.job(cancelled)).message
    await relay.call("CancelJobs", ids=[cancelled])
    assert (await relay.finished(cancelled)).status == "cancelled"
    assert len(await places(relay)) == 2

    async def one_entry_for_all():
        listed = await relay.call("ListAttention")
        ending = "1 watch folder is down with it. 2 jobs are waiting for it."
        return listed.total == len(listed.entries) == 1 and listed.entries[0].message.endswith(ending)

    await in_time(one_entry_for_all)
    await relay.restart()
    share.mount()
    assert [(await relay.finished(job_id)).status for job_id in others] == ["succeeded"] * 2
    assert len(list((tmp_path / "out").iterdir())) == 2 and await places(relay) == []


async def test_a_source_is_not_called_gone_while_the_server_of_its_share_is_down(sshfs):
    files = [{"path": str(sshfs.path / "a.mov")}]
    sshfs.server.stop()
    with pytest.raises(StepWaits) as wait:
        await check_source(NodeSettings(), files)
    assert wait.value.line == f"mount:{sshfs.path}"
    assert "cannot be read" in await shares.share_problem(str(sshfs.path), NodeSettings())
    sshfs.server.start()

    async def well():
        return not await shares.share_problem(str(sshfs.path), NodeSettings())

    await eventually(well)
    assert (await check_source(NodeSettings(), files)).kind == "source_unavailable"


async def test_a_timeout_ends_the_wait_for_a_hung_source_and_the_error_is_told(sshfs, server, tmp_path):
    gate, inbox = tmp_path / "go", sshfs.path / "a/in"
    inbox.mkdir(parents=True), (sshfs.path / "b").mkdir()
    steps = {
        "copy": action("file.copy", to=f"{tmp_path}/out/") | {"timeout": "1s", "next": {"success": "done"}},
        "done": log(),
        "tell": action("http.request", method="POST", url=server.url),
    }
    async with NodeProcess(tmp_path) as node:
        relay = node.client
        await relay.settings(storages=[{"name": name, "path": str(sshfs.path / name)} for name in "ab"])
        await relay.apply(watching(inbox, steps, on_error="tell"))
        await relay.apply(workflow({"write": note(sshfs.path / "b")}, id="patient"))
        await queue_behind_a_command(relay, inbox, ["a.mov"], gate)
        (arrival,) = await relay.jobs(workflow="flow")
        sshfs.server.freeze()
        try:
            patient = await relay.start("patient")
            gate.touch()
            job = await relay.finished(arrival.id)
            assert (job.status, job.step["copy"].error.kind) == ("failed", "timeout")
            assert str(sshfs.path) in job.message and len(server.received("POST")) == 1

            async def of_storages():
                await relay.waiting(patient)
                return [each for each in await relay.attention() if each.kind == "storage"]

            (entry,) = await eventually(of_storages)
            assert "'a'" in entry.message and "'b'" in entry.message and entry.waiting_jobs == 1
        finally:
            sshfs.server.thaw()
        assert (await relay.finished(patient)).status == "succeeded"
        await relay.call("ResumeJobs", ids=[arrival.id])
        await relay.until(arrival.id, lambda job: job.status == "succeeded")
        assert (tmp_path / "out/a.mov").exists()


@pytest.mark.parametrize("declared", [False, True])
async def test_waiters_stay_while_a_hung_share_is_unmounted_to_be_mounted_again(
    sqlite_relay, sshfs, tmp_path, monkeypatch, declared
):
    relay, source = sqlite_relay, put(tmp_path / "a.mov")
    monkeypatch.setattr(access, "HANG_SECONDS", 1)
    await relay.settings(storages=[{"name": "nas", "path": str(sshfs.path)}] * declared)
    await relay.run({"first": note(sshfs.path)})
    await relay.apply(workflow({"move": action("file.move", source=source, to=f"{sshfs.path}/")}))
    sshfs.server.freeze()
    job_id = await relay.start()
    await parked(relay, 1, "storage")
    sshfs.unmount()
    sshfs.server.thaw()

    async def told():
        assert source.exists(), "it has moved to the disk beneath the mount"
        entries = await relay.attention()
        return len(entries) == 1 and "nothing is mounted" in entries[0].message and entries[0].waiting_jobs

    await in_time(told)
    sshfs.mount()
    assert (await relay.finished(job_id)).status == "succeeded"
    assert (sshfs.served / "a.mov").exists() and (await claims(relay))[job_id] == 2
    await in_time(lambda: no_entries(relay))


@pytest.mark.parametrize("way_out", ["cancel", "forget the mount"])
async def test_a_hung_share_that_is_unmounted_for_good_holds_nobody_for_ever(
    sqlite_relay, sshfs, monkeypatch, way_out
):
    relay = sqlite_relay
    monkeypatch.setattr(access, "HANG_SECONDS", 1)
    await relay.settings(storages=[{"name": "nas", "path": str(sshfs.path)}] * (way_out != "cancel"))
    await relay.run({"write": note(sshfs.path)})
    sshfs.server.freeze()
    job_id = await relay.start()
    await parked(relay, 1, "storage")
    sshfs.unmount()
    if way_out == "cancel":
        await in_time(relay.attention)
        await relay.call("CancelJobs", ids=[job_id])
    else:
        await relay.call("ForgetMount", storage="nas")
    assert (await relay.finished(job_id)).status == ("cancelled" if way_out == "cancel" else "succeeded")
    await in_time(lambda: no_entries(relay))
