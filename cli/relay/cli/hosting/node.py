"""A process that hosts one service, or all four."""

import importlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import grpc
import structlog
from grpc_health.v1 import health as grpc_health
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection

from relay.cli.hosting.local import claimed_data_folder, published_addresses, stored_keys, writing_to
from relay.shared import data_folder, listening, rpc
from relay.shared.config import Config, ServiceName
from relay.shared.database.schema import open_database
from relay.shared.encryption import Keyring, new_key
from relay.shared.errors import Invalid, NotNow
from relay.shared.health import Health
from relay.shared.service import Host, Service

# In the order that calls go, which is also the order to stop in.
SERVICES: tuple[ServiceName, ...] = get_args(ServiceName)
# Its own health check name, so that a probe can tell "draining" from "broken".
LIVENESS = "liveness"
_SERVING = health_pb2.HealthCheckResponse.SERVING
_NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


@dataclass
class Node:
    # With the addresses that were really bound.
    config: Config
    services: dict[ServiceName, Service]
    health: Health
    # Where the commands on this machine reach the gateway.
    local_grpc: str

    async def ready(self) -> None:
        for service in self.services.values():
            await service.ready()


@asynccontextmanager
async def whole_node(config: Config) -> AsyncIterator[Node]:
    """All four services in this process, talking gRPC on loopback: `relay up`."""
    with claimed_data_folder(config) as admin_token:
        config = config.model_copy(
            update={"admin_token": admin_token, "service_token": config.service_token or new_key()}
        )
        with writing_to(config.data):
            keys = _given_keys(config) or Keyring.from_file(config.data / data_folder.KEYS)
            if not config.database_url and not (file := config.data / data_folder.DATABASE).exists():
                # SQLite would let every user read it, in a folder that was made for Relay by hand.
                file.touch(0o600)
        async with _hosting(config, SERVICES, keys) as node:
            with published_addresses(config, node.local_grpc):
                yield node


@asynccontextmanager
async def one_service(config: Config, name: ServiceName) -> AsyncIterator[Node]:
    """`relay serve`."""
    for setting in ("database_url", "service_token", "secret_keys"):
        if not getattr(config, setting):
            raise NotNow(f"relay serve needs RELAY_{setting.upper()}. For one machine, use relay up.")
    keys = _given_keys(config)
    assert keys is not None
    async with _hosting(config, [name], keys) as node:
        yield node


def _given_keys(config: Config) -> Keyring | None:
    return Keyring(stored_keys(config)) if config.secret_keys else None


@asynccontextmanager
async def _hosting(config: Config, names: Sequence[ServiceName], keys: Keyring) -> AsyncIterator[Node]:
    separate = len(names) == 1
    async with AsyncExitStack() as stack:
        database = await open_database(config)
        stack.push_async_callback(database.close)
        health = Health(database)
        if config.metrics:
            from relay.cli.hosting.metrics import metrics_listener

            await stack.enter_async_context(metrics_listener(config, names, health))
        services: dict[ServiceName, Service] = {}
        for name in reversed(names):
            # The tasks that it starts, and the calls that it answers, keep this for their log lines.
            with structlog.contextvars.bound_contextvars(service=name):
                services[name] = _new_service(name, Host(config, database, keys, separate), health)
                local_grpc = await stack.enter_async_context(_serving(name, services[name], health))
        health.serving = True
        stack.callback(setattr, health, "serving", False)
        yield Node(config, services, health, local_grpc)


def _new_service(name: ServiceName, host: Host, health: Health) -> Service:
    kind = getattr(importlib.import_module(f"relay.{name}.service"), name.title())
    # The gateway answers health checks over HTTP for the whole process.
    service: Service = kind(host, health) if name == "gateway" else kind(host)
    return service


@asynccontextmanager
async def _serving(name: ServiceName, service: Service, health: Health) -> AsyncIterator[str]:
    host, config = service.host, service.host.config
    server = rpc.new_server(service.interceptors(), replicated=host.separate)
    checks = grpc_health.aio.HealthServicer()
    _add_health_checks(server, checks)
    reflection.enable_server_reflection([*service.register(server), grpc_health.SERVICE_NAME], server)

    def fail_checks(loop: str) -> None:
        health.note_death(name, loop)
        host.loops.start("health", checks.enter_graceful_shutdown())

    host.loops.on_death = fail_checks
    await checks.set(LIVENESS, _SERVING)
    await checks.set("", _NOT_SERVING)
    await service.prepare()
    address = _listen(server, name, host)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(host.close)
        # Started at once, since only a started server lets go of its port when stopped.
        await server.start()
        stack.push_async_callback(server.stop, 0.05 if config.grace_seconds < 1 else 0.5)
        await host.open()
        await service.start()
        stack.push_async_callback(service.stop)
        await checks.set("", _SERVING)
        stack.push_async_callback(checks.set, "", _NOT_SERVING)
        yield address


def _add_health_checks(server: grpc.aio.Server, checks: Any) -> None:
    """They need no token, so a call whose request never comes must not keep its connection."""

    async def serve(answer: Any, requests: object, context: rpc.Context) -> Any:
        try:
            request = await rpc.only_request(context, listening.HEADER_SECONDS)
        except Invalid as error:
            await context.abort(*rpc.explain(error))
        return await answer(request, context)

    coders = health_pb2.HealthCheckRequest.FromString, health_pb2.HealthCheckResponse.SerializeToString
    handlers: dict[str, Any] = {
        "Check": grpc.stream_unary_rpc_method_handler(partial(serve, checks.Check), *coders),
        "Watch": grpc.stream_stream_rpc_method_handler(partial(serve, checks.Watch), *coders),
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(grpc_health.SERVICE_NAME, handlers)]
    )


def _listen(server: grpc.aio.Server, name: ServiceName, host: Host) -> str:
    """Returns the address for callers on this machine."""
    config = host.config
    if host.separate or name == "gateway":
        config.grpc = rpc.listen(server, config.grpc, tls=config)
        if host.separate or not config.tls_certificate:
            return config.grpc
    # For the gateway this is a second port: its certificate names the machine, and seldom 127.0.0.1.
    address = rpc.listen(server, "127.0.0.1:0", tls=None)
    if name != "gateway":
        setattr(config, f"{name}_address", address)
    return address
