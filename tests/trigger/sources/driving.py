"""What the tests of every source do with a node."""

import json
import os
from datetime import datetime

from relay.shared import clock
from tests.harness.client import workflow
from tests.harness.waiting import eventually

NOTE = {"note": {"type": "log", "with": {"message": "started"}}}


def triggered_by(kind, settings, steps=NOTE, **more):
    return workflow(steps, trigger={"type": f"trigger.{kind}", "with": settings}, **more)


def watching(folder, steps=NOTE, enabled=True, **settings):
    quick = {"path": str(folder), "settle": "50ms", "poll": "50ms"}
    return triggered_by("watch_folder", quick | settings, steps, enabled=enabled)


def put(path, content=b"media"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def set_clock(instant):
    clock.advance(datetime.fromisoformat(instant).timestamp() - clock.now())


async def jobs_of(relay, count, workflow_id="flow", moving=0):
    """Oldest first, once there are that many. `moving` moves the clock by so much at each look."""
    found = []

    async def enough():
        found[:] = reversed(await relay.jobs(workflow=workflow_id))
        if len(found) < count:
            clock.advance(moving)
        return len(found) >= count

    await eventually(enough, what=lambda: found)
    assert len(found) == count, found
    return found


async def state_when(relay, condition, workflow_id="flow", moving=0):
    seen = []

    async def holds():
        seen[:] = (await relay.call("ListTriggerStates", workflow=workflow_id)).triggers
        if not (state := next(filter(condition, seen), None)):
            clock.advance(moving)
        return state

    return await eventually(holds, what=lambda: seen)


async def why_when(relay, path, reason, moving=0):
    seen = []

    async def holds():
        seen[:] = (await relay.call("ExplainFile", path=os.fsencode(path))).answers
        clock.advance(moving)
        return seen[0] if seen[0].reason == reason else None

    return await eventually(holds, what=lambda: seen)


async def listen(relay, file):
    """Starts a test of the draft, and returns a function that waits for its job and checks its replay."""
    test = (await relay.call("StartTest", source=json.dumps(file))).test
    await state_when(relay, lambda state: state.state == "armed", file["id"])

    async def its_job(moving=0):
        async def started():
            clock.advance(moving)
            return (await relay.call("GetTest", id=test.id)).test.job_id

        job = await relay.finished(await eventually(started))
        await replays_alike(relay, file, job)
        return job

    return its_job


async def replays_alike(relay, file, job):
    test = (await relay.call("StartTest", source=json.dumps(file), replay_job_id=job.id)).test
    again = await relay.finished(test.job_id)
    assert (again.id != job.id, again.mode, again.status) == (True, "test", job.status)
    assert again.trigger | {"fired_at": ""} == job.trigger | {"fired_at": ""}


async def fill_queue(relay):
    """Leaves no room for another job, and returns a function that makes room again."""
    busy = {"busy": {"type": "shell.run", "with": {"command": ["sleep", "600"]}}}
    await relay.apply(workflow(busy, id="filler", concurrent_jobs=1))
    running = await relay.start("filler")
    await relay.until(running, lambda job: job.status == "running")
    fillers = [await relay.start("filler"), running]
    await relay.settings(queue_limit=1)

    async def make_room():
        await relay.call("CancelJobs", ids=fillers)
        await relay.settings(queue_limit=1000)

    return make_room
