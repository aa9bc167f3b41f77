"""`make chaos`: nine processes on PostgreSQL are fed jobs while they are killed, frozen and rolled.

The seed fixes the order of faults and events. It cannot fix where each fault finds each job.
"""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import uvloop

from tests.cluster.deployment import Deployment
from tests.cluster.faults import DATABASE, EVERY_FAULT, Faults
from tests.cluster.manifests import find_kubectl
from tests.cluster.mutations import MUTATIONS, without
from tests.cluster.traffic import Traffic
from tests.cluster.verdict import judge
from tests.cluster.witness import Witness
from tests.harness.postgres import Postgres, find_postgres

REPLICAS = {"gateway": 2, "trigger": 2, "executor": 3, "connectors": 2}


@dataclass
class Scene:
    cluster: Deployment
    traffic: Traffic
    faults: Faults
    witness: Witness

    async def suffer(self, plan, events, per_second, say=lambda line: None):
        """Starts each fault in the middle of its share of the events.

        Faults of different services overlap. The database fails alone, since nothing can be taken over
        while it is away.
        """
        under_way = {}
        async with asyncio.TaskGroup() as tasks:
            for index, (kind, service) in enumerate(plan):
                share = len(range(index, events, len(plan)))
                in_the_way = list(under_way) if (kind, service) == DATABASE else [service, DATABASE[1]]
                await asyncio.gather(*(under_way.pop(each) for each in in_the_way if each in under_way))
                if (kind, service) == DATABASE:
                    await self.faults.until_taken_over()
                await self.traffic.feed(share // 2, per_second)
                say(f"{kind} {service}")
                under_way[service] = tasks.create_task(getattr(self.faults, kind)(service))
                await self.traffic.feed(share - share // 2, per_second)

    async def verdict(self):
        return await judge(self.traffic, self.faults, self.witness)


@asynccontextmanager
async def scene(folder, postgres, seed, **options):
    url = postgres.new_database()
    witness = Witness(url)
    await witness.install()
    async with (
        Deployment(folder, url, **options) as cluster,
        Traffic(cluster, random.Random(seed)) as traffic,
    ):
        yield Scene(cluster, traffic, Faults(cluster, postgres, witness, random.Random(seed)), witness)


def shuffled(faults, seed):
    return random.Random(seed).sample(faults, len(faults))


async def run(options, folder, postgres):
    began = time.monotonic()
    plan = shuffled(EVERY_FAULT * options.rounds, options.seed)
    variables = without(options.without, folder / "mutant") if options.without else None
    async with scene(folder, postgres, options.seed, variables=variables, **REPLICAS) as stage:
        await stage.suffer(
            plan,
            options.jobs,
            options.rate,
            lambda line: print(f"{time.monotonic() - began:5.0f} s  {line}", flush=True),
        )
        return await stage.verdict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=5000, help="events to feed, besides a tick each second")
    parser.add_argument("--rate", type=float, default=20, help="events a second")
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault occurs")
    parser.add_argument(
        "--without", choices=MUTATIONS, help="take a safeguard out, so that the run must fail"
    )
    options = parser.parse_args()
    if not find_postgres() or not find_kubectl():
        sys.exit("The chaos run needs PostgreSQL and kubectl.")
    folder = Path(tempfile.mkdtemp(prefix="relay-chaos-"))
    print(f"Seed {options.seed}. Logs are in {folder}.", flush=True)
    with Postgres(durable=True) as postgres:
        verdict = uvloop.run(run(options, folder, postgres))
    print(f"\n{verdict}\n")
    if verdict.broken:
        sys.exit(f"FAILED: {'; '.join(verdict.broken)}. The logs are kept.")
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
