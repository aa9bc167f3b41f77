"""Relay's hash lists against the ascmhl command, both ways."""

from pathlib import Path

from ascmhl import commands
from click.testing import CliRunner

from tests.files.bench import card, contents, fails, names, put, succeeds


def ascmhl(command, *arguments):
    """The command itself, without its launcher, which asks the internet for a newer version."""
    done = CliRunner().invoke(getattr(commands, command), list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, done.output


def assert_verified(folder, *options):
    code, said = ascmhl("verify", *options, folder)
    assert code == 0, said


async def test_ascmhl_verifies_the_hash_lists_of_an_offload(node, tmp_path):
    source = card(tmp_path / "A001")
    put(source / "Clip/Zoë & <co>.mov")
    done = await succeeds(node, "file.copy", source=source, to=[f"{tmp_path}/a/", f"{tmp_path}/b/"], mhl=True)
    assert [Path(each).parent for each in done["hash_lists"]] == [
        tmp_path / each / "A001/ascmhl" for each in "ab"
    ]
    assert not (source / "ascmhl").exists()
    assert_verified(tmp_path / "a/A001")
    assert_verified(tmp_path / "a/A001", "--directory_hash")
    put(tmp_path / "b/A001/index.xml", "<other/>")
    code, said = ascmhl("verify", tmp_path / "b/A001")
    assert code and "index.xml" in said


async def test_relay_verifies_and_continues_a_history_that_ascmhl_began(node, tmp_path):
    folder = card(tmp_path / "day/A001")
    assert ascmhl("create", "-h", "md5", folder)[0] == 0
    put(tmp_path / "day/report.pdf")
    assert ascmhl("create", "-h", "xxh128", folder.parent)[0] == 0
    assert (await succeeds(node, "mhl.verify", source=folder.parent))["count"] == 4
    await succeeds(node, "file.copy", source=folder.parent, to=f"{tmp_path}/out/", mhl=True)
    copy = tmp_path / "out/day"
    assert len(names(copy / "A001/ascmhl")) == len(names(folder / "ascmhl")) + 1
    code, said = ascmhl("create", "-h", "xxh64", copy)
    assert code == 0, said
    assert (await succeeds(node, "mhl.verify", source=copy))["verified"]


async def test_missing_changed_and_new_files_are_named(node, tmp_path):
    folder = card(tmp_path / "A001")
    assert len((await succeeds(node, "mhl.create", source=folder))["new"]) == 3
    put(folder / "Clip/extra.mov")
    await fails(node, "verification_failed", "mhl.verify", source=folder)
    await succeeds(node, "mhl.verify", source=folder, allow_new=True)
    (folder / "index.xml").unlink()
    put(folder / "Clip/A001C001.mov", b"First clip")
    lists = {"missing": ["index.xml"], "changed": ["Clip/A001C001.mov"], "new": ["Clip/extra.mov"]}
    before = contents(folder)
    assert (await fails(node, "verification_failed", "mhl.verify", source=folder)).details == {"mhl": lists}
    found = await succeeds(node, "mhl.verify", source=folder, fail=False)
    assert found.items() >= (lists | {"verified": False}).items()
    await fails(node, "verification_failed", "mhl.create", source=folder)
    assert contents(folder) == before


async def test_a_history_that_is_absent_or_altered_verifies_nothing(node, tmp_path):
    folder = card(tmp_path / "A001")
    await fails(node, "not_found", "mhl.verify", source=folder)
    hash_list = Path((await succeeds(node, "mhl.create", source=folder))["hash_list"])
    hash_list.write_text(hash_list.read_text().replace("A001C001", "A001C009"))
    assert "damaged" in (await fails(node, "verification_failed", "mhl.verify", source=folder)).message


async def test_single_files_copied_into_one_folder_share_its_history(node, tmp_path):
    for name in ("a.mov", "b.mov"):
        await succeeds(node, "file.copy", source=put(tmp_path / name, name), to=f"{tmp_path}/out/", mhl=True)
    assert (await succeeds(node, "mhl.verify", source=tmp_path / "out"))["count"] == 2
    assert_verified(tmp_path / "out")
