"""Steps whose share hangs, because its real server has been frozen."""

import collections
import os
import random
import re
import threading

import grpc
import psutil
import pytest

from relay.connectors.http import encoding
from relay.connectors.transfer import reading, receiving
from relay.executor.files import destination, last_look
from relay.executor.media import ffmpeg
from relay.shared import clock
from relay.shared.files import access
from tests.core.steps import log, wait
from tests.files import footage
from tests.files.bench import MIB, Gate, action, begin, contents, fails, names, needs, put, succeeds
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.in_process import InProcess
from tests.simulators.aws import AwsServer
from tests.simulators.server import LoopbackServer
from tests.simulators.sftp import SftpServer

CLIP = random.Random(7).randbytes(6 * MIB)


@pytest.fixture(autouse=True)
def quick_to_tell(monkeypatch):
    monkeypatch.setattr(access, "HANG_SECONDS", 1)


async def parked(relay, job_id, share):
    job = await relay.until(job_id, lambda job: job.status not in ("queued", "running"))
    assert job.status == "waiting" and f"{share.path}" in job.message, job.message
    return job


async def freeze_at(gate, share):
    await gate.reached()
    share.server.freeze()
    gate.open()


async def thaw_and_succeed(relay, job_id, share):
    share.server.thaw()
    job = await relay.finished(job_id)
    assert job.status == "succeeded", job.message
    return job


async def known_to_hang(share):
    share.server.freeze()
    assert not await access.answers(str(share.path))


@pytest.fixture
def web():
    """Answers every request with CLIP, and keeps the bodies that came whole."""

    async def app(scope, receive, send):
        body, message = b"", {"more_body": True}
        while message.get("more_body"):
            body += (message := await receive()).get("body", b"")
        server.bodies += [body] if message["type"] == "http.request" else []
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": CLIP if scope["path"] == "/clip" else b""})

    with LoopbackServer(app) as server:
        server.bodies = []
        yield server


class Instants:
    """Holds a step whose paths lie in a folder named `at-7` before its seventh call that changes a disk."""

    def __init__(self, monkeypatch):
        self.held, self.open = set(), threading.Event()
        self._calls, self._thread = collections.Counter(), threading.local()
        for name in ("lstat", "open", "write", "fsync", "utime", "rename", "link", "unlink", "mkdir"):
            monkeypatch.setattr(os, name, self._watched(name, getattr(os, name)))

    def _watched(self, name, real):
        def watched(*arguments, **options):
            if threading.current_thread().name == "files" and not self.open.is_set():
                if named := re.search(r"/at-([0-9]+)/", str(arguments[0])):
                    self._thread.case = int(named[1])
                if name != "lstat" and (case := getattr(self._thread, "case", None)):
                    self._calls[case] += 1
                    if self._calls[case] == case:
                        self.held.add(case)
                        self.open.wait(120)
            return real(*arguments, **options)

        return watched


@pytest.mark.parametrize("direction", ["to the share", "from the share"])
async def test_a_move_that_hangs_at_any_instant_parks_and_then_ends_once(
    sqlite_relay, sshfs, tmp_path, monkeypatch, direction
):
    relay, cases = sqlite_relay, range(1, 51)
    old, new = (tmp_path, sshfs.path) if direction == "to the share" else (sshfs.path, tmp_path)
    for case in cases:
        for name in ("a.mov", "a.xml"):
            put(old / f"at-{case}" / name, f"{name} {case}")
    await relay.apply(
        workflow({"it": action("file.move", to=f"{new}/${{trigger.payload.to}}/", with_sidecars=True)})
    )
    # Or the threads that are held would keep the share from counting as back.
    monkeypatch.setattr(access, "MOST_ABANDONED", 100)
    instants = Instants(monkeypatch)
    jobs = [await relay.start(payload={"to": f"at-{case}"}, file=old / f"at-{case}/a.mov") for case in cases]

    async def all_held_or_done():
        return len(instants.held) + len(await relay.jobs(statuses=["succeeded"])) == len(cases)

    async def all_held_are(status):
        return len(await relay.jobs(statuses=[status])) == len(instants.held)

    try:
        await eventually(all_held_or_done)
        assert 20 < len(instants.held) < len(cases), "the cases must reach past the move's last call"
        sshfs.server.freeze()
        await eventually(lambda: all_held_are("waiting"))
        # The jobs are woken while their old threads are still stuck.
        sshfs.server.thaw()
        await eventually(lambda: all_held_are("running"))
        await succeeds(relay, "file.copy", source=put(tmp_path / "other"), to=tmp_path / "other 2")
        assert await all_held_are("running"), "a step went on beside its old thread"
        (tmp_path / "other").unlink(), (tmp_path / "other 2").unlink()
    finally:
        instants.open.set()
    for job_id in jobs:
        job = await relay.finished(job_id)
        assert job.status == "succeeded", job.message
    on_disk = {tmp_path: contents(tmp_path), sshfs.path: contents(sshfs.served)}
    assert on_disk[old] == {}
    assert on_disk[new] == {
        f"at-{n}/{name}": f"{name} {n}".encode() for n in cases for name in ("a.mov", "a.xml")
    }
    custody = await relay.call("SearchCustody", page_size=1000)
    assert collections.Counter(each.action for each in custody.entries) == {"move": 2 * len(cases), "copy": 1}


async def test_a_copy_that_hangs_midway_frees_its_place_and_keeps_no_program_from_starting(
    sqlite_relay, share, tmp_path, monkeypatch
):
    await sqlite_relay.settings(job_cap=1, storages=[{"name": "nas", "path": str(share.path)}])
    gate = Gate(monkeypatch, destination, "_write_all", after=1)
    copy = action("file.copy", source=put(tmp_path / "a.mov", CLIP), to=f"{share.path}/")
    job_id = await begin(sqlite_relay, copy, id="archive")
    await freeze_at(gate, share)
    assert "storage 'nas'" in (await parked(sqlite_relay, job_id, share)).message
    assert (await succeeds(sqlite_relay, "shell.run", command=["echo", "on air"]))["stdout"] == "on air\n"
    await thaw_and_succeed(sqlite_relay, job_id, share)
    assert contents(share.served) == {"a.mov": CLIP}


async def test_the_launcher_costs_no_process_until_a_share_is_used(sshfs, tmp_path):
    async with NodeProcess(tmp_path) as node:
        process = psutil.Process(node.pid)
        assert (await node.client.run({"it": log("no file")})).status == "succeeded"
        # A data folder on a volume of its own counts as a share.
        assert not process.children() or tmp_path.stat().st_dev != os.stat("/").st_dev
        await succeeds(node.client, "file.copy", source=put(tmp_path / "a.mov"), to=f"{sshfs.path}/")
        assert len(process.children()) == 1


async def test_a_delete_does_not_go_on_from_a_look_that_it_took_before_the_hang(
    sqlite_relay, sshfs, tmp_path, monkeypatch
):
    for folder in (sshfs.served / "card", tmp_path / "card"):
        put(folder / "1.mov", "first"), put(folder / "2.mov", "second")
    gate = Gate(monkeypatch, last_look, "look", after=1)
    job_id = await begin(
        sqlite_relay, action("file.delete", source=sshfs.path / "card", proof=tmp_path / "card")
    )
    await freeze_at(gate, sshfs)
    await parked(sqlite_relay, job_id, sshfs)
    (tmp_path / "card/1.mov").unlink()
    sshfs.server.thaw()
    assert (await sqlite_relay.finished(job_id)).reason == "verification_failed"
    assert contents(sshfs.served) == {"card/1.mov": b"first", "card/2.mov": b"second"}


async def test_a_copy_that_is_cancelled_while_stuck_leaves_nothing_once_the_share_is_back(
    sqlite_relay, sshfs, tmp_path, monkeypatch
):
    gate = Gate(monkeypatch, destination, "_write_all", after=1)
    copy = action("file.move", source=put(tmp_path / "a.mov", CLIP), to=f"{sshfs.path}/")
    job_id = await begin(sqlite_relay, copy)
    await freeze_at(gate, sshfs)
    await sqlite_relay.call("CancelJobs", ids=[job_id])
    assert (await sqlite_relay.finished(job_id)).status == "cancelled"
    sshfs.server.thaw()
    await eventually(lambda: not names(sshfs.served))
    assert (tmp_path / "a.mov").read_bytes() == CLIP


async def test_the_hidden_file_of_a_job_cancelled_in_a_hang_goes_after_a_restart_and_a_remount(
    sqlite_relay, sshfs, tmp_path, monkeypatch
):
    gate = Gate(monkeypatch, destination, "_write_all", after=1)
    # As if its thread had died with the process.
    monkeypatch.setattr(destination.Destination, "discard", lambda self: None)
    copy = action("file.copy", source=put(tmp_path / "a.mov", CLIP), to=f"{sshfs.path}/")
    job_id = await begin(sqlite_relay, copy)
    await freeze_at(gate, sshfs)
    await parked(sqlite_relay, job_id, sshfs)
    await sqlite_relay.call("CancelJobs", ids=[job_id])
    await sqlite_relay.finished(job_id)
    sshfs.unmount()
    sshfs.server.thaw()
    await sqlite_relay.restart()
    assert len(names(sshfs.served)) == 1
    sshfs.mount()
    await eventually(lambda: not names(sshfs.served))


async def test_a_share_whose_server_refuses_is_unavailable_and_nothing_is_called_missing(sqlite_relay, share):
    share.server.stop()
    await fails(sqlite_relay, "unavailable", "file.write", to=share.path / "a.txt", text="a")
    await fails(sqlite_relay, "unavailable", "shell.run", command=["true"], cwd=share.path / "day 1")


@needs("ffmpeg", "ffprobe")
async def test_an_encode_that_hangs_is_killed_and_made_again(sqlite_relay, sshfs, tmp_path, monkeypatch):
    source = footage.movie(tmp_path / "a.mov", footage.stereo())
    real = ffmpeg.run_program

    def freezing(work, command, *sinks):
        if "-progress" in command and not encodes:
            sshfs.server.freeze()
        encodes.extend(["-progress"] if "-progress" in command else [])
        return real(work, command, *sinks)

    encodes = []
    monkeypatch.setattr(ffmpeg, "run_program", freezing)
    encode = action("media.transcode", source=source, to=sshfs.path / "b.mov", args=["-c:v", "mpeg4"])
    job_id = await begin(sqlite_relay, encode)
    await parked(sqlite_relay, job_id, sshfs)
    await thaw_and_succeed(sqlite_relay, job_id, sshfs)
    assert len(encodes) == 2 and names(sshfs.served) == ["b.mov"]
    assert footage.pixels(sshfs.served / "b.mov", filters="select=eq(n\\,24)"), "its last frame is missing"


@pytest.mark.parametrize("kind", ["sftp", "s3"])
async def test_an_upload_that_hangs_midway_parks_and_then_delivers(
    sqlite_relay, sshfs, tmp_path, monkeypatch, kind
):
    put(sshfs.served / "a.mov", CLIP)
    gate = Gate(monkeypatch, reading, "_read_at", after=1)
    with SftpServer(tmp_path / "server") if kind == "sftp" else AwsServer() as server:
        await sqlite_relay.credential("far", "sftp" if kind == "sftp" else "aws", **server.credential)
        more = {} if kind == "sftp" else {"bucket": server.add_bucket()}
        upload = action(f"{kind}.upload", credential="far", source=sshfs.path / "a.mov", **more)
        job_id = await begin(sqlite_relay, upload)
        await freeze_at(gate, sshfs)
        await parked(sqlite_relay, job_id, sshfs)
        outputs = (await thaw_and_succeed(sqlite_relay, job_id, sshfs)).step["it"].outputs
    assert outputs["verified"] and outputs["size"] == len(CLIP)


async def test_a_post_whose_file_hangs_before_it_has_left_waits_and_is_sent_once(
    sqlite_relay, sshfs, web, monkeypatch
):
    put(sshfs.served / "a.mov", CLIP)
    gate = Gate(monkeypatch, encoding, "_open")
    job_id = await begin(
        sqlite_relay, action("http.request", method="POST", url=web.url, file=sshfs.path / "a.mov")
    )
    await freeze_at(gate, sshfs)
    await parked(sqlite_relay, job_id, sshfs)
    await thaw_and_succeed(sqlite_relay, job_id, sshfs)
    assert web.bodies == [CLIP]


async def test_a_download_that_hangs_midway_is_fetched_again(sqlite_relay, sshfs, web, monkeypatch):
    gate = Gate(monkeypatch, receiving, "_no_link", after=1)
    job_id = await begin(
        sqlite_relay, action("http.request", url=f"{web.url}/clip", save_to=sshfs.path / "a.mov")
    )
    await freeze_at(gate, sshfs)
    await parked(sqlite_relay, job_id, sshfs)
    await thaw_and_succeed(sqlite_relay, job_id, sshfs)
    assert contents(sshfs.served) == {"a.mov": CLIP}


async def test_a_command_does_not_begin_on_a_frozen_share_and_one_that_has_begun_runs_once(
    sqlite_relay, sshfs, tmp_path
):
    script = 'echo "$1" >> "$2"; while [ ! -e "$2.go" ]; do sleep 0.05; done; : "$3"'
    log = tmp_path / "log"

    def command(name, **more):
        words = ["sh", "-c", script, "sh", name, log, sshfs.path / f"{name}.mov"]
        return action("shell.run", command=words, repeatable=True, **more)

    begun = await begin(sqlite_relay, command("begun"), id="begun")
    await eventually(log.exists)
    sshfs.server.freeze()
    late = await begin(sqlite_relay, command("late", cwd=sshfs.path), id="late")
    await parked(sqlite_relay, late, sshfs)
    put(tmp_path / "log.go")
    assert (await sqlite_relay.finished(begun)).status == "succeeded"
    assert log.read_text() == "begun\n"
    await thaw_and_succeed(sqlite_relay, late, sshfs)
    assert log.read_text() == "begun\nlate\n"


async def test_a_command_that_is_stuck_on_a_share_says_so_and_lets_another_job_have_its_place(
    sqlite_relay, sshfs, tmp_path
):
    await sqlite_relay.settings(job_cap=1)
    script = 'cd /; touch "$LOG"; while [ ! -e "$LOG.go" ]; do sleep 0.05; done; echo whole > "$TO"'
    env = {"LOG": tmp_path / "log", "TO": sshfs.path / "a.txt"}
    job_id = await begin(sqlite_relay, action("shell.run", script=script, env=env), id="stuck")
    await eventually((tmp_path / "log").exists)
    sshfs.server.freeze()
    put(tmp_path / "log.go")
    await succeeds(sqlite_relay, "shell.run", command=["true"])
    job = await thaw_and_succeed(sqlite_relay, job_id, sshfs)
    assert contents(sshfs.served) == {"a.txt": b"whole\n"}
    assert [f"{sshfs.path} does not answer" in line.message for line in job.step["it"].logs] == [True]


async def test_a_command_on_the_error_path_runs_while_the_carried_files_share_hangs(sqlite_relay, sshfs):
    steps = {
        "wait": wait("1h", next="sum"),
        "sum": action("file.checksum") | {"timeout": "1s", "next": {"success": "done"}},
        "done": log(),
        "tell": action("shell.run", command=["echo", "${error.kind}"]),
    }
    await sqlite_relay.apply(workflow(steps, on_error="tell"))
    job_id = await sqlite_relay.start(file=put(sshfs.path / "a.mov"))
    await sqlite_relay.waiting(job_id)
    await known_to_hang(sshfs)
    clock.advance(3600)
    assert (await sqlite_relay.finished(job_id)).step["tell"].outputs["stdout"] == "timeout\n"


async def test_a_source_gets_its_name_back_while_its_copys_share_still_hangs(
    sqlite_relay, sshfs, tmp_path, monkeypatch
):
    gate, card = Gate(monkeypatch, last_look, "look"), tmp_path / "card"
    job_id = await begin(sqlite_relay, action("file.move", source=put(card / "a.mov"), to=f"{sshfs.path}/"))
    await freeze_at(gate, sshfs)
    await parked(sqlite_relay, job_id, sshfs)
    await eventually(lambda: clock.advance(1) or names(card) == ["a.mov"])
    await thaw_and_succeed(sqlite_relay, job_id, sshfs)
    assert names(card) == [] and names(sshfs.served) == ["a.mov"]


async def test_a_listing_that_walks_into_a_frozen_share_waits_for_it(sqlite_relay, sshfs):
    put(sshfs.served / "a.mov")
    sshfs.server.freeze()
    job_id = await begin(sqlite_relay, action("file.list", source=sshfs.path.parent, recursive=True))
    await parked(sqlite_relay, job_id, sshfs)
    assert (await thaw_and_succeed(sqlite_relay, job_id, sshfs)).step["it"].outputs["count"] == 1


async def test_a_scratch_folder_that_hangs_stops_only_the_steps_that_use_it(data, sshfs, tmp_path):
    async with InProcess(data, scratch=sshfs.path) as relay:
        await known_to_hang(sshfs)
        job_id = await begin(relay, action("file.write", to="${job.scratch}/a.txt", text="a"), id="note")
        await parked(relay, job_id, sshfs)
        await relay.settings(confine_to_storages=True, storages=[{"name": "local", "path": str(tmp_path)}])
        await succeeds(relay, "file.move", source=put(tmp_path / "a.mov"), to=f"{tmp_path}/${{job.id}}/")
        await thaw_and_succeed(relay, job_id, sshfs)


async def test_questions_about_a_frozen_share_are_answered_and_its_watch_folder_starts_no_threads(
    sqlite_relay, sshfs
):
    await known_to_hang(sshfs)
    watch = action("trigger.watch_folder", path=sshfs.path, settle=0.1, poll=0.1, existing="start")
    await sqlite_relay.apply(workflow({"it": action("file.checksum")}, trigger=watch))
    for ask in (
        sqlite_relay.call("ListFolders", path=str(sshfs.path)),
        sqlite_relay.start(file=sshfs.path / "a"),
    ):
        with pytest.raises(grpc.aio.AioRpcError, match=f"The share at {sshfs.path} does not answer"):
            await ask
    (why,) = (await sqlite_relay.call("ExplainFile", path=bytes(sshfs.path / "a.mov"))).answers
    assert why.reason == "folder_hanging"
    assert not [each for each in threading.enumerate() if each.name.endswith(str(sshfs.path))]
    put(sshfs.served / "a.mov")
    sshfs.server.thaw()
    await eventually(lambda: sqlite_relay.jobs(statuses=["succeeded"]))


async def test_a_node_whose_share_hangs_keeps_few_threads_and_obeys_timeout_cancel_and_sigterm(
    samba, tmp_path
):
    source = put(tmp_path / "a.mov")
    async with NodeProcess(tmp_path, RELAY_GRACE_SECONDS="1") as node:
        relay, process = node.client, psutil.Process(node.pid)
        copy = action("file.copy", source=source, to=f"{samba.path}/${{job.id}}.mov")
        await relay.apply(workflow({"it": copy}))
        await relay.apply(workflow({"it": copy | {"timeout": "1s"}}, id="hasty"))
        assert (await relay.finished(await relay.start())).status == "succeeded"
        threads = process.num_threads()
        samba.server.freeze()
        try:
            hasty, *jobs = [await relay.start(each) for each in ["hasty", *["flow"] * 40]]
            for job_id in jobs:
                await parked(relay, job_id, samba)
            # The stuck calls and the probe, and room for the pools of the database and gRPC to fill.
            assert process.num_threads() - threads <= access.MOST_UNPROVEN + 1 + 10
            assert (await relay.finished(hasty)).reason == "timeout"
            await relay.call("CancelJobs", ids=jobs[:1])
            assert (await relay.finished(jobs[0])).status == "cancelled"
            process.terminate()
            # The kernel keeps a thread that waits for a FUSE driver, so only the main one can be seen to end.
            await eventually(lambda: process.status() == psutil.STATUS_ZOMBIE)
            stopped = node.popen
            await node.start()
        finally:
            samba.server.thaw()
        assert await eventually(lambda: stopped.poll() is not None) and stopped.returncode == 0
        await relay.idle()
        assert len(await relay.jobs(statuses=["succeeded"])) == len(names(samba.served)) == 40
