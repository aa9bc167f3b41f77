"""A source goes only if another copy is there at that moment, on every kind of volume."""

import os
import subprocess
import threading

import pytest

from relay.executor.files import clearing, destination, last_look
from relay.executor.files.asides import AsideRecord
from relay.shared import system
from relay.shared.files import removal
from tests.files.bench import MIB, Gate, action, begin, card, contents, custody, fails, names, put, succeeds
from tests.harness import eventually
from tests.harness.volumes import Exfat, Sshfs


@pytest.fixture(params=["exfat", "samba"])
def caseless(request):
    return request.getfixturevalue(request.param).path


def rewrite(path, content):
    """In place, keeping the date."""
    status = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


async def test_a_card_is_copied_moved_and_deleted_with_proof_on_each_kind_of_volume(node, volume, tmp_path):
    source = card(tmp_path / "A001")
    put(source / "Clip/long.mov", os.urandom(5 * MIB + 3))
    os.utime(source / "index.xml", (1_600_000_000, 1_600_000_000))
    whole = contents(source)
    await succeeds(node, "file.move", source=source, to=f"{volume.path}/in/")
    assert (volume.path / "in/A001/index.xml").stat().st_mtime == 1_600_000_000
    await succeeds(node, "file.move", source=volume.path / "in/A001", to=f"{volume.path}/out/")
    await succeeds(node, "file.copy", source=volume.path / "out/A001", to=f"{tmp_path}/back/")
    await succeeds(node, "file.delete", source=volume.path / "out/A001", proof=f"{tmp_path}/back/")
    assert contents(tmp_path / "back/A001") == whole and (tmp_path / "back/A001/Empty").is_dir()
    assert names(tmp_path) == ["back"] and names(volume.path / "in") == names(volume.path / "out") == []


async def test_a_source_seen_through_a_second_mount_is_neither_a_destination_nor_a_proof(node, share):
    here, there = share.path, share.mount_again().path
    before = contents(card(share.served / "A001").parent)
    for source, other in [(here, there), (share.served, here), (here, share.served)]:
        for name in ("A001", "A001/index.xml"):
            for step_type in ("file.move", "file.copy"):
                error = await fails(node, "invalid_request", step_type, source=source / name, to=other / name)
                assert f"{other}/A001" in error.message and "the source itself" in error.message
            error = await fails(
                node, "verification_failed", "file.delete", source=source / name, proof=other / name
            )
            assert "the source itself" in error.message
            assert contents(share.served) == before


@pytest.fixture
def overlay(tmp_path):
    """An overlay keeps what it has looked up, as NFS does, and gives its files numbers of its own."""
    lower, upper, work, merged = (tmp_path / name for name in ("lower", "upper", "work", "merged"))
    for folder in (lower, upper, work, merged):
        folder.mkdir()
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    if subprocess.run(["mount", "-t", "overlay", "-o", options, "relay-test", merged]).returncode:
        pytest.skip("this user may not mount an overlay")
    yield upper, merged
    subprocess.run(["umount", "--lazy", merged], check=True)


async def test_a_client_that_still_opens_a_file_by_its_old_name_gives_no_proof(node, overlay, monkeypatch):
    served, mount = overlay
    source = put(served / "take.mov")
    monkeypatch.setattr("relay.executor.files.delete.is_same_file", lambda *_: False)
    error = await fails(node, "verification_failed", "file.delete", source=source, proof=f"{mount}/")
    assert "is the source itself under another name" in error.message
    assert contents(served) == {"take.mov": b"footage"}


def test_a_source_survives_being_put_back_by_a_client_that_still_shows_its_old_name(overlay):
    served, mount = overlay
    put(served / "take.mov")
    assert (mount / "take.mov").exists()
    (served / "take.mov").rename(served / "aside")
    place = removal.put_back(removal.Aside(str(mount / "take.mov"), str(mount / "aside")))
    assert contents(served) == {os.path.basename(place): b"footage"}


def test_two_that_put_one_source_back_at_once_leave_it_one_name(sshfs, monkeypatch):
    record = AsideRecord("record", "job", "flow", str(sshfs.path), [str(put(sshfs.path / "take.mov"))])
    removal.set_aside(*record.sources())
    second, link = threading.Thread(target=record.put_back), os.link

    def link_and_give_way(old, new):
        link(old, new)
        if second.ident is None:
            second.start()
            second.join(0.5)

    monkeypatch.setattr(os, "link", link_and_give_way)
    record.put_back()
    second.join()
    assert names(sshfs.served) == ["take.mov"]


@pytest.mark.parametrize("kind", [Exfat, Sshfs])
async def test_a_copy_on_another_volume_is_proof_though_it_has_the_sources_inode(node, bring_up, kind):
    source, copy = (put(bring_up(kind()).path / "take.mov") for _ in range(2))
    for each in (source, copy):
        os.utime(each, (1_600_000_000, 1_600_000_000))
    assert source.stat().st_ino == copy.stat().st_ino
    await succeeds(node, "file.delete", source=source, proof=copy)
    assert names(source.parent) == [] and copy.exists()


async def test_a_card_whose_files_keep_leaving_the_cache_is_cleared(node, bring_up, monkeypatch):
    """As when it is larger than memory. Each time, its files get new inodes."""
    drives, look, inodes = [bring_up(Exfat(size=8)).path for _ in range(2)], last_look.look, set()
    source = put(drives[0] / "take.mov")

    def look_after_forgetting(work, file, aside, *more):
        for drive in drives:
            subprocess.run(["mount", "--internal-only", "-o", "remount", drive], check=True)
        inodes.add(os.stat(aside).st_ino)
        return look(work, file, aside, *more)

    monkeypatch.setattr(last_look, "look", look_after_forgetting)
    await succeeds(node, "file.move", source=source, to=f"{drives[1]}/")
    assert [names(drive) for drive in drives] == [[], ["take.mov"]] and len(inodes) == 2


async def test_another_letter_case_of_the_source_is_neither_a_copy_nor_a_proof(node, caseless):
    source = put(caseless / "Day1/take.mov")
    for other in (caseless / "DAY1/take.mov", caseless / "Day1/TAKE.MOV"):
        await fails(node, "invalid_request", "file.copy", source=source, to=other, if_exists="overwrite")
        await fails(node, "verification_failed", "file.delete", source=source, proof=other)
    await fails(node, "invalid_request", "file.move", source=source, to=f"{caseless}/day1/")
    assert contents(caseless) == {"Day1/take.mov": b"footage"}


async def test_a_move_that_only_changes_letter_case_renames(node, caseless):
    for name in ("shoot/c0001.mxf", "shoot/c0001.xml", "shoot/c0002.MXF", "shoot/c0002.xml"):
        put(caseless / name, name)
    for old, new in (("c0001.mxf", "C0001.mxf"), ("c0002.MXF", "c0002.mxf")):
        source, to = caseless / "shoot" / old, caseless / "shoot" / new
        done = await succeeds(node, "file.move", source=source, to=to, with_sidecars=True)
        assert done["path"] == str(to)
    await succeeds(node, "file.move", source=caseless / "shoot", to=caseless / "Shoot")
    assert contents(caseless) == {
        "Shoot/C0001.mxf": b"shoot/c0001.mxf",
        "Shoot/C0001.xml": b"shoot/c0001.xml",
        "Shoot/c0002.mxf": b"shoot/c0002.MXF",
        "Shoot/c0002.xml": b"shoot/c0002.xml",
    }


async def test_names_that_differ_only_in_case_are_two_files_where_the_volume_minds_case(node, tmp_path):
    one, other = put(tmp_path / "in/take.mov"), put(tmp_path / "in/TAKE.mov")
    await succeeds(node, "file.copy", source=tmp_path / "in", to=tmp_path / "out")
    await succeeds(node, "file.delete", source=one, proof=other)
    assert sorted(contents(tmp_path)) == ["in/TAKE.mov", "out/TAKE.mov", "out/take.mov"]


@pytest.mark.parametrize("twins", [("Ünï.wav", "üNÏ.WAV"), ("Audio/1.wav", "AUDIO/2.wav")])
async def test_two_sources_that_would_be_one_name_are_a_conflict_whatever_if_exists_says(
    node, caseless, tmp_path, twins
):
    for name in twins:
        put(tmp_path / "shoot" / name, name)
    before = contents(tmp_path)
    for if_exists in ("fail", "skip", "rename", "overwrite"):
        settings = {"source": tmp_path / "shoot", "to": f"{caseless}/new/", "if_exists": if_exists}
        error = await fails(node, "conflict", "file.move", **settings)
        assert all(f"shoot/{name.partition('/')[0]}" in error.message for name in twins)
    assert contents(tmp_path) == before and names(caseless) == []


async def test_a_clip_may_not_take_its_own_sidecars_name(node, tmp_path):
    source, _ = put(tmp_path / "a.mov"), put(tmp_path / "a.xml", "<a/>")
    settings = {"to": tmp_path / "out/b.xml", "with_sidecars": True, "if_exists": "overwrite"}
    await fails(node, "conflict", "file.move", source=source, **settings)
    assert names(tmp_path) == ["a.mov", "a.xml"]


async def test_overwrite_spares_a_file_whose_name_has_another_letter_case(node, caseless, tmp_path):
    put(caseless / "out/take.mov", "camera A")
    source = put(tmp_path / "TAKE.mov", "camera B")
    error = await fails(
        node, "conflict", "file.move", source=source, to=f"{caseless}/out/", if_exists="overwrite"
    )
    assert "out/take.mov" in error.message and source.exists()
    await fails(node, "conflict", "file.write", text="x", to=caseless / "out/Take.mov", if_exists="overwrite")
    assert contents(caseless) == {"out/take.mov": b"camera A"}
    await succeeds(node, "file.move", source=source, to=caseless / "out/take.mov", if_exists="overwrite")
    assert contents(caseless) == {"out/take.mov": b"camera B"}


async def test_two_mounts_of_one_share_do_not_make_two_copies(node, share, tmp_path):
    source, both = put(tmp_path / "a.mov"), [f"{share.path}/", f"{share.mount_again().path}/"]
    await fails(node, "invalid_request", "file.move", source=source, to=both)
    assert source.exists() and names(share.served) == []


@pytest.mark.parametrize("fate", ["deleted", "rewritten", "cut short"])
@pytest.mark.parametrize("step_type", ["file.move", "file.delete"])
async def test_a_copy_that_changes_after_its_check_keeps_every_source(
    node, volume, other_disk, monkeypatch, step_type, fate
):
    """On a share it happens at the server, so the mount's caches know nothing of it."""
    source, truth = card(other_disk / "A001"), getattr(volume, "served", volume.path)
    before = contents(source)
    if step_type == "file.delete":
        card(truth / "A001")
    gate = Gate(monkeypatch, clearing, "names_aside")
    setting = {"file.move": "to", "file.delete": "proof"}[step_type]
    job_id = await begin(node, action(step_type, source=source, **{setting: f"{volume.path}/"}))
    await gate.reached()
    copy = truth / "A001/index.xml"
    {"deleted": copy.unlink, "rewritten": lambda: rewrite(copy, b"<INDEX/>")}.get(
        fate, lambda: os.truncate(copy, 3)
    )()
    gate.open()
    job = await node.finished(job_id)
    assert job.reason == "verification_failed" and f"{volume.path}/A001/index.xml" in job.message
    assert contents(source) == before
    assert {each.action for each in await custody(node) if each.job_id == job_id} <= {"copy"}


@pytest.mark.parametrize("edited", ["in", "out"])
async def test_a_change_deep_inside_that_keeps_size_and_date_is_noticed(node, tmp_path, monkeypatch, edited):
    content = os.urandom(4 * MIB)
    source, copy = put(tmp_path / "in/a.mov", content), put(tmp_path / "out/a.mov", content)
    gate = Gate(monkeypatch, clearing, "names_aside")
    job_id = await begin(node, action("file.delete", source=source, proof=copy))
    await gate.reached()
    rewrite(tmp_path / edited / "a.mov", content[:MIB] + b"damage")
    before = contents(tmp_path)
    gate.open()
    assert (await node.finished(job_id)).reason == "verification_failed"
    assert contents(tmp_path) == before


async def test_a_copy_that_is_only_touched_is_read_again_and_still_counts(node, tmp_path, monkeypatch):
    source, copy = put(tmp_path / "in/a.mov"), put(tmp_path / "out/a.mov")
    gate = Gate(monkeypatch, clearing, "names_aside")
    job_id = await begin(node, action("file.delete", source=source, proof=copy))
    await gate.reached()
    os.utime(copy, (5, 5))
    gate.open()
    assert (await node.finished(job_id)).status == "succeeded" and names(source.parent) == []


async def test_a_source_that_is_aside_is_visible_and_no_other_step_takes_it(node, tmp_path, monkeypatch):
    source, copy = put(tmp_path / "in" / ("x" * 251 + ".mov")), put(tmp_path / "out/a.mov")
    gate = Gate(monkeypatch, last_look, "look")
    job_id = await begin(node, action("file.delete", source=source, proof=copy), id="slow")
    await gate.reached()
    (aside,) = source.parent.iterdir()
    assert aside.name.startswith("xxx") and aside.name.endswith(".relay-aside")
    assert (await succeeds(node, "file.list", source=source.parent, hidden=True))["count"] == 0
    await fails(node, "conflict", "file.copy", source=source.parent, to=tmp_path / "elsewhere")
    await fails(node, "conflict", "file.delete", source=aside, without_proof=True)
    await fails(node, "verification_failed", "file.delete", source=copy, proof=aside)
    await succeeds(node, "file.delete", source=source.parent, without_proof=True)
    assert aside.exists()

    put(source, "a later take")
    copy.unlink()
    gate.open()
    assert (await node.finished(job_id)).reason == "verification_failed"
    assert contents(source.parent) == {source.name: b"a later take", "x" * 247 + " (2).mov": b"footage"}


async def test_a_source_that_is_aside_when_its_card_is_pulled_gets_its_name_back_later(
    sqlite_relay, exfat, tmp_path, monkeypatch
):
    relay, source = sqlite_relay, put(exfat.path / "Clip/a.mov")
    gate = Gate(monkeypatch, last_look, "look")
    job_id = await begin(relay, action("file.delete", source=source, proof=put(tmp_path / "a.mov")))
    await gate.reached()
    exfat.unmount()
    gate.open()
    assert (await relay.finished(job_id)).status == "failed"
    (entry,) = await eventually(relay.attention)
    assert (entry.kind, entry.job_id) == ("left_aside", job_id) and str(source) in entry.message
    await relay.restart()
    exfat.mount()

    async def all_is_well():
        return not await relay.attention()

    await eventually(all_is_well)
    assert contents(exfat.path) == {"Clip/a.mov": b"footage"}


async def test_a_card_that_is_full_to_its_last_cluster_is_cleared(node, bring_up, tmp_path, monkeypatch):
    drive = bring_up(Exfat(size=8)).path
    for number in range(60):
        put(drive / f"Clip/{number}.mov", f"take {number}")
    with pytest.raises(OSError), (drive / "Clip/last.mov").open("wb", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass
    batches, real = [], removal._set_aside
    monkeypatch.setattr(removal, "_set_aside", lambda *given: batches.append(real(*given)) or batches[-1])
    await succeeds(node, "file.move", source=drive / "Clip", to=f"{tmp_path}/")
    assert names(drive) == [] and len(names(tmp_path / "Clip")) == sum(batches) == 61 and len(batches) > 1


async def test_a_move_within_one_volume_copies_no_bytes(node, volume, monkeypatch):
    """Also for sidecars, and into a folder that exists."""
    monkeypatch.setattr(destination, "_write_all", None)
    top = volume.path
    whole = contents(card(top / "in/A001"))
    put(top / "out/A001/notes.txt")
    put(top / "in/b.mov"), put(top / "in/b.xml")
    await succeeds(node, "file.move", source=top / "in/A001", to=f"{top}/out/")
    await succeeds(node, "file.move", source=top / "in/b.mov", to=f"{top}/out/", with_sidecars=True)
    assert contents(top / "out/A001") == whole | {"notes.txt": b"footage"}
    assert names(top / "out") == ["A001", "b.mov", "b.xml"] and names(top / "in") == []


async def test_a_merge_within_one_volume_that_the_last_look_refuses_leaves_the_source_whole(
    node, tmp_path, monkeypatch
):
    whole = contents(source := card(tmp_path / "in/A001"))
    there = put(tmp_path / "out/A001/index.xml", whole["index.xml"])
    gate = Gate(monkeypatch, clearing, "names_aside")
    job_id = await begin(node, action("file.move", source=source, to=f"{tmp_path}/out/"))
    await gate.reached()
    there.unlink()
    gate.open()
    assert (await node.finished(job_id)).reason == "verification_failed"
    assert contents(source) == whole


async def test_a_merge_by_renames_that_fails_halfway_is_taken_back(node, tmp_path, monkeypatch):
    source = card(tmp_path / "in/A001")
    put(tmp_path / "out/A001/notes.txt")
    before, gate = contents(tmp_path), Gate(monkeypatch, destination.Destination, "_rename_sources")
    job_id = await begin(node, action("file.move", source=source, to=f"{tmp_path}/out/"))
    await gate.reached()
    put(tmp_path / "out/A001/index.xml", "someone else's")
    gate.open()
    assert (await node.finished(job_id)).reason == "conflict"
    assert contents(tmp_path) == before | {"out/A001/index.xml": b"someone else's"}


async def test_a_move_goes_on_after_a_rename_by_way_of_a_link_was_cut_in_half(node, tmp_path, monkeypatch):
    """That is how NFS renames to a name that must be free."""
    source, _ = put(tmp_path / "in/a.mov"), put(tmp_path / "in/a.xml", "<a/>")
    whole = contents(source.parent)

    def link_and_die(old, new):
        os.link(old, new)
        raise RuntimeError("Died before the unlink.")

    with monkeypatch.context() as patch:
        patch.setattr(system, "rename_if_free", link_and_die)
        step = action("file.move", source=source, to=f"{tmp_path}/out/", with_sidecars=True)
        job = await node.run({"it": step})
    assert names(tmp_path / "out") == ["a.xml"]
    await node.call("ResumeJobs", ids=[job.id])
    assert (await node.finished(job.id)).status == "succeeded"
    assert contents(tmp_path / "out") == whole and names(source.parent) == []


async def test_a_folder_whose_name_a_file_has_taken_is_skipped_and_stays(node, tmp_path):
    source, _ = card(tmp_path / "in/A001"), put(tmp_path / "out/A001")
    before = contents(tmp_path)
    done = await succeeds(node, "file.move", source=source, to=f"{tmp_path}/out/", if_exists="skip")
    assert done["skipped"] and contents(tmp_path) == before


@pytest.mark.parametrize(("step_type", "setting"), [("file.move", "to"), ("file.delete", "proof")])
async def test_a_step_that_goes_on_after_a_break_reads_its_source_again(
    node, exfat, tmp_path, monkeypatch, step_type, setting
):
    """The next card may hold a take of the same name, size, date and inode."""
    silence = bytes(4 * MIB)
    source, copy = put(exfat.path / "take.wav", silence), put(tmp_path / "take.wav", silence)
    os.utime(source, (1_600_000_000, 1_600_000_000))
    with monkeypatch.context() as patch:
        patch.setattr(clearing, "remove_proven", None)
        job = await node.run({"it": action(step_type, source=source, **{setting: copy})})
    rewrite(source, silence[:MIB] + b"speech")
    await node.call("ResumeJobs", ids=[job.id])
    assert (await node.finished(job.id)).reason != "internal"
    assert source.exists() and b"speech" in source.read_bytes()
