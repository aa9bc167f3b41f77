"""A full queue."""

import threading

from sqlalchemy import event

from relay.executor.jobs.queue_length import QueueLength
from tests.core.steps import wait
from tests.hooks.hooked import hooked


async def post(relay, times, workflow_id="flow"):
    return [(await relay.http.post(f"/hooks/{workflow_id}")).status_code for _ in range(times)]


async def test_refusing_an_event_counts_no_jobs(relay, monkeypatch):
    await relay.apply(hooked())
    await relay.settings(queue_limit=3, paused=True)
    counts, thread, recount = [], threading.local(), QueueLength.recount

    def in_background(self, tx):
        thread.recounting = True
        try:
            recount(self, tx)
        finally:
            thread.recounting = False

    def note(connection, cursor, statement, *_):
        if "count(" in statement and "FROM jobs" in statement and not getattr(thread, "recounting", False):
            counts.append(statement)

    monkeypatch.setattr(QueueLength, "recount", in_background)
    await relay.restart()
    await relay.armed("flow")
    event.listen(relay.database.engine, "before_cursor_execute", note)
    assert await post(relay, 30) == [202] * 3 + [429] * 27
    assert counts == []
    await relay.restart()
    await relay.armed("flow")
    assert await post(relay, 1) == [429]


async def test_jobs_that_have_begun_and_parked_take_no_room_in_the_queue(relay):
    await relay.apply(hooked({"pause": wait("1h")}))
    await relay.settings(queue_limit=2)
    for _ in range(10):
        answer = await relay.http.post("/hooks/flow")
        assert answer.status_code == 202
        await relay.waiting(answer.json()["run_id"])
