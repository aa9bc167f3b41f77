"""The actions that this replica is running, and the streams that asked for them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import structlog
from prometheus_client import Counter

from relay.api.v1.actions_pb2 import ActionCall, ActionEvent
from relay.connectors.remote_step import RemoteStep, actions
from relay.connectors.subject import Core
from relay.shared import clock, heavy, jsontext
from relay.shared.errors import ErrorKind, Superseded
from relay.shared.hiding import hidden_report, hider
from relay.shared.steps.catalog import catalog
from relay.shared.steps.result import Cancelled, Done, Failed, Result, Stale, Waiting, encode_result
from relay.shared.steps.run import Report, StepContext

log = structlog.get_logger()
# Most steps end within this time, and then their reports share a message with their result.
_REPORTS_WAIT_SECONDS = 0.04
_BATCH_BYTES = 4 << 20
_LOOK_AGAIN_SECONDS = 2
ACTIONS = Counter("relay_actions", "Steps run by connectors.", ["type", "result"])


class Stream:
    """One executor's calls, and the events that are waiting to go back to it."""

    def __init__(self) -> None:
        self.calls: dict[int, Call] = {}
        # No more calls will be read from it.
        self.closing = False
        self._events: list[ActionEvent] = []
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def report(self, call_id: int, report: Report) -> None:
        # A send that outlives its call has nobody left to tell.
        if call_id in self.calls:
            self._events.append(ActionEvent(id=call_id, report_json=jsontext.dumps(hidden_report(report))))
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_REPORTS_WAIT_SECONDS, self._due.set)

    def end(self, event: ActionEvent) -> None:
        self.calls.pop(event.id, None)
        self._events.append(event)
        self._due.set()

    def close(self) -> None:
        self.closing = True
        self._due.set()

    async def next_batch(self) -> list[ActionEvent]:
        """Empty once the stream is closing and all its calls have ended."""
        while self._events or self.calls or not self.closing:
            await self._due.wait()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            size = count = 0
            while count < len(self._events) and size < _BATCH_BYTES:
                size += self._events[count].ByteSize()
                count += 1
            batch, self._events = self._events[:count], self._events[count:]
            if not self._events:
                self._due.clear()
            if batch:
                return batch
        return []


@dataclass(eq=False)
class Call:
    request: ActionCall
    stream: Stream
    step: RemoteStep
    task: asyncio.Task[Result] = field(init=False)
    abandoned: bool = False

    def cancel(self) -> None:
        if not self.step.stopping and not self.abandoned:
            self.step.stopping = "cancel"
            self.task.cancel()

    def abandon(self) -> None:
        """Stops it without undoing anything, because the step will be run again."""
        if not self.step.stopping and not self.abandoned:
            self.abandoned = True
            self.task.cancel()


class Calls:
    def __init__(self, core: Core) -> None:
        self.streams: set[Stream] = set()
        self._core = core
        # For each step run, the calls that have not ended, oldest first.
        self._by_run: dict[tuple[str, int], list[Call]] = {}
        self._draining = False
        self._encoding: set[asyncio.Task[None]] = set()

    def begin(self, request: ActionCall, stream: Stream) -> None:
        if self._draining:
            stream.end(ActionEvent(id=request.id, again=True))
            return
        run = self._by_run.setdefault((request.job_id, request.visit), [])
        if any(other.request.claim > request.claim for other in run):
            stream.end(ActionEvent(id=request.id, result_json=encode_result(Stale())))
            return
        for secret in request.secrets:
            hider.add_passing(secret)
        step = RemoteStep(
            job_id=request.job_id,
            workflow=request.workflow,
            slug=request.slug,
            visit=request.visit,
            round=request.round,
            claim=request.claim,
            # A newer executor may send node settings that this release lacks.
            context=StepContext.model_validate(jsontext.loads(request.context_json) or {}, extra="ignore"),
            ledger=self._core.ledger,
            report=lambda report: stream.report(request.id, report),
            core=self._core,
        )
        call = stream.calls[request.id] = Call(request, stream, step)
        call.task = asyncio.create_task(self._run(call, list(run)))
        call.task.add_done_callback(lambda task: self._ended(call))
        run.append(call)

    async def drain(self, grace_seconds: float) -> None:
        """Turns new calls away, and hands back those that do not end in time."""
        self._draining = True
        if running := self._running():
            await asyncio.wait([call.task for call in running], timeout=grace_seconds)
        if running := self._running():
            for call in running:
                call.abandon()
            await asyncio.wait([call.task for call in running], timeout=5)
        for stream in self.streams:
            stream.close()

    def _running(self) -> list[Call]:
        return [call for run in self._by_run.values() for call in run]

    async def _run(self, call: Call, earlier: list[Call]) -> Result:
        request, step = call.request, call.step
        if request.type not in actions:
            return Failed(
                ErrorKind.CONFIGURATION,
                f"This version of connectors cannot run {request.type}.",
                unreadable=True,
            )
        try:
            await self._core.ledger.raise_fence(request.job_id, request.claim)
        except Superseded:
            return Stale()
        # A call that is made again can arrive before the break of its first stream has been noticed.
        if earlier:
            for other in earlier:
                other.abandon()
            await asyncio.wait([other.task for other in earlier])
        self._core.network.allow_link_local = step.context.node.allow_link_local
        return await actions.perform(
            catalog()[request.type],
            jsontext.loads(request.settings_json) or {},
            step,
            step.backoff.run(request.first_call),
        )

    def _ended(self, call: Call) -> None:
        request = call.request
        run = self._by_run[request.job_id, request.visit]
        run.remove(call)
        if not run:
            del self._by_run[request.job_id, request.visit]
        if call.task.cancelled() and call.step.stopping != "cancel":
            replaced = any(other.request.claim > request.claim for other in run)
            event = ActionEvent(result_json=encode_result(Stale())) if replaced else ActionEvent(again=True)
            event.id = request.id
            call.stream.end(event)
            return
        result = _result_of(call)
        encode = partial(_encoded, result, request)
        try:
            _answer(call, *heavy.briefly(encode))
        except heavy.TooHeavy:
            # Apart from the call's own task, since it is too late for a cancel to change the result.
            task = asyncio.create_task(_answer_later(call, encode))
            self._encoding.add(task)
            task.add_done_callback(self._encoding.discard)


def _result_of(call: Call) -> Result:
    try:
        result = Cancelled() if call.task.cancelled() else call.task.result()
    except Exception as error:
        log.error("A step failed unexpectedly", job=call.step.job_id, step=call.step.slug, exc_info=error)
        return Failed.internal(error)
    if isinstance(result, Done):
        ACTIONS.labels(call.request.type, "succeeded").inc()
    elif isinstance(result, Failed):
        ACTIONS.labels(call.request.type, result.kind).inc()
    elif isinstance(result, Waiting):
        ACTIONS.labels(call.request.type, "waits").inc()
        # An executor of the first release, which does not hide secrets, wakes no line but a seat's.
        if not call.request.hides_secrets and (result.line or "").startswith(("storage:", "mount:")):
            result.line, result.until = None, clock.now() + _LOOK_AGAIN_SECONDS
    return result


def _encoded(result: Result, request: ActionCall) -> tuple[str, list[str]]:
    """The result as text, and the secrets in it that the executor is to hide."""
    try:
        encoded = encode_result(result)
        if (secrets := hider.found_in(encoded)) and not request.hides_secrets:
            return encode_result(_hidden(result)), []
    except heavy.TooHeavy:
        raise
    except Exception as error:
        log.error("A step failed unexpectedly", job=request.job_id, step=request.slug, exc_info=error)
        return encode_result(Failed.internal(error)), []
    return encoded, secrets


async def _answer_later(call: Call, encode: Callable[[], tuple[str, list[str]]]) -> None:
    _answer(call, *await heavy.VALUES.run(encode, call.request.workflow))


def _answer(call: Call, encoded: str, secrets: list[str]) -> None:
    if secrets:
        # Among them may be access tokens, which the executor has no other way to know.
        call.stream.report(call.request.id, {"kind": "secrets", "secrets": secrets})
    call.stream.end(ActionEvent(id=call.request.id, result_json=encoded))


def _hidden(result: Result) -> Result:
    """For an executor of an earlier release, which would store and show it as it is."""
    if isinstance(result, Done):
        return replace(result, outputs=_hidden_values(result.outputs))
    if isinstance(result, Failed):
        result = replace(result, details=_hidden_values(result.details))
    return (
        replace(result, message=hider.hide(result.message))
        if isinstance(result, Failed | Waiting)
        else result
    )


def _hidden_values(named: dict[str, object]) -> dict[str, object]:
    """The names are Relay's own, and must survive a password that happens to equal one."""
    return dict(zip(named, hider.hide(list(named.values())), strict=True))
