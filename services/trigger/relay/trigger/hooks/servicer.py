"""HookService."""

import asyncio
from collections.abc import AsyncIterator

from relay.api.v1 import hooks_pb2 as pb
from relay.api.v1 import hooks_pb2_grpc
from relay.shared import rpc
from relay.shared.errors import Invalid
from relay.shared.hook_answers import CLICKS, refusal
from relay.trigger.arming.armed import Runner
from relay.trigger.core import Core
from relay.trigger.hooks.addresses import ICONIK_JOB, WEBHOOK, webhook_url
from relay.trigger.hooks.callers import Secrets
from relay.trigger.hooks.clicks import Clicks
from relay.trigger.hooks.iconik_jobs import IconikJobs
from relay.trigger.hooks.webhooks import Webhooks

_TIDY_SECONDS = 3600


class Hooks(hooks_pb2_grpc.HookServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core
        secrets = Secrets(core.credentials)
        self._webhooks = Webhooks(core, secrets)
        self._jobs = IconikJobs(core, secrets)
        self._clicks = Clicks(core, secrets, self._jobs)
        self.runners: dict[str, Runner] = {
            WEBHOOK: self._webhooks.report_state,
            ICONIK_JOB: self._clicks.report_state,
        }

    def start(self) -> None:
        self._core.host.loops.keep("webhook feed", self._webhooks.feed.keep_writing)
        self._core.host.loops.every(_TIDY_SECONDS, "webhook feed pruning", self._prune_feed)

    async def stop(self) -> None:
        await self._webhooks.feed.flush()

    async def Deliver(self, request: pb.DeliverRequest, context: rpc.Context) -> pb.DeliverResponse:
        return pb.DeliverResponse(answers=await asyncio.gather(*map(self._answer, request.requests)))

    async def KeepDelivering(
        self, requests: AsyncIterator[pb.DeliverRequest], context: rpc.Context
    ) -> AsyncIterator[pb.DeliverResponse]:
        async for request in requests:
            yield await self.Deliver(request, context)

    async def GetWebhookAddress(
        self, request: pb.GetWebhookAddressRequest, context: rpc.Context
    ) -> pb.GetWebhookAddressResponse:
        if not (path := request.path.strip("/") or request.workflow):
            raise Invalid("Give a workflow's id or a path.")
        await self._core.intake.refresh()
        routes = self._webhooks.routes.listening.get(path, [])
        return pb.GetWebhookAddressResponse(
            url=webhook_url(self._core.host.config, path),
            listening=any(request.workflow in ("", route.workflow) for route in routes),
        )

    async def ListWebhookRequests(
        self, request: pb.ListWebhookRequestsRequest, context: rpc.Context
    ) -> pb.ListWebhookRequestsResponse:
        latest = await self._webhooks.feed.latest(request.workflow, request.trigger)
        return pb.ListWebhookRequestsResponse(requests=latest)

    async def ListIconikJobs(
        self, request: pb.ListIconikJobsRequest, context: rpc.Context
    ) -> pb.ListIconikJobsResponse:
        return pb.ListIconikJobsResponse(jobs=await self._jobs.listed())

    async def SaveIconikJob(
        self, request: pb.SaveIconikJobRequest, context: rpc.Context
    ) -> pb.SaveIconikJobResponse:
        return pb.SaveIconikJobResponse(job=await self._jobs.save(request.job, request.secret))

    async def DeleteIconikJob(
        self, request: pb.DeleteIconikJobRequest, context: rpc.Context
    ) -> pb.DeleteIconikJobResponse:
        await self._jobs.delete(request.job_type)
        return pb.DeleteIconikJobResponse()

    async def RegisterIconikJob(
        self, request: pb.RegisterIconikJobRequest, context: rpc.Context
    ) -> pb.RegisterIconikJobResponse:
        return pb.RegisterIconikJobResponse(action_ids=await self._jobs.register(request.job_type))

    async def _answer(self, request: pb.HookRequest) -> pb.HookAnswer:
        try:
            return await (self._clicks if request.path.startswith(CLICKS) else self._webhooks).deliver(
                request
            )
        except Exception as error:
            # The others in its batch have jobs by now, and their callers must hear so.
            return refusal(500, rpc.explain(error)[1])

    async def _prune_feed(self) -> None:
        await self._core.intake.loaded.wait()
        await self._webhooks.feed.forget_all_but(self._core.intake.workflows)
