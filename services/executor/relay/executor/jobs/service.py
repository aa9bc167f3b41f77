import asyncio
from collections.abc import Callable, Sequence

from relay.api.v1 import jobs_pb2 as api
from relay.api.v1 import jobs_pb2_grpc
from relay.executor.jobs.admission import PRODUCTION, NewJob, job_for_key, remember_key
from relay.executor.jobs.control import job_row
from relay.executor.jobs.inputs import ByHand, past_input, trigger_like
from relay.executor.jobs.trials import Trials
from relay.executor.jobs.views import JobViews
from relay.executor.parts import Parts
from relay.executor.workflows.definitions import plan_of
from relay.executor.workflows.store import existing
from relay.shared import heavy, rpc
from relay.shared.database import Row, Tx
from relay.shared.errors import Invalid, NotFound, NotNow
from relay.shared.files.private import PrivateFiles
from relay.shared.jsontext import printable
from relay.shared.rpc import Context
from relay.shared.steps.types.basics import TRIGGER_MANUAL

_MOST_AT_ONCE = 1000
# Large pages take turns with workflows, under a key that none can have.
_PAGES = "/pages"


class JobServicer(jobs_pb2_grpc.JobServiceServicer):
    def __init__(self, parts: Parts, trials: Trials) -> None:
        self._parts = parts
        self._database = parts.database
        self._views = JobViews(parts.history, parts.configuration)
        self._trials = trials

    async def StartJob(self, request: api.StartJobRequest, context: Context) -> api.StartJobResponse:
        private = PrivateFiles.of(self._parts.config)
        by_hand = await ByHand.read(request.payload_json, request.file, rpc.caller(context), private)
        key = request.request_id and f"manual:{request.workflow}:{request.request_id}"

        def start(tx: Tx) -> str:
            if key and (earlier := job_for_key(tx, key)):
                return earlier
            row = _enabled(tx, request.workflow)
            if not (trigger := plan_of(tx, row.definition).trigger_of_type(TRIGGER_MANUAL.name)):
                raise NotNow(f"The workflow {row.id} has no trigger.manual. Add one, to run it by hand.")
            given = by_hand.as_input(trigger)
            job = NewJob(
                row.id, row.definition, trigger.slug, given.values, row.valid_version, given=given.given
            )
            if key:
                remember_key(tx, key, job.id)
            return self._accept(tx, job)

        return api.StartJobResponse(job_id=await self._database.write(start))

    async def RunAgain(self, request: api.RunAgainRequest, context: Context) -> api.RunAgainResponse:
        def start(tx: Tx) -> str:
            past = job_row(tx, request.id)
            entry = self._parts.history.trigger(tx, past.id)
            given, definition, version = past_input(entry), past.definition, 0
            if past.mode == PRODUCTION:
                row = _enabled(tx, past.workflow)
                definition, version = row.definition, row.valid_version
            else:
                # A rehearsal must never turn into real work.
                given.given |= {"replay": True, "forced": (entry.settings or {}).get("forced", {})}
            trigger = trigger_like(plan_of(tx, definition), entry)
            job = NewJob(
                past.workflow, definition, trigger.slug, given.values, version, past.mode, given.given
            )
            return self._accept(tx, job)

        return api.RunAgainResponse(job_id=await self._database.write(start))

    async def ListJobs(self, request: api.ListJobsRequest, context: Context) -> api.ListJobsResponse:
        page = await self._database.read(lambda tx: self._views.list_jobs(tx, request))
        return page if isinstance(page, api.ListJobsResponse) else await heavy.VALUES.run(page, _PAGES)

    async def GetJob(self, request: api.GetJobRequest, context: Context) -> api.GetJobResponse:
        page = await self._database.read(lambda tx: self._views.get_job(tx, request))
        return page if isinstance(page, api.GetJobResponse) else await heavy.VALUES.run(page, _PAGES)

    async def CancelJobs(self, request: api.CancelJobsRequest, context: Context) -> api.CancelJobsResponse:
        return api.CancelJobsResponse(refused=await self._for_each(request.ids, self._parts.control.cancel))

    async def ResumeJobs(self, request: api.ResumeJobsRequest, context: Context) -> api.ResumeJobsResponse:
        went_on: dict[str, bool] = {}

        def resume(tx: Tx, job_id: str) -> None:
            went_on[job_id] = self._parts.control.resume(tx, job_id)

        refused = await self._for_each(request.ids, resume)
        return api.ResumeJobsResponse(refused=refused, held_ids=[id for id, on in went_on.items() if not on])

    async def CancelStep(self, request: api.CancelStepRequest, context: Context) -> api.CancelStepResponse:
        await self._database.write(
            lambda tx: self._parts.control.cancel_step(tx, request.job_id, request.visit, request.slug)
        )
        return api.CancelStepResponse()

    async def StartTest(self, request: api.StartTestRequest, context: Context) -> api.StartTestResponse:
        return api.StartTestResponse(test=await self._trials.start(request, rpc.caller(context)))

    async def GetTest(self, request: api.GetTestRequest, context: Context) -> api.GetTestResponse:
        return api.GetTestResponse(test=await self._trials.get(request.id))

    async def CancelTest(self, request: api.CancelTestRequest, context: Context) -> api.CancelTestResponse:
        await self._trials.cancel(request.id)
        return api.CancelTestResponse()

    def _accept(self, tx: Tx, job: NewJob) -> str:
        self._parts.admission.require_room(tx)
        self._parts.admission.create(tx, job)
        return job.id

    async def _for_each(self, job_ids: Sequence[str], act: Callable[[Tx, str], None]) -> list[api.RefusedJob]:
        if len(job_ids) > _MOST_AT_ONCE:
            raise Invalid(f"Give at most {_MOST_AT_ONCE:,} jobs at a time.")

        async def one(job_id: str) -> api.RefusedJob | None:
            try:
                await self._database.write(lambda tx: act(tx, job_id))
            except (NotFound, NotNow) as refusal:
                return api.RefusedJob(id=job_id, message=printable(str(refusal)))
            return None

        return [refused for refused in await asyncio.gather(*map(one, dict.fromkeys(job_ids))) if refused]


def _enabled(tx: Tx, workflow_id: str) -> Row:
    row = existing(tx, workflow_id)
    if not (row.enabled and row.definition):
        raise NotNow(f"The workflow {workflow_id} is not enabled.")
    return row
