"""What each of the two HTTP listeners serves."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from relay.gateway.web.connect import ConnectDoor
from relay.gateway.web.editor import serve_editor
from relay.gateway.web.health import health_routes
from relay.gateway.web.hooks import PREFIXES, HookDoor
from relay.shared.health import Health

_ANY_METHOD = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_POLICY = (
    "default-src 'self'",
    "script-src 'self'",
    # The component kit and the code editor add <style> elements.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def main_app(hooks: HookDoor, connect: ConnectDoor, health: Health) -> ASGIApp:
    api = Route("/api/{method:path}", connect.serve, methods=_ANY_METHOD)
    return _app(hooks, [*health_routes(health), api, Route("/{path:path}", serve_editor)])


def hooks_app(hooks: HookDoor, health: Health) -> ASGIApp:
    return _app(hooks, health_routes(health))


def _app(hooks: HookDoor, routes: list[Route]) -> ASGIApp:
    pages = Starlette(routes=routes, exception_handlers={404: _nothing, 405: _nothing})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(PREFIXES):
            return await hooks(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        return await pages(scope, receive, send_with_headers)

    return app


async def _nothing(request: Request, error: Exception) -> Response:
    cause = "Nothing is served here. Webhooks go to /hooks/<path>, and Iconik clicks to /iconik/<job type>."
    return JSONResponse({"accepted": False, "error": cause}, 404)
