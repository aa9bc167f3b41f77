"""What a large Iconik transfer costs in memory: `python -m benchmarks.iconik_transfer [--quick]`.

A real node uploads one file to the simulator and downloads it again. Its resident memory is sampled
throughout, and compared with that of the same node before its first job. It needs three times the
file's size on the disk.
"""

import argparse
import asyncio
import filecmp
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.delivery.steps import MIB, begin, outputs, step
from tests.harness.processes import NodeProcess
from tests.simulators.iconik import IconikSimulator

TARGET_MIB = 100
SAMPLE_SECONDS = 0.01


def make_file(path, size):
    with path.open("wb") as file:
        for offset in range(0, size, MIB):
            file.write(os.urandom(min(MIB, size - offset)))


async def measure(node, action, size, idle, **settings):
    """The step's outputs, and the MiB that it added at its peak."""
    process, peak, began = psutil.Process(node.pid), 0, time.monotonic()
    job_id = await begin(node.client, {"it": step(action, **settings)}, connections={"iconik": "iconik"})
    ending = asyncio.create_task(node.client.finished(job_id, 3600))
    while not ending.done():
        peak = max(peak, process.memory_info().rss)
        await asyncio.sleep(SAMPLE_SECONDS)
    added, rate = (peak - idle) / MIB, size / 1e6 / (time.monotonic() - began)
    print(f"{action:16} adds {added:5.1f} MiB (target: under {TARGET_MIB}), {rate:.0f} MB/s with its checks")
    return outputs(ending.result()), added


async def main(size):
    with tempfile.TemporaryDirectory() as name, IconikSimulator() as iconik:
        folder = Path(name)
        source, copy = folder / "master.mov", folder / "copy.mov"
        make_file(source, size)
        async with NodeProcess(folder) as node:
            await node.client.credential("iconik", "iconik", **iconik.credential)
            idle = psutil.Process(node.pid).memory_info().rss
            print(f"{size / 1e9:g} GB; the idle node has {idle / MIB:.0f} MiB")
            uploaded, up = await measure(node, "iconik.upload", size, idle, source=source)
            _, down = await measure(
                node, "iconik.download", size, idle, asset_id=uploaded["asset_id"], to=copy
            )
        assert filecmp.cmp(source, copy, shallow=False), "the copy differs"
    return max(up, down) < TARGET_MIB


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="300 MB in place of 2 GB")
    sys.exit(0 if asyncio.run(main(300_000_000 if parser.parse_args().quick else 2_000_000_000)) else 1)
