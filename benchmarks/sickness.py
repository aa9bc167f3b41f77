"""What sick things cost the healthy: `python -m benchmarks.sickness [--quick] [--postgres]`.

One `relay up` with default settings runs the webhook job that `peers` measures: first with all well, then for
ten minutes with a share hung, a server silent and 10,000 jobs waiting for the two, and then well again. The
share is sshfs over a frozen OpenSSH, which takes FUSE.

Each figure is the median of its rounds. Half of the well rounds come before the sickness and half after it,
so that a machine that grows slower or quicker favours neither side. The sick rounds are spread evenly over
the ten minutes. Threads and memory are level if their peak in the last two fifths of that time is within a
tenth of their peak before them.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil
import uvloop

from benchmarks.figures import missed, show
from benchmarks.load import Sink, idle_latency, jobs_per_second, post_many
from tests.core.steps import set_vars
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.postgres import Postgres
from tests.harness.volumes import Sshfs
from tests.sickness.scene import WEBHOOK, action, in_turn

MIB = 1 << 20
LEAST_THROUGHPUT, MOST_LATENCY, MOST_GROWTH = 0.8, 2, 1.1


class Size(NamedTuple):
    waiting: int
    seconds: int
    # While it is sick; as many again are run while it is well.
    rounds: int
    jobs_per_round: int
    latency_samples: int


FULL, QUICK = Size(10_000, 600, 10, 1500, 30), Size(400, 50, 2, 200, 10)


class SilentServer:
    """Reads each request. While it is silent it answers none, and keeps the connection open."""

    def __init__(self):
        self.writes, self.unanswered = Counter(), 0
        self.speaking = asyncio.Event()

    async def serve(self, reader, writer):
        try:
            while True:
                method, path, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(" ", 2)
                if method == "POST":
                    self.writes[int(path[1:])] += 1
                if not self.speaking.is_set():
                    self.unanswered += 1
                    await self.speaking.wait()
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


class Run:
    def __init__(self, node, share, sink, size):
        self._node, self._client, self._share, self._sink, self._size = node, node.client, share, sink, size
        self._port = int(node.variables["RELAY_HTTP"].rpartition(":")[2])
        self._server = SilentServer()

    async def prepare(self, clip):
        listener = await asyncio.start_server(self._server.serve, "127.0.0.1", 0, backlog=4096)
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        number = "${trigger.payload.id}"
        post = action("http.request", method="POST", url=self._sink.url, json={"id": number})
        test = action("flow.if", condition="${vars.kind == 'video'}") | {"next": {"then": "post"}}
        copy = action(
            "file.copy", source=str(clip), to=f"{self._share.path}/{number}.mov", if_exists="rename"
        )
        # As the manual advises for an outage that may outlast a step's own two minutes.
        retry = {"retry": {"on": ["timeout", "transport", "unavailable"], "every": "1m", "for": "6h"}}
        tell = action("http.request", method="POST", url=f"{url}/{number}")
        for id, steps in {
            "healthy": {
                "remember": set_vars("test", kind="${trigger.payload.kind}"),
                "test": test,
                "post": post,
            },
            "share": in_turn(copy=copy, post=post),
            "server": in_turn(ask=action("http.request", url=url) | retry, tell=tell),
        }.items():
            await self._client.apply(workflow(steps, id, WEBHOOK))
        await self._client.settings(storages=[{"name": "nas", "path": str(self._share.path)}])

    async def round(self):
        """The healthy workflow's jobs/s, and its latency."""
        at = self._port, "/hooks/healthy", self._sink
        latency = await idle_latency(*at, self._size.latency_samples)
        return await jobs_per_second(*at, self._size.jobs_per_round), latency

    async def well_rounds(self):
        return [await self.round() for _ in range(self._size.rounds // 2)]

    async def fall_sick(self):
        self._share.server.freeze()
        half = self._size.waiting // 2
        self._copies, self._calls = [
            await post_many(self._port, f"/hooks/{id}", half) for id in ("share", "server")
        ]

        async def all_have_had_a_turn():
            return not (await self._client.call("ListJobs", statuses=["queued"], page_size=1)).jobs

        await eventually(all_have_had_a_turn, 300, what=lambda: "a turn for each job of the sick things")

    async def sick_rounds(self):
        """Also gives the threads and the bytes of memory in each second."""
        began, rounds, samples = time.monotonic(), [], []
        process = psutil.Process(self._node.pid)

        async def sample():
            while True:
                family = [process, *process.children(recursive=True)]
                threads = sum(each.num_threads() for each in family)
                samples.append((threads, sum(each.memory_info().rss for each in family)))
                await asyncio.sleep(1)

        sampling = asyncio.create_task(sample())
        for number in range(1, self._size.rounds + 1):
            rounds.append(await self.round())
            await asyncio.sleep(began + self._size.seconds * number / self._size.rounds - time.monotonic())
        if sampling.done():
            sampling.result()
        sampling.cancel()
        return rounds, samples

    async def show_sickness(self):
        """Without this, a node whose sick jobs had all failed would pass."""
        jobs = [job for id in ("share", "server") for job in await self._client.jobs(workflow=id)]
        left, waiting = sum(not job.ended_at for job in jobs), self._size.waiting
        is_sick = (
            self._server.unanswered and not self._server.writes and not any(self._share.served.iterdir())
        )
        show("Jobs still waiting at the end", f"{left:,}", f"all {waiting:,}", left == waiting and is_sick)
        entries = sorted((each.kind, each.waiting_jobs) for each in await self._client.attention())
        figure = ", ".join(f"{kind} with {count:,} jobs" for kind, count in entries)
        show(
            "Attention entries",
            figure,
            "one for each",
            [kind for kind, _ in entries] == ["service", "storage"],
        )

    async def get_well(self):
        began = time.monotonic()
        self._share.server.thaw()
        self._server.speaking.set()
        await self._client.idle(seconds=1800)
        seconds = time.monotonic() - began
        jobs = [job for id in ("share", "server") for job in await self._client.jobs(workflow=id)]
        succeeded = sum(job.status == "succeeded" for job in jobs)
        show(
            "Succeeded once well", f"{succeeded:,} in {seconds:.0f} s", "all", succeeded == self._size.waiting
        )
        files = {each.name for each in self._share.served.iterdir()}
        wrong = len(files ^ {f"{number}.mov" for number in self._copies})
        wrong += sum(self._sink.seen[number] != 1 for number in self._copies)
        wrong += sum(self._server.writes[number] != 1 for number in self._calls)
        show("Writes doubled or missing", wrong, "none", not wrong)


def show_speed(well, sick):
    (well_rates, well_spans), (sick_rates, sick_spans) = zip(*well, strict=True), zip(*sick, strict=True)

    def spread(values, scale=1):
        low, middle, high = (each(values) * scale for each in (min, statistics.median, max))
        return f"{middle:.1f} ({low:.1f} to {high:.1f})"

    show("Jobs/s, well", spread(well_rates))
    show("Jobs/s, sick", spread(sick_rates))
    kept = statistics.median(sick_rates) / statistics.median(well_rates)
    show("Jobs/s kept", f"{kept:.0%}", f"at least {LEAST_THROUGHPUT:.0%}", kept >= LEAST_THROUGHPUT)
    show("Latency in ms, well", spread(well_spans, 1000))
    show("Latency in ms, sick", spread(sick_spans, 1000))
    ratio = statistics.median(sick_spans) / statistics.median(well_spans)
    show("Times the latency", f"{ratio:.2f}", f"at most {MOST_LATENCY}", ratio <= MOST_LATENCY)


def show_level(name, values):
    cut = len(values) * 3 // 5
    early, late = max(values[:cut]), max(values[cut:])
    target = f"at most {MOST_GROWTH} times"
    show(name, f"{early:.0f} early, {late:.0f} late", target, late <= MOST_GROWTH * early)


async def measure(folder, database_url, share, size):
    (clip := folder / "clip.mov").write_text("footage")
    # The harness shortens the lease, and this is the default.
    async with NodeProcess(folder, database_url, RELAY_LEASE_SECONDS="15") as node, Sink().serving() as sink:
        run = Run(node, share, sink, size)
        await run.prepare(clip)
        # The first round fills caches and starts threads.
        await run.round()
        well = await run.well_rounds()
        try:
            await run.fall_sick()
            sick, samples = await run.sick_rounds()
            await run.show_sickness()
        except BaseException:
            # A node that is stuck on the share cannot be killed.
            share.server.thaw()
            raise
        await run.get_well()
        well += await run.well_rounds()
    show_speed(well, sick)
    show_level("Threads at their peak", [threads for threads, _ in samples])
    show_level("Memory at its peak, MiB", [memory / MIB for _, memory in samples])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="too short to judge speed or growth by")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, share = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Sshfs())
        database_url = stack.enter_context(Postgres(durable=True)).new_database() if options.postgres else ""
        uvloop.run(measure(folder, database_url, share, QUICK if options.quick else FULL))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
