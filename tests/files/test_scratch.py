"""A job's working folder goes by itself, so it must never hold the last copy when it does."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from relay.shared import clock
from tests.files.bench import action, card, contents, names, put
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.harness.processes import RELAY, clean_environment

DAY = 86400


def chain(*steps):
    linked = [step | {"next": f"s{n + 1}"} for n, step in enumerate(steps[:-1])] + [steps[-1]]
    return {f"s{n}": step for n, step in enumerate(linked)}


def scratch_of(relay, job):
    return relay.data / "scratch" / job.id


async def pruned(relay, job):
    async def is_gone():
        return not await relay.jobs(ids=[job.id])

    await eventually(is_gone)


async def test_footage_left_in_scratch_is_kept_and_listed_until_someone_takes_it(relay, tmp_path):
    whole = contents(source := card(tmp_path / "B007"))
    note = action("file.write", to="${job.scratch}/notes.txt", text="working")
    job = await relay.run(chain(action("file.move", source=source, to="${job.scratch}/work/"), note))
    (entry,) = await eventually(relay.attention)
    home = scratch_of(relay, job)
    assert (job.status, entry.kind, entry.job_id) == ("succeeded", "kept_in_scratch", job.id)
    assert f"{home}/work/B007/Clip/A001C001.mov and 2 more" in entry.message
    await eventually(lambda: names(home) == ["work"])

    other = await relay.run(chain(note), id="other")
    clock.advance(400 * DAY)
    await pruned(relay, other)
    await relay.restart()
    assert contents(home / "work/B007") == whole and [each.id for each in await relay.attention()] == [
        entry.id
    ]

    (home / "work/B007").rename(tmp_path / "rescued")
    clock.advance(10)
    await eventually(lambda: not home.exists())
    assert await relay.attention() == []


async def test_a_failed_jobs_footage_outlasts_its_history_even_if_the_entry_is_dismissed(
    sqlite_relay, tmp_path
):
    relay, missing = sqlite_relay, action("file.checksum", source=tmp_path / "missing")
    job = await relay.run(
        chain(action("file.move", to="${job.scratch}/"), missing), file=put(tmp_path / "a.mov")
    )
    (entry,) = await eventually(relay.attention)
    await relay.call("DismissAttention", id=entry.id)
    clock.advance(40 * DAY)
    await pruned(relay, job)
    assert job.status == "failed" and contents(scratch_of(relay, job)) == {"a.mov": b"footage"}


@pytest.mark.parametrize(
    "renaming",
    [
        action("file.move", to="${job.scratch}/day2/b.mov"),
        action("shell.run", command=["mv", "a.mov", "b.mov"]),
    ],
)
async def test_footage_is_followed_as_it_is_renamed_within_scratch(sqlite_relay, other_disk, renaming):
    steps = chain(action("file.move", to="${job.scratch}/"), renaming)
    job = await sqlite_relay.run(steps, file=put(other_disk / "a.mov"))
    (entry,) = await eventually(sqlite_relay.attention)
    assert "b.mov" in entry.message and list(contents(scratch_of(sqlite_relay, job)).values()) == [b"footage"]


async def test_scratch_goes_when_its_footage_has_been_moved_on_and_the_rest_was_made_there(
    sqlite_relay, tmp_path
):
    steps = chain(
        action("file.move", to="${job.scratch}/"),
        action("file.move", to=f"{tmp_path}/out/"),
        action("file.write", to="${job.scratch}/notes.txt", text="delivered"),
        action("file.move", to="${job.scratch}/renamed.txt"),
    )
    job = await sqlite_relay.run(steps, file=put(tmp_path / "a.mov"))
    await eventually(lambda: not any(path.is_file() for path in (sqlite_relay.data / "scratch").rglob("*")))
    assert job.status == "succeeded" and await sqlite_relay.attention() == []
    assert contents(tmp_path) == {"out/a.mov": b"footage"}


@pytest.mark.parametrize("ending", ["approved", "cancelled"])
async def test_footage_that_the_first_release_moved_in_is_kept_though_it_has_no_mark(relay, tmp_path, ending):
    steps = chain(
        action("file.move", to="${job.scratch}/"),
        action("file.move", to="${job.scratch}/day2/b.mov"),
        action("file.write", to="${job.scratch}/notes.txt", text="working"),
        action("flow.approval", question="Go on?"),
    )
    await relay.apply(workflow(steps))
    job = await relay.waiting(await relay.start(file=put(tmp_path / "a.mov")))
    shutil.rmtree(relay.data / "scratch/.moved-in")
    (question,) = await relay.attention()
    if ending == "approved":
        await relay.call("DecideApproval", id=question.id, approved=True)
        await relay.finished(job.id)
    else:
        await relay.call("CancelJobs", ids=[job.id])
        await relay.finished(job.id)
        clock.advance(40 * DAY)
    (entry,) = await eventually(relay.attention)
    await eventually(lambda: contents(scratch_of(relay, job)) == {"day2/b.mov": b"footage"})
    assert "day2/b.mov" in entry.message


@pytest.mark.parametrize("proof", ["${steps.s0}", "${job.scratch}/", "LINK/${job.id}/a.mov"])
async def test_a_copy_in_a_scratch_folder_is_no_proof(data, tmp_path, proof):
    source, link = put(tmp_path / "a.mov"), tmp_path / "link"
    link.symlink_to(tmp_path / "fast")
    delete = action("file.delete", source=source, proof=proof.replace("LINK", str(link)))
    async with InProcess(data, scratch=tmp_path / "fast") as relay:
        job = await relay.run(chain(action("file.copy", source=source, to="${job.scratch}/"), delete))
    assert job.reason == "verification_failed" and "scratch folder" in job.message and source.exists()


async def test_a_jobs_folder_serves_its_descendants_and_goes_when_they_have_ended(relay, tmp_path):
    start = {"type": "trigger.start"}
    await relay.settings(confine_to_storages=True, storages=[{"name": "media", "path": str(tmp_path)}])
    ask = action("flow.approval", question="Deliver?") | {"next": {"approved": "deliver"}}
    steps = {"ask": ask, "deliver": action("file.copy", to=f"{tmp_path}/")}
    await relay.apply(workflow(steps, id="grandchild", trigger=start))
    await relay.apply(
        workflow(
            chain(action("workflow.start", workflow="grandchild", wait=False)), id="child", trigger=start
        )
    )
    write = action("file.write", to="${job.scratch}/report.txt", text="all well")
    parent = await relay.run(chain(write, action("workflow.start", workflow="child", wait=False)))
    (question,) = await eventually(relay.attention)
    unrelated = await relay.run(
        chain(action("file.checksum", source=scratch_of(relay, parent) / "report.txt")), id="other"
    )
    assert (parent.status, unrelated.reason) == ("succeeded", "permission")

    clock.advance(40 * DAY)
    await pruned(relay, unrelated)
    await relay.call("DecideApproval", id=question.id, approved=True)
    assert (await relay.finished(question.job_id)).status == "succeeded"
    assert contents(tmp_path) == {"report.txt": b"all well"}
    await eventually(lambda: not scratch_of(relay, parent).exists())


def test_relay_run_keeps_what_was_left_in_the_scratch_folder_of_its_passing_node(tmp_path):
    source, temporary = put(tmp_path / "a.mov"), tmp_path / "temporary"
    temporary.mkdir()
    file = put(tmp_path / "flow.yaml", json.dumps(workflow(chain(action("file.move", to="${job.scratch}/")))))
    variables = clean_environment() | {"TMPDIR": str(temporary)}
    run = subprocess.run(
        [RELAY, "run", file, "--file", source], env=variables, capture_output=True, text=True
    )
    ((kept, content),) = contents(temporary).items()
    assert content == b"footage" and f"{Path(temporary, kept)} was moved into the scratch" in run.stderr
