"""What the tests of Iconik, storage and message steps share."""

import asyncio
import os
import random
import shutil
from contextlib import asynccontextmanager

from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess

MIB = 1 << 20


@asynccontextmanager
async def shared_node(tmp_path_factory, migrated_sqlite):
    """For a module's tests. They must leave the clock alone."""
    folder = tmp_path_factory.mktemp("data")
    shutil.copy(migrated_sqlite, folder)
    async with InProcess(folder) as node:
        yield node


def step(type, /, **settings):
    return {"type": type, "with": {name: _plain(value) for name, value in settings.items()}}


def chain(**steps):
    """The steps, each leading to the next."""
    slugs = list(steps)
    return {
        slug: steps[slug] | ({"next": following} if following else {})
        for slug, following in zip(slugs, [*slugs[1:], None], strict=True)
    }


async def begin(node, steps, payload=None, file=None, **more):
    applied = await node.apply(workflow(steps, **more))
    return await node.start(applied.id, payload, file)


def outputs(job, slug="it"):
    assert job.status == "succeeded", job.message
    return job.step[slug].outputs


def error(job, slug="it"):
    assert job.status == "failed", job.message
    return job.step[slug].error


def clip(path, size=1000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.Random(seed).randbytes(size))
    return path


def names(folder):
    """Every file below it, hidden ones included."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


async def custody(node, job):
    entries = (await node.call("SearchCustody", page_size=1000)).entries
    return [entry for entry in reversed(entries) if entry.job_id == job.id]


async def cancel(node, job_id):
    await node.call("CancelJobs", ids=[job_id])
    job = await node.finished(job_id)
    assert job.status == "cancelled"
    return job


class Stall:
    """A fault for LoopbackServer: the transfer stands still after `keep` bytes, in either direction."""

    def __init__(self, keep):
        self.reached = self.released = False
        self._left = keep

    async def until_reached(self):
        await eventually(lambda: self.reached)

    async def apply(self, exchange):
        receive = exchange.receive

        async def passing(message):
            if self._left <= 0:
                self.reached = True
                while not self.released:
                    await asyncio.sleep(0.02)
            self._left -= len(message.get("body", b""))
            return message

        async def slow_receive():
            return await passing(await receive())

        async def send(message):
            body = message.get("body", b"")
            if 0 < self._left < len(body):
                head, body = body[: self._left], body[self._left :]
                await exchange.send(await passing(message | {"body": head, "more_body": True}))
                message = message | {"body": body}
            await exchange.send(await passing(message))

        exchange.receive = slow_receive
        await exchange.run_app(send)


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
