"""The trigger service's line to the executor: what should be armed comes down it, and events go up."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from google.protobuf import json_format
from prometheus_client import Counter

from relay.api.v1 import intake_pb2, intake_pb2_grpc
from relay.shared import rpc
from relay.shared.batching import Batcher
from relay.shared.errors import Unavailable
from relay.shared.kept_open import KeptOpen
from relay.shared.node_settings import NodeSettings
from relay.shared.peers import PeerError, unreachable
from relay.shared.service import Host

_OFFER_SECONDS = 30
_REFRESH_SECONDS = 3
# However many ask for a refresh, the executor spends a small share of its time on them.
_REST_PER_REFRESH = 3
_LONGEST_REST = 0.2
_EVENTS = Counter("relay_trigger_events", "Events offered to the executor, by its answer.", ["admission"])


class Intake:
    def __init__(self, host: Host) -> None:
        self.stub = intake_pb2_grpc.IntakeServiceStub(host.channel("executor"))
        self.armed: Sequence[intake_pb2.ArmedTrigger] = ()
        self.workflows: dict[str, intake_pb2.WorkflowState] = {}
        self.settings = NodeSettings()
        # Set once the executor has answered.
        self.loaded = asyncio.Event()
        # Why the last refresh failed.
        self.why_away = unreachable("executor")
        self.on_change: list[Callable[[], object]] = []
        self._offer_in_batch = Batcher(self._start_batch)
        self._host = host
        call = partial(self.stub.StartJobs, timeout=_OFFER_SECONDS)
        self._send = (
            call if host.separate else KeptOpen("executor", self.stub.KeepStartingJobs, call, _OFFER_SECONDS)
        )
        self._snapshot: intake_pb2.WatchTriggersResponse | None = None
        self._reader: asyncio.Task[None] | None = None
        self._answered = asyncio.Event()
        self._rest_until = 0.0
        self._refreshes = Batcher(self._refresh, patience=None, most=100_000)

    def start(self) -> None:
        """Opens the stream afresh. There is never more than one, so snapshots cannot cross."""
        if self._reader:
            self._reader.cancel()
        self._answered.clear()
        watch = partial(self.stub.WatchTriggers, intake_pb2.WatchTriggersRequest())
        self._reader = self._host.loops.keep(
            "triggers", lambda: rpc.follow(watch, self._take, self._note_failure)
        )

    async def offer(self, event: intake_pb2.Event) -> intake_pb2.EventResult:
        """The event must have a key or a job's id, since it may be sent twice."""
        return await self._offer_in_batch(event) or (await self._start_jobs([event]))[0]

    async def refresh(self) -> bool:
        """Catches up with all that has been saved by now. False when the executor is away."""
        return await self._refreshes(None)

    async def require_snapshot(self) -> None:
        """Refreshes, and makes do with an earlier snapshot while the executor is away."""
        await self.refresh()
        if not self.loaded.is_set():
            raise Unavailable(f"The trigger service has not heard from the executor yet. {self.why_away}")

    async def _refresh(self, askers: list[None]) -> list[bool]:
        await asyncio.sleep(max(self._rest_until - time.monotonic(), 0))
        began = time.monotonic()
        if self._answered.is_set():
            self.start()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._answered.wait(), _REFRESH_SECONDS)
        ended = time.monotonic()
        self._rest_until = ended + min((ended - began) * _REST_PER_REFRESH, _LONGEST_REST)
        return [self._answered.is_set()] * len(askers)

    def _note_failure(self, cause: str) -> None:
        self.why_away = cause

    async def _take(self, snapshot: intake_pb2.WatchTriggersResponse) -> None:
        self.why_away = unreachable("executor")
        self._answered.set()
        if snapshot == self._snapshot:
            return
        self.armed = list(snapshot.armed) if self._host.config.arm_triggers else ()
        self.workflows = {each.id: each for each in snapshot.workflows}
        if snapshot.HasField("settings"):
            given = json_format.MessageToDict(snapshot.settings, preserving_proto_field_name=True)
            self.settings = NodeSettings.model_validate(given)
        self.loaded.set()
        for callback in self.on_change:
            callback()
        # Last, so that one that raised is taken again.
        self._snapshot = snapshot

    async def _start_batch(self, events: list[intake_pb2.Event]) -> Sequence[intake_pb2.EventResult | None]:
        """None for each when they must be offered one by one."""
        try:
            return await self._start_jobs(events)
        except PeerError as error:
            if error.is_outage or len(events) == 1:
                raise
            # One of them may be the cause, and those that fail together would come back together.
            return [None] * len(events)

    async def _start_jobs(self, events: list[intake_pb2.Event]) -> Sequence[intake_pb2.EventResult]:
        answer = await self._send(intake_pb2.StartJobsRequest(events=events))
        for result in answer.results:
            _EVENTS.labels(
                intake_pb2.Admission.Name(result.admission).removeprefix("ADMISSION_").lower()
            ).inc()
        return answer.results
