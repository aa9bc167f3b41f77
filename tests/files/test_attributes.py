"""Who may read a copy, and what it keeps beside its content."""

import json
import os
import stat
import struct
import subprocess

import pytest

from relay.executor.files import destination
from tests.files.bench import Gate, action, begin, card, fails, names, needs, put, succeeds
from tests.harness import workflow
from tests.harness.processes import RELAY, clean_environment

FORK = "user.com.apple.ResourceFork"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def attributes(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path) if name.startswith("user.")}


def tag(path, name, value):
    try:
        os.setxattr(path, name, value)
    except (AttributeError, OSError):
        pytest.skip(f"{path.parent} has no extended attributes")
    return path


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def other_disk(other_disk):
    tag(other_disk, "user.tried", b"")
    return other_disk


@pytest.mark.parametrize(
    ("given", "copied", "moved"),
    [(0o600, 0o600, 0o600), (0o666, 0o644, 0o666), (0o440, 0o440, 0o440), (0o4775, 0o755, 0o775)],
)
async def test_a_copy_gives_no_more_access_than_its_source_and_a_move_the_same(
    node, tmp_path, other_disk, given, copied, moved
):
    (source := put(tmp_path / "a.mov")).chmod(given)
    await succeeds(node, "file.copy", source=source, to=other_disk / "copied.mov")
    await succeeds(node, "file.move", source=source, to=other_disk / "moved.mov")
    assert (mode(other_disk / "copied.mov"), mode(other_disk / "moved.mov")) == (copied, moved)


async def test_a_private_file_is_private_while_it_is_being_written(node, tmp_path, monkeypatch):
    (source := put(tmp_path / "a.mov")).chmod(0o600)
    gate = Gate(monkeypatch, destination, "_write_all")
    job_id = await begin(node, action("file.copy", source=source, to=f"{tmp_path}/out/"))
    await gate.reached()
    assert [mode(each) for each in (tmp_path / "out").iterdir()] == [0o600]
    gate.open()
    await node.finished(job_id)


@pytest.mark.parametrize("merging", [False, True])
@pytest.mark.parametrize("step_type", ["file.copy", "file.move"])
async def test_a_private_folder_stays_private_and_keeps_its_tags(
    node, tmp_path, other_disk, step_type, merging
):
    source = card(tmp_path / "A001")
    tag(source / "Clip", "user.colour", b"red").chmod(0o750)
    tag(source / "Clip/A001C001.mov", "user.take", b"7")
    if merging:
        put(other_disk / "A001/notes.txt")
    await succeeds(node, step_type, source=source, to=f"{other_disk}/")
    clips = other_disk / "A001/Clip"
    assert (mode(clips), attributes(clips)) == (0o750, {"user.colour": b"red"})
    assert attributes(clips / "A001C001.mov") == {"user.take": b"7"}


async def test_a_move_keeps_the_owner_where_it_may(node, tmp_path, other_disk):
    if os.getuid():
        pytest.skip("only root may give a file away")
    os.chown(source := put(tmp_path / "a.mov"), 4321, 8765)
    await succeeds(node, "file.move", source=source, to=f"{other_disk}/")
    status = (other_disk / "a.mov").stat()
    assert (status.st_uid, status.st_gid) == (4321, 8765)


@pytest.mark.parametrize("step_type", ["file.copy", "file.move"])
async def test_a_storages_file_mode_outranks_the_sources(sqlite_relay, tmp_path, other_disk, step_type):
    await sqlite_relay.settings(storages=[{"name": "team", "path": str(other_disk), "file_mode": "664"}])
    source = card(tmp_path / "A001")
    (source / "index.xml").chmod(0o600), (source / "Clip").chmod(0o700)
    await succeeds(sqlite_relay, step_type, source=source, to=f"{other_disk}/")
    assert (mode(other_disk / "A001/index.xml"), mode(other_disk / "A001/Clip")) == (0o664, 0o775)


async def test_a_move_gives_its_attributes_to_a_copy_that_was_there_already(node, tmp_path, other_disk):
    source = tag(put(tmp_path / "Title.ttf"), FORK, b"outlines")
    copy = put(other_disk / "Title.ttf")
    await succeeds(node, "file.move", source=source, to=copy)
    assert attributes(copy) == {FORK: b"outlines"} and not source.exists()


async def test_a_source_stays_where_the_volume_cannot_hold_its_resource_fork(node, tmp_path, exfat):
    source = card(tmp_path / "Fonts")
    tag(source / "index.xml", FORK, b"outlines")
    error = await fails(node, "verification_failed", "file.move", source=source, to=f"{exfat.path}/")
    assert "index.xml" in error.message and "resource fork" in error.message and names(exfat.path) == []

    job = await node.run({"it": action("file.copy", source=source, to=f"{exfat.path}/")})
    assert job.status == "succeeded" and FORK in job.step["it"].logs[0].message
    await fails(node, "verification_failed", "file.delete", source=source, proof=f"{exfat.path}/")
    assert attributes(source / "index.xml") == {FORK: b"outlines"}


async def test_a_copy_with_another_resource_fork_is_no_copy(node, tmp_path):
    source, copy = tag(put(tmp_path / "a"), FORK, b"bold"), tag(put(tmp_path / "b"), FORK, b"thin")
    await fails(node, "verification_failed", "file.delete", source=source, proof=copy)
    await fails(node, "verification_failed", "file.move", source=source, to=copy)
    assert (attributes(source), attributes(copy)) == ({FORK: b"bold"}, {FORK: b"thin"})


async def test_a_tag_that_the_volume_cannot_hold_is_named_and_stops_no_move(node, tmp_path, exfat):
    source = tag(put(tmp_path / "a.mov"), "user.reel", b"B002")
    job = await node.run({"it": action("file.move", source=source, to=f"{exfat.path}/")})
    assert job.status == "succeeded" and "user.reel" in job.step["it"].logs[0].message


@needs("setpriv")
def test_a_node_without_privileges_moves_files_that_their_owner_may_not_write_or_read(tmp_path, other_disk):
    if os.getuid():
        pytest.skip("only root may give a file away")
    source = card(other_disk / "A001")
    os.chown(source / "index.xml", 4321, os.getgid()), (source / "index.xml").chmod(0o060)
    # Read-only for the owner, one more user, the group and the mask, as in acl(5).
    entries = [(1, 4, -1), (2, 4, 4321), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    tag(tag(put(source / "Title.ttf"), FORK, b"outlines"), "system.posix_acl_access", access)
    step = action("file.move", source=source, to=f"{tmp_path}/")
    file = put(tmp_path / "flow.yaml", json.dumps(workflow({"it": step})))
    command = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all", RELAY, "run", file]
    subprocess.run(command, env=clean_environment(), check=True)
    assert mode(tmp_path / "A001/index.xml") == 0o460 and not source.exists()
    assert attributes(tmp_path / "A001/Title.ttf") == {FORK: b"outlines"}
    assert os.getxattr(tmp_path / "A001/Title.ttf", "system.posix_acl_access") == access
