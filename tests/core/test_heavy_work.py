"""Heavy expressions and large values hold up only their own jobs."""

import asyncio
import json
import threading

import pytest

from relay.shared import clock, heavy, json_slices
from relay.shared.expressions import sandbox
from tests.core.steps import end, for_each, log, set_vars
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess

SLOW = "${'a' | upper}"


@pytest.fixture
def slow_filter(monkeypatch):
    """Has `upper` go on computing until `may_end` is set. `running` are the threads that are in it."""

    def upper(text):
        upper.running.add(threading.current_thread())
        try:
            while True:
                heavy.checkpoint()
                if not heavy.on_loop() and upper.may_end.wait(0.002):
                    return text.upper()
        finally:
            upper.running.discard(threading.current_thread())

    upper.may_end, upper.running = threading.Event(), set()
    monkeypatch.setitem(sandbox._SANDBOX.filters, "upper", upper)
    yield upper
    upper.may_end.set()


@pytest.mark.parametrize(
    "step",
    [
        log(SLOW),
        {"type": "flow.if", "with": {"condition": "'a' | upper == 'A'"}},
        for_each([SLOW], {"say": log()}),
        log(poll={"until": "'a' | upper == 'A'", "every": "1s", "for": "1m"}),
        {"type": "shell.run", "with": {"command": ["echo", SLOW]}},
        end(outputs={"a": SLOW}),
    ],
    ids=["setting", "condition", "loop", "poll", "action", "end"],
)
async def test_other_jobs_end_while_an_expression_is_worked_out(sqlite_relay, slow_filter, step):
    await sqlite_relay.apply(workflow({"think": step}, id="slow"))
    slow = await sqlite_relay.start("slow")
    await eventually(lambda: slow_filter.running)
    assert (await sqlite_relay.run({"say": log("${1 + 1}")})).status == "succeeded"
    assert (await sqlite_relay.job(slow)).status == "running"
    slow_filter.may_end.set()
    job = await sqlite_relay.finished(slow)
    assert (job.status, job.step["think"].status) == ("succeeded", "succeeded")


async def test_many_jobs_with_heavy_expressions_park_and_leave_their_places(relay, slow_filter):
    await relay.settings(job_cap=6)
    await relay.apply(workflow({"think": log(SLOW)}, id="slow"))
    slow = [await relay.start("slow") for _ in range(10)]

    async def parked():
        return len(await relay.jobs(statuses=["waiting"])) == 6

    await eventually(parked)
    assert "heavy expressions" in (await relay.jobs(statuses=["waiting"]))[0].message
    assert len(slow_filter.running) <= 1
    assert (await relay.run({"say": log()})).status == "succeeded"
    slow_filter.may_end.set()
    assert [(await relay.finished(each)).step["think"].outputs for each in slow] == [{"message": "A"}] * 10


async def test_a_cancel_and_a_loops_timeout_break_an_expression_off(sqlite_relay, slow_filter):
    await sqlite_relay.apply(workflow({"each": for_each([1], {"think": log(SLOW)}) | {"timeout": "1h"}}))
    cancelled = await sqlite_relay.start()
    await eventually(lambda: slow_filter.running)
    await sqlite_relay.call("CancelJobs", ids=[cancelled])
    assert (await sqlite_relay.finished(cancelled)).status == "cancelled"
    await eventually(lambda: not slow_filter.running)
    late = await sqlite_relay.start()
    await eventually(lambda: slow_filter.running)
    clock.advance(3601)
    assert (await sqlite_relay.finished(late)).reason == "timeout"
    await eventually(lambda: not slow_filter.running)


async def test_a_node_stops_during_a_heavy_poll_and_tests_the_same_result_afterwards(data, slow_filter):
    poll = {"until": "steps.say.message | upper == 'HELLO'", "every": "1h", "for": "2h"}
    async with InProcess(data, grace_seconds=3600) as relay:
        await relay.apply(
            workflow(
                {"say": log(poll=poll, save_as="said", next="then"), "then": log("${vars.said.message}")}
            )
        )
        job_id = await relay.start()
        await eventually(lambda: slow_filter.running)
    await eventually(lambda: not slow_filter.running)
    slow_filter.may_end.set()
    async with InProcess(data) as relay:
        job = await relay.finished(job_id)
    assert (job.step["then"].outputs, len(job.step["say"].logs)) == ({"message": "hello"}, 1)


async def test_a_heavy_poll_that_does_not_hold_tries_again_until_its_time_is_up(sqlite_relay, slow_filter):
    slow_filter.may_end.set()
    await sqlite_relay.apply(
        workflow({"say": log(poll={"until": "'a' | upper == 'B'", "every": "1h", "for": "1h"})})
    )
    job_id = await sqlite_relay.start()
    await sqlite_relay.until(job_id, lambda job: job.reason == "poll")
    clock.advance(3601)
    job = await sqlite_relay.finished(job_id)
    assert (job.reason, job.step["say"].outputs, len(job.step["say"].logs)) == ("timeout", None, 2)


async def test_a_slow_regular_expression_meets_its_limit_off_the_event_loop(sqlite_relay, monkeypatch):
    monkeypatch.setattr("relay.shared.expressions.budget.MAX_SECONDS", 0.2)
    functions, run = [], heavy.EXPRESSIONS.run
    monkeypatch.setattr(heavy.EXPRESSIONS, "run", lambda *given: functions.append(given) or run(*given))
    job = await sqlite_relay.run({"say": log("${('a' * 60 ~ '!') | regex_match('^(a|aa)+$')}")})
    assert (job.reason, "more than 0.2 seconds" in job.message, len(functions)) == (
        "invalid_request",
        True,
        1,
    )


async def test_a_large_value_is_not_read_or_written_on_the_loop_or_in_a_transaction(
    sqlite_relay, monkeypatch, tmp_path
):
    threads = set()
    for name in ("encoded", "decoded"):

        def note(*arguments, function=getattr(json_slices, name)):
            threads.add(threading.current_thread().name)
            return function(*arguments)

        monkeypatch.setattr(json_slices, name, note)
    rows = [{"n": n} for n in range(40_000)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    steps = {
        "read": {"type": "data.read", "with": {"source": str(tmp_path / "rows.json")}, "next": "each"},
        "each": for_each([1, 2], {"keep": set_vars(rows="${steps.read.data}")}, next="pause"),
        "pause": {"type": "flow.wait", "with": {"for": "1h"}, "next": "done"},
        "done": end(outputs={"rows": "${steps.each.results[1].steps.keep.rows}"}),
    }
    await sqlite_relay.apply(workflow(steps))
    job_id = await sqlite_relay.start()
    await eventually(lambda: sqlite_relay.jobs(statuses=["waiting"]))
    clock.advance(3601)
    await sqlite_relay.idle()
    assert (await sqlite_relay.job(job_id)).outputs == {"rows": rows}
    assert threads and not [name for name in threads if name.startswith(("MainThread", "database"))]


async def test_workflows_take_turns_at_a_worker_and_a_cancelled_caller_loses_only_its_own():
    worker, order, may_end = heavy.Worker(), [], threading.Event()
    first = asyncio.ensure_future(worker.run(may_end.wait, "a"))
    names = ["a1", "a2", "a3", "b1", "c1", "b2"]
    calls = [
        asyncio.ensure_future(worker.run(lambda name=name: order.append(name), name[0])) for name in names
    ]
    await asyncio.sleep(0)
    calls[1].cancel()
    may_end.set()
    await asyncio.wait([first, *calls])
    assert order == ["b1", "c1", "a1", "b2", "a3"]
