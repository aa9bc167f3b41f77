"""Runs many sequences side by side on one real node, a step each at a time, so that one kill serves all."""

import asyncio
import os
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tests.files.sequences.steps import WORKFLOWS, next_step
from tests.files.sequences.world import Disk, World
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.client import ENDED
from tests.harness.volumes import Exfat, Samba, Sshfs

# A change in the instant between a look and the rename or delete that follows it is beyond any program.
_HARMLESS = "open write fsync utime mkdir aside"
# The calls that count, and the most of them before the hold.
BEFORE_A_CHANGE = [(_HARMLESS, 10), (_HARMLESS, 30), ("aside", 1)]
BEFORE_A_KILL = [
    (f"{_HARMLESS} rename replace link unlink rmdir", 30),
    ("aside rename link unlink", 4),
    ("unlink", 2),
]
# Long enough for the kernel to forget what it knew of a file on exFAT under another spelling.
CACHE_SECONDS = 1.2


@dataclass
class Result:
    faults: list[str] = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)


async def run(numbers, kills=(False, True, False, True, False), without=""):
    """Each sequence has a step for each of `kills`. Without a safeguard, it stops at the first fault."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="relay-sequences-")))
        disks = _disks(stack, folder)
        (holds := folder / "holds").mkdir()
        site = str(Path(__file__).with_name("site"))
        async with NodeProcess(folder, PYTHONPATH=site, HOLDS=str(holds), WITHOUT=without) as node:
            await node.client.settings(job_cap=1000)
            for name, steps in WORKFLOWS.items():
                chained = [step | {"next": f"s{n + 1}"} for n, step in enumerate(steps[:-1])] + steps[-1:]
                await node.client.apply(workflow({f"s{n}": step for n, step in enumerate(chained)}, id=name))
            runner = Runner(node, holds, [World(number, disks, node.data / "scratch") for number in numbers])
            for number, kill in enumerate(kills):
                await runner.round(number, kill)
                if without and runner.result.faults:
                    return runner.result
            await runner.finish()
            return runner.result


def _disks(stack, folder):
    card, nas, far = (stack.enter_context(kind) for kind in (Exfat(), Samba(), Sshfs()))
    disks = [
        Disk("local", folder / "disk", (folder / "disk",), False),
        Disk("exfat", card.path, (card.path,), True),
    ]
    for share in (nas, far):
        disks.append(
            Disk(share.kind, share.served, (share.path, share.mount_again().path), share.ignores_case)
        )
    # The server's own disk is a third way to the same files.
    disks[-1] = Disk(far.kind, far.served, (*disks[-1].mounts, far.served), False)
    return disks


class Runner:
    def __init__(self, node, holds, worlds):
        self.node, self.relay, self.holds, self.worlds = node, node.client, holds, worlds
        self.result, self.steps, self.fates = Result(), {}, {}

    async def round(self, number, kill):
        for world in self.worlds:
            await self._begin(world, number, kill)
        await eventually(self._all_ended_or_held, 600)
        if kill:
            await self._kill()
        await self.relay.idle(600)
        await self._check("after the step", settled=True)
        for job in await self.relay.jobs(ids=[world.jobs[-1] for world in self.worlds]):
            self.result.seen[f"{job.workflow} {job.status}"] += 1
            self.result.seen[f"reason {job.reason}"] += bool(job.reason)
            if job.reason == "internal":
                self.result.faults.append(f"Job {job.id}: {job.message}\n{self.node.output()[-3000:]}")

    async def finish(self):
        def left_aside():
            tops = [disk.truth / world.name for world in self.worlds for disk in world.disks]
            return [path for top in tops for path in top.rglob("*.relay-aside")]

        await eventually(lambda: not left_aside(), 120, what=left_aside)
        # Scratch folders are cleared a moment after their jobs have ended.
        await self.node.terminate()
        await self._check("at the end", settled=True)

    async def _begin(self, world, number, kill):
        step = self.steps[world] = next_step(world)
        fates = ["none", "change", "change"] + ["kill", "kill", "kill and change", "kill and cancel"] * kill
        fate = self.fates[world] = world.random.choice(fates)
        counted, most = world.random.choice(BEFORE_A_CHANGE if fate == "change" else BEFORE_A_KILL)
        call = world.random.randint(1, most)
        if fate != "none":
            (self.holds / world.name).write_text(f"{number} {call} {counted}")
        world.story.append(f"{step.workflow} {step.payload}, with {fate} at call {call} of: {counted}")
        world.jobs.append(await self.relay.start(step.workflow, step.payload))

    async def _all_ended_or_held(self):
        """Makes the changes that are due meanwhile."""
        jobs = {job.id: job for job in await self.relay.jobs(ids=[world.jobs[-1] for world in self.worlds])}
        busy = False
        for world in self.worlds:
            order = self.holds / world.name
            held = order.exists() and order.with_suffix(".held").exists()
            if held and self.fates[world] == "change":
                self._disturb(world)
                self._let_go(world)
                busy = True
            elif jobs[world.jobs[-1]].status in ENDED:
                self._let_go(world)
            else:
                busy |= not held
        return not busy

    async def _kill(self):
        await self.relay.settings(paused=True)
        await self.node.kill()
        held = [world for world in self.worlds if (self.holds / f"{world.name}.held").exists()]
        for world in held:
            self._let_go(world)
            self.result.seen["killed"] += 1
            self.result.seen["killed with a source aside"] += world.files(aside=True) != world.files()
        await self._check("after the kill", settled=False)
        for world in held:
            if self.fates[world] == "kill and change":
                self._disturb(world)
        await self.node.start()
        if cancelled := [world.jobs[-1] for world in held if self.fates[world] == "kill and cancel"]:
            await self.relay.call("CancelJobs", ids=cancelled)
        await self.relay.settings(paused=False)

    def _disturb(self, world):
        step = self.steps[world]
        place = world.random.choice([step.source, *step.targets, *step.targets])
        world.disturb(place, interrupted=self.fates[world] != "change")
        step.note_doomed(world)
        self.result.seen["changed meanwhile"] += 1

    def _let_go(self, world):
        for name in (world.name, f"{world.name}.held"):
            (self.holds / name).unlink(missing_ok=True)

    async def _check(self, when, settled):
        def lost(world):
            return world.owed - world.present() - self.steps[world].doomed

        if suspects := [world for world in self.worlds if lost(world)]:
            await asyncio.sleep(CACHE_SECONDS)
        for world in suspects:
            if gone := lost(world):
                world.owed -= gone
                story = "\n  ".join(world.story).replace(os.sep + world.name, "")
                self.result.faults.append(f"{world.name} lost {len(gone)} {when}:\n  {story}")
        for world in self.worlds if settled else ():
            if doomed := self.steps[world].doomed:
                world.owed -= doomed - world.present()
