"""Watch folders on a whole node. tests/trigger/watch/ has the engine's own cases."""

import os
import shutil

import pytest
from sqlalchemy import select

from relay.shared import clock
from relay.trigger.forgetting import forget_all_but
from relay.trigger.source_tables import source_notes, watched_files
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import (
    NOTE,
    fill_queue,
    jobs_of,
    listen,
    put,
    state_when,
    watching,
    why_when,
)


async def test_a_file_starts_one_job_that_is_remembered_across_a_restart_and_an_edit(relay, folder):
    steps = {"note": {"type": "log", "with": {"message": "${item.ext} ${item.size}"}}}
    await relay.apply(watching(folder, steps))
    clip = put(folder / "day 1" / os.fsdecode(b"caf\xe9.MOV"))
    job = await relay.finished((await jobs_of(relay, 1))[0].id)
    assert job.step["note"].outputs == {"message": ".MOV 5"}
    assert {name: job.trigger[name] for name in ("path", "basename", "ext", "folder", "files")} == {
        "path": str(clip),
        "basename": clip.stem,
        "ext": "MOV",
        "folder": {"path": "day 1"},
        "files": [str(clip)],
    }
    await why_when(relay, clip, "started")
    clock.advance(40 * 86400)  # The executor's own memory of the event has run out by now.
    await relay.restart()
    edited = watching(folder, steps, patterns=["*.mov"])
    edited["steps"]["renamed"] = edited["steps"].pop("start")
    await relay.apply(edited)
    await why_when(relay, put(folder / "later.mov"), "started")
    assert (await why_when(relay, clip, "started")).job_id == job.id
    assert [each.trigger["name"] for each in await relay.jobs() if each.id != job.id] == ["later.mov"]


async def test_enabling_says_how_many_files_are_there_and_can_ignore_them(sqlite_relay, folder):
    relay = sqlite_relay
    for name in ("a.mov", "day/b.mov", "c.mov.part", "Thumbs.db", "~$notes.docx", "@eaDir/d.mov"):
        put(folder / name)
    await relay.apply(watching(folder, enabled=False, existing="ignore"))
    assert list((await relay.call("CountExisting", workflow="flow")).sentences) == [
        f"2 files are already in {folder} and will be ignored."
    ]
    assert "'flow' is disabled" in (await why_when(relay, folder / "a.mov", "workflow_disabled")).message
    await relay.call("SetEnabled", id="flow", enabled=True)
    await why_when(relay, folder / "a.mov", "existing")
    put(folder / "new.mov")
    assert (await jobs_of(relay, 1))[0].trigger["name"] == "new.mov"


async def test_why_takes_a_name_or_any_path_and_knows_what_is_not_watched(sqlite_relay, folder, tmp_path):
    relay = sqlite_relay
    await relay.apply(watching(folder, settle="1h"))
    clip = put(folder / "day/Clip.mov")
    (tmp_path / "link").symlink_to(folder)
    for asked in (clip, "clip.MOV", tmp_path / "link/day/Clip.mov"):
        assert (await why_when(relay, asked, "settling")).path == str(clip)
    assert str(folder) in (await why_when(relay, f"{folder}2/a.mov", "not_watched")).message
    held = await relay.call("ListHeldFiles", workflow="flow", trigger="start")
    assert (held.total, [(each.path, each.reason) for each in held.files]) == (1, [(str(clip), "settling")])
    await relay.settings(paused=True)
    await why_when(relay, clip, "paused")


async def test_a_file_waits_for_room_in_the_queue(sqlite_relay, folder):
    await sqlite_relay.apply(watching(folder))
    make_room = await fill_queue(sqlite_relay)
    await why_when(sqlite_relay, put(folder / "a.mov"), "queue_full")
    await state_when(sqlite_relay, lambda state: state.state == "waiting" and "full" in state.message)
    await make_room()
    await jobs_of(sqlite_relay, 1)


async def test_a_file_edited_before_its_job_acts_fails_that_job_and_starts_anew(sqlite_relay, folder):
    relay = sqlite_relay
    await relay.apply(
        watching(folder, {"pause": {"type": "flow.wait", "with": {"for": "1h"}, "next": "note"}} | NOTE)
    )
    clip = put(folder / "a.mov")
    first = await relay.waiting((await jobs_of(relay, 1))[0].id)
    put(clip, b"a longer take")
    await why_when(relay, clip, "job_queued")
    clock.advance(3600)
    assert (await relay.finished(first.id)).reason == "source_changed"
    second = await relay.waiting((await jobs_of(relay, 2))[1].id)
    clock.advance(3600)
    assert (await relay.finished(second.id)).status == "succeeded"
    put(clip, b"an edit after the job")
    entry = (await eventually(relay.attention))[0]
    assert (entry.kind, entry.job_id) == ("file_changed", second.id)
    await why_when(relay, clip, "edited")


async def test_a_source_that_is_not_as_it_was_fails_its_job_and_is_left_alone(sqlite_relay, folder, tmp_path):
    relay = sqlite_relay
    pause = {"type": "flow.wait", "with": {"for": "1h"}, "next": "remove"}
    remove = {"type": "file.delete", "with": {"without_proof": True}}
    await relay.apply(watching(folder, {"pause": pause, "remove": remove}))
    clips = {name: put(folder / name) for name in ("kept", "removed", "replaced", "linked")}
    jobs = [await relay.waiting(job.id) for job in await jobs_of(relay, 4)]
    twin = put(tmp_path / "twin")
    shutil.copystat(clips["replaced"], twin)
    twin.replace(clips["replaced"])
    clips["removed"].unlink()
    clips["linked"].unlink()
    clips["linked"].symlink_to(put(tmp_path / "elsewhere"))
    clock.advance(3600)
    ended = {job.trigger["name"]: await relay.finished(job.id) for job in jobs}
    assert ended.pop("kept").status == "succeeded"
    assert {name: (job.status, job.reason) for name, job in ended.items()} == {
        "removed": ("failed", "source_unavailable"),
        "replaced": ("failed", "source_changed"),
        "linked": ("failed", "source_changed"),
    }
    assert sorted(path.name for path in folder.iterdir() if path.exists()) == ["linked", "replaced"]
    assert (await jobs_of(relay, 5))[-1].trigger["name"] == "replaced"


async def test_whole_deliveries_give_their_parts_to_the_job(sqlite_relay, folder):
    relay = sqlite_relay
    file = watching(folder / "spots", sidecars=["{basename}.xml"], incomplete_after="1h")
    for unit in ("folder", "sequence"):
        file["steps"][unit] = watching(folder / unit, unit=unit)["steps"]["start"]
    for name in ("spots/a.mov", "folder/A001.RDM/x/1.r3d", "sequence/f.08.exr", "sequence/f.10.exr"):
        put(folder / name)
    await relay.apply(file)
    await why_when(relay, folder / "spots/a.mov", "waiting_for_companion")
    clock.advance(3600)
    assert (await eventually(relay.attention))[0].kind == "incomplete_delivery"
    put(folder / "spots/a.xml")
    jobs = [await relay.finished(job.id) for job in await jobs_of(relay, 3)]
    assert {job.status for job in jobs} == {"succeeded"}
    values = {job.trigger["node_id"]: job.trigger for job in jobs}
    assert values["start"]["sidecars"] == {"xml": str(folder / "spots/a.xml")}
    assert (values["folder"]["basename"], len(values["folder"]["files"])) == ("A001.RDM", 1)
    assert values["sequence"]["sequence"]["missing"] == [9]


@pytest.mark.parametrize("enabled", [False, True])
async def test_a_test_takes_the_next_file_which_then_starts_no_normal_job(sqlite_relay, folder, enabled):
    relay = sqlite_relay
    await relay.apply(watching(folder, enabled=enabled))
    its_job = await listen(relay, watching(folder))
    put(folder / "tested.mov")
    assert (await its_job()).trigger["name"] == "tested.mov"
    await relay.apply(watching(folder))
    await why_when(relay, put(folder / "later.mov"), "started")
    assert [job.trigger["name"] for job in await relay.jobs() if job.mode == "production"] == ["later.mov"]


async def test_a_deleted_workflow_is_forgotten_after_a_month_and_no_sooner(relay, folder):
    database = relay.database

    async def owners(table):
        return await database.read(lambda tx: set(tx.scalars(select(table.c.workflow))))

    async def only_one_is_left():
        clock.advance(86400)
        return await owners(source_notes) == {"back"}

    for name in ("gone", "back"):
        await relay.apply(watching(folder / name) | {"id": name})
        await why_when(relay, put(folder / name / "a.mov"), "started")

    async def both_are_stored():
        return await owners(watched_files) == {"gone", "back"}

    await eventually(both_are_stored)
    for name in ("gone", "back"):
        await relay.call("DeleteWorkflow", id=name)
    for _ in range(2):
        await forget_all_but(database, [])
        clock.advance(10 * 86400)
    assert await both_are_stored()
    await relay.apply(watching(folder / "back") | {"id": "back"})
    await state_when(relay, lambda state: state.state == "armed", "back")
    await eventually(only_one_is_left)
    assert await owners(watched_files) == {"back"}
