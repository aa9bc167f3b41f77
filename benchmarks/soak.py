"""Whether a node levels off: `python -m benchmarks.soak [--quick] [--postgres]`.

One `relay up` with short retention, and a job list that is read every second, takes in turn:

- 100,000 jobs, each a webhook and a POST;
- five rounds of 2,000 jobs with 100 KB outputs, beside a watched folder whose old files must not start again;
- on SQLite, a full disk.

A figure has levelled off if its peak in the last two fifths is within a fifth of its peak before them.
"""

import argparse
import asyncio
import secrets
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import psycopg
import uvloop
from starlette.responses import PlainTextResponse

from relay.shared.data_folder import DATABASE
from tests.cluster.full_disk import refuses_work_and_heals, writes_refused
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.postgres import Postgres
from tests.simulators.server import LoopbackServer

MIB = 2**20
CALLERS = 16
ROUNDS = 5
OLD_FILES = 20
MOST_GROWTH = 1.2
# Callers wait beyond this, since a growing queue would not be a steady load.
MOST_UNFINISHED = 300
WEBHOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


class Sink(LoopbackServer):
    def __init__(self):
        self.counts = dict.fromkeys(("small", "large", "file"), 0)
        super().__init__(self._answer)

    async def _answer(self, scope, receive, send):
        self.requests.clear()
        self.counts[name := scope["path"][1:]] += 1
        await PlainTextResponse(secrets.token_urlsafe(75_000) if name == "large" else "")(
            scope, receive, send
        )

    def flow(self, name, trigger):
        post = {"type": "http.request", "with": {"method": "POST", "url": f"{self.url}/{name}"}}
        return workflow({"post": post}, name, trigger)


class Soak:
    def __init__(self, node, sink, database_url):
        self._node, self._sink, self._database_url = node, sink, database_url
        self._sent = dict.fromkeys(sink.counts, 0)

    async def phase(self, name, jobs, retention_seconds):
        """Prints each round's peaks, and returns the figures that are still growing."""
        await self._node.client.settings(retention_days=retention_seconds / 86400)
        rounds = []
        for number in range(1, ROUNDS + 1):
            began, peaks = time.monotonic(), {}
            feeding = asyncio.create_task(self._feed(name, jobs // ROUNDS))
            while not feeding.done():
                await asyncio.wait([feeding], timeout=1)
                await self._node.client.call("ListJobs")
                peaks = {figure: max(now, peaks.get(figure, 0)) for figure, now in self._figures().items()}
            await feeding
            if not rounds:
                print(f"\n{jobs:,} {name} jobs, kept for {retention_seconds} s")
                print("".join(f"{title:>14}" for title in ("jobs", "jobs/s", *peaks)))
            rounds.append(peaks)
            values = (number * jobs // ROUNDS, jobs / ROUNDS / (time.monotonic() - began), *peaks.values())
            print("".join(f"{value:14,.0f}" for value in values), flush=True)
        return [
            f"{figure} with {name} jobs"
            for figure in rounds[0]
            if max(each[figure] for each in rounds[3:])
            > MOST_GROWTH * max(each[figure] for each in rounds[:3])
        ]

    async def _feed(self, name, count):
        goal = self._sent[name] + count

        async def caller():
            async with httpx.AsyncClient(timeout=120, trust_env=False, verify=False) as http:
                while self._sent[name] < goal:
                    if self._sent[name] - self._sink.counts[name] > MOST_UNFINISHED:
                        await asyncio.sleep(0.05)
                        continue
                    self._sent[name] += 1
                    (await http.post(f"{self._node.client.url}/hooks/{name}", json={})).raise_for_status()

        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        await self._node.client.idle(seconds=600)
        assert self._sink.counts[name] == goal

    def _figures(self):
        process = psutil.Process(self._node.pid)
        if self._database_url:
            with psycopg.connect(self._database_url) as connection:
                sizes = "SELECT pg_database_size(current_database()), sum(size)::bigint FROM pg_ls_waldir()"
                database, log = connection.execute(sizes).fetchone()
        else:
            database, log = (
                (self._node.data / name).stat().st_size for name in (DATABASE, f"{DATABASE}-wal")
            )
        return {
            "memory MiB": process.memory_info().rss / MIB,
            "open files": process.num_fds(),
            "database MiB": database / MIB,
            "its log MiB": log / MIB,
        }


async def soak(folder, database_url, quick):
    watched = folder / "in"
    watched.mkdir()
    for number in range(OLD_FILES):
        (watched / f"{number}.mov").write_text("old")
    node = NodeProcess(folder, database_url, RELAY_LEASE_SECONDS="15")
    async with node:
        with Sink() as sink:
            watch = {"type": "trigger.watch_folder", "with": {"path": str(watched)}}
            for name, trigger in (("small", WEBHOOK), ("large", WEBHOOK), ("file", watch)):
                await node.client.apply(sink.flow(name, trigger))
            run = Soak(node, sink, database_url)
            faults = await run.phase("small", 5000 if quick else 100_000, 1 if quick else 10)
            faults += await run.phase("large", 1000 if quick else 10_000, 1 if quick else 5)

            async def pruned():
                return not await node.client.jobs(workflow="file")

            await eventually(pruned)
            await node.restart()
            (watched / "new.mov").write_text("new")
            await eventually(lambda: sink.counts["file"] > OLD_FILES)
            await node.client.idle()
            again = sink.counts["file"] - OLD_FILES - 1
            print(f"\nOld files started again after pruning and a restart: {again} (target: 0)")
            faults += ["old files started again"] * bool(again)
        if not database_url:
            await node.client.settings(retention_days=1)
            print(
                f"A full disk answered 503, and healed: {await refuses_work_and_heals(node, writes_refused)}"
            )
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="too short to show more than that it runs")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, database_url = Path(stack.enter_context(tempfile.TemporaryDirectory())), ""
        if options.postgres:
            database_url = stack.enter_context(Postgres(durable=True)).new_database()
            with psycopg.connect(database_url, autocommit=True) as connection:
                # Its housekeeping is shortened along with Relay's retention.
                connection.execute("ALTER SYSTEM SET max_wal_size = '96MB'")
                connection.execute("ALTER SYSTEM SET autovacuum_naptime = '3s'")
                connection.execute("SELECT pg_reload_conf()")
        faults = uvloop.run(soak(folder, database_url, options.quick))
    print(f"Still growing or wrong: {', '.join(faults) or 'nothing'} (target: nothing)")
    sys.exit(bool(faults) and not options.quick)


if __name__ == "__main__":
    main()
