"""All four services in the test's own process, over real gRPC, where `clock.advance` moves their time."""

import asyncio
from contextlib import AsyncExitStack

from relay.cli.hosting.node import whole_node
from relay.shared.config import Config
from tests.harness.client import Client
from tests.harness.processes import ADMIN_TOKEN


class InProcess(Client):
    def __init__(self, data, database_url="", **settings):
        defaults = {"http": "127.0.0.1:0", "grpc": "127.0.0.1:0", "grace_seconds": 0}
        self.config = Config(
            data=data, database_url=database_url, admin_token=ADMIN_TOKEN, **defaults | settings
        )
        self.data = data

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.node = await stack.enter_async_context(whole_node(self.config))
            await asyncio.wait_for(self.node.ready(), 60)
            super().__init__(self.node.config.grpc, f"http://{self.node.config.http}", ADMIN_TOKEN)
            stack.push_async_callback(self.close)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    @property
    def database(self):
        return self.node.services["executor"].host.database
