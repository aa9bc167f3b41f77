"""Health checks over HTTP, for monitors and load balancers that speak no gRPC."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from relay.shared.health import Health
from relay.shared.peers import faults


def health_routes(health: Health) -> list[Route]:
    async def alive(request: Request) -> Response:
        return _verdict(health.why_broken())

    async def ready(request: Request) -> Response:
        return _verdict(await health.why_not_ready())

    return [Route("/healthz", alive), Route("/readyz", ready)]


def _verdict(cause: str) -> Response:
    body: dict[str, object] = {"status": "failing", "cause": cause} if cause else {"status": "ok"}
    # They fail no check: a restart would not cure them, and this process must stay in reach to tell of them.
    if problems := faults():
        body["problems"] = problems
    return JSONResponse(body, 503 if cause else 200)
