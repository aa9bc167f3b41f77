"""No watch folder reaches the data folder, a key or a process's environment."""

import os

import pytest

from tests.harness.in_process import InProcess
from tests.trigger.sources.driving import jobs_of, put, state_when, watching, why_when


@pytest.mark.parametrize("name", ["data", "data/scratch", "link", "the folder above", "/proc/self"])
async def test_a_folder_that_reaches_relays_own_files_is_not_armed_and_says_why(tmp_path, name):
    async with InProcess(tmp_path / "data") as relay:
        (tmp_path / "link").symlink_to(relay.data)
        (relay.data / "scratch").mkdir(exist_ok=True)
        root = tmp_path / name.replace("the folder above", "")
        await relay.apply(watching(root))
        state = await state_when(relay, lambda state: state.state == "problem")
        assert ("processes" if name == "/proc/self" else "Relay's data folder") in state.message
        assert not await relay.jobs()
        assert not (await relay.call("ListHeldFiles", workflow="flow")).files
        assert "already in" not in (await relay.call("CountExisting", workflow="flow")).sentences[0]
        for asked in (b"token", b"environ"):
            assert [each.reason for each in (await relay.call("ExplainFile", path=asked)).answers] == [
                "not_watched"
            ]


@pytest.mark.parametrize(
    ("data", "watched", "settings"),
    [("data", "in", {}), (".local/relay", "", {}), ("data", "", {"recursive": False})],
    ids=["beside it", "hidden in it", "in a subfolder that is not watched"],
)
async def test_a_home_may_hold_both_the_data_folder_and_a_watched_one(tmp_path, data, watched, settings):
    async with InProcess(tmp_path / data) as relay:
        clip = put(tmp_path / watched / "a.mov")
        await relay.apply(watching(clip.parent, **settings))
        await why_when(relay, clip, "started")
        await jobs_of(relay, 1)


async def test_a_hard_link_to_the_admin_token_starts_no_job(tmp_path, folder):
    async with InProcess(tmp_path / "data") as relay:
        os.link(relay.data / "token", folder / "notes.txt")
        await relay.apply(watching(folder))
        await why_when(relay, put(folder / "a.mov"), "started")
        await why_when(relay, folder / "notes.txt", "private")
        assert [job.file_name for job in await relay.jobs()] == ["a.mov"]
