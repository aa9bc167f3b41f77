"""A node's disk fills up while a job is sending, and is then freed."""

import asyncio
import resource
from contextlib import contextmanager

from tests.cluster.traffic import Sink
from tests.harness import eventually, workflow
from tests.simulators.server import Hang


@contextmanager
def writes_refused(node):
    """The kernel fails all its writes to files, its log's too. Unlike a mount, this needs no root."""
    before = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, before)


async def refuses_work_and_heals(node, full):
    """Returns the sentence that callers got meanwhile."""
    client, accepted, pid = node.client, {}, node.pid

    async def offer():
        key = str(len(accepted))
        answer = await client.http.post("/hooks/full", json={"key": key})
        if answer.status_code == 202:
            accepted[key] = answer.json()["run_id"]
        return answer

    async def refusal():
        return None if (answer := await offer()).status_code == 202 else answer

    with Sink(0) as sink:
        key = "${trigger.payload.key}"
        steps = {"first": sink.post("first", key, next="second"), "second": sink.post("second", key)}
        await client.apply(workflow(steps, "full", {"type": "trigger.webhook", "with": {"auth": "none"}}))
        sink.fail("POST", "/first", hang := Hang())
        await offer()
        await eventually(hang.reached.is_set)
        with full(node):
            refused = await eventually(refusal)
            hang.release()
            # Long enough for every background loop to meet the full disk too.
            await asyncio.sleep(3)
            assert len(await client.jobs(workflow="full")) == len(accepted)
        assert (await offer()).status_code == 202
        jobs = [await client.finished(job_id) for job_id in accepted.values()]
        assert {job.status for job in jobs} == {"succeeded"}
        assert sorted(sink.writes()) == sorted((key, name) for key in accepted for name in steps)
    await node.healthy()
    assert node.pid == pid
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    return refused.json()["error"]
