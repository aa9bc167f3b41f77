"""A node with a million jobs in its history: `python -m benchmarks.history [--quick]`.

The history is copies of the rows that one real job left, spread over four weeks, twenty workflows, a file
name each, and one failure in a thousand.
"""

import argparse
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import uvloop

from benchmarks.contenders import Relay
from benchmarks.load import Sink, jobs_per_second
from relay.shared import data_folder, rpc
from tests.harness import Client

SPAN = 28 * 86400
ROUNDS = 3
RATE_TARGET, LIST_TARGET_MS = 0.9, 200


def fill(file, count):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("PRAGMA cache_size = -1000000")
        (model,) = database.execute("SELECT id FROM jobs WHERE status = 'succeeded' LIMIT 1").fetchone()
        database.execute(
            "CREATE TEMP TABLE past AS WITH RECURSIVE numbers(n) AS "
            "(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count) "
            "SELECT n, :now - :span + n * :span / :count AS at FROM numbers",
            {"count": count, "now": time.time() - 60, "span": float(SPAN)},
        )
        id = "printf('%014x%08x', CAST(past.at * 1e6 AS INTEGER), n)"
        name = "printf('a%03d_c%06d.mov', n % 997, n)"
        own = {"id": id, "workflow": "'flow' || (n % 20)", "file_name": name, "file_key": name}
        own |= {"status": "iif(n % 1000 = 0, 'failed', 'succeeded')"}
        own |= dict.fromkeys(("created_at", "started_at", "ended_at"), "past.at")
        for table, key in (("jobs", "id"), ("history", "job_id"), ("connectors_sends", "job_id")):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            changed = own if table == "jobs" else {key: id}
            values = ", ".join(changed.get(each, f"model.{each}") for each in columns)
            database.execute(f"CREATE TEMP TABLE model AS SELECT * FROM {table} WHERE {key} = ?", [model])
            database.execute(f"INSERT INTO {table} SELECT {values} FROM past CROSS JOIN model")
            database.execute("DROP TABLE model")


async def list_times(node):
    week_ago = rpc.stamp(time.time() - 7 * 86400)
    filters = {
        "no filter": {},
        "workflow": {"workflow": "flow7"},
        "a rare status": {"statuses": ["failed"]},
        "unfinished": {"statuses": ["queued", "running", "waiting"]},
        "workflow and status, no match": {"workflow": "flow7", "statuses": ["failed"]},
        "a common status, unused workflow": {"workflow": "other", "statuses": ["succeeded"]},
        "time": {"until": week_ago},
        "an old file's name": {"file_name": "c000012"},
        "file name, no match": {"file_name": "absent"},
        "file name and workflow": {"file_name": "absent", "workflow": "flow7"},
        "file name and status": {"file_name": "absent", "statuses": ["succeeded"]},
    }
    client = Client(node.grpc, "", (node.data / data_folder.TOKEN).read_text().strip())
    times = {}
    for name, fields in filters.items():
        spans = []
        for _ in range(5):
            began = time.perf_counter()
            await client.call("ListJobs", **fields)
            spans.append(time.perf_counter() - began)
        times[name] = statistics.median(spans) * 1000
    await client.close()
    return times


async def measure(folder, history, jobs):
    async with Sink().serving() as sink:
        nodes = empty, full = [Relay(folder / name, sink.url) for name in ("empty", "full")]
        rates = {node: [] for node in nodes}
        try:
            for node in nodes:
                node.install()
                await node.start()
                await jobs_per_second(node.port, node.path, sink, 100)
            await full.stop()
            fill(full.data / data_folder.DATABASE, history)
            await full.start()
            # By turns, so that a change in the machine's speed meets both.
            for node in nodes * ROUNDS:
                rates[node].append(await jobs_per_second(node.port, node.path, sink, jobs))
            return statistics.median(rates[empty]), statistics.median(rates[full]), await list_times(full)
        finally:
            for node in nodes:
                await node.stop(signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    history, jobs = (20_000, 300) if parser.parse_args().quick else (1_000_000, 3000)
    with tempfile.TemporaryDirectory() as folder:
        empty, full, times = uvloop.run(measure(Path(folder), history, jobs))
    print(f"Jobs/s: {empty:.0f} on an empty node, {full:.0f} with {history:,} in history")
    print(f"  {full / empty:.0%} (target: at least {RATE_TARGET:.0%})")
    print(f"The job list, median of five (target: under {LIST_TARGET_MS} ms)")
    for name, milliseconds in times.items():
        print(f"  {name:36}{milliseconds:6.0f} ms")
    sys.exit(full / empty < RATE_TARGET or max(times.values()) > LIST_TARGET_MS)


if __name__ == "__main__":
    main()
