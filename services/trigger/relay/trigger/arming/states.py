"""The live state of every trigger, whichever replica serves it."""

import asyncio

from relay.api.v1 import intake_pb2, triggers_pb2, triggers_pb2_grpc
from relay.shared import rpc
from relay.shared.config import Config
from relay.trigger.arming.armed import Status, fingerprint_of, name_of
from relay.trigger.arming.leases import Lease
from relay.trigger.arming.supervisor import Supervisor
from relay.trigger.hooks.addresses import WEBHOOK, path_of, webhook_url
from relay.trigger.intake import Intake

_ARMING = "Being armed."
# A share that hangs on its first scan must not keep the node from being ready.
_LONGEST_WAIT_FOR_READY = 30


class TriggerStates(triggers_pb2_grpc.TriggerServiceServicer):
    def __init__(self, config: Config, intake: Intake, supervisor: Supervisor) -> None:
        self._config = config
        self._intake = intake
        self._supervisor = supervisor

    async def ListTriggerStates(
        self, request: triggers_pb2.ListTriggerStatesRequest, context: rpc.Context
    ) -> triggers_pb2.ListTriggerStatesResponse:
        # Someone who has just saved must not be shown the state of the settings from before.
        await self._intake.require_snapshot()
        return triggers_pb2.ListTriggerStatesResponse(triggers=await self.of(request.workflow))

    async def of(self, workflow: str = "") -> list[triggers_pb2.TriggerState]:
        leases = await self._supervisor.leases.all()
        return [
            self._state(each, leases.get(name_of(each)))
            for each in self._intake.armed
            if workflow in ("", each.workflow)
        ]

    async def until_all_have_reported(self) -> None:
        while not await self._intake.refresh():
            pass
        deadline = asyncio.get_running_loop().time() + _LONGEST_WAIT_FOR_READY
        while asyncio.get_running_loop().time() < deadline:
            if not any(each.message == _ARMING for each in await self.of()):
                return
            await asyncio.sleep(max(self._supervisor.rest, 0.02))

    def _state(self, trigger: intake_pb2.ArmedTrigger, lease: Lease | None) -> triggers_pb2.TriggerState:
        state = triggers_pb2.TriggerState(
            workflow=trigger.workflow, slug=trigger.slug, type=trigger.type, test_only=trigger.test_only
        )
        if trigger.type == WEBHOOK:
            state.url = webhook_url(self._config, path_of(trigger))
        armed = self._supervisor.here(trigger)
        if not self._supervisor.serves(trigger):
            state.state = "armed"
        elif armed and armed.status:
            _fill(state, armed.status, armed.since)
        elif lease and self._is_served_elsewhere(trigger, lease):
            _fill(state, lease, lease.since)
        else:
            state.state, state.message = "waiting", _ARMING
        return state

    def _is_served_elsewhere(self, trigger: intake_pb2.ArmedTrigger, lease: Lease) -> bool:
        orphaned = lease.free and trigger.type in self._supervisor.sources
        return not lease.mine and not orphaned and lease.fingerprint == fingerprint_of(trigger)


def _fill(state: triggers_pb2.TriggerState, status: Status | Lease, since: float) -> None:
    state.MergeFrom(
        triggers_pb2.TriggerState(
            state=status.state,
            message=status.message,
            missed=status.missed,
            since=rpc.stamp(since),
            next_run_at=rpc.stamp(status.next_run_at),
        )
    )
