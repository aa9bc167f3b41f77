"""A real node, killed with SIGKILL."""

import os
import shutil
from pathlib import Path

import pytest

from tests.files.bench import MIB, action, begin, contents, custody, fill, names, needs, put
from tests.files.footage import inspect, movie
from tests.harness import NodeProcess, eventually, workflow

CLIP = os.urandom(3 * MIB)
CARD = {"A001/Clip/a.mov": b"first", "A001/b.mov": b"second"}


class Freezing(NodeProcess):
    def __init__(self, folder):
        self.notes = folder / "notes"
        self.notes.mkdir()
        freezer = Path(__file__).with_name("freezer")
        super().__init__(folder, PYTHONPATH=str(freezer), FREEZER_NOTES=str(self.notes), RELAY_ENCODES="100")

    def note(self, case):
        return (self.notes / case).read_text() if (self.notes / case).exists() else ""

    async def start_without_freezing(self):
        del self.variables["PYTHONPATH"]
        await self.start()


def visible(folder):
    return {name: each for name, each in contents(folder).items() if "/." not in f"/{name}"}


@needs("ffmpeg", "ffprobe")
async def test_a_kill_at_any_point_leaves_no_partial_file_loses_nothing_and_the_job_finishes(
    tmp_path, other_disk
):
    """Each kind of step runs once to count its calls, and then once more for each of them."""
    out = "${item.path | dirname | dirname}/out/"
    far = f"{other_disk}/${{item.path | dirname | dirname | filename}}/out/"
    film = movie(tmp_path / "a.mov", seconds=0.2).read_bytes()
    kinds = {
        "copy": (action("file.copy", to=out), {"a.mov": CLIP}),
        "move_near": (action("file.move", to=out), {"a.mov": CLIP}),
        "move_far": (action("file.move", to=far, with_sidecars=True), {"a.mov": CLIP, "a.xml": b"<a/>"}),
        "move_card": (action("file.move", to=far), CARD),
        "move_merge": (action("file.move", to=out), CARD),
        "delete": (action("file.delete", proof=out), CARD),
        "transcode": (action("media.transcode", to=out, args=["-c", "copy"]), {"a.mov": film}),
    }

    async def start(kind, point):
        case, files = f"{kind}-at-{point}", kinds[kind][1]
        source, home = (
            tmp_path / case / "in",
            (other_disk if "_far" in kind or "_card" in kind else tmp_path) / case / "out",
        )
        for name, content in files.items():
            put(source / name, content)
        if kind == "delete":
            shutil.copytree(source, home)
        if kind == "move_merge":
            (home / "A001").mkdir(parents=True)
        return case, kind, source, home, await relay.start(kind, file=source / min(files).split("/")[0])

    async with Freezing(tmp_path) as process:
        relay, cases, whole = process.client, [], {}
        await relay.settings(job_cap=1000)
        for kind, (step, _) in kinds.items():
            await relay.apply(workflow({"it": step}, id=kind))
            # What a process finds out only once would be counted too.
            await relay.finished((await start(kind, 1000))[-1])
            case, _, _, home, job_id = await start(kind, 0)
            assert (await relay.finished(job_id)).status == "succeeded"
            whole[kind], calls = contents(home), int(process.note(case))
            assert calls > 4
            cases += [await start(kind, point) for point in range(1, calls + 1)]
        await eventually(lambda: all(process.note(case) == "frozen" for case, *_ in cases), 180)
        await process.kill()

        for case, kind, source, home, _ in cases:
            assert visible(home).items() <= whole[kind].items(), case
            if kind == "move_merge":
                assert visible(source) | visible(home) == whole[kind], case
            else:
                assert visible(source) == kinds[kind][1] or visible(home) == whole[kind], case

        await process.start_without_freezing()
        await relay.idle(180)
        assert {(job.status, job.message) for job in await relay.jobs()} == {("succeeded", "")}
        for case, kind, source, home, _ in cases:
            assert contents(home) == whole[kind], case
            assert not [name for name in names(home) if name.startswith(".")], case
            assert names(source) == (["a.mov"] if kind in ("copy", "transcode") else []), case
        entries = (await relay.call("SearchCustody", page_size=1000)).entries
        for case, kind, *_, job_id in cases:
            recorded = [each.action for each in entries if each.job_id == job_id]
            assert recorded == [kind.split("_")[0]] * len(whole[kind]) * (kind != "transcode"), case


@needs("ffmpeg", "ffprobe")
async def test_work_cut_halfway_by_a_kill_and_then_by_a_full_disk_is_tidied_up_and_finished(
    tmp_path, small_disk, postgres_url
):
    disk, source = small_disk(210), put(tmp_path / "move-at-55/a.mov")
    os.truncate(source, 200 * MIB)
    # While the flag is there, this ffmpeg never reaches the end of its input.
    flag, programs = put(tmp_path / "endless"), tmp_path / "programs"
    script = (
        f'#!/bin/sh\n[ -e {flag} ] && set -- -re -stream_loop -1 "$@"\nexec {shutil.which("ffmpeg")} "$@"\n'
    )
    put(programs / "ffmpeg", script).chmod(0o755)
    (programs / "ffprobe").symlink_to(shutil.which("ffprobe"))
    process = Freezing(tmp_path)
    process.variables["RELAY_DATABASE_URL"] = postgres_url
    async with process:
        relay, proxies = process.client, tmp_path / "proxies"
        await relay.settings(ffmpeg_folder=str(programs))
        moving = await begin(relay, action("file.move", to=f"{disk}/in/"), id="move", file=source)
        step = action("media.transcode", to=f"{proxies}/", preset="prores_422")
        encoding = await begin(relay, step, id="proxy", file=movie(tmp_path / "b.mov"))
        await eventually(lambda: process.note("move-at-55") == "frozen" and any(contents(proxies).values()))
        await process.kill()

        (partial,) = (disk / "in").iterdir()
        assert partial.name.startswith(".") and 50 * MIB < partial.stat().st_size < 150 * MIB
        assert visible(proxies) == {}
        flag.unlink()
        filler = fill(disk)
        await process.start_without_freezing()
        assert (await relay.finished(encoding)).status == "succeeded"
        assert names(proxies) == ["b.mov"] and inspect(proxies / "b.mov")["video"][0]["nb_frames"] == "25"
        assert (await relay.finished(moving)).reason == "no_space"
        assert names(disk / "in") == [] and source.stat().st_size == 200 * MIB

        filler.unlink()
        await relay.call("ResumeJobs", ids=[moving])
        assert (await relay.finished(moving)).status == "succeeded"
        assert names(disk / "in") == ["a.mov"] and not source.exists()
        assert [(each.action, each.size) for each in await custody(relay)] == [("move", 200 * MIB)]


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
async def test_a_copy_that_is_killed_and_never_gets_that_far_again_leaves_no_hidden_file(tmp_path, ending):
    source, out = put(tmp_path / "copy-at-12/in/a.mov"), tmp_path / "copy-at-12/out"
    os.truncate(source, 100 * MIB)
    async with Freezing(tmp_path) as process:
        relay = process.client
        job_id = await begin(relay, action("file.copy", to=f"{out}/"), file=source)
        await eventually(lambda: process.note("copy-at-12") == "frozen")
        await relay.until(job_id, lambda job: job.step["it"].progress)
        await relay.settings(paused=ending == "cancelled")
        await process.kill()
        assert [name[0] for name in names(out)] == ["."]
        source.unlink()
        await process.start_without_freezing()
        if ending == "cancelled":
            await relay.call("CancelJobs", ids=[job_id])
        assert (await relay.finished(job_id)).status == ending
        await eventually(lambda: names(out) == [])
        assert await relay.attention() == []


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_source_that_is_aside_at_a_kill_gets_its_name_back_though_its_job_does_not_go_on(
    tmp_path, database_url, cancelled
):
    """Each job stops at a later call than the one before, and some of them with a source aside."""
    process = Freezing(tmp_path)
    process.variables["RELAY_DATABASE_URL"] = database_url
    async with process:
        relay, jobs = process.client, {}
        step = action("file.delete", proof="${item.path | dirname | dirname}/out/")
        await relay.apply(workflow({"it": step}))
        for case in (f"delete-at-{point}" for point in range(7, 14)):
            put(tmp_path / case / "out/a.mov")
            jobs[case] = await relay.start(file=put(tmp_path / case / "in/a.mov"))
        await eventually(lambda: all(process.note(case) == "frozen" for case in jobs))
        await relay.settings(paused=True)
        await process.kill()
        aside = [case for case in jobs if list((tmp_path / case).glob("in/a.mov.*.relay-aside"))]
        assert aside
        await process.start_without_freezing()
        if cancelled:
            await relay.call("CancelJobs", ids=list(jobs.values()))
        await eventually(
            lambda: all(contents(tmp_path / case / "in") == {"a.mov": b"footage"} for case in aside)
        )
