"""`make demo` does what its guide says."""

import asyncio
import json
import re
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

from relay.shared import data_folder
from tests.harness import Client, eventually
from tests.simulators.catdv.seed import BRACKETS, MARKED


async def test_the_demo_does_what_its_guide_says_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setenv("RELAY_DATABASE_URL", "postgresql:///must-not-be-used?host=/nonexistent")
    command = [sys.executable, "-m", "scripts.demo", "--http", "127.0.0.1:0"]
    demo = await asyncio.create_subprocess_exec(*command, cwd=Path(__file__).parents[2], stdout=PIPE)
    try:
        guide = (await demo.stdout.readuntil(b"deletes its data")).decode()
        data = Path(re.search(r"RELAY_DATA=(\S+)", guide)[1])
        addresses = json.loads((data / data_folder.ADDRESSES).read_text())
        relay = Client(addresses["grpc"], addresses["http"], (data / data_folder.TOKEN).read_text().strip())
        await relay.armed("publish")
        (Path(re.search(r"> (\S+)", guide)[1])).write_text("rushes")
        started = [
            await relay.start("approve", {"clip": clip} if clip else None) for clip in (0, BRACKETS, MARKED)
        ]
        plain, flaky, lossy = [await relay.finished(job_id) for job_id in started]
        assert (plain.status, flaky.status, lossy.reason) == ("succeeded", "succeeded", "outcome_unknown")
        assert len(flaky.step["clip"].attempts) == 3
        await eventually(lambda: relay.jobs(workflow="publish", statuses=["succeeded"]))
        [ingest] = await eventually(lambda: relay.jobs(workflow="ingest"))
        await relay.until(ingest.id, lambda job: job.reason == "approval")
        await relay.until(await relay.start("hold-a-seat"), lambda job: "pause" in job.step)
        await relay.close()
    finally:
        demo.terminate()
        status = await demo.wait()
    assert (status, data.exists()) == (0, False)
