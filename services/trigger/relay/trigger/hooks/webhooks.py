"""trigger.webhook: turns a POST to /hooks/<path> into a job."""

import asyncio
import hashlib

from relay.api.v1 import hooks_pb2, intake_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.hiding import hider
from relay.shared.hook_answers import HOOKS, acceptance, refusal
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.hooks.callers import Secrets
from relay.trigger.hooks.feed import Entry, Feed
from relay.trigger.hooks.requests import (
    TOO_LARGE,
    Refused,
    headers_of,
    payload_of,
    query_of,
    reading,
    require_post,
)
from relay.trigger.hooks.routes import Route, Routes
from relay.trigger.outside_secrets import can_carry_a_secret

_IDEMPOTENCY_SECONDS = 24 * 3600
_NOT_LISTENING = "No enabled workflow listens at this address, and no test is waiting there."
_REPEATED = "Its Idempotency-Key had started this job already."
_REHEARSED = "Only a rehearsal was listening, so it did no work."
_LONGEST_HEADER_SHOWN = 2000


class Webhooks:
    def __init__(self, core: Core, secrets: Secrets) -> None:
        self._intake = core.intake
        self._secrets = secrets
        self._reporting: set[Armed] = set()
        self.feed = Feed(core.host.database)
        self.routes = Routes(core.intake)
        core.intake.on_change.append(self._take_snapshot)
        core.credentials.on_change.append(self._report_all)

    async def deliver(self, request: hooks_pb2.HookRequest) -> hooks_pb2.HookAnswer:
        path = request.path.removeprefix(HOOKS).strip("/")
        # A caller does not try again after a 404, so that answer needs a current snapshot.
        if path not in self.routes.listening and not await self._intake.refresh():
            return refusal(503, self._intake.why_away)
        if not (routes := self.routes.listening.get(path)):
            return self._refuse(self.routes.saved.get(path), request, Refused(404, _NOT_LISTENING))
        copied: tuple[Route, intake_pb2.EventResult] | None = None
        for route in routes:
            # The saved webhook gets what a test does not take: its secret may differ, or the test be over.
            try:
                result = await self._start_job(route, request)
            except Refused as refused:
                answer = self._refuse(route, request, refused)
                if refused.status not in (401, 404):
                    return answer
                continue
            if not result.job_id:
                copied = route, result
                continue
            if copied:
                result.rehearsal_job_id = copied[1].rehearsal_job_id
            cause = "" if result.job_id == request.job_id or result.test else _REPEATED
            self._note(route, request, 202, cause, result)
            return acceptance(route.workflow, result.job_id)
        if not copied:
            return answer
        route, result = copied
        self._note(route, request, 202, _REHEARSED, result)
        return acceptance(route.workflow, result.rehearsal_job_id, rehearsal=True)

    async def report_state(self, armed: Armed) -> None:
        if Route.of(armed.trigger).credential is not None:
            await self._secrets.loaded()
        self._reporting.add(armed)
        try:
            self._report(armed)
            await asyncio.Future()
        finally:
            self._reporting.discard(armed)

    async def _start_job(self, route: Route, request: hooks_pb2.HookRequest) -> intake_pb2.EventResult:
        require_post(request)
        if request.too_large:
            raise Refused(413, TOO_LARGE)
        headers = headers_of(request)
        try:
            if route.credential is not None:
                await self._secrets.check(route.credential, headers, request.body)
            values = await reading(request, lambda: _values(request))
            result = await self._intake.offer(_event(route, request.job_id, headers, values))
        except rpc.AWAY as error:
            raise Refused(503, rpc.report(error)) from None
        if result.admission == intake_pb2.ADMISSION_QUEUE_FULL:
            raise Refused(
                429, "Relay's queue is full: it has reached the node's queue_limit. Try again later."
            )
        if not (result.job_id or result.rehearsal_job_id):
            raise Refused(404, _NOT_LISTENING)
        return result

    def _refuse(
        self, route: Route | None, request: hooks_pb2.HookRequest, refused: Refused
    ) -> hooks_pb2.HookAnswer:
        if route:
            self._note(route, request, refused.status, refused.cause)
        return refusal(refused.status, refused.cause)

    def _note(
        self,
        route: Route,
        request: hooks_pb2.HookRequest,
        status: int,
        cause: str,
        result: intake_pb2.EventResult | None = None,
    ) -> None:
        job_id = (result.job_id or result.rehearsal_job_id) if result else ""
        is_test = (result.test or result.rehearsal_job_id) if result else route.awaits_test
        headers = self._headers_to_show(route, request) if is_test else ""
        entry = Entry(
            request.job_id, clock.now(), request.method, request.path, status, cause, job_id, headers
        )
        self.feed.add(route.workflow, route.slug, entry)

    def _headers_to_show(self, route: Route, request: hooks_pb2.HookRequest) -> str:
        own = self._secrets.values(route.credential or "")
        own_secrets = [own[name] for name in ("secret", "previous_secret") if own.get(name)]
        shown: dict[str, str | None] = {}
        for name, raw in headers_of(request).items():
            value = raw.decode(errors="replace")
            is_own = name == own.get("signature_header", "").lower() or any(
                each in value for each in own_secrets
            )
            is_secret = is_own or hider.hide(value) != value
            value = value[:_LONGEST_HEADER_SHOWN]
            shown[name] = None if is_secret or can_carry_a_secret(name, value) else value
        return jsontext.dumps(shown)

    def _take_snapshot(self) -> None:
        self.routes = Routes(self._intake)
        self._report_all()

    def _report_all(self) -> None:
        for armed in self._reporting:
            self._report(armed)

    def _report(self, armed: Armed) -> None:
        route = Route.of(armed.trigger)
        problem = self.routes.conflict(route)
        if not problem and route.credential is not None:
            problem = self._secrets.problem(route.credential)
        armed.report("problem" if problem else "armed", problem)


def _values(request: hooks_pb2.HookRequest) -> str:
    return jsontext.dumps({"payload": payload_of(request), "query": query_of(request)})


def _event(route: Route, job_id: str, headers: dict[str, bytes], values: str) -> intake_pb2.Event:
    event = intake_pb2.Event(
        workflow=route.workflow,
        trigger=route.slug,
        test_only=route.test_only,
        job_id=job_id,
        values_json=values,
    )
    if key := headers.get("idempotency-key"):
        event.key = f"webhook:{route.workflow}:{route.slug}:{hashlib.sha256(key).hexdigest()[:32]}"
        event.key_seconds = _IDEMPOTENCY_SECONDS
    return event
