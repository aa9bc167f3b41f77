import asyncio
import os
import shutil

from relay.executor.files import clearing
from tests.files.bench import Gate, action, begin, card, contents, custody, fails, names, put, succeeds, xxh64


async def test_a_file_goes_when_another_copy_has_its_content(node, tmp_path):
    source, copy = put(tmp_path / "in/proven.mov"), put(tmp_path / "out/proven.mov")
    assert (await succeeds(node, "file.delete", source=source, proof=copy))["size"] == 7
    assert contents(tmp_path) == {"out/proven.mov": b"footage"}
    (entry,) = await custody(node, "proven.mov")
    assert (entry.action, entry.destination, entry.checksum) == ("delete", str(copy), xxh64(b"footage"))


async def test_nothing_but_another_whole_copy_is_proof(node, tmp_path):
    source = put(tmp_path / "in/a.mov")
    (tmp_path / "link.mov").symlink_to(source)
    (tmp_path / "same-folder").symlink_to(source.parent)
    os.link(source, tmp_path / "hard.mov")
    claimed = {"location": "s3://archive/a.mov", "verified": True, "size": 7, "checksum": xxh64(b"footage")}
    for proof in [
        source,
        tmp_path / "missing.mov",
        put(tmp_path / "differs.mov", b"footagE"),
        tmp_path / "link.mov",
        tmp_path / "hard.mov",
        tmp_path / "same-folder/a.mov",
        [put(tmp_path / "good.mov"), tmp_path / "missing.mov"],
        claimed,
        {"anything": 1},
    ]:
        await fails(node, "verification_failed", "file.delete", source=source, proof=proof)
        assert contents(source.parent) == {"a.mov": b"footage"}, proof


async def test_a_copy_steps_outputs_are_proof_only_while_the_copy_stands(node, tmp_path):
    source = put(tmp_path / "a.mov")
    copied = await succeeds(node, "file.copy", source=source, to=f"{tmp_path}/out/")
    put(tmp_path / "out/a.mov", b"damaged")
    await fails(node, "verification_failed", "file.delete", source=source, proof=copied)
    put(tmp_path / "out/a.mov")
    await succeeds(node, "file.delete", source=source, proof=copied)
    assert not source.exists()


async def test_a_folder_goes_only_when_every_file_of_it_is_proven(node, tmp_path):
    source = card(tmp_path / "in/A001")
    shutil.copytree(source, tmp_path / "out/A001")
    late = put(source / "Clip/Z.mov")
    error = await fails(node, "verification_failed", "file.delete", source=source, proof=f"{tmp_path}/out/")
    assert "Z.mov" in error.message and len(contents(source)) == 4
    late.unlink()
    assert (await succeeds(node, "file.delete", source=source, proof=f"{tmp_path}/out/"))["count"] == 3
    assert names(tmp_path / "in") == []


async def test_two_jobs_that_are_each_others_proof_leave_a_copy(node, tmp_path, monkeypatch):
    one, other = put(tmp_path / "one.mov"), put(tmp_path / "other.mov")
    gate = Gate(monkeypatch, clearing, "names_aside")
    jobs = [
        await begin(node, action("file.delete", source=source, proof=proof), id=source.stem)
        for source, proof in ((one, other), (other, one))
    ]
    await gate.reached(by=2)
    gate.open()
    await asyncio.gather(*map(node.finished, jobs))
    assert names(tmp_path) and set(names(tmp_path)) <= {"one.mov", "other.mov"}


async def test_deleting_without_proof_must_be_asked_for_and_follows_no_link(node, tmp_path):
    source, outside = card(tmp_path / "A001"), put(tmp_path / "outside/keep.mov")
    (source / "link").symlink_to(outside.parent)
    workflow = '{"format": 1, "id": "x", "steps": {"it": {"type": "file.delete", "with": {"source": "/a"}}}}'
    assert "without_proof" in str((await node.call("Apply", source=workflow)).problems)
    await fails(node, "invalid_request", "file.delete", source=f"{source}/", without_proof=True)
    await succeeds(node, "file.delete", source=source, without_proof=True)
    assert contents(tmp_path) == {"outside/keep.mov": b"footage"}
