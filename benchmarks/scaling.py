"""What more executors give: `python -m benchmarks.scaling [--quick]`. Needs PostgreSQL and kubectl.

The manifests' processes drain a queue of jobs whose two steps each wait 200 ms for a server, first with one
executor and then with four. Nothing else is restarted or changed. The cap is low, so that it is the limit
and this machine's processors are not.
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.cluster.deployment import Deployment
from tests.cluster.traffic import Sink
from tests.harness import workflow
from tests.harness.postgres import Postgres

JOB_CAP = 2
STEP_SECONDS = 0.2
EXECUTORS = 4
TARGET = 3.5


async def jobs_per_second(client, count):
    await client.settings(paused=True)
    # Every executor has heard within a second.
    await asyncio.sleep(1.5)
    ids = {await client.start() for _ in range(count)}
    await client.settings(paused=False)
    await client.idle(seconds=900)
    jobs = [job for job in await client.jobs() if job.id in ids]
    assert [job.status for job in jobs] == ["succeeded"] * count
    # The middle of the run, when every executor is full.
    ends = sorted(job.ended_at for job in jobs)[count // 10 : -count // 10]
    return (len(ends) - 1) / (ends[-1] - ends[0])


async def measure(folder, database_url, jobs_each):
    async with Deployment(folder, database_url, gateway=1, trigger=1, executor=1, connectors=1) as cluster:
        with Sink(STEP_SECONDS) as sink:
            steps = {"first": sink.post("first", "", next="second"), "second": sink.post("second", "")}
            await cluster.client.apply(workflow(steps))
            await cluster.client.settings(job_cap=JOB_CAP)
            one = await jobs_per_second(cluster.client, jobs_each)
            await cluster.scale("executor", EXECUTORS)
            return one, await jobs_per_second(cluster.client, jobs_each * EXECUTORS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    jobs_each = 30 if parser.parse_args().quick else 200
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        one, many = uvloop.run(measure(Path(folder), postgres.new_database(), jobs_each))
    print(f"1 executor   {one:5.1f} jobs/s (its cap allows {JOB_CAP / (2 * STEP_SECONDS):.0f})")
    print(f"{EXECUTORS} executors  {many:5.1f} jobs/s")
    print(f"Ratio        {many / one:5.2f} (target: at least {TARGET})")
    sys.exit(many / one < TARGET)


if __name__ == "__main__":
    main()
