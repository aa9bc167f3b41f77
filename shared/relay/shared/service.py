"""What a process gives each service that it hosts, and what it expects in return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import grpc
import structlog
from sqlalchemy import Table

from relay.shared import rpc
from relay.shared.config import Config, ServiceName
from relay.shared.database import Database
from relay.shared.encryption import Keyring
from relay.shared.errors import NotNow, Unavailable
from relay.shared.loops import Loops
from relay.shared.presence import Presence

log = structlog.get_logger()


@dataclass
class Host:
    config: Config
    database: Database
    keys: Keyring
    # False under `relay up`, where the four services share a process and talk on loopback.
    separate: bool
    loops: Loops = field(default_factory=Loops)
    _channels: dict[str, rpc.Channel] = field(default_factory=dict)
    _presences: list[Presence] = field(default_factory=list)

    def channel(self, peer: ServiceName) -> Any:
        """For a generated stub. Nothing connects until the first call."""
        if peer not in self._channels:
            if not (target := getattr(self.config, f"{peer}_address")):
                raise NotNow(f"Set RELAY_{peer.upper()}_ADDRESS to where the {peer} service listens.")
            tls = self.config if self.separate else None
            self._channels[peer] = rpc.Channel(target, self.config.service_token, tls, peer)
        return self._channels[peer]

    def presence(self, table: Table) -> Presence:
        """A lease that the host takes before `start`, renews, and gives up after `stop`."""
        self._presences.append(Presence(self.database, table, self.config.lease_seconds))
        return self._presences[-1]

    async def open(self) -> None:
        for presence in self._presences:
            await presence.renew()
            self.loops.every(presence.interval, "lease", presence.renew, back_off=False)

    async def close(self) -> None:
        await self.loops.stop()
        for channel in self._channels.values():
            await channel.close()
        for presence in self._presences:
            try:
                await presence.leave()
            except Unavailable:
                log.warning("The lease is left to run out")


class Service(ABC):
    """The host calls these in order. `start` never waits for a peer."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def interceptors(self) -> list[grpc.aio.ServerInterceptor]:
        return [rpc.ServiceGuard(self.host.config.service_token)]

    async def prepare(self) -> None:  # noqa: B027
        """Reads what it must know before it answers any call."""

    @abstractmethod
    def register(self, server: grpc.aio.Server) -> list[str]:
        """Adds its servicers, and returns their full names for reflection."""

    @abstractmethod
    async def start(self) -> None: ...

    async def ready(self) -> None:  # noqa: B027
        """Returns once it is doing its job, which may take its peers."""

    @abstractmethod
    async def stop(self) -> None:
        """Takes no new work, gives what is running `grace_seconds`, and hands the rest over."""
