import asyncio
import hashlib
import os
import subprocess
import tracemalloc

import pytest
import xxhash

from relay.executor.files import destination
from tests.files.bench import (
    MIB,
    Gate,
    action,
    begin,
    card,
    contents,
    custody,
    fails,
    names,
    needs,
    put,
    succeeds,
    xxh64,
)
from tests.harness import eventually


async def test_a_copy_makes_parents_keeps_the_time_and_is_carried_onward(node, tmp_path):
    source = put(tmp_path / "a.mov")
    os.utime(source, ns=(0, 1_234_567_890_123_456_789))
    job = await node.run(
        {
            "copy": action("file.copy", to=f"{tmp_path}/x/y/") | {"next": "then"},
            "then": action("vars.set", values={"path": "${item.path}"}),
        },
        file=source,
    )
    copy, outputs = tmp_path / "x/y/a.mov", job.step["copy"].outputs
    assert (outputs["path"], outputs["size"], outputs["checksum"]) == (str(copy), 7, xxh64(b"footage"))
    assert job.step["then"].outputs == {"path": str(copy)}
    assert contents(tmp_path) == {"a.mov": b"footage", "x/y/a.mov": b"footage"}
    assert copy.stat().st_mtime_ns == source.stat().st_mtime_ns


@pytest.mark.parametrize(
    ("name", "digest"), [("xxh128", xxhash.xxh128), ("md5", hashlib.md5), ("sha256", hashlib.sha256)]
)
async def test_each_kind_of_checksum_is_the_usual_one(node, tmp_path, name, digest):
    source = put(tmp_path / "a.mov", content := os.urandom(9 * MIB + 1))
    copied = await succeeds(node, "file.copy", source=source, to=tmp_path / "b.mov", checksum=name)
    summed = await succeeds(node, "file.checksum", source=source, checksum=name)
    assert copied["checksum"] == summed["checksum"] == digest(content).hexdigest()


@needs("xxhsum")
async def test_a_checksum_is_compared_with_a_line_from_xxhsum(node, tmp_path):
    source = put(tmp_path / "a.mov")
    line = subprocess.run(["xxhsum", source], capture_output=True, text=True, check=True).stdout
    await succeeds(node, "file.checksum", source=source, expected=line.upper())
    put(source, b"other")
    await fails(node, "verification_failed", "file.checksum", source=source, expected=line)


async def test_several_copies_of_a_folder_come_from_one_read(node, tmp_path, monkeypatch):
    source, opened, real = card(tmp_path / "A001"), [], destination.open_source
    monkeypatch.setattr(destination, "open_source", lambda path: opened.append(path) or real(path))
    done = await succeeds(node, "file.copy", source=source, to=[f"{tmp_path}/one/", f"{tmp_path}/two/"])
    assert done["paths"] == [f"{tmp_path}/one/A001", f"{tmp_path}/two/A001"]
    assert len(opened) == done["count"] == 3
    for drive in ("one", "two"):
        assert contents(tmp_path / drive / "A001") == contents(source)
        assert names(tmp_path / drive) == ["A001"]
        assert (tmp_path / drive / "A001/Empty").is_dir()


@pytest.mark.parametrize(
    ("if_exists", "status", "expected"),
    [
        ("fail", "failed", {"a.mov": b"old"}),
        ("skip", "succeeded", {"a.mov": b"old"}),
        ("rename", "succeeded", {"a.mov": b"old", "a (2).mov": b"new"}),
        ("overwrite", "succeeded", {"a.mov": b"new"}),
    ],
)
@pytest.mark.parametrize("step_type", ["file.copy", "file.move"])
async def test_if_exists_decides_when_the_name_holds_other_content(
    node, tmp_path, step_type, if_exists, status, expected
):
    source, _ = put(tmp_path / "a.mov", b"new"), put(tmp_path / "out/a.mov", b"old")
    job = await node.run({"it": action(step_type, to=f"{tmp_path}/out/", if_exists=if_exists)}, file=source)
    assert (job.status, contents(tmp_path / "out")) == (status, expected)
    assert source.exists() == (step_type == "file.copy" or b"new" not in expected.values())


@pytest.mark.parametrize("if_exists", ["fail", "rename"])
async def test_the_same_content_is_a_success_so_a_job_can_be_run_again(node, tmp_path, if_exists):
    source = card(tmp_path / "A001")
    runs = [
        await succeeds(node, "file.copy", source=source, to=f"{tmp_path}/out/", if_exists=if_exists)
        for _ in "12"
    ]
    assert runs[0] == runs[1]
    assert names(tmp_path / "out") == ["A001"]


async def test_two_cards_of_one_name_are_not_mixed(node, tmp_path):
    put(tmp_path / "out/A001/B001C001.mov", b"another card")
    done = await succeeds(
        node, "file.copy", source=card(tmp_path / "A001"), to=f"{tmp_path}/out/", if_exists="rename"
    )
    assert done["path"] == f"{tmp_path}/out/A001 (2)"
    assert names(tmp_path / "out/A001") == ["B001C001.mov"]


@pytest.mark.parametrize(("if_exists", "winners"), [("fail", 1), ("rename", 6)])
async def test_jobs_racing_for_one_name_never_overwrite_each_other(
    node, tmp_path, monkeypatch, if_exists, winners
):
    gate = Gate(monkeypatch, destination, "_write_all")
    sources = [put(tmp_path / f"{n}.mov", f"take {n}") for n in range(6)]
    step = action("file.copy", to=tmp_path / "out/a.mov", if_exists=if_exists)
    started = [await begin(node, step, file=source) for source in sources]
    await gate.reached(by=6)
    gate.open()
    jobs = await asyncio.gather(*map(node.finished, started))
    won = {
        job.step["it"].outputs["path"]: source.read_bytes()
        for job, source in zip(jobs, sources, strict=True)
        if job.status == "succeeded"
    }
    assert len(won) == winners
    assert {f"{tmp_path}/out/{name}": content for name, content in contents(tmp_path / "out").items()} == won
    assert {job.reason for job in jobs} <= {"", "conflict"}


async def test_a_copy_is_hidden_and_shows_progress_until_a_cancel_removes_it(node, tmp_path, monkeypatch):
    gate = Gate(monkeypatch, destination, "_write_all", after=2)
    source = put(tmp_path / "a.mov", bytes(9 * MIB))
    job_id = await begin(node, action("file.copy", to=f"{tmp_path}/out/"), file=source)
    await gate.reached()
    job = await node.until(job_id, lambda job: "it" in job.step and job.step["it"].progress)
    progress = job.step["it"].progress
    assert (progress.unit, progress.total) == ("bytes", 9 * MIB) and 0 < progress.done < progress.total
    assert [name[0] for name in names(tmp_path / "out")] == ["."]
    await node.call("CancelJobs", ids=[job_id])
    assert (await node.finished(job_id)).status == "cancelled"
    gate.open()
    await eventually(lambda: names(tmp_path) == ["a.mov"])


async def test_a_copy_that_reads_back_differently_is_discarded_and_the_source_kept(
    node, tmp_path, other_disk, monkeypatch
):
    monkeypatch.setattr(destination, "_write_all", lambda file, data: os.write(file, bytes(data).upper()))
    source = put(tmp_path / "bad-disk.mov")
    await fails(node, "verification_failed", "file.move", source=source, to=f"{other_disk}/", verify=False)
    assert (source.read_bytes(), names(other_disk)) == (b"footage", [])
    assert await custody(node, "bad-disk.mov") == []


async def test_a_source_that_changes_during_a_move_is_left_alone(node, tmp_path, other_disk, monkeypatch):
    gate = Gate(monkeypatch, destination, "_write_all", after=1)
    source = put(tmp_path / "a.mov", bytes(5 * MIB))
    job_id = await begin(node, action("file.move", to=f"{other_disk}/"), file=source)
    await gate.reached()
    with source.open("r+b") as file:
        file.write(b"a new header")
    gate.open()
    assert (await node.finished(job_id)).reason == "verification_failed"
    assert source.exists() and names(other_disk) == []


@pytest.mark.parametrize("across", [False, True])
async def test_a_folder_is_moved_whole(node, tmp_path, other_disk, across):
    source, home = card(tmp_path / "in/A001"), other_disk if across else tmp_path / "out"
    before = contents(source)
    await succeeds(node, "file.move", source=source, to=f"{home}/")
    assert (contents(home / "A001"), names(home), names(tmp_path / "in")) == (before, ["A001"], [])


async def test_sidecars_travel_with_their_clip_and_follow_its_new_name(node, tmp_path):
    for name in ("a.mov", "a.xml", "a.mov.md5", "a.mxf", "ab.xml"):
        put(tmp_path / "in" / name, name)
    await succeeds(
        node, "file.move", source=tmp_path / "in/a.mov", to=tmp_path / "out/b.mov", with_sidecars=True
    )
    assert contents(tmp_path / "out") == {"b.mov": b"a.mov", "b.xml": b"a.xml", "b.mov.md5": b"a.mov.md5"}
    assert names(tmp_path / "in") == ["a.mxf", "ab.xml"]


async def test_symbolic_links_are_neither_followed_nor_written_through(node, tmp_path):
    source, victim = put(tmp_path / "a.mov"), put(tmp_path / "elsewhere/victim", b"precious")
    (link := tmp_path / "link.mov").symlink_to(victim)
    (folder_link := tmp_path / "folder").symlink_to(victim.parent)
    (card(tmp_path / "A001") / "inside.mov").symlink_to(victim)
    for given, to in [(link, "out/"), (tmp_path / "A001", "out/"), (source, "link.mov"), (source, "folder/")]:
        error = await fails(
            node, "permission", "file.copy", source=given, to=f"{tmp_path}/{to}", if_exists="overwrite"
        )
        assert "symbolic link" in error.message
    await fails(node, "permission", "file.write", to=link, text="x", if_exists="overwrite")
    await fails(node, "permission", "data.read", source=link, format="json")
    assert contents(folder_link.resolve()) == {"victim": b"precious"}
    assert not (tmp_path / "out").exists()


async def test_what_cannot_be_copied_is_named(node, tmp_path):
    source, out = card(tmp_path / "A001"), f"{tmp_path}/out/"
    os.mkfifo(tmp_path / "pipe")
    await fails(node, "not_found", "file.copy", source=tmp_path / "gone.mov", to=out)
    await fails(node, "missing_value", "file.copy", to=out)
    await fails(node, "invalid_request", "file.copy", source=tmp_path / "pipe", to=out)
    await fails(node, "invalid_request", "file.copy", source=source, to=f"{source}/Clip/")
    await fails(node, "invalid_request", "file.move", source=source / "index.xml", to=f"{source}/")
    await fails(node, "conflict", "file.copy", source=source / "index.xml", to=source / "Clip")
    await fails(node, "empty_source", "file.copy", source=put(tmp_path / "empty", b""), to=out)
    assert not os.path.exists(out) and len(contents(source)) == 3
    await succeeds(node, "file.copy", source=tmp_path / "empty", to=out, allow_empty=True)


@pytest.mark.parametrize(
    "name", [b"caf\xe9.mov", b"${job.id} {{ 7*7 }}.mov", b"two\nlines.mov", b"x" * 251 + b".mov"]
)
async def test_any_name_that_the_disk_takes_is_copied_and_recorded(relay, tmp_path, name):
    source = put(tmp_path / os.fsdecode(name))
    job = await relay.run({"it": action("file.copy", to=f"{tmp_path}/out/")}, file=source)
    assert job.status == "succeeded", job.message
    assert os.listdir(os.fsencode(tmp_path / "out")) == [name]
    assert len(await custody(relay, xxh64(b"footage"))) == 1


async def test_memory_does_not_grow_with_the_file(node, tmp_path, other_disk):
    source = put(other_disk / "a.mov")
    await succeeds(node, "file.copy", source=source, to=other_disk / "warm.mov")
    os.truncate(source, 100 * MIB)
    tracemalloc.start()
    try:
        await succeeds(node, "file.copy", source=source, to=other_disk / "b.mov")
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()


async def test_a_listing_is_filtered_sorted_and_can_be_looped_over(node, tmp_path):
    for name in ("b.MOV", "a.mov", "a.xml", ".hidden.mov", "day2/c.mov", "cache/d.mov"):
        put(tmp_path / "in" / name)
    os.utime(tmp_path / "in/b.MOV", (0, 0))
    (tmp_path / "in/link.mov").symlink_to(tmp_path / "in/a.mov")

    async def listed(**settings):
        found = await succeeds(node, "file.list", source=tmp_path / "in", **settings)
        return [each["relative_path"] for each in found["files"]]

    assert await listed(patterns=["*.mov"]) == ["a.mov", "b.MOV"]
    assert await listed(patterns=["*.mov"], recursive=True, ignore=["cache"]) == [
        "a.mov",
        "b.MOV",
        "day2/c.mov",
    ]
    assert await listed(older_than="1d") == ["b.MOV"]
    assert await listed(kind="folders") == ["cache", "day2"]
    loop = {"first": "copy", "steps": {"copy": action("file.copy", to=f"{tmp_path}/out/")}}
    await node.run(
        {
            "list": action("file.list", source=tmp_path / "in") | {"next": "each"},
            "each": action("flow.for_each", items="${steps.list.files}") | loop,
        }
    )
    assert names(tmp_path / "out") == ["a.mov", "a.xml", "b.MOV"]
