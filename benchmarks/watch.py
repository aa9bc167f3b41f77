"""What a large watch folder costs: `python -m benchmarks.watch [--quick] [--tenfold]`.

A real node watches a tree of known files, a hundred to a folder. The network-mode scan is timed in this
process, with the node's own code, turn about with `find`, so that both meet the same cache.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.figures import missed, show
from relay.trigger.watch.arrivals import Arrivals
from relay.trigger.watch.memory import Memory, Origin, Remembered
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.scan import scan
from tests.harness.processes import NodeProcess
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import watching
from tests.trigger.watch.bench import DictStore

SETTLE = 1.0
TARGET_FILES = 100_000
MIB = 2**20


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float


def make_tree(root, files):
    for number in range(files):
        folder = f"{root}/day{number // 100:05}"
        if number % 100 == 0:
            os.makedirs(folder)
        os.close(os.open(f"{folder}/A{number:07}_C001.mov", os.O_CREAT | os.O_WRONLY))


def cpu_seconds():
    children = psutil.Process().cpu_times()
    return time.process_time() + children.children_user + children.children_system


def median_timings(*calls):
    rounds = {call: [] for call in calls}
    for _ in range(7):
        for call in calls:
            began, worked = time.perf_counter(), cpu_seconds()
            call()
            rounds[call].append((time.perf_counter() - began, cpu_seconds() - worked))
    return [Timing(*map(statistics.median, zip(*each, strict=True))) for each in rounds.values()]


def time_scan_and_find(root):
    rules = Rules(str(root), mode="network")
    arrivals = Arrivals(rules, Memory(rules, DictStore()), time.monotonic)
    for path, stamp in arrivals.read(scan(rules, arrivals).differing):
        arrivals.conclude(path, Remembered(stamp, Origin.EXISTING))
    assert not scan(rules, arrivals).differing
    find = ["find", root, "-printf", r"%s %T@\n"]
    return median_timings(
        lambda: scan(rules, arrivals), lambda: subprocess.run(find, stdout=subprocess.DEVNULL, check=True)
    )


async def time_arrival(relay, file):
    """From the end of the settle time to the job's start."""
    file.write_bytes(b"media")
    written = time.time()
    await asyncio.sleep(SETTLE + 0.3)

    async def started():
        return next((j for j in await relay.jobs() if j.file_name == file.name and j.started_at), None)

    return (await eventually(started)).started_at - written - SETTLE


async def idle_share(process, seconds):
    before = sum(process.cpu_times()[:2])
    await asyncio.sleep(seconds)
    return (sum(process.cpu_times()[:2]) - before) / seconds


async def until_armed(relay):
    async def armed():
        return [each.state for each in (await relay.call("ListTriggerStates")).triggers] == ["armed"]

    await eventually(armed, 1200)


async def measure(root, scratch, files, quick):
    """Returns a scan's processor time and the memory that the watcher adds."""
    make_tree(root, files)
    print(f"{files:,} known files in {files // 100:,} folders")
    ours, finds = time_scan_and_find(root)
    ratio = ours.seconds / finds.seconds
    scans = f"{ours.seconds:.3f} s, {ratio:.1f} times find's {finds.seconds:.3f} s"
    show("one scan", scans, "at most 3 times", ratio <= 3)
    show("  processor time", f"{ours.cpu_seconds:.2f} s, and find's {finds.cpu_seconds:.2f} s")
    async with NodeProcess(scratch) as node:
        relay, process = node.client, psutil.Process(node.pid)
        bare_idle, bare_memory = await idle_share(process, 1 if quick else 10), process.memory_info().rss
        began = time.perf_counter()
        await relay.call("Apply", source=json.dumps(watching(root, existing="ignore", settle=SETTLE, poll=1)))
        await until_armed(relay)
        show("first arming", f"{time.perf_counter() - began:.1f} s")
        new_files = (root / f"day00000/new{number}.mov" for number in range(3 if quick else 20))
        delays = [await time_arrival(relay, file) for file in new_files]
        starts = f"{statistics.median(delays):.3f} s median, {max(delays):.3f} s worst"
        show("start after settle", starts, "within 0.2 s", max(delays) <= 0.2)
        # Long enough to take in several of the safety scans, which space themselves by their cost.
        idle = await idle_share(process, max(3 if quick else 45, 185 * ours.cpu_seconds))
        idles = f"{idle:.1%} of a core for the whole node ({bare_idle:.1%} with no workflow)"
        show("idle, local mode", idles, "under 5%", idle < 0.05)
        added, allowed = (
            (process.memory_info().rss - bare_memory) / MIB,
            max(100, 100 * files // TARGET_FILES),
        )
        show("memory added", f"{added:.0f} MiB", f"under {allowed} MiB", added < allowed)
        began = time.perf_counter()
        await node.restart()
        await until_armed(relay)
        show("restart until armed", f"{time.perf_counter() - began:.1f} s")
    return ours.cpu_seconds, added


def measure_in_scratch(files, quick):
    with tempfile.TemporaryDirectory() as scratch:
        return asyncio.run(measure(Path(scratch, "in"), Path(scratch), files, quick))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the files, and short waits")
    parser.add_argument("--tenfold", action="store_true", help="measure again with ten times the files")
    arguments = parser.parse_args()
    files = TARGET_FILES // 10 if arguments.quick else TARGET_FILES
    small = measure_in_scratch(files, arguments.quick)
    if arguments.tenfold:
        large = measure_in_scratch(files * 10, arguments.quick)
        print("At ten times the files")
        for name, before, after in zip(("scan time", "memory added"), small, large, strict=True):
            show(name, f"{after / before:.1f} times", "at most 10 times", after <= 10 * before)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
