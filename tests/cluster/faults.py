"""What goes wrong, and what each fault caught in flight."""

import asyncio
import time

from tests.cluster.manifests import SERVICES
from tests.harness import eventually

KINDS = ("kill", "freeze", "roll")
DATABASE = ("restart", "postgres")
EVERY_FAULT = [*((kind, service) for kind in KINDS for service in SERVICES), DATABASE]


class Faults:
    """Each method returns once the cluster has all its replicas again."""

    def __init__(self, cluster, postgres, witness, rng):
        # The job of each send that was under way when its sender died or froze.
        self.sends_caught = []
        self._cluster, self._postgres, self._witness, self._rng = cluster, postgres, witness, rng
        self._orphans = []

    async def kill(self, service):
        pod = await self._victim(service)
        moment = time.time()
        await pod.kill()
        await self._note_what_it_had(pod, moment)
        await pod.until_ready()

    async def freeze(self, service):
        """Until all that it owned has gone on elsewhere, so that it wakes up out of date."""
        pod = await self._victim(service)
        moment = time.time()
        pod.freeze()
        try:
            held = await self._note_what_it_had(pod, moment)
            await asyncio.sleep(self._cluster.lease_seconds * self._rng.uniform(0.5, 1.5))
            await self._until_taken(moment, held)
        finally:
            pod.thaw()
        await pod.until_ready()

    async def roll(self, service):
        await self._cluster.roll(service)

    async def restart(self, _):
        """PostgreSQL crashes, and may stay away for longer than a lease."""
        await asyncio.to_thread(self._postgres.stop)
        try:
            await asyncio.sleep(self._cluster.lease_seconds * self._rng.uniform(0, 1.5))
        finally:
            await asyncio.to_thread(self._postgres.start)

    async def until_taken_over(self):
        for _, moment, held in self._orphans:
            await self._until_taken(moment, held)

    async def takeovers(self):
        """How long each job and trigger of a dead or frozen process waited. Infinite if it still does."""
        seconds = []
        for name, moment, held in self._orphans:
            taken = await self._witness.taken_after(held, moment)
            seconds += [(taken.get(thing, float("inf")), f"{thing} of {name}") for thing in held]
        return seconds

    async def _until_taken(self, moment, held):
        # A takeover that never comes is for the verdict to report.
        while time.time() < moment + 45 and len(await self._witness.taken_after(held, moment)) < len(held):
            await asyncio.sleep(0.5)

    async def _victim(self, service):
        """One that is at work, unless none is for several seconds."""
        pods, luck = self._cluster.of(service), self._rng.random()
        at_work = self._witness.sends_of if service == "connectors" else self._witness.held_by
        patience = time.monotonic() + (0 if service == "gateway" else 5)

        async def candidates():
            return [pod for pod in pods if await at_work(pod)] or (time.monotonic() > patience and pods)

        found = await eventually(candidates)
        return found[int(luck * len(found))]

    async def _note_what_it_had(self, pod, moment):
        # PostgreSQL may still be committing what the process sent last.
        await asyncio.sleep(0.5)
        self.sends_caught += await self._witness.sends_of(pod, moment)
        held = await self._witness.held_by(pod, moment)
        self._orphans.append((pod.name, moment, held))
        return held
