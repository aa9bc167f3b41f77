"""Relay beside n8n and Node-RED, with the same callers and sink: `python -m benchmarks.peers [--quick]`.

The peers take part once scripts/install-peers has installed them. They then run in a network namespace
that has only loopback.
"""

import argparse
import asyncio
import fcntl
import os
import signal
import socket
import statistics
import struct
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks.contenders import N8n, NodeRed, Relay
from benchmarks.load import Sink, idle_latency, jobs_per_second, post_many

MIB = 1 << 20
ROWS = {
    "rate": "Jobs/s",
    "latency": "Idle POST to sink, median ms",
    "idle": "Idle memory, MiB",
    "loaded": "Memory after the load, MiB",
    "start": "Start to first accepted webhook, s",
    "stored": "Stored per job, kB",
    "lost": "kill -9: lost of 200 accepted",
    "doubled": "kill -9: doubled",
    "unknown": "kill -9: marked outcome_unknown",
}
# Relay's figure over n8n's.
TARGETS = {
    "rate": (">=", 6),
    "latency": ("<=", 1 / 2),
    "idle": ("<=", 1 / 5),
    "start": ("<=", 1 / 3),
    "stored": ("<=", 1),
}
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


async def measure(contender, sink, scale):
    target, figures, starts = (contender.port, contender.path, sink), {}, []
    contender.install()
    # The first start sets up its database and caches, and is not counted.
    for _ in range(4 if scale == 1 else 2):
        await contender.stop()
        empty = contender.stored()
        seconds, number = await contender.start()
        assert await sink.sees([number]), (contender.folder / "log").read_text()
        starts.append(seconds)
    figures["start"] = statistics.median(starts[1:])
    await asyncio.sleep(10 * scale)
    figures["idle"] = contender.memory() / MIB

    before = len(sink.seen)
    count = int(contender.jobs * scale)
    await jobs_per_second(*target, count // 10)
    figures["latency"] = await idle_latency(*target, int(100 * scale)) * 1000
    figures["rate"] = await jobs_per_second(*target, count)
    figures["loaded"] = contender.memory() / MIB
    await asyncio.sleep(2)
    await contender.stop()
    figures["stored"] = (contender.stored() - empty) / (len(sink.seen) - before) / 1000
    return figures | await kill(contender, sink)


async def kill(contender, sink):
    """With a sink that takes 200 ms, the moment that the last of 200 webhooks has been accepted."""
    await contender.start()
    sink.delay = 0.2
    accepted = await post_many(contender.port, contender.path, 200)
    await contender.stop(signal.SIGKILL)
    await contender.start()
    await sink.sees(accepted, patience=15)
    await asyncio.sleep(2)
    sink.delay = 0
    unknown = contender.unknown()
    return {
        "lost": len(set(accepted) - sink.seen.keys() - unknown),
        "doubled": sum(sink.seen[number] > 1 for number in accepted),
        "unknown": len(unknown),
    }


async def measure_all(kinds, folder, scale):
    results = {}
    async with Sink().serving() as sink:
        for kind in kinds:
            contender = kind(folder / kind.name, sink.url)
            try:
                results[kind.name] = await measure(contender, sink, scale)
            finally:
                await contender.stop(signal.SIGKILL)
    return results


def report(results):
    print(f"{'':38}" + "".join(f"{name:>10}" for name in results))
    ours, met = results["Relay"], True
    for row, title in ROWS.items():
        line = f"{title:38}" + "".join(
            f"{each[row]:10.{3 if each[row] < 100 else 4}g}" for each in results.values()
        )
        if row in TARGETS and "n8n" in results:
            (sign, bound), ratio = TARGETS[row], ours[row] / results["n8n"][row]
            met &= ratio >= bound if sign == ">=" else ratio <= bound
            line += f"   {ratio:.2f} of n8n's (target {sign} {bound:.2g})"
        print(line)
    return met and ours["lost"] == ours["doubled"] == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    peers = [] if arguments.alone else [each for each in (N8n, NodeRed) if each.program.exists()]
    if arguments.in_namespace:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    elif peers:
        again = [sys.executable, "-m", __spec__.name, "--in-namespace", *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid()), *again])
    elif not arguments.alone:
        print("Relay runs alone. For n8n and Node-RED beside it, run scripts/install-peers.")
    with tempfile.TemporaryDirectory() as folder:
        results = uvloop.run(measure_all([Relay, *peers], Path(folder), 0.1 if arguments.quick else 1))
    sys.exit(not report(results))


if __name__ == "__main__":
    main()
