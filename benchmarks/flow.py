"""What long loops and many waiting jobs cost: `python -m benchmarks.flow [--quick]`."""

import argparse
import asyncio
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psutil
import uvloop

from relay.shared import data_folder
from tests.core.steps import for_each, log, record, set_vars, stock
from tests.harness import NodeProcess, workflow

MIB = 1 << 20
LOOP_TARGET, MEMORY_TARGET_MIB = 12, 20
IDLE_SECONDS = 10


def stored_bytes(node):
    with closing(sqlite3.connect(node.data / data_folder.DATABASE)) as database:
        pages, free, size = (
            database.execute(f"PRAGMA {each}").fetchone()[0]
            for each in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


async def loop_cost(node, items):
    """Each item sets a variable and reads a record, so each has a commit of its own."""
    before = stored_bytes(node)
    job_id = await node.client.start("loop", list(range(items)))
    await node.client.idle(900)
    (job,) = await node.client.jobs(ids=[job_id])
    assert job.status == "succeeded", job.message
    return job.ended_at - job.started_at, stored_bytes(node) - before


async def loops(node, items):
    await stock(node.client, tape={"count": 1})
    body = {"note": set_vars("read", n="${loop.value}"), "read": record("get", id="tape")}
    await node.client.apply(workflow({"each": for_each("${trigger.payload}", body)}, "loop"))
    await loop_cost(node, 50)
    # One short loop is over too soon to average out noise, so several surround the long one.
    costs = [await loop_cost(node, items // part) for part in (10, 10, 10, 1, 10, 10, 10)]
    long_time, long_bytes = costs.pop(3)
    short_time, short_bytes = map(statistics.median, zip(*costs, strict=True))
    print(f"A loop of {items // 10:,} items: {short_time:.2f} s, {short_bytes / 1e6:.2f} MB")
    print(f"A loop of {items:,} items: {long_time:.2f} s, {long_bytes / 1e6:.2f} MB")
    ratios = long_time / short_time, long_bytes / short_bytes
    print(
        f"  {ratios[0]:.1f} times the time, {ratios[1]:.1f} times the bytes (target: at most {LOOP_TARGET})"
    )
    return max(ratios) <= LOOP_TARGET


async def at_rest(node):
    """Its resident MiB, and its share of a core."""
    process = psutil.Process(node.pid)
    await asyncio.sleep(2)
    process.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    return process.memory_info().rss / MIB, process.cpu_percent()


async def waits(node, count):
    client = node.client
    pause = {"type": "flow.wait", "with": {"until": "${trigger.payload}"}, "next": "after"}
    await client.apply(workflow({"pause": pause, "after": log()}))

    async def start(number, until):
        async def caller():
            for _ in turns:
                await client.start(payload=datetime.fromtimestamp(until, UTC).isoformat())

        turns = iter(range(number))
        await asyncio.gather(*(caller() for _ in range(16)))

    began = time.time()
    await start(count // 10, began)
    await client.idle()
    wake_at = time.time() + (time.time() - began) * 15 + 2 * IDLE_SECONDS + 10
    memory_before, load_before = await at_rest(node)
    await start(count, wake_at)
    memory, load = await at_rest(node)
    assert len(await client.jobs(statuses=["waiting"])) == count, "They woke before they were measured."
    await node.restart()
    await client.idle(900)
    woken = len(await client.jobs(statuses=["succeeded"])) - count // 10
    print(f"{count:,} waiting jobs add {memory - memory_before:.1f} MiB (target: under {MEMORY_TARGET_MIB})")
    print(f"  idle: {load_before:.1f}% of a core before, {load:.1f}% with them; {woken:,} woke after a kill")
    return memory - memory_before < MEMORY_TARGET_MIB and woken == count and load < load_before + 1


async def measure(folder, size):
    met = True
    for part in (loops, waits):
        (own := folder / part.__name__).mkdir()
        async with NodeProcess(own) as node:
            met &= await part(node, size)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    size = 1000 if parser.parse_args().quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not uvloop.run(measure(Path(folder), size)))


if __name__ == "__main__":
    main()
