"""What a verified copy costs: `python -m benchmarks.copy [--quick] [--folder FOLDER]`.

A real node copies one file, turn about with `cp`, `sync` and an `xxhsum` of each side. Both read the source
from the system's cache. Relay reads its copy back from the disk, while `xxhsum` finds it in the cache.
Webhooks are timed in rounds of their own, so that their jobs are no part of the copy's time.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import missed, show
from tests.harness import NodeProcess, workflow

MIB = 2**20
BY_HAND = 'cp --reflink=never "$1" "$2" && sync && xxhsum "$1" "$2"'
WEBHOOK_PAUSE = 0.02


def make_source(path, size):
    block = os.urandom(10**7)
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
    os.sync()


def by_hand(source, copy):
    """Returns the seconds and the checksum."""
    began = time.perf_counter()
    printed = subprocess.run(
        ["sh", "-c", BY_HAND, "sh", source, copy], capture_output=True, check=True
    ).stdout
    return time.perf_counter() - began, printed.split()[0].decode()


async def by_relay(relay, source):
    job = await relay.finished(await relay.start("copy", file=source), seconds=3600)
    assert job.status == "succeeded", job.message
    return job.ended_at - job.created_at, job.step["copy"].outputs["checksum"]


async def move_within_the_volume(relay, process, source):
    """Returns all the bytes that the node wrote meanwhile, and whether the file kept its inode."""
    moved = source.with_name("moved") / source.name
    await relay.apply(workflow({"move": {"type": "file.move", "with": {"to": str(moved)}}}, id="move"))
    inode, before = source.stat().st_ino, process.io_counters().write_chars
    job = await relay.finished(await relay.start("move", file=source), seconds=3600)
    assert job.status == "succeeded", job.message
    return process.io_counters().write_chars - before, moved.stat().st_ino == inode


def remove(copy):
    copy.unlink()
    os.sync()


async def while_running(work, sample, pause):
    """The samples taken until the work has ended."""
    task, samples = asyncio.create_task(work), []
    while not task.done():
        samples.append(await sample())
        await asyncio.sleep(pause)
    await task
    return samples


def spread(values, unit):
    return f"{statistics.median(values):.2f} {unit} median ({min(values):.2f} to {max(values):.2f})"


async def measure(folder, size, rounds):
    source, copy = folder / "source.mov", folder / "copy.mov"
    make_source(source, size)
    print(f"A verified copy of {size / 1e9:g} GB, {rounds} rounds")
    async with NodeProcess(folder) as node:
        relay, process = node.client, psutil.Process(node.pid)
        await relay.apply(workflow({"copy": {"type": "file.copy", "with": {"to": str(copy)}}}, id="copy"))
        hook = {"type": "trigger.webhook", "with": {"auth": "none"}}
        await relay.apply(
            workflow({"note": {"type": "log", "with": {"message": "hi"}}}, id="hook", trigger=hook)
        )

        async def memory():
            return process.memory_info().rss / MIB

        async def webhook():
            began = time.perf_counter()
            (await relay.http.post("/hooks/hook", json={"sent": began})).raise_for_status()
            return (time.perf_counter() - began) * 1000

        resting, peak, theirs, ours = await memory(), 0, [], []
        for _ in range(rounds):
            seconds, checksum = by_hand(source, copy)
            theirs.append(seconds)
            remove(copy)
            copying = asyncio.create_task(by_relay(relay, source))
            peak = max(peak, *await while_running(asyncio.wait([copying]), memory, 0.05))
            seconds, own_checksum = copying.result()
            assert own_checksum == checksum
            ours.append(seconds)
            remove(copy)
        ratio = statistics.median(ours) / statistics.median(theirs)
        show("cp, sync and xxhsum", spread(theirs, "s"))
        show("Relay", f"{spread(ours, 's')}, {ratio:.2f} times", "at most 1.2 times", ratio <= 1.2)
        show("memory added", f"{peak - resting:.0f} MiB", "under 50 MiB", peak - resting < 50)

        await while_running(asyncio.sleep(1), webhook, WEBHOOK_PAUSE)  # warms the path up
        idle, busy = [], []
        for _ in range(rounds):
            idle += await while_running(asyncio.sleep(2), webhook, WEBHOOK_PAUSE)
            busy += await while_running(by_relay(relay, source), webhook, WEBHOOK_PAUSE)
            remove(copy)
        idle, busy = (statistics.quantiles(each, n=100) for each in (idle, busy))
        show("webhook, idle", f"{idle[49]:.1f} ms median, {idle[94]:.1f} ms at the 95th percentile")
        figures = f"{busy[49]:.1f} ms median, {busy[94]:.1f} ms at the 95th percentile"
        show("webhook, copying", figures, "median within twice idle", busy[49] <= 2 * idle[49])

        written, renamed = await move_within_the_volume(relay, process, source)
        figures = f"{'the same' if renamed else 'another'} inode, {written / MIB:.2f} MiB written in all"
        show("a move within the volume", figures, "no bytes copied", renamed and written < size / 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the size, and fewer rounds")
    parser.add_argument("--folder", help="where to copy; the node keeps its database there too")
    arguments = parser.parse_args()
    size, rounds = (400 * 10**6, 3) if arguments.quick else (2 * 10**9, 5)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        asyncio.run(measure(Path(folder), size, rounds))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
