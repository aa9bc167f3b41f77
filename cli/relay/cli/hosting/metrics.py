"""The RELAY_METRICS listener: Prometheus metrics and health checks, for whichever services are here."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version

from prometheus_client import REGISTRY, Gauge, Info, disable_created_metrics
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from relay.gateway.web.health import health_routes
from relay.gateway.web.listener import Listener, bind
from relay.shared.config import Config
from relay.shared.files.access import ShareHangs, touch
from relay.shared.health import Health

disable_created_metrics()  # type: ignore[no-untyped-call]
Info("relay", "The release that is running.").info({"version": version("relay-workflows")})
_HEALTHY = Gauge("relay_healthy", "0 once one of the service's background loops has died.", ["service"])
_DATABASE_UP = Gauge("relay_database_up", "Whether the database answers this process.")
_FREE = Gauge("relay_free_bytes", "Free space for the data folder and for scratch.", ["folder"])


@asynccontextmanager
async def metrics_listener(config: Config, services: Sequence[str], health: Health) -> AsyncIterator[None]:
    # It runs on the node's own event loop, so a loop that is stuck fails the checks too.
    async def metrics(request: Request) -> Response:
        for service in services:
            _HEALTHY.labels(service).set(service not in health.dead_loops)
        _DATABASE_UP.set(await health.database_answers())
        await _measure_free_space(config)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(REGISTRY), headers={"Content-Type": content_type})

    bound, config.metrics = bind(config.metrics, "metrics")
    listener = Listener(Starlette(routes=[Route("/metrics", metrics), *health_routes(health)]), None, 0)
    serving = asyncio.create_task(listener.serve(bound))
    try:
        yield
    finally:
        listener.stopping.set()
        await serving


async def _measure_free_space(config: Config) -> None:
    for name, folder in (("data", config.data), ("scratch", config.scratch_folder)):
        # A service that runs apart may have neither, and one on a share that hangs keeps its last figure.
        with suppress(OSError, ShareHangs):
            usage = await asyncio.wait_for(touch([folder], partial(shutil.disk_usage, folder)), 2)
            _FREE.labels(name).set(usage.free)
