"""A storage with no marker is away while the mount on which Relay has seen it is gone."""

import os
import subprocess

import grpc
import pytest

from relay.executor.files import hash_lists
from relay.executor.node.settings_store import store_settings
from relay.shared import clock
from relay.shared.node_settings import NodeSettings, Storage
from tests.files.bench import Gate, action, begin, card, contents, names, put, succeeds
from tests.harness import NodeProcess, eventually
from tests.harness.in_process import InProcess
from tests.simulators.server import LoopbackServer


async def declare(relay, path, **more):
    await relay.settings(storages=[{"name": "nas", "path": str(path), **more}])


async def state(relay):
    (only,) = (await relay.call("ListStorageStates")).storages
    return only


async def move_waits(relay, source, folder):
    """Starts a move, which must wait and leave both sides as they are."""
    job_id = await begin(relay, action("file.move", source=put(source), to=f"{folder}/"))
    job = await relay.until(job_id, lambda job: job.status not in ("queued", "running"))
    assert job.status == "waiting" and "nothing is mounted at" in job.message, job.message
    assert source.exists() and not names(folder)
    return job_id


@pytest.mark.parametrize("kind", ["exfat", "samba", "sshfs"])
async def test_a_move_waits_for_a_volume_unmounted_just_after_it_was_set(
    sqlite_relay, request, tmp_path, kind
):
    volume = request.getfixturevalue(kind)
    await declare(sqlite_relay, volume.path)
    volume.unmount()
    job_id = await move_waits(sqlite_relay, tmp_path / "a.mov", volume.path)
    volume.mount()
    clock.advance(10)
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"
    assert contents(volume.path) == {"a.mov": b"footage"}


@pytest.mark.parametrize("way", ["below", "link", "link below"])
async def test_a_storage_may_lie_below_its_mount_or_be_a_link_to_it(sqlite_relay, exfat, tmp_path, way):
    folder = path = exfat.path / "projects" if "below" in way else exfat.path
    folder.mkdir(exist_ok=True)
    if "link" in way:
        (path := tmp_path / "media").symlink_to(folder)
    await declare(sqlite_relay, path)
    exfat.unmount()
    # As another program leaves it, which wrote there while the drive was out.
    folder.mkdir(exist_ok=True)
    await move_waits(sqlite_relay, tmp_path / "a.mov", path)
    assert (await state(sqlite_relay)).mount_point == str(exfat.path)


async def test_a_bind_mount_within_one_disk_counts_as_a_mount(sqlite_relay, small_disk, tmp_path):
    disk = small_disk(1)
    (real := disk / "real").mkdir()
    (bound := disk / "bound").mkdir()
    subprocess.run(["mount", "--bind", real, bound], check=True)
    await declare(sqlite_relay, bound)
    await succeeds(sqlite_relay, "file.copy", source=put(tmp_path / "a.mov"), to=f"{bound}/")
    subprocess.run(["umount", bound], check=True)
    await move_waits(sqlite_relay, tmp_path / "b.mov", bound)
    # The disk beneath is a mount too, and must not take its place.
    await declare(sqlite_relay, bound, min_free_gb=0.000001)
    assert not (await state(sqlite_relay)).present


async def test_a_mount_that_comes_later_is_remembered_by_the_first_step_that_uses_it(
    sqlite_relay, exfat, tmp_path
):
    exfat.unmount()
    await declare(sqlite_relay, exfat.path)
    exfat.mount()
    await succeeds(sqlite_relay, "file.copy", source=put(tmp_path / "a.mov"), to=f"{exfat.path}/")
    exfat.unmount()
    await move_waits(sqlite_relay, tmp_path / "b.mov", exfat.path)


async def test_a_storage_that_an_earlier_release_stored_is_learnt_unused(relay, exfat, tmp_path):
    settings = NodeSettings(storages=[Storage(name="nas", path=str(exfat.path))])
    await relay.database.write(lambda tx: store_settings(tx, settings))
    await relay.restart()

    async def learnt():
        return (await state(relay)).mount_point

    await eventually(learnt)
    exfat.unmount()
    await move_waits(relay, tmp_path / "a.mov", exfat.path)


async def test_setting_a_storage_again_while_it_is_away_does_not_forget_its_mount(sqlite_relay, exfat):
    (exfat.path / "projects").mkdir()
    await declare(sqlite_relay, exfat.path / "projects")
    exfat.unmount()
    for name in ("nas", "nas", "renamed"):
        await declare(sqlite_relay, exfat.path, name=name)
        assert not (await state(sqlite_relay)).present
    assert (await sqlite_relay.call("GetSettings")).settings.storages[0].mount_point == ""


@pytest.mark.parametrize("named", [False, True], ids=["remembered", "named"])
async def test_an_administrator_says_that_the_folder_is_now_local(relay, exfat, tmp_path, named):
    await declare(relay, exfat.path, mount_point=str(exfat.path) if named else "")
    for name, code in {"nas": "FAILED_PRECONDITION", "other": "NOT_FOUND"}.items():
        with pytest.raises(grpc.aio.AioRpcError) as refusal:
            await relay.call("ForgetMount", storage=name)
        assert refusal.value.code().name == code
    exfat.unmount()
    job_id = await move_waits(relay, tmp_path / "a.mov", exfat.path)
    assert "relay storages forget-mount nas" in (await relay.job(job_id)).message
    await relay.call("ForgetMount", storage="nas")
    clock.advance(10)
    assert (await relay.finished(job_id)).status == "succeeded"
    assert names(exfat.path) == ["a.mov"] and not os.path.ismount(exfat.path)


async def test_a_marker_alone_decides_for_a_storage_that_has_one(sqlite_relay, exfat):
    put(exfat.path / ".mounted")
    await declare(sqlite_relay, exfat.path, marker=".mounted")
    exfat.unmount()
    put(exfat.path / ".mounted")
    assert (await state(sqlite_relay)).present


async def test_the_mount_is_remembered_through_a_kill(exfat, tmp_path):
    async with NodeProcess(tmp_path) as node:
        await declare(node.client, exfat.path)
        await node.kill()
        exfat.unmount()
        await node.start()
        await move_waits(node.client, tmp_path / "a.mov", exfat.path)


async def test_a_replica_that_has_never_seen_the_mount_holds_to_it(exfat, data, postgres_url, tmp_path):
    async with InProcess(data, postgres_url) as first:
        await declare(first, exfat.path)
    exfat.unmount()
    async with InProcess(data, postgres_url) as second:
        await move_waits(second, tmp_path / "a.mov", exfat.path)


async def test_connectors_notices_a_mount_that_goes_after_the_executor_has_looked(sqlite_relay, sshfs):
    async def clip(scope, receive, send):
        sshfs.unmount()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"footage"})

    await declare(sqlite_relay, sshfs.path)
    with LoopbackServer(clip) as server:
        step = action("http.request", url=server.url, save_to=sshfs.path / "a.mov")
        job_id = await begin(sqlite_relay, step)
        job = await sqlite_relay.until(job_id, lambda job: job.status not in ("queued", "running"))
    assert "storage" in job.message and not names(sshfs.path)


async def test_a_step_waits_for_a_share_whose_server_is_down(sqlite_relay, share, tmp_path):
    await declare(sqlite_relay, share.path)
    share.server.stop()
    source = put(tmp_path / "a.mov")
    job_id = await begin(sqlite_relay, action("file.move", source=source, to=f"{share.path}/"))
    job = await sqlite_relay.until(job_id, lambda job: job.status not in ("queued", "running"))
    assert job.status == "waiting" and "cannot be read" in job.message, job.message
    share.server.start()
    clock.advance(10)
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"
    assert contents(share.served) == {"a.mov": b"footage"}


async def test_a_server_that_dies_under_a_step_is_named_as_the_cause(sqlite_relay, share, monkeypatch):
    """No storage is declared. The library takes a history that it cannot read for none."""
    await succeeds(sqlite_relay, "mhl.create", source=card(share.served / "A001"))
    monkeypatch.setattr(hash_lists, "is_real_folder", lambda path: True)
    gate = Gate(monkeypatch, hash_lists, "_load")
    job_id = await begin(sqlite_relay, action("mhl.verify", source=share.path / "A001"))
    await gate.reached()
    share.server.stop()
    gate.open()
    job = await sqlite_relay.finished(job_id)
    assert job.reason == "unavailable" and f"{share.path}" in job.message and "server" in job.message
