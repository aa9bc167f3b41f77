"""The gateway: the only door. It checks who is calling, and forwards."""

import asyncio
from contextlib import ExitStack

import grpc

from relay.gateway.access.accounts import needs_setup, new_setup_code
from relay.gateway.api import Api
from relay.gateway.forwarding import Forwarder
from relay.gateway.grpc_door import ReflectionGuard, add_public_services
from relay.gateway.web.apps import hooks_app, main_app
from relay.gateway.web.connect import ConnectDoor
from relay.gateway.web.hooks import HookDoor
from relay.gateway.web.listener import Listener, bind, tls_context
from relay.shared.health import Health
from relay.shared.service import Host, Service


class Gateway(Service):
    def __init__(self, host: Host, health: Health) -> None:
        super().__init__(host)
        self._health = health
        self._tls = tls_context(host.config)
        self._forwarder = Forwarder(host)
        self._api = Api(host, self._forwarder)
        self._listeners: dict[Listener, asyncio.Task[None]] = {}

    def interceptors(self) -> list[grpc.aio.ServerInterceptor]:
        return [ReflectionGuard(self._api.callers)]

    def register(self, server: grpc.aio.Server) -> list[str]:
        return add_public_services(server, self._api)

    async def start(self) -> None:
        config = self.host.config
        hooks = HookDoor(self.host, self._forwarder)
        apps = {"http": main_app(hooks, ConnectDoor(self._api, config), self._health)}
        if config.hooks:
            apps["hooks"] = hooks_app(hooks, self._health)
        with ExitStack() as unless_all_is_well:
            sockets = {}
            for setting in apps:
                bound, address = bind(getattr(config, setting), setting)
                sockets[setting] = unless_all_is_well.enter_context(bound)
                setattr(config, setting, address)
            unless_all_is_well.pop_all()
        for setting, app in apps.items():
            listener = Listener(app, self._tls, config.grace_seconds)
            self._listeners[listener] = self.host.loops.start(setting, listener.serve(sockets[setting]))

    async def needs_administrator(self) -> bool:
        return await self.host.database.read(needs_setup)

    async def setup_link(self) -> str | None:
        """The link that creates the administrator, or None when there is one."""
        code = await self.host.database.write(new_setup_code)
        # In the fragment, the code reaches no proxy's log.
        return code and f"{self.host.config.editor_url}/setup#{code}"

    async def stop(self) -> None:
        for listener in self._listeners:
            listener.stopping.set()
        await asyncio.wait(self._listeners.values())
        await self._api.drain(self.host.config.grace_seconds)
