"""The connectors service: all that needs a credential and a network."""

import asyncio
import time
from contextlib import suppress

import grpc

from relay.api.v1 import actions_pb2_grpc, credentials_pb2_grpc
from relay.connectors import tables
from relay.connectors.action_service import ActionServicer
from relay.connectors.backoff import LONGEST_SLEEP_SECONDS
from relay.connectors.calls import Calls
from relay.connectors.credentials.service import CredentialServicer
from relay.connectors.credentials.store import CredentialStore
from relay.connectors.network.client import Network
from relay.connectors.remote_step import actions
from relay.connectors.subject import Core, find_subjects
from relay.shared.ledger import Ledger
from relay.shared.service import Host, Service

# How soon the other services hear of a change that was made through another replica.
_REFRESH_SECONDS = 0.5


class Connectors(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        presence = host.presence(tables.replicas)
        ledger = Ledger(host.database, tables.ledger, presence, host.keys, patience=LONGEST_SLEEP_SECONDS)
        self.core = Core(host, presence, ledger, CredentialStore(host.database, host.keys), Network())
        self.core.subjects += [subject(self.core) for subject in find_subjects()]
        self._calls = Calls(self.core)
        self._started = asyncio.Event()
        actions.load()

    def register(self, server: grpc.aio.Server) -> list[str]:
        actions_pb2_grpc.add_ActionServiceServicer_to_server(
            ActionServicer(self.core, self._calls, self._started), server
        )
        credentials_pb2_grpc.add_CredentialServiceServicer_to_server(CredentialServicer(self.core), server)
        of_subjects = [name for subject in self.core.subjects for name in subject.register(server)]
        return ["relay.api.v1.ActionService", "relay.api.v1.CredentialService", *of_subjects]

    async def start(self) -> None:
        await self.core.credentials.refresh()
        if self.host.database.shared:
            self.host.loops.every(_REFRESH_SECONDS, "credentials", self.core.credentials.refresh)
        for subject in self.core.subjects:
            await subject.start()
        self._started.set()

    async def stop(self) -> None:
        grace = self.host.config.grace_seconds
        deadline = time.monotonic() + grace
        await self._calls.drain(grace)
        # A send that is broken off has an unknown outcome, so it gets all the time that is left.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.core.ledger.drain(), max(deadline - time.monotonic(), 0.001))
        await self.core.ledger.close()
        for subject in self.core.subjects:
            await subject.stop()
        await self.core.network.close()
