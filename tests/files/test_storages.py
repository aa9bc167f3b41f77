import stat

import pytest

from relay.executor.files import destination
from relay.executor.media import results
from relay.shared import clock
from tests.files.bench import (
    MIB,
    Gate,
    action,
    begin,
    card,
    contents,
    custody,
    fails,
    fill,
    names,
    needs,
    put,
    succeeds,
    xxh64,
)
from tests.files.footage import movie
from tests.harness import eventually


class Share:
    """Like a network share: when it is away, an empty folder is left where it was mounted."""

    def __init__(self, path):
        self.path, self._away = path, path.with_name("away")
        put(path / ".mounted")

    def setting(self, **more):
        return {"name": "nas", "path": str(self.path), "marker": ".mounted", **more}

    def unmount(self):
        self.path.rename(self._away)
        self.path.mkdir()

    def mount(self):
        self.path.rmdir()  # fails if anything was written to the bare mount point
        self._away.rename(self.path)
        clock.advance(10)


@pytest.fixture
async def share(sqlite_relay, tmp_path):
    share = Share(tmp_path / "nas")
    await sqlite_relay.settings(storages=[share.setting()])
    return share


async def test_steps_wait_visibly_for_a_storage_and_finish_when_it_is_back(sqlite_relay, share, tmp_path):
    relay, source = sqlite_relay, put(tmp_path / "a.mov")
    put(share.path / "kept.mov", b"kept")
    share.unmount()
    steps = {
        "copy": action("file.copy", source=source, to=f"{share.path}/in/"),
        "write": action("file.write", to=share.path / "note.txt", text="x"),
        "list": action("file.list", source=share.path, patterns=["kept*"]),
        "delete": action(
            "file.delete", source=put(tmp_path / "b.mov", b"kept"), proof=share.path / "kept.mov"
        ),
    }
    jobs = {name: await begin(relay, step, id=name) for name, step in steps.items()}
    for job_id in jobs.values():
        assert "storage 'nas'" in (await relay.waiting(job_id)).message
    (state,) = (await relay.call("ListStorageStates")).storages
    assert not state.present and ".mounted" in state.problem
    clock.advance(10)
    assert [entry.kind for entry in await eventually(relay.attention)] == ["storage"]
    share.mount()
    ended = {name: await relay.finished(job_id) for name, job_id in jobs.items()}
    assert {job.status for job in ended.values()} == {"succeeded"}
    assert ended["list"].step["it"].outputs["count"] == 1
    assert set(contents(share.path)) == {".mounted", "kept.mov", "in/a.mov", "note.txt"}


async def test_a_copy_on_a_bare_mount_point_is_no_proof(sqlite_relay, share, tmp_path):
    share.unmount()
    source = put(tmp_path / "a.mov")
    job_id = await begin(sqlite_relay, action("file.delete", source=source, proof=put(share.path / "a.mov")))
    await sqlite_relay.waiting(job_id)
    assert source.exists()


@pytest.mark.parametrize("side", ["destination", "source"])
async def test_a_move_outlasts_a_storage_that_goes_away_halfway(
    sqlite_relay, share, other_disk, monkeypatch, side
):
    origin, home = (other_disk, share.path) if side == "destination" else (share.path, other_disk)
    before = contents(source := card(origin / "A001"))
    gate = Gate(monkeypatch, destination, "_write_all", after=1)
    job_id = await begin(sqlite_relay, action("file.move", source=source, to=f"{home}/in/"))
    await gate.reached()
    share.unmount()
    gate.open()
    await sqlite_relay.waiting(job_id)
    share.mount()
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"
    assert (names(home / "in"), contents(home / "in/A001")) == (["A001"], before)
    assert not source.exists()


@needs("ffmpeg", "ffprobe")
async def test_a_transcode_outlasts_a_storage_that_goes_away(sqlite_relay, share, tmp_path, monkeypatch):
    gate = Gate(monkeypatch, results, "probe")
    step = action("media.transcode", to=f"{share.path}/out/", preset="h264_proxy")
    job_id = await begin(sqlite_relay, step, file=movie(tmp_path / "a.mov", seconds=0.2))
    await gate.reached()
    share.unmount()
    gate.open()
    await sqlite_relay.waiting(job_id)
    share.mount()
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"
    assert names(share.path / "out") == ["a.mp4"]


async def test_a_mount_point_proves_a_storage(sqlite_relay, small_disk, tmp_path):
    disk = tmp_path / "disk"
    await sqlite_relay.settings(storages=[{"name": "raid", "path": str(disk), "mount_point": str(disk)}])
    job_id = await begin(sqlite_relay, action("file.copy", to=f"{disk}/"), file=put(tmp_path / "a.mov"))
    assert "nothing is mounted" in (await sqlite_relay.waiting(job_id)).message
    small_disk(1)
    clock.advance(10)
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"
    assert names(disk) == ["a.mov"]


async def test_a_disk_that_fills_halfway_is_no_space_leaves_nothing_and_is_resumed(
    sqlite_relay, small_disk, tmp_path, monkeypatch
):
    relay, disk, source = sqlite_relay, small_disk(12), put(tmp_path / "a.mov", b"x" * 8 * MIB)
    gate = Gate(monkeypatch, destination, "_write_all", after=2)
    job_id = await begin(relay, action("file.move", to=f"{disk}/in/"), file=source)
    await gate.reached()
    filler = fill(disk)
    gate.open()
    assert (await relay.finished(job_id)).reason == "no_space"
    assert names(disk) == ["filler"] and source.stat().st_size == 8 * MIB
    error = await fails(relay, "no_space", "file.copy", source=source, to=f"{disk}/")
    assert "needs 8,388,608 bytes" in error.message
    filler.unlink()
    assert not (await relay.call("ResumeJobs", ids=[job_id])).refused
    assert (await relay.finished(job_id)).status == "succeeded"
    assert contents(disk) == {"in/a.mov": b"x" * 8 * MIB} and not source.exists()


async def test_a_storage_keeps_its_minimum_of_free_space(sqlite_relay, small_disk, tmp_path):
    disk = small_disk(10)
    await sqlite_relay.settings(storages=[{"name": "raid", "path": str(disk), "min_free_gb": 0.008}])
    await succeeds(sqlite_relay, "file.copy", source=put(tmp_path / "a.mov", bytes(2 * MIB)), to=f"{disk}/")
    error = await fails(sqlite_relay, "no_space", "file.copy", source=tmp_path / "a.mov", to=disk / "b.mov")
    assert "must keep 0.008 GB" in error.message and names(disk) == ["a.mov"]


async def test_new_files_get_the_storages_permissions_and_other_machines_names(sqlite_relay, share, tmp_path):
    await sqlite_relay.settings(storages=[share.setting(file_mode="660", aliases={"mac": "/Volumes/Media"})])
    job = await sqlite_relay.run(
        {
            "copy": action("file.copy", to=f"{share.path}/new/") | {"next": "name"},
            "name": action("vars.set", values={"mac": "${item.path | path_on('mac')}"}),
        },
        file=put(tmp_path / "a.mov"),
    )
    assert job.step["name"].outputs == {"mac": "/Volumes/Media/new/a.mov"}
    modes = [stat.S_IMODE((share.path / name).stat().st_mode) for name in ("new", "new/a.mov")]
    assert modes == [0o770, 0o660]


async def test_a_value_cannot_lead_a_path_out_of_its_folder_or_the_storages(sqlite_relay, share, tmp_path):
    outside, inside = put(tmp_path / "outside/secret.mov"), put(share.path / "a.mov")
    (share.path / "door").symlink_to(outside.parent)

    async def copied(source, to, value):
        return await sqlite_relay.run({"it": action("file.copy", source=source, to=to)}, {"it": str(value)})

    below = f"{share.path}/out/${{trigger.payload.it}}"
    assert (await copied(inside, below, "../../escaped.mov")).status == "failed"
    assert (
        (await copied(inside, below, tmp_path / "escaped.mov"))
        .step["it"]
        .outputs["path"]
        .startswith(f"{share.path}/out/")
    )
    for path in (outside, share.path / "../outside/secret.mov", share.path / "door/secret.mov"):
        assert (await copied("${trigger.payload.it}", f"{share.path}/taken/", path)).status == "failed"
    assert (await copied("${trigger.payload.it}", f"{share.path}/taken/", inside)).status == "succeeded"
    assert names(share.path / "taken") == ["a.mov"] and not (tmp_path / "escaped.mov").exists()


async def test_a_node_can_confine_file_actions_to_its_storages(sqlite_relay, share, tmp_path):
    relay, inside, outside = sqlite_relay, put(share.path / "a.mov"), put(tmp_path / "b.mov")
    await relay.settings(confine_to_storages=True)
    await fails(relay, "permission", "file.copy", source=inside, to=tmp_path / "c.mov")
    await fails(relay, "permission", "file.checksum", source=outside)
    await fails(relay, "permission", "file.delete", source=inside, proof=outside)
    await fails(relay, "permission", "file.delete", source=inside, proof={"path": outside})
    await fails(
        relay,
        "permission",
        "media.transcode",
        source=inside,
        inputs=[outside],
        to=f"{share.path}/",
        preset="wav",
    )
    await succeeds(relay, "file.copy", source=inside, to="${job.scratch}/")
    await fails(relay, "permission", "file.delete", source=share.path, without_proof=True)


async def test_custody_is_searched_by_name_or_checksum_and_outlives_job_history(relay, tmp_path):
    source = put(tmp_path / "Café 100%.mov")
    job = await relay.run(
        {
            "copy": action("file.copy", to=f"{tmp_path}/a/") | {"next": "move"},
            "move": action("file.move", to=f"{tmp_path}/b/") | {"next": "delete"},
            "delete": action("file.delete", source=source, proof="${steps.move.path}"),
        },
        file=source,
    )
    await succeeds(relay, "file.copy", source=put(tmp_path / "other.mov", b"other"), to=f"{tmp_path}/a/")
    await succeeds(
        relay, "file.copy", source=put(tmp_path / "unverified.mov"), to=f"{tmp_path}/a/", verify=False
    )

    async def pruned():
        clock.advance(31 * 86400)
        return not await relay.jobs()

    await eventually(pruned)
    expected = [
        ("delete", str(source), f"{tmp_path}/b/{source.name}"),
        ("move", f"{tmp_path}/a/{source.name}", f"{tmp_path}/b/{source.name}"),
        ("copy", str(source), f"{tmp_path}/a/{source.name}"),
    ]
    for query in ("CAFE\u0301 100%", xxh64(b"footage").upper()):
        found = await custody(relay, query)
        assert [(each.action, each.source, each.destination) for each in found] == expected
        assert {(each.job_id, each.workflow, each.size) for each in found} == {(job.id, "flow", 7)}
    first = await relay.call("SearchCustody", page_size=3)
    rest = await relay.call("SearchCustody", page_size=3, page_token=first.next_page_token)
    assert [*first.entries, *rest.entries] == await custody(relay) and len(rest.entries) == 1
