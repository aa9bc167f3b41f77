"""Gives a node its input in each way that users can, and turns each kind of refusal into `Refused`."""

import json
import os
from contextlib import ExitStack, contextmanager
from itertools import count

import grpc

from tests.harness.client import ENDED, workflow
from tests.harness.waiting import eventually

_NUMBERS = count()
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.FAILED_PRECONDITION,
)


class Refused(Exception):
    """Has Relay's own words."""


def step(type, **settings):
    return {"type": type, "with": settings}


def fresh(stem):
    return f"{stem}{next(_NUMBERS)}"


@contextmanager
def refusals():
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if error.code() in _REFUSALS:
            raise Refused(error.details()) from None
        raise


class Bench(ExitStack):
    """Closes the servers that a case has entered into it."""

    def __init__(self, node, folder):
        super().__init__()
        self.node, self.client, self.folder = node, node.client, folder

    def file(self, name, content):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def sparse(self, name, size):
        os.truncate(path := self.file(name, b""), size)
        return path

    async def call(self, name, /, **fields):
        with refusals():
            return await self.client.call(name, **fields)

    async def apply(self, file):
        applied = await self.call("Apply", source=file if isinstance(file, str) else json.dumps(file))
        if applied.result == "refused":
            raise Refused(" ".join(f"{problem.message} {problem.fix}" for problem in applied.problems))
        if applied.kind == "workflow":
            await self.client.armed(applied.id)
        return applied.id

    async def result(self, job_id):
        """The job's output `it`. History is not fetched, since a case's values may be large."""

        async def ended():
            assert self.node.popen.poll() is None, self.node.output()[-600:]
            (job,) = (await self.client.call("ListJobs", ids=[job_id])).jobs
            return job if job.status in ENDED else None

        job = await eventually(ended, 3600)
        assert job.reason != "internal", self.node.output()[-600:]
        if job.status != "succeeded":
            raise Refused(job.message)
        return json.loads(job.outputs_json or "{}").get("it")

    def flow(self, action, result, **more):
        """A workflow that runs the action, if there is one, as `it`, and ends with an expression's value."""
        end = {"end": step("flow.end", outputs={"it": f"${{{result}}}"})}
        return workflow(
            {"it": action | {"next": "end"}} | end if action else end, **{"id": fresh("w")} | more
        )

    async def run(self, action, result="true", payload=None, **more):
        return await self.start(await self.apply(self.flow(action, result, **more)), payload)

    async def start(self, workflow_id, payload=None):
        with refusals():
            job_id = await self.client.start(workflow_id, payload)
        return await self.result(job_id)

    async def value(self, expression, payload=None):
        return await self.run(None, expression, payload)

    async def read(self, name, content, result, **settings):
        """Reads a file with data.read. `result` is an expression in which `DATA` is what was read."""
        action = step("data.read", source=self.file(name, content), **settings)
        return await self.run(action, result.replace("DATA", "steps.it.data"))

    async def webhook(self, result="true"):
        """Returns its address."""
        trigger = step("trigger.webhook", auth="none")
        return f"/hooks/{await self.apply(self.flow(None, result, trigger=trigger))}"

    async def post(self, address, content, refused_with, **headers):
        answer = await self.client.http.post(address, content=content, headers=headers)
        if answer.status_code == refused_with:
            raise Refused(answer.json().get("error") or answer.json()["message"])
        assert answer.is_success, answer.text
        return answer.json()

    async def deliver(self, body, result, refused_with):
        return await self.result((await self.post(await self.webhook(result), body, refused_with))["run_id"])
