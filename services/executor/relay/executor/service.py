import grpc

from relay.shared.service import Service


class Executor(Service):
    def register(self, server: grpc.aio.Server) -> list[str]:
        return []

    async def start(self) -> None:
        pass

    async def stop(self) -> None:
        pass
