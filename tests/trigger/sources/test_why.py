"""Every way in which a file is held back has a name. Those with a story of their own are tested with it."""

import os
import re
import threading

from relay.trigger.watch import questions
from tests.trigger.sources.driving import put, watching, why_when

OPENINGS = "has not started because|starts no job because|started as job|is not in a watched"
FOLDERS = {
    "clips": {"patterns": ["*.mov"]},
    "flat": {"recursive": False},
    "slow": {"settle": "1h"},
    "pairs": {"sidecars": ["{basename}.xml"]},
    "cards": {"unit": "folder", "requires": ["*.mhl"]},
    "frames": {"unit": "sequence"},
}
FILES = {
    "clips/.a.mov": "hidden",
    "clips/.cache/a.mov": "hidden",
    "clips/a.mov.part": "ignored",
    "clips/a.txt": "no_pattern",
    "clips/a.mov": "started",
    "flat/day/a.mov": "in_subfolder",
    "slow/a.mov": "settling",
    "pairs/a.mov": "waiting_for_companion",
    "pairs/b.xml": "companion",
    "cards/loose.mov": "not_in_a_folder",
    "cards/A001/a.mxf": "waiting_for_companion",
    "cards/A002/a.mxf": "unfinished_transfer",
    "frames/notes.txt": "not_a_frame",
    "elsewhere/a.mov": "not_watched",
}


async def test_each_rule_that_holds_a_file_back_is_named_in_a_sentence_about_it(sqlite_relay, folder):
    file = watching(folder)
    del file["steps"]["start"]
    for name, settings in FOLDERS.items():
        file["steps"][name] = watching(folder / name, **settings)["steps"]["start"]
    for path in (*FILES, "cards/A002/b.mxf.part"):
        put(folder / path)
    (folder / "clips/link.mov").symlink_to(folder / "clips/a.mov")
    (folder / "cards/A003").mkdir()
    os.mkfifo(folder / "clips/pipe.mov")
    await sqlite_relay.apply(file)
    others = {"clips/link.mov": "link", "clips/pipe.mov": "not_a_file", "clips/none.mov": "missing"}
    others |= {"flat/day": "folder", "cards/A003": "empty", f"clips/{'x' * 300}": "unreadable"}
    for path, reason in (FILES | others).items():
        message = (await why_when(sqlite_relay, folder / path, reason)).message
        assert re.fullmatch(rf"{folder / path} ({OPENINGS}) .*\.", message)


async def test_a_file_on_a_share_is_unseen_then_settling_then_growing(sqlite_relay, folder):
    relay, file = sqlite_relay, watching(folder, mode="network", settle="1h", poll="1h")
    await relay.apply(file)
    await why_when(relay, put(folder / "a.mov"), "not_seen_yet")
    await relay.restart()
    await why_when(relay, folder / "a.mov", "settling")
    assert "13 bytes" in (await why_when(relay, put(folder / "a.mov", b"a longer take"), "growing")).message


async def test_a_folder_that_does_not_answer_is_named_and_the_others_are_still_answered(
    sqlite_relay, folder, monkeypatch
):
    relay, share, released, lstat = sqlite_relay, folder / "share", threading.Event(), os.lstat

    def hanging(path, **options):
        if path == f"{share}/a.mov":
            released.wait()
        return lstat(path, **options)

    put(share / "a.mov")
    await relay.apply(watching(share, settle="1h"))
    await relay.apply(watching(put(folder / "disk/b.mov").parent) | {"id": "other"})
    monkeypatch.setattr(os, "lstat", hanging)
    monkeypatch.setattr(questions, "_PATIENCE_SECONDS", 0.3)
    try:
        await why_when(relay, share / "a.mov", "folder_hanging")
        await why_when(relay, folder / "disk/b.mov", "started")
    finally:
        released.set()
