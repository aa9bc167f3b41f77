"""The limit on the values that one job holds."""

import pytest

from relay.executor.jobs.history import History
from relay.shared import clock
from tests.core.steps import for_each, log, set_vars, wait
from tests.harness import workflow

# A `vars.set` holds its value twice: as a setting and as an output.
BLOCK = "${'x' * 100000}"


@pytest.fixture(autouse=True)
def _one_mebibyte(monkeypatch):
    monkeypatch.setattr("relay.executor.interpreter.holdings.MOST_JOB_BYTES", 1 << 20)


def chain(count):
    return {
        f"s{n}": set_vars(f"s{n + 1}" if n + 1 < count else None, **{f"v{n}": BLOCK}) for n in range(count)
    }


async def test_a_job_just_under_the_limit_works_and_the_step_that_passes_it_fails(sqlite_relay):
    assert (await sqlite_relay.run(chain(5))).status == "succeeded"
    job = await sqlite_relay.run(chain(50) | {"tell": log("${error.kind}")}, on_error="tell")
    assert (job.reason, "job's values over the limit of 1 MiB" in job.message) == ("invalid_request", True)
    assert [step.slug for step in job.steps[-2:]] == ["s5", "tell"]
    assert job.step["tell"].outputs == {"message": "invalid_request"}


async def test_what_a_job_holds_is_still_counted_after_it_has_parked(relay):
    steps = chain(6) | {"pause": wait("1h", next="s4")}
    steps["s3"]["next"] = "pause"
    await relay.apply(workflow(steps))
    await relay.waiting(job_id := await relay.start())
    clock.advance(3601)
    job = await relay.finished(job_id)
    assert (job.status, job.steps[-1].slug) == ("failed", "s5")


async def test_values_that_a_job_has_let_go_do_not_count(sqlite_relay):
    steps = {
        "begin": set_vars("keep", n=0),
        "keep": set_vars("more", text=BLOCK, n="${vars.n + 1}"),
        "more": {"type": "flow.if", "with": {"condition": "vars.n < 20"}, "next": {"then": "pause"}},
        "pause": wait("1ms", next="keep"),
    }
    job = await sqlite_relay.run(steps)
    assert (job.status, job.step["keep"].outputs["n"]) == ("succeeded", 20)


async def test_what_a_loops_items_leave_for_its_results_counts(sqlite_relay):
    job = await sqlite_relay.run({"each": for_each(list(range(5000)), {"keep": set_vars(text=BLOCK)})})
    assert ("limit of 1 MiB" in job.message, job.steps[-1].position) == (True, "each[9]")


async def test_items_that_run_at_once_count_together(sqlite_relay):
    inner = {
        "match": {"type": "flow.switch", "with": {"value": BLOCK, "cases": {}}, "next": {"default": "pause"}}
    }
    inner["pause"] = wait("10ms")
    assert (
        await sqlite_relay.run({"each": for_each(list(range(20)), inner, concurrency=10)})
    ).status == "succeeded"
    inner["pause"] = wait("1h")
    await sqlite_relay.apply(workflow({"each": for_each(list(range(20)), inner, concurrency=20)}))
    job = await sqlite_relay.waiting(await sqlite_relay.start())
    assert sum(step.slug == "pause" for step in job.steps) == 10


async def test_settings_that_repeat_a_large_value_are_refused_and_not_stored(sqlite_relay, monkeypatch):
    monkeypatch.setattr("relay.executor.interpreter.holdings.MOST_JOB_BYTES", 100 << 20)
    monkeypatch.setattr("relay.executor.interpreter.evaluation.MOST_SETTINGS_BYTES", 1 << 20)

    def repeating(times):
        return {"one": set_vars("many", text=BLOCK), "many": set_vars(all=["${vars.text}"] * times)}

    assert (await sqlite_relay.run(repeating(10))).status == "succeeded"
    job = await sqlite_relay.run(repeating(16))
    assert ("settings are over the limit of 1 MiB" in job.message, job.step["many"].settings) == (True, None)


async def test_a_page_reads_no_more_rows_than_it_shows(relay, monkeypatch):
    await relay.apply(workflow(chain(5) | {"s4": {"type": "flow.end", "with": {"outputs": {"a": BLOCK}}}}))
    job_ids = [await relay.start() for _ in range(3)]
    await relay.idle()
    monkeypatch.setattr("relay.executor.jobs.views._BYTES_PER_PAGE", 300_000)
    monkeypatch.setattr("relay.executor.jobs.views._BYTES_PER_LIST", 150_000)
    loaded, entry = [], History.entry
    monkeypatch.setattr(
        History, "entry", lambda self, row, *more: loaded.append(row.slug) or entry(self, row, *more)
    )
    page = await relay.call("GetJob", id=job_ids[0])
    assert loaded == [step.slug for step in page.steps] == ["start", "s0", "s1"]
    assert len((await relay.job(job_ids[0])).steps) == 6
    assert len((await relay.call("ListJobs")).jobs) == 2
    assert [job.id for job in await relay.jobs()] == job_ids[::-1]
