"""Health checks over HTTP, for monitors and load balancers that speak no gRPC."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from relay.shared.health import Health


def health_routes(health: Health) -> list[Route]:
    async def alive(request: Request) -> Response:
        return _verdict(health.why_broken())

    async def ready(request: Request) -> Response:
        return _verdict(await health.why_not_ready())

    return [Route("/healthz", alive), Route("/readyz", ready)]


def _verdict(cause: str) -> Response:
    return (
        JSONResponse({"status": "failing", "cause": cause}, 503) if cause else JSONResponse({"status": "ok"})
    )
