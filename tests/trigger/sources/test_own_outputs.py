"""What a workflow wrote is known by where it was written, and never starts that workflow."""

import hashlib
import os

import pytest

from relay.executor.tables import own_outputs
from relay.shared import clock
from relay.shared.database import upsert
from tests.trigger.sources.driving import jobs_of, put, state_when, watching, why_when

SHOT_AT_NS = 1_700_000_001_700_000_000


def deliver(path):
    """Whole at once, and with the recorder's own date."""
    staged = put(path.with_name(".staged"))
    os.utime(staged, ns=(SHOT_AT_NS, SHOT_AT_NS))
    return staged.rename(path)


def copying(to, action="file.copy"):
    return {"keep": {"type": action, "with": {"to": str(to), "if_exists": "rename"}}}


async def succeeded(relay, count):
    jobs = [await relay.finished(job.id) for job in await jobs_of(relay, count)]
    assert {job.status for job in jobs} == {"succeeded"}, [job.message for job in jobs]
    return jobs


async def test_a_namesake_of_an_output_and_a_second_delivery_each_start_a_job(relay, folder, tmp_path):
    await relay.apply(watching(folder, copying(f"{tmp_path}/archive/${{trigger.folder.path}}/")))
    first = deliver(folder / "boom/T001.wav")
    await succeeded(relay, 1)
    deliver(folder / "lav/T001.wav")
    await succeeded(relay, 2)
    deliver(first)
    assert [job.trigger["folder"]["path"] for job in await succeeded(relay, 3)] == ["boom", "lav", "boom"]


async def test_a_file_that_was_moved_to_done_on_any_volume_can_be_delivered_again(sqlite_relay, volume):
    relay, folder = sqlite_relay, volume.path
    await relay.apply(watching(folder, copying(f"{folder}/done/${{job.id}}/", "file.move")))
    for count in (1, 2):
        deliver(folder / "T001.wav")
        job = (await succeeded(relay, count))[-1]
        await why_when(relay, folder / "done" / job.id / "T001.wav", "own_output")
    await jobs_of(relay, 2)


async def writes_no_loop(relay, watched, written):
    """`written` is another name for the watched folder."""
    await relay.apply(watching(watched, copying(f"{written}/${{trigger.basename}}_copy.wav")))
    deliver(watched / "T001.wav")
    await succeeded(relay, 1)
    put(watched / ".nudge")  # sshfs keeps a listing until it changes the folder itself.
    await why_when(relay, watched / "T001_copy.wav", "own_output")
    await jobs_of(relay, 1)


@pytest.mark.parametrize("linked", ["the watched folder", "the destination"])
async def test_an_output_is_known_through_a_symbolic_link(sqlite_relay, folder, tmp_path, linked):
    (link := tmp_path / "link").symlink_to(folder)
    await sqlite_relay.settings(storages=[{"name": "linked", "path": str(link)}])
    await writes_no_loop(
        sqlite_relay, *((link, folder) if linked == "the watched folder" else (folder, link))
    )


@pytest.mark.parametrize("kind", ["exfat", "samba"])
async def test_an_output_is_known_in_another_letter_case(request, sqlite_relay, kind):
    top = request.getfixturevalue(kind).path
    await writes_no_loop(sqlite_relay, top / "ingest", top / "INGEST")


@pytest.mark.parametrize("other", ["a second mount", "the server's own folder"])
async def test_an_output_is_known_through_another_mount(sshfs, sqlite_relay, other):
    written = sshfs.mount_again().path if other == "a second mount" else sshfs.served
    await writes_no_loop(sqlite_relay, sshfs.path, written)


async def test_the_last_releases_record_spares_its_output_and_no_later_namesake(relay, folder):
    await relay.apply(watching(folder, enabled=False))
    output = deliver(folder / "done/T001.wav")
    digest = hashlib.sha256(f"flow/5/{SHOT_AT_NS // 10**9}/T001.wav".encode()).hexdigest()[:32]

    async def record(written_at):
        row = {"digest": digest, "written_at": written_at}
        await relay.database.write(lambda tx: upsert(tx, own_outputs, row))

    await record(clock.now())
    await relay.restart()
    await relay.call("SetEnabled", id="flow", enabled=True)
    await why_when(relay, output, "own_output")
    await record(clock.now() - 600)
    await why_when(relay, deliver(folder / "lav/T001.wav"), "started")
    output.chmod(0o600)
    await why_when(relay, output, "own_output")
    await jobs_of(relay, 1)


async def test_a_job_that_is_queued_while_its_volume_is_mounted_again_runs(sqlite_relay, exfat):
    relay, pause = sqlite_relay, {"type": "flow.wait", "with": {"for": "1h"}, "next": "note"}
    clip = deliver(exfat.path / "T001.wav")
    await relay.apply(
        watching(exfat.path, {"pause": pause, "note": {"type": "log", "with": {"message": "x"}}})
    )
    assert "in local mode (auto: fuseblk" in (await state_when(relay, lambda state: state.message)).message
    await relay.waiting((await why_when(relay, clip, "started")).job_id)
    await relay.call("SetEnabled", id="flow", enabled=False)
    inode = clip.stat().st_ino
    exfat.remount()
    for number in range(inode):
        put(exfat.path / f".{number}")
    assert clip.stat().st_ino != inode
    clock.advance(3600)
    await succeeded(relay, 1)
