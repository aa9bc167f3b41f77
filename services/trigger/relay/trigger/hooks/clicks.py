"""trigger.iconik_job: a click with the right secret leaves exactly one job, even when it cannot run."""

from typing import Any

import grpc

from relay.api.v1 import hooks_pb2, iconik_pb2, intake_pb2
from relay.shared import jsontext, rpc
from relay.shared.errors import Unavailable
from relay.shared.hook_answers import CLICKS, acceptance, refusal
from relay.shared.jsontext import printable
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.hooks.addresses import ICONIK_JOB
from relay.trigger.hooks.callers import Secrets
from relay.trigger.hooks.iconik_jobs import IconikJobs, Obstacle
from relay.trigger.hooks.requests import TOO_LARGE, Refused, headers_of, payload_of, reading, require_post
from relay.trigger.outside_secrets import without_auth_token

# Iconik is waiting for the answer, and the user's id will do.
_USER_NAME_SECONDS = 4
_REDELIVERY_SECONDS = 24 * 3600


class Clicks:
    def __init__(self, core: Core, secrets: Secrets, jobs: IconikJobs) -> None:
        self._intake = core.intake
        self._secrets = secrets
        self._jobs = jobs

    async def deliver(self, request: hooks_pb2.HookRequest) -> hooks_pb2.HookAnswer:
        try:
            if not (job := await self._jobs.find(request.path.removeprefix(CLICKS).strip("/"))):
                raise Refused(404, "No Iconik Job has this job type key.")
            require_post(request)
            await self._secrets.check(job.secret_credential, headers_of(request), request.body)
            if not await self._intake.refresh():
                raise Unavailable(self._intake.why_away)
            return acceptance(job.workflow, await self._record(job, request))
        except Refused as refused:
            return refusal(refused.status, refused.cause)
        except rpc.AWAY as error:
            return refusal(503, rpc.report(error))

    async def report_state(self, armed: Armed) -> None:
        armed.report("armed", "It takes the clicks of the Iconik Jobs that name this workflow.")

    async def _record(self, job: hooks_pb2.IconikJob, request: hooks_pb2.HookRequest) -> str:
        click, unreadable = await reading(request, lambda: _read(request))
        context = printable(str(click.get("context") or "")).upper()
        event = await self._event(job, click, context)
        event.job_id = request.job_id
        obstacle = unreadable or self._jobs.own_obstacle(job, context)
        for test in [] if obstacle else self._jobs.tests_waiting(job):
            event.workflow, event.trigger, event.test_only = test.workflow, test.slug, test.test_only
            if job_id := (await self._intake.offer(event)).job_id:
                return job_id
        triggers = self._jobs.saved_triggers(job)
        event.workflow = job.workflow if job.workflow in self._intake.workflows else ""
        event.trigger = triggers[0].slug if triggers else ""
        event.test_only, event.record_refusal = False, True
        if obstacle := obstacle or self._jobs.workflow_obstacle(job):
            event.failure_reason, event.failure_message = obstacle
        return (await self._intake.offer(event)).job_id

    async def _event(self, job: hooks_pb2.IconikJob, click: dict[str, Any], context: str) -> intake_pb2.Event:
        user_name = await self._user_name(job, printable(str(click.get("user_id") or "")))
        iconik = {"job_type": job.job_type, "context": context, "payload": click, "user_name": user_name}
        # A click that cannot run gets no workflow to take its type from, and needs one to be run again.
        values = {"type": ICONIK_JOB, "iconik": iconik, "payload": click}
        event = intake_pb2.Event(values_json=jsontext.dumps(values))
        # A click has no id. Its time, in microseconds, tells a second delivery from a second click.
        if click.get("date_created"):
            event.key = f"click:{job.job_type}:{jsontext.digest(click)}"
            event.key_seconds = _REDELIVERY_SECONDS
        return event

    async def _user_name(self, job: hooks_pb2.IconikJob, user_id: str) -> str:
        if not user_id or not (credential := self._jobs.iconik_credential(job)):
            return user_id
        request = iconik_pb2.GetIconikUserNameRequest(credential=credential, user_id=user_id)
        try:
            return (
                await self._jobs.iconik.GetIconikUserName(request, timeout=_USER_NAME_SECONDS)
            ).name or user_id
        except grpc.aio.AioRpcError:
            return user_id


def _read(request: hooks_pb2.HookRequest) -> tuple[dict[str, Any], Obstacle | None]:
    """What cannot be read is not kept, since the token in it cannot be masked."""
    try:
        if request.too_large:
            raise Refused(413, TOO_LARGE)
        if not isinstance(click := payload_of(request), dict):
            raise Refused(400, "The body is not a JSON object.")
    except Refused as refused:
        return {}, Obstacle("malformed_message", f"This is not a click from Iconik. {refused.cause}")
    return without_auth_token(click), None
