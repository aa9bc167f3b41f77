"""Many workflows and many records, on both databases: `python -m benchmarks.growth [--quick]`.

Each ratio is of medians, from sizes that are measured by turns, so that a change in the machine's speed
meets both.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.figures import missed, show
from relay.shared import data_folder
from relay.shared.database.postgres import postgres_engine
from relay.shared.database.sqlite import sqlite_engine
from tests.growth.filling import facility, fill, orders
from tests.harness import NodeProcess, workflow
from tests.harness.postgres import Postgres

WORKFLOWS_TARGET, LOOK_UP_TARGET, WEBHOOK_TARGET_SECONDS = 12, 2, 1
LOOK_UPS_PER_JOB = 50


async def apply_and_list(folder, database_url, count):
    """The seconds until a new node has saved them all, listed them and armed their triggers."""
    sources = [json.dumps(each) for each in facility(count)]
    async with NodeProcess(folder, database_url) as node:
        client = node.client
        # What a node does only once would flatter the larger number.
        for each in facility(3):
            await client.apply(each)
        await client.call("ListWorkflows")
        for each in facility(3):
            await client.call("DeleteWorkflow", id=each["id"])
        began = time.perf_counter()
        for source in sources:
            assert (await client.call("Apply", source=source)).result == "created"
        listed = (await client.call("ListWorkflows")).workflows
        while any(each.state != "armed" for each in (await client.call("ListTriggerStates")).triggers):
            await asyncio.sleep(0.02)
        seconds = time.perf_counter() - began
        assert len(listed) == count
        assert not any(problem.blocking for each in listed for problem in each.problems)
        return seconds


async def look_up(client, count, numbers):
    """The seconds that a job takes for each `record.get`."""
    wanted = [numbers.randrange(count) for _ in range(LOOK_UPS_PER_JOB)]
    job = await client.finished(await client.start("look-up", [f"o{each}" for each in wanted]))
    assert [step.outputs["values"]["copies"] for step in job.steps if step.slug == "get"] == wanted
    return (job.ended_at - job.started_at) / LOOK_UPS_PER_JOB


async def stock(node, database_url, count):
    await node.client.apply(orders())
    get = {"type": "record.get", "with": {"collection": "orders", "where": {"order": "${loop.value}"}}}
    each = {"type": "flow.for_each", "with": {"items": "${trigger.payload}"}, "first": "get"}
    await node.client.apply(workflow({"each": each | {"steps": {"get": get}}}, "look-up"))
    await node.terminate()
    engine = (
        postgres_engine(database_url) if database_url else sqlite_engine(node.data / data_folder.DATABASE)
    )
    with engine.begin() as tx:
        if not database_url:
            tx.exec_driver_sql("BEGIN")
        fill(tx, count)
    engine.dispose()
    await node.start()


async def webhooks_during_a_change(client):
    """The seconds that the change takes, and those of each answer meanwhile."""
    say = {"say": {"type": "log", "with": {"message": "hello"}}}
    await client.apply(workflow(say, "say", {"type": "trigger.webhook", "with": {"auth": "none"}}))
    started, spans = time.perf_counter(), []
    # Each record is checked for a duplicate, rewritten and indexed again.
    change = asyncio.create_task(client.apply(orders(copies={"type": "text", "unique": True})))
    while not change.done():
        began = time.perf_counter()
        assert (await client.http.post("/hooks/say", json={})).status_code == 202
        spans.append(time.perf_counter() - began)
        await asyncio.sleep(0.05)
    assert change.result().result == "updated"
    return time.perf_counter() - started, spans


async def measure_workflows(new_node, few, rounds):
    seconds = {few: [], few * 10: []}
    for count in [*seconds] * rounds:
        seconds[count].append(await apply_and_list(*new_node(), count))
    small, large = map(statistics.median, seconds.values())
    show(f"Apply and list {few}", f"{small:.2f} s")
    ratio = large / small
    figure = f"{large:.2f} s, {ratio:.1f} times"
    show(f"Apply and list {few * 10}", figure, f"at most {WORKFLOWS_TARGET}", ratio <= WORKFLOWS_TARGET)


async def measure_records(new_node, many, rounds):
    counts, places, numbers = (1000, many), (new_node(), new_node()), random.Random(1)
    async with NodeProcess(*places[0]) as few_node, NodeProcess(*places[1]) as many_node:
        nodes = dict(zip(counts, (few_node, many_node), strict=True))
        for count, (_, database_url) in zip(counts, places, strict=True):
            await stock(nodes[count], database_url, count)
        seconds = {count: [] for count in counts}
        for count in counts * rounds * 5:
            seconds[count].append(await look_up(nodes[count].client, count, numbers))
        small, large = map(statistics.median, seconds.values())
        show(f"A look-up among {counts[0]:,}", f"{small * 1000:.2f} ms")
        figure, is_met = f"{large * 1000:.2f} ms, {large / small:.2f} times", large / small <= LOOK_UP_TARGET
        show(f"A look-up among {many:,}", figure, f"at most {LOOK_UP_TARGET}", is_met)
        whole, spans = await webhooks_during_a_change(many_node.client)
    show(f"A field of {many:,} changes", f"{whole:.1f} s")
    figure = f"{max(spans) * 1000:.0f} ms of {len(spans)}, median {statistics.median(spans) * 1000:.0f} ms"
    target = f"within {WEBHOOK_TARGET_SECONDS} s"
    show("The slowest webhook meanwhile", figure, target, max(spans) <= WEBHOOK_TARGET_SECONDS)


async def measure(top, postgres, quick):
    few, many, rounds = (10, 5000, 1) if quick else (50, 100_000, 3)
    for name, new_url in (("SQLite", lambda: ""), ("PostgreSQL", postgres.new_database)):
        print(name)

        def new_node(new_url=new_url):
            return Path(tempfile.mkdtemp(dir=top)), new_url()

        await measure_workflows(new_node, few, rounds)
        await measure_records(new_node, many, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        uvloop.run(measure(folder, postgres, quick))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
