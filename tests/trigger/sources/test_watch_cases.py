"""What has gone wrong with other tools' watch folders, tried on a whole node."""

import asyncio
import errno
import os
import shutil
import sys
import time

import pytest

from relay.shared import clock
from tests.harness.processes import NodeProcess
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import NOTE, jobs_of, put, state_when, watching, why_when

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it rests on Linux's kernel")
both_modes = pytest.mark.parametrize("mode", ["local", "network"])


async def started(relay, folder):
    """The names that have started jobs, once a file that came after them all has started too."""
    await why_when(relay, put(folder / "last.mp4"), "started")
    return sorted(job.file_name for job in await relay.jobs() if job.file_name != "last.mp4")


@both_modes
async def test_a_share_that_looks_empty_for_a_while_starts_only_the_file_added(sqlite_relay, folder, mode):
    relay, away = sqlite_relay, folder.with_name("away")
    names = [put(folder / f"{number:02}.mov").name for number in range(50)]
    await relay.apply(watching(folder, mode=mode))
    await jobs_of(relay, 50)
    await relay.idle()
    folder.rename(away)
    folder.mkdir()
    for number in range(3):  # Each is proof of a look at the empty mount point.
        await why_when(relay, put(folder / f"look{number}"), "started")
    await relay.idle()
    await relay.restart()
    put(away / "new.mov")
    shutil.rmtree(folder)
    away.rename(folder)
    assert await started(relay, folder) == [*names, "look0", "look1", "look2", "new.mov"]


@linux_only
async def test_a_reserved_file_that_stalls_while_open_starts_after_its_last_write(sqlite_relay, folder):
    relay, clip = sqlite_relay, folder / "a.mov"
    await relay.apply(watching(folder))
    with clip.open("wb", buffering=0) as writer:
        writer.truncate(50_000_000)
        writer.write(b"the first half")
        await why_when(relay, clip, "open_for_writing")
        clock.advance(3600)
        assert await started(relay, folder) == []
        writer.write(b"the second half")
    job = await relay.finished((await why_when(relay, clip, "started")).job_id)
    assert job.status == "succeeded"
    await jobs_of(relay, 2)


@both_modes
async def test_moved_folders_renamed_downloads_and_odd_dates_each_start_once(sqlite_relay, folder, mode):
    relay, card = sqlite_relay, folder.with_name("card")
    await relay.apply(watching(folder, mode=mode, patterns=["*.mp4", "*.mov"]))
    downloads = {"a.mov": put(folder / "a.mov.part"), "b.mov": put(folder / ".b.mov.Xy12Zq")}
    for name, date in (("C0001.MP4", 1_240_000_000), ("C0002.MP4", time.time() + 5 * 365 * 86400)):
        os.utime(put(card / name), (date, date))
    put(card / "C0003.MP4")
    card.rename(folder / "card")
    await jobs_of(relay, 3)
    put(folder / "card/C0004.MP4")
    await jobs_of(relay, 4)
    clock.advance(3600)
    for name, download in downloads.items():
        download.rename(folder / name)
    await jobs_of(relay, 6)
    assert await started(relay, folder) == [*(f"C000{n}.MP4" for n in range(1, 5)), "a.mov", "b.mov"]


async def test_a_folder_deleted_and_made_again_is_reported_and_heals(sqlite_relay, folder):
    relay = sqlite_relay
    await relay.apply(watching(folder))
    folder.rmdir()
    assert "is missing" in (await state_when(relay, lambda state: state.state == "problem")).message
    assert "is missing" in (await eventually(relay.attention))[0].message
    await why_when(relay, folder / "a.mov", "folder_missing")
    put(folder / "a.mov")
    await state_when(relay, lambda state: state.state == "armed")
    assert await started(relay, folder) == ["a.mov"]

    async def healed():
        return not await relay.attention()

    await eventually(healed)


@linux_only
async def test_the_watch_limit_is_reported_and_polling_carries_on(sqlite_relay, folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    await sqlite_relay.apply(watching(folder))
    # The real limit is shared by the whole machine, so a test must not use it up.
    monkeypatch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", refuse)
    (folder / "day").mkdir()
    await state_when(sqlite_relay, lambda state: "max_user_watches" in state.message)
    put(folder / "day/a.mov")
    await jobs_of(sqlite_relay, 1)


async def test_20_000_files_made_while_relay_is_frozen_are_each_found_once(tmp_path, folder):
    async with NodeProcess(tmp_path) as node:
        relay = node.client
        await relay.apply(watching(folder, unit="folder", settle="1s", poll="1s"))
        cards = [put(folder / f"card{number}/.reserved").parent for number in range(10)]
        await why_when(relay, cards[-1], "empty")
        node.freeze()
        try:
            await asyncio.to_thread(lambda: [(cards[n % 10] / f"{n}.dpx").touch() for n in range(20_000)])
        finally:
            node.thaw()
        jobs = [await relay.job(job.id) for job in await jobs_of(relay, 10)]
        assert [len(set(job.trigger["files"])) for job in jobs] == [2000] * 10


async def test_what_a_workflow_writes_into_its_watched_folder_starts_no_chain_of_jobs(sqlite_relay, folder):
    relay, beside = sqlite_relay, f"{folder}/${{trigger.basename}}"
    steps = {
        "proxy": {"type": "file.copy", "with": {"to": f"{beside}_proxy.mov"}, "next": "list"},
        "list": {"type": "file.write", "with": {"to": f"{beside}_list.mov", "text": "x"}, "next": "cp"},
        "cp": {"type": "shell.run", "with": {"command": ["cp", "${trigger.path}", f"{beside}_cp.mov"]}},
        "done": {"type": "file.move", "with": {"source": "${trigger.path}", "to": f"{folder}/done/"}},
    }
    steps["cp"]["next"] = "done"
    applied = await relay.apply(watching(folder, steps, patterns=["*.mov"], settle="1h"))
    assert any("watch" in problem.message for problem in applied.problems)
    put(folder / "x.mov")
    assert (await relay.finished((await jobs_of(relay, 1, moving=600))[0].id)).status == "succeeded"
    for name in ("x_proxy.mov", "x_list.mov", "x_cp.mov", "done/x.mov"):
        await why_when(relay, folder / name, "own_output", moving=600)
    await jobs_of(relay, 1)


async def test_a_script_that_feeds_its_own_folder_unseen_is_stopped_and_flagged(sqlite_relay, folder):
    script = {"script": 'cp "$CLIP" "${CLIP%.mov}_proxy.mov"', "env": {"CLIP": "${trigger.path}"}}
    await sqlite_relay.apply(watching(folder, {"proxy": {"type": "shell.run", "with": script}}))
    put(folder / "x.mov")
    assert "began with 'x.mov'" in (await eventually(sqlite_relay.attention))[0].message
    await why_when(sqlite_relay, folder / "x_proxy_proxy_proxy.mov", "job_chain")
    await jobs_of(sqlite_relay, 3)


async def test_files_that_reach_a_frozen_and_then_killed_server_are_each_archived_once(tmp_path, share):
    keep = {"keep": {"type": "file.copy", "with": {"to": f"{tmp_path}/archive/"}}}
    async with NodeProcess(tmp_path) as node:
        relay = node.client
        await relay.apply(watching(share.path, keep))
        await why_when(relay, put(share.path / "before.mov"), "started")
        await relay.idle()
        share.server.freeze()
        put(share.served / "during.mov")
        assert (await relay.run(NOTE, id="other")).status == "succeeded"
        share.server.stop()
        share.unmount()
        await why_when(relay, share.path / "during.mov", "missing")
        share.server.start()
        await node.restart()
        share.mount()
        await why_when(relay, put(share.path / "after.mov"), "started")
        await jobs_of(relay, 3)
        await relay.idle()
    assert sorted(os.listdir(tmp_path / "archive")) == ["after.mov", "before.mov", "during.mov"]
