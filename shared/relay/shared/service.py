"""What a process gives each service that it hosts, and what it expects in return."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import grpc
import structlog
from sqlalchemy import Table

from relay.shared import clock, rpc
from relay.shared.config import Config, ServiceName
from relay.shared.database import Database
from relay.shared.encryption import Keyring
from relay.shared.errors import NotNow, Unavailable
from relay.shared.presence import Presence

log = structlog.get_logger()


class Loops:
    """A service's background work. A loop that dies fails the service's health check."""

    def __init__(self) -> None:
        self.on_death: Callable[[str], object] = lambda name: None
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, name: str, loop: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """Runs until it returns or the service stops."""
        task = asyncio.create_task(loop, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def every(
        self,
        seconds: float,
        name: str,
        work: Callable[[], Awaitable[object]],
        sooner: asyncio.Event | None = None,
    ) -> asyncio.Task[Any]:
        """Runs now and after each pause, and sits out a database or peer that is away.

        With `sooner`, that event ends the pause, and the pause runs on Relay's clock.
        """

        async def loop() -> None:
            while True:
                try:
                    await work()
                except rpc.AWAY as error:
                    log.debug("Will try again", loop=name, cause=rpc.explain(error)[1])
                await (clock.wait(sooner, seconds) if sooner else asyncio.sleep(seconds))

        return self.start(name, loop())

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background loop died", loop=task.get_name(), exc_info=error)
            self.on_death(task.get_name())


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
            self._channels[peer] = rpc.Channel(target, self.config.service_token, tls)
        return self._channels[peer]

    def presence(self, table: Table) -> Presence:
        """A lease that the host takes before `start`, renews, and gives up after `stop`."""
        self._presences.append(Presence(self.database, table, self.config.lease_seconds))
        return self._presences[-1]

    async def open(self) -> None:
        for presence in self._presences:
            await presence.renew()
            self.loops.every(presence.interval, "lease", presence.renew)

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
