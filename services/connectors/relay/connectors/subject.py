"""How an outside system is plugged in: a subclass of Subject in <subject>/subject.py."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, ClassVar, TypeVar

import grpc

import relay.connectors
from relay.api.v1.actions_pb2 import JobNote
from relay.api.v1.attention_pb2 import AttentionEntry
from relay.connectors.credentials.store import Credential, CredentialStore
from relay.connectors.network.client import Network
from relay.connectors.transfer.remote_copies import RemoteCopies
from relay.shared.ledger import Ledger
from relay.shared.presence import Presence
from relay.shared.service import Host

S = TypeVar("S", bound="Subject")


@dataclass
class Core:
    """What all subjects share."""

    host: Host
    presence: Presence
    ledger: Ledger
    credentials: CredentialStore
    network: Network
    subjects: list["Subject"] = field(default_factory=list)

    def subject(self, kind: type[S]) -> S:
        return next(subject for subject in self.subjects if isinstance(subject, kind))


class Subject:
    """Made once for each process, at its start, so its module must be quick to import."""

    # The kinds of credential that it verifies.
    kinds: ClassVar[tuple[str, ...]] = ()
    # What the locations of its uploads start with, such as "s3".
    scheme: ClassVar[str | None] = None

    def __init__(self, core: Core) -> None:
        self.core = core

    def register(self, server: grpc.aio.Server) -> list[str]:
        """Adds its servicers, and returns their full names."""
        return []

    async def start(self) -> None:
        """Background work goes in `core.host.loops`."""

    async def stop(self) -> None:
        """Called once no action is running, while the network and the database can still be used."""

    async def verify(self, credential: Credential[Any]) -> str:
        """Makes one harmless call and says what it showed. A failure is SendFailed or StepFailed."""
        raise NotImplementedError

    async def remote_copies(self, credential_id: str) -> RemoteCopies:
        """For a subject with a `scheme`: the means to ask about that credential's uploads."""
        raise NotImplementedError

    async def note(self, note: JobNote) -> None:
        """Every subject gets every note, at least once. If this raises, the whole batch comes again."""

    async def concerns(self) -> list[AttentionEntry]:
        return []

    async def forget(self, job_ids: Sequence[str]) -> None:
        """Drops what it keeps for jobs whose history is being pruned."""


def find_subjects() -> Iterator[type[Subject]]:
    for package in pkgutil.iter_modules(relay.connectors.__path__, "relay.connectors."):
        if package.ispkg and find_spec(name := f"{package.name}.subject"):
            for value in vars(importlib.import_module(name)).values():
                if isinstance(value, type) and issubclass(value, Subject) and value.__module__ == name:
                    yield value
