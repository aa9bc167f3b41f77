"""Background loops that raise."""

import asyncio

import pytest
from structlog.testing import capture_logs

from relay.executor.jobs.alarms import Alarms
from relay.shared import clock
from relay.shared.errors import Unavailable
from relay.shared.loops import Loops, each_of
from tests.core.steps import wait
from tests.harness import eventually, workflow


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
@pytest.mark.parametrize("kind", ["keep", "every"])
async def test_a_loop_that_keeps_raising_pauses_ever_longer_and_is_logged_once(kind, error, monkeypatch):
    pauses, deaths, done, loops = [], [], asyncio.Event(), Loops()
    loops.on_death = deaths.append

    async def sleep(seconds):
        pauses.append(seconds)

    async def work():
        if len(pauses) < 10:
            raise error
        done.set()

    monkeypatch.setattr(clock, "sleep", sleep)
    with capture_logs() as lines:
        loops.keep("it", work) if kind == "keep" else loops.every(0, "it", work)
        await done.wait()
        await loops.stop()
    assert pauses == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30]
    assert [(line["log_level"], line["loop"], type(line["exc_info"])) for line in lines] == [
        ("error", "it", error)
    ]
    assert deaths == []


async def test_an_item_that_raises_keeps_no_other_back_but_an_outage_does():
    for error, expected in [(ValueError, [0, 1, 2]), (Unavailable, [0, 1])]:
        seen = []

        async def work(item, seen=seen, error=error):
            seen.append(item)
            if item == 1:
                raise error

        with pytest.raises(error):
            await each_of(range(3), work)
        assert seen == expected


async def test_jobs_are_still_woken_and_run_after_the_loops_that_do_so_have_raised(relay, monkeypatch):
    raised = []

    def once(real, name):
        def broken(*arguments):
            if name not in raised:
                raised.append(name)
                raise RuntimeError
            return real(*arguments)

        return broken

    dispatcher = relay.node.services["executor"].parts.dispatcher
    await relay.apply(workflow({"pause": wait("0.1s")}))
    monkeypatch.setattr(Alarms, "_ring", once(Alarms._ring, "alarms"))
    job_id = (await relay.finished(await relay.start())).id
    # Whatever a dispatcher has taken off its queue is found again by the sweep, which only PostgreSQL has.
    if relay.database.shared:
        monkeypatch.setattr(dispatcher, "start", once(dispatcher.start, "dispatcher"))
        job_id = await relay.start()
        await eventually(lambda: "dispatcher" in raised)
    assert (await relay.finished(job_id)).status == "succeeded"
    assert "alarms" in raised
    assert (await relay.http.get("/healthz")).status_code == 200
