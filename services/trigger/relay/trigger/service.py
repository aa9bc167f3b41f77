"""The trigger service: turns events into jobs."""

import grpc

from relay.api.v1 import hooks_pb2_grpc, triggers_pb2_grpc
from relay.shared.service import Host, Service
from relay.trigger.core import Core
from relay.trigger.hooks.servicer import Hooks
from relay.trigger.sources import Sources


class Trigger(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.core = Core(host)
        self.sources = Sources(self.core)
        self.hooks = Hooks(self.core)
        self.core.supervisor.sources = self.sources.runners
        self.core.supervisor.listeners = self.hooks.runners

    def register(self, server: grpc.aio.Server) -> list[str]:
        triggers_pb2_grpc.add_TriggerServiceServicer_to_server(self.core.states, server)
        hooks_pb2_grpc.add_HookServiceServicer_to_server(self.hooks, server)
        return ["relay.api.v1.TriggerService", "relay.api.v1.HookService", *self.sources.register(server)]

    async def start(self) -> None:
        self.sources.start()
        self.hooks.start()
        self.core.start()

    async def ready(self) -> None:
        if self.host.config.arm_triggers:
            await self.core.states.until_all_have_reported()

    async def stop(self) -> None:
        await self.core.supervisor.stop()
        self.sources.stop()
        await self.hooks.stop()
