"""The triggers that go and fetch their own events."""

import grpc

from relay.trigger.arming.armed import Runner
from relay.trigger.core import Core


class Sources:
    def __init__(self, core: Core) -> None:
        self.runners: dict[str, Runner] = {}

    def register(self, server: grpc.aio.Server) -> list[str]:
        return []

    async def start(self) -> None:
        pass

    async def stop(self) -> None:
        pass
