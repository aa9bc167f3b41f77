import errno
import os

import pytest

from relay.shared.files.aside import aside_name
from tests.files.bench import action, contents, fails, put, succeeds


def age(folder):
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (86_400, 86_400), follow_symlinks=False)


async def folders(node, top, **settings):
    found = await succeeds(node, "file.list", source=top, kind="folders", **settings)
    return [each["relative_path"] for each in found["files"]]


@pytest.mark.parametrize("written", ["a.mov", "cam/deep/a.mov", ".cache/a", "cam/.lock"])
async def test_a_folder_is_as_young_as_the_newest_thing_in_it(node, tmp_path, written):
    for name in (f"live/{written}", "live/done/b.mov", "over/c.mov"):
        put(tmp_path / name)
    age(tmp_path)
    # Writing to a file that exists leaves the date of its folder alone.
    put(tmp_path / "live" / written, "more")
    assert await folders(node, tmp_path, older_than="30d") == ["over"]
    assert await folders(node, tmp_path, older_than="30d", recursive=True) == ["live/done", "over"]


async def test_an_old_folder_has_the_date_of_its_newest_file_and_links_are_not_followed(node, tmp_path):
    clip = put(tmp_path / "in/show/cam/a.mov")
    (tmp_path / "in/show/link").symlink_to(put(tmp_path / "elsewhere/new.mov").parent)
    age(tmp_path / "in")
    os.utime(clip, (10 * 86_400, 10 * 86_400))
    found = await succeeds(node, "file.list", source=tmp_path / "in", kind="folders", older_than="1d")
    assert [each["modified_at"][:10] for each in found["files"]] == ["1970-01-11"]


async def test_each_folder_of_a_deep_tree_is_read_at_most_twice(node, tmp_path, monkeypatch):
    put(tmp_path.joinpath(*"d" * 60) / "a.mov")
    age(tmp_path)
    read, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: read.append(str(path)) or listdir(path))
    assert len(await folders(node, tmp_path, older_than="1d", recursive=True)) == 60
    assert 60 < sum(path.startswith(str(tmp_path)) for path in read) <= 121


@pytest.fixture
def refuse(monkeypatch):
    """Makes reading one folder fail. Permissions would not stop root, as whom the tests may run."""

    def set_up(folder, error):
        def listdir(path):
            if os.path.normpath(path) == str(folder):
                raise OSError(error, os.strerror(error), path)
            return real(path)

        real = os.listdir
        monkeypatch.setattr(os, "listdir", listdir)

    return set_up


@pytest.mark.parametrize("settings", [{"older_than": "1d"}, {"ignore": ["*.drp"]}], ids=str)
@pytest.mark.parametrize(
    ("error", "why"),
    [(errno.EACCES, "Relay may not read theirs/cam"), (errno.ENOENT, "theirs/cam changed while")],
)
async def test_a_folder_that_cannot_all_be_read_is_left_out(node, tmp_path, refuse, settings, error, why):
    for name in ("ours/a.mov", "theirs/cam/b.mov"):
        put(tmp_path / name)
    age(tmp_path)
    refuse(tmp_path / "theirs/cam", error)
    job = await node.run({"it": action("file.list", source=tmp_path, kind="folders", **settings)})
    assert job.step["it"].outputs["paths"] == [f"{tmp_path}/ours"]
    assert f"theirs is not listed: {why}" in str(job.step["it"].logs)


@pytest.mark.parametrize("kind", ["files", "folders"])
async def test_a_recursive_listing_is_whole_or_fails(node, tmp_path, refuse, kind):
    put(tmp_path / "theirs/cam/b.mov")
    refuse(tmp_path / "theirs/cam", errno.EACCES)
    error = await fails(node, "permission", "file.list", source=tmp_path, kind=kind, recursive=True)
    assert "theirs/cam" in str(error)


async def test_a_subfolder_that_goes_during_a_listing_does_not_fail_it(node, tmp_path, refuse):
    for name in ("a.mov", "taken/b.mov"):
        put(tmp_path / name)
    refuse(tmp_path / "taken", errno.ENOENT)
    found = await succeeds(node, "file.list", source=tmp_path, recursive=True)
    assert found["paths"] == [f"{tmp_path}/a.mov"]


@pytest.mark.parametrize("kind", ["files", "folders"])
async def test_a_clean_up_spares_what_ignore_names(node, tmp_path, kind):
    spared = ["one/cam/hold/day1/a.wav", "two/b.drp", "Cut [v2]/c.mov", "three/d.mov"]
    for name in [*spared, "four/hold/e.mov"]:
        put(tmp_path / name)
    ignore = ["**/hold/**/*.wav", "*.{drp,aep}", "Cut [v2]", f"{tmp_path}/three"]
    listing = action("file.list", source=tmp_path, kind=kind, recursive=kind == "files", ignore=ignore)
    loop = {"first": "delete", "steps": {"delete": action("file.delete", without_proof=True)}}
    job = await node.run(
        {
            "list": listing | {"next": "each"},
            "each": action("flow.for_each", items="${steps.list.files}") | loop,
        }
    )
    assert job.status == "succeeded"
    assert sorted(contents(tmp_path)) == sorted(spared)
    assert ("two is not listed: it holds two/b.drp" in str(job.step["list"].logs)) == (kind == "folders")


async def test_a_glob_for_the_top_alone_hides_no_folder_that_holds_the_same_name(node, tmp_path):
    for name in ("@eaDir/x", "show/cam/@eaDir/x"):
        put(tmp_path / name)
    assert await folders(node, tmp_path, ignore=["@eaDir"], recursive=True) == []
    assert await folders(node, tmp_path, ignore=["./@eaDir"]) == ["show"]


async def test_a_glob_from_a_payload_cannot_stand_for_millions(node, tmp_path):
    error = await fails(node, "configuration", "file.list", source=tmp_path, ignore=["${'{1..9999999}'}"])
    assert "ignore: the braces stand for more than 1,000 globs" in str(error)


async def test_a_file_that_was_set_aside_is_not_listed(node, tmp_path):
    put(tmp_path / aside_name("a.mov", "0123456789ab"))
    put(tmp_path / "b.mov")
    assert (await succeeds(node, "file.list", source=tmp_path))["paths"] == [f"{tmp_path}/b.mov"]
