import asyncio
import itertools
from collections.abc import AsyncIterator

from sqlalchemy import select

from relay.api.v1 import intake_pb2 as api
from relay.api.v1 import intake_pb2_grpc
from relay.executor.attention.entries import set_entries
from relay.executor.attention.news import news_after, post_news
from relay.executor.intake.armed import ArmedCache
from relay.executor.intake.events import Events
from relay.executor.jobs.admission import PRODUCTION
from relay.executor.jobs.own_outputs import OwnOutputs
from relay.executor.parts import Parts
from relay.executor.tables import jobs
from relay.shared import rpc
from relay.shared.database import Tx
from relay.shared.rpc import Context

# Jobs may end in another order than they began.
_RECENT_JOBS = 100
# A snapshot costs the trigger service time for each workflow, so a run of saves is sent in fewer of them.
_REST_PER_WORKFLOW = 0.001
_LONGEST_REST = 1


class IntakeServicer(intake_pb2_grpc.IntakeServiceServicer):
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._database = parts.database
        self._armed = ArmedCache()
        self._own_outputs = OwnOutputs()
        self._events = Events(parts, self._armed, self._own_outputs)

    async def WatchTriggers(
        self, request: api.WatchTriggersRequest, context: Context
    ) -> AsyncIterator[api.WatchTriggersResponse]:
        while True:
            changed = self._parts.configuration.changed
            yield (snapshot := await self._database.read(lambda tx: self._armed.current(tx).snapshot))
            await asyncio.sleep(min(len(snapshot.workflows) * _REST_PER_WORKFLOW, _LONGEST_REST))
            await changed.wait()

    async def StartJobs(self, request: api.StartJobsRequest, context: Context) -> api.StartJobsResponse:
        events = list(request.events)
        results = await self._database.write(lambda tx: self._events.take(tx, events))
        if any(result.test or result.rehearsal_job_id for result in results):
            await self._parts.configuration.refresh()
        return api.StartJobsResponse(results=results)

    async def KeepStartingJobs(
        self, requests: AsyncIterator[api.StartJobsRequest], context: Context
    ) -> AsyncIterator[api.StartJobsResponse]:
        async for request in requests:
            yield await self.StartJobs(request, context)

    async def FindOwnOutputs(
        self, request: api.FindOwnOutputsRequest, context: Context
    ) -> api.FindOwnOutputsResponse:
        paths = await self._database.read(
            lambda tx: self._own_outputs.among(tx, request.workflow, request.files)
        )
        return api.FindOwnOutputsResponse(paths=paths)

    async def ReleaseJobs(self, request: api.ReleaseJobsRequest, context: Context) -> api.ReleaseJobsResponse:
        held = jobs.c.id.in_(request.job_ids) & jobs.c.wake_at.is_not(None) & jobs.c.started_at.is_(None)
        await self._database.write(
            lambda tx: self._parts.waker.submit_where(tx, held, jobs.c.id, first=False)
        )
        return api.ReleaseJobsResponse()

    async def SetAttention(
        self, request: api.SetAttentionRequest, context: Context
    ) -> api.SetAttentionResponse:
        await self._database.write(lambda tx: set_entries(tx, request.source, request.entries))
        return api.SetAttentionResponse()

    async def PostNews(self, request: api.PostNewsRequest, context: Context) -> api.PostNewsResponse:
        news = request.news
        await self._database.write(
            lambda tx: post_news(tx, news.kind, news.message, news.workflow, news.job_id)
        )
        return api.PostNewsResponse()

    async def ListNews(self, request: api.ListNewsRequest, context: Context) -> api.ListNewsResponse:
        return await self._database.read(lambda tx: news_after(tx, request.after))

    async def GetLastSuccess(
        self, request: api.GetLastSuccessRequest, context: Context
    ) -> api.GetLastSuccessResponse:
        def read(tx: Tx) -> float | None:
            of_it = select(jobs.c.ended_at).where(
                jobs.c.workflow == request.workflow, jobs.c.mode == PRODUCTION
            )
            recent = of_it.order_by(jobs.c.id.desc()).limit(_RECENT_JOBS)
            worked = (tx.scalars(recent.where(jobs.c.status == each)) for each in ("succeeded", "warning"))
            return max(itertools.chain(*worked), default=None)

        return api.GetLastSuccessResponse(at=rpc.stamp(await self._database.read(read)))
