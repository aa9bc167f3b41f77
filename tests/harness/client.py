"""Drives a node through its gateway, as automation would."""

import importlib
import json
import os
import pkgutil
from functools import cache
from types import SimpleNamespace

import grpc
import httpx
from google.protobuf import message_factory

import relay.api.v1
from relay.shared import rpc
from tests.harness.waiting import eventually

ENDED = ("succeeded", "warning", "cancelled", "failed", "blocked")


@cache
def methods():
    """Every RPC's descriptor, by its bare name."""
    names = [module.name for module in pkgutil.iter_modules(relay.api.v1.__path__)]
    files = [importlib.import_module(f"relay.api.v1.{name}") for name in names if name.endswith("_pb2")]
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    return {method.name: method for service in services for method in service.methods}


def workflow(steps, id="flow", trigger=None, **more):
    """An enabled workflow whose trigger, `start`, leads to the first of the steps."""
    start = {"type": "trigger.manual"} | (trigger or {}) | {"next": next(iter(steps))}
    return {"format": 1, "id": id, "enabled": True, "steps": {"start": start, **steps}, **more}


class Client:
    def __init__(self, grpc_address, http_url, token):
        self.grpc_address, self.url, self.token = grpc_address, http_url, token
        self.channel = rpc.Channel(grpc_address, token, tls=None)
        self.http = httpx.AsyncClient(base_url=http_url, timeout=60, trust_env=False, verify=False)

    async def close(self):
        await self.channel.close()
        await self.http.aclose()

    async def call(self, rpc_name, /, **fields):
        """Any unary RPC: `await relay.call("ListJobs", workflow="flow")`. A refusal raises AioRpcError."""
        method = methods()[rpc_name]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        path = f"/{method.containing_service.full_name}/{rpc_name}"
        call = self.channel.unary_unary(path, request.SerializeToString, response.FromString)
        return await call(request(**fields), wait_for_ready=True)

    async def apply(self, file):
        """Takes text or data, and returns once its triggers have been armed or have reported a problem."""
        applied = await self.call("Apply", source=file if isinstance(file, str) else json.dumps(file))
        assert applied.result != "refused", applied.problems
        if applied.kind == "workflow" and applied.enabled:
            await self.armed(applied.id)
        return applied

    async def armed(self, workflow_id):
        types = (await self.call("GetWorkflow", id=workflow_id)).workflow.trigger_types
        outside = [each for each in types if each not in ("trigger.manual", "trigger.start", "trigger.block")]

        async def all_reported():
            states = (await self.call("ListTriggerStates", workflow=workflow_id)).triggers
            return sum(each.type in outside and each.state != "waiting" for each in states) >= len(outside)

        if outside:
            await eventually(all_reported)

    async def credential(self, id, kind, **values):
        return await self.call("SetCredential", id=id, kind=kind, values_json=json.dumps(values))

    async def settings(self, **values):
        await self.call("UpdateSettings", settings=values, fields=list(values))

    async def start(self, workflow_id="flow", payload=None, file=None):
        payload_json = "" if payload is None else json.dumps(payload)
        fields = {"workflow": workflow_id, "payload_json": payload_json, "file": os.fsencode(file or "")}
        return (await self.call("StartJob", **fields)).job_id

    async def run(self, steps, payload=None, file=None, **more):
        """Applies a workflow of these steps, starts it and returns the ended job."""
        applied = await self.apply(workflow(steps, **more))
        return await self.finished(await self.start(applied.id, payload, file))

    async def rehearse(self, file, payload=None, item=None, forced=()):
        test = await self.call(
            "StartTest",
            source=file if isinstance(file, str) else json.dumps(file),
            rehearse=True,
            immediate=True,
            forced=forced,
            payload_json="" if payload is None else json.dumps(payload),
            file=os.fsencode(item or ""),
        )
        return await self.finished(test.test.job_id)

    async def job(self, job_id):
        """The job with its JSON parsed. `steps` is its history, and `step[slug]` each step's latest run."""
        page = await self.call("GetJob", id=job_id)
        job = _plain(page.job)
        job.steps = [_plain(step) for step in page.steps]
        while page.next_page_token:
            page = await self.call("GetJob", id=job_id, page_token=page.next_page_token)
            job.steps += [_plain(step) for step in page.steps]
        job.step = {step.slug: step for step in job.steps}
        return job

    async def jobs(self, **filters):
        """All that match, newest first."""
        found, token = [], ""
        while True:
            page = await self.call("ListJobs", page_size=1000, page_token=token, **filters)
            found += [_plain(job) for job in page.jobs]
            if not (token := page.next_page_token):
                return found

    async def until(self, job_id, condition, seconds=60):
        """Returns the job once the condition holds for it. It sits out a node that is restarting."""
        seen = [None]

        async def holds():
            try:
                seen[0] = await self.job(job_id)
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise
                return None
            return seen[0] if condition(seen[0]) else None

        return await eventually(holds, seconds, what=lambda: seen[0])

    async def finished(self, job_id, seconds=60):
        return await self.until(job_id, lambda job: job.status in ENDED, seconds)

    async def waiting(self, job_id):
        return await self.until(job_id, lambda job: job.status == "waiting")

    async def idle(self, seconds=120):
        """Returns once no job is unfinished."""

        async def none_left():
            return not (
                await self.call("ListJobs", statuses=["queued", "running", "waiting"], page_size=1)
            ).jobs

        await eventually(none_left, seconds)

    async def attention(self):
        return list((await self.call("ListAttention")).entries)


def _plain(message):
    values = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name.endswith("_json"):
            values[field.name.removesuffix("_json")] = json.loads(value) if value else None
        elif field.message_type is None:
            values[field.name] = value
        elif field.is_repeated:
            values[field.name] = [_plain(each) for each in value]
        elif not message.HasField(field.name):
            values[field.name] = None
        else:
            is_time = field.message_type.name == "Timestamp"
            values[field.name] = rpc.moment_of(value) if is_time else _plain(value)
    return SimpleNamespace(**values)
