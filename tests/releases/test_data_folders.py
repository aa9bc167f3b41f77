"""What each release left in its data folder, on today's code."""

from collections import Counter

import pytest

from relay.executor.job_format import JOB_FORMAT
from relay.shared import clock
from tests.gateway.visitors import Browser
from tests.harness import eventually
from tests.harness.in_process import InProcess
from tests.hooks.hooked import SECRET, job_of
from tests.releases.fixed_site import CARD, MEDIA, ROOT, release_site
from tests.releases.released_code import MADE, releases, unpack
from tests.simulators.catdv.seed import HARBOUR


@pytest.fixture(params=releases(), ids=lambda release: release["version"])
async def left(request):
    """A release's folder, a moment after its node was killed."""
    with release_site() as site:
        site.release = release = request.param
        site.ids = {name: job["id"] for name, job in release["jobs"].items()}
        unpack((MADE / f"{release['version']}.tar.xz").read_bytes(), ROOT)
        clock.advance(release["made_at"] + 1 - clock.now())
        yield site


async def answer_questions(relay):
    for entry in await relay.attention():
        if entry.kind == "approval":
            await relay.call("DecideApproval", id=entry.id, approved=True)
        elif entry.kind == "outcome_unknown":
            await relay.call("ResolveOutcome", id=entry.id, applied=True)


async def run_to_their_ends(relay, left, resume=()):
    """Gives each job what it waits for, and checks that all succeed and that no write is made twice."""
    (MEDIA / "nas/.mounted").touch()
    unfinished = []

    async def all_succeeded():
        await answer_questions(relay)
        unfinished[:] = [job for job in await relay.jobs() if job.status != "succeeded"]
        if again := [job.id for job in unfinished if job.held or (job.id in resume and job.resumable)]:
            await relay.call("ResumeJobs", ids=again)
        if all(job.status == "waiting" for job in unfinished):
            clock.advance(600)
        return not unfinished

    await eventually(all_succeeded, what=lambda: [(job.workflow, job.message) for job in unfinished])
    writes = Counter([*left.release["writes"], *(request.path for request in left.web.received("POST"))])
    wanted = [f"/{end}/{name}" for end in ("before", "after") for name in left.ids]
    assert writes == Counter([*wanted, "/item/a", "/item/b", "/item/c", "/unanswered", "/under-way"])
    assert [clip for _, clip, _ in left.catdv.writes] == [HARBOUR] * 2
    await eventually(lambda: not left.catdv.seats_in_use)
    files = {str(file.relative_to(MEDIA)): file.read_bytes() for file in MEDIA.rglob("*") if file.is_file()}
    moved = {f"{to}/card/{name}": content for to in ("first", "second") for name, content in CARD.items()}
    assert files == moved | {"clip.mov": b"a clip", "nas/clip.mov": b"a clip", "nas/.mounted": b""}


def test_todays_job_format_is_one_above_the_last_releases():
    assert len(releases()) + 1 == JOB_FORMAT


async def test_a_releases_folder_opens_whole_and_its_jobs_end_from_every_kind_of_wait(left):
    reasons = {job["reason"] for job in left.release["jobs"].values()}
    waits = {"time", "retry", "poll", "approval", "pool", "concurrent_jobs", "storage", "seat", "child"}
    assert reasons >= waits | {"outcome_unknown", "paused", "running"}
    assert len(list((MEDIA / "card").iterdir())) == len(CARD) - 1
    async with InProcess(ROOT / "data") as relay, Browser(relay.url) as browser:
        assert (await browser.sign_in("ana")).status_code == 200
        assert not [each for each in (await relay.call("ListWorkflows")).workflows if blocking(each)]
        await relay.settings(paused=False)
        await run_to_their_ends(relay, left, resume=[left.ids["failed"]])
        job = await job_of(relay, await relay.http.post("/hooks/hooked", headers={"X-Relay-Secret": SECRET}))
        assert (job.status, "A001" in str(job.step["find"].outputs)) == ("succeeded", True)


@pytest.mark.parametrize("to_postgres", [False, True], ids=["to sqlite", "to postgres"])
async def test_restored_from_a_releases_backup_every_kind_of_job_waits_for_a_person(
    left, to_postgres, request, command, tmp_path, monkeypatch
):
    url = request.getfixturevalue("new_url") if to_postgres else ""
    monkeypatch.setenv("RELAY_DATABASE_URL", url)
    restored = await command("restore", ROOT / "relay.backup", "--data", tmp_path / "new")
    assert restored.status == 0, restored.err
    async with InProcess(tmp_path / "new", url) as relay:
        (MEDIA / "nas/.mounted").touch()
        await relay.settings(paused=False, pools={"licence": 1})
        await answer_questions(relay)
        clock.advance(2 * 3600)
        # New jobs get the pool, the cap and the seat that restored jobs had, or were waiting for.
        for name in ("pool", "cap", "seat"):
            assert (await relay.finished(await relay.start(name, {"name": "new"}))).status == "succeeded"
        assert {each.path for each in left.web.received("POST")} == {"/before/new", "/after/new"}
        held = {job.id for job in await relay.jobs(held=True)}
        assert {name for name, job_id in left.ids.items() if job_id not in held} == {"failed"}
        left.web.requests.clear()
        left.catdv.writes.clear()
        await run_to_their_ends(relay, left, resume=[left.ids["failed"]])
        await eventually(lambda: has_no_entries(relay))


def blocking(workflow):
    return any(problem.blocking for problem in workflow.problems)


async def has_no_entries(relay):
    return not await relay.attention()
