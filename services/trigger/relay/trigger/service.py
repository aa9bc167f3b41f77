"""The trigger service: turns events into jobs."""

import grpc

from relay.api.v1 import triggers_pb2_grpc
from relay.shared.service import Host, Service
from relay.trigger.core import Core
from relay.trigger.sources import Sources


class Trigger(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.core = Core(host)
        self.sources = Sources(self.core)
        self.core.supervisor.sources = self.sources.runners

    def register(self, server: grpc.aio.Server) -> list[str]:
        triggers_pb2_grpc.add_TriggerServiceServicer_to_server(self.core.states, server)
        return ["relay.api.v1.TriggerService", *self.sources.register(server)]

    async def start(self) -> None:
        await self.sources.start()
        self.core.start()

    async def ready(self) -> None:
        if self.host.config.arm_triggers:
            await self.core.states.until_all_have_reported()

    async def stop(self) -> None:
        await self.core.supervisor.stop()
        await self.sources.stop()
