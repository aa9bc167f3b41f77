"""Tells the news that an alert workflow has caused itself, which would otherwise fire it for ever."""

import grpc

from relay.api.v1 import jobs_pb2, jobs_pb2_grpc
from relay.shared import jsontext
from relay.shared.steps.types.sources import TRIGGER_EVENT
from relay.trigger.core import Core

_STARTED_BY_JOBS = ("trigger.start", TRIGGER_EVENT.name)


class Echoes:
    def __init__(self, core: Core, workflow: str) -> None:
        self._workflow = workflow
        self._intake = core.intake
        self._jobs = jobs_pb2_grpc.JobServiceStub(core.host.channel("executor"))

    async def is_echo(self, workflow: str, job_id: str) -> bool:
        """Whether the job is the workflow's own, or comes of one through children and other alerts."""
        if workflow == self._workflow:
            return True
        known = self._intake.workflows.get(workflow)
        if not known or not any(each.type in _STARTED_BY_JOBS for each in known.triggers):
            return False
        unread, seen = [job_id], {job_id}
        while unread:
            job = await self._read(unread.pop())
            causes = {job.parent_id: ""} if job.parent_id else _reported_by(job)
            if self._workflow in (job.workflow, *causes.values()):
                return True
            unread += causes.keys() - seen
            seen |= causes.keys()
        return False

    async def _read(self, job_id: str) -> jobs_pb2.Job:
        try:
            found: jobs_pb2.GetJobResponse = await self._jobs.GetJob(jobs_pb2.GetJobRequest(id=job_id))
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                return jobs_pb2.Job()
            raise
        return found.job


def _reported_by(job: jobs_pb2.Job) -> dict[str, str]:
    """For an alert: the jobs that it is about, each with its workflow."""
    values = jsontext.loads(job.trigger_json) or {}
    events = values.get("events", []) if values.get("type") == TRIGGER_EVENT.name else []
    return {each["job_id"]: each["workflow"] for each in events if each["job_id"]}
