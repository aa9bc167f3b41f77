"""The credentials as connectors last told them, for the services that need a secret."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from relay.api.v1 import credentials_pb2, credentials_pb2_grpc
from relay.shared import jsontext, rpc
from relay.shared.hiding import hider
from relay.shared.peers import unreachable
from relay.shared.service import Host


@dataclass(frozen=True)
class OpenCredential:
    id: str
    kind: str
    values: dict[str, Any]
    # unverified, verified or failed.
    state: str


class CredentialCache:
    def __init__(self, host: Host) -> None:
        self.by_id: dict[str, OpenCredential] = {}
        # Of all those credentials.
        self.secrets: list[str] = []
        # Set once connectors has answered.
        self.loaded = asyncio.Event()
        # Why it has not, as last seen.
        self.why_not_loaded = unreachable("connectors")
        self.on_change: list[Callable[[], object]] = []
        self._host = host
        self._stub = credentials_pb2_grpc.CredentialServiceStub(host.channel("connectors"))

    def start(self) -> None:
        request = credentials_pb2.WatchSecretsRequest()
        watch = partial(self._stub.WatchSecrets, request)
        self._host.loops.keep("credentials", lambda: rpc.follow(watch, self._take, self._note_failure))

    def _note_failure(self, cause: str) -> None:
        self.why_not_loaded = cause

    async def _take(self, snapshot: credentials_pb2.WatchSecretsResponse) -> None:
        self.secrets = [secret.strip() for each in snapshot.credentials for secret in each.secrets]
        for secret in self.secrets:
            hider.add(secret)
        self.by_id = {
            each.id: OpenCredential(each.id, each.kind, jsontext.loads(each.values_json), each.state)
            for each in snapshot.credentials
        }
        self.loaded.set()
        for callback in self.on_change:
            callback()
