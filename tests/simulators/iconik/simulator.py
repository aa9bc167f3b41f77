"""The simulator as one object: a tenant's state behind a loopback server."""

import asyncio
import tempfile
from functools import partial

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import Route, Router

from tests.simulators.iconik import assets, callbacks, files, jobs, metadata, search, storage
from tests.simulators.iconik.api import Refusal
from tests.simulators.iconik.state import APP_ID, AUTH_TOKEN, CLICK_TOKEN, SYSTEM_ID, USER_ID, Tenant
from tests.simulators.server import LoopbackServer

# `POST /control/<name>` calls the method of that name with the body's fields.
CONTROLS = (
    "add_asset",
    "add_collection",
    "add_member",
    "add_storage",
    "add_user",
    "add_view",
    "click",
    "reset",
)


class IconikSimulator(LoopbackServer, Tenant):
    """Logged paths always end in `/`; `notes["slash"]` says whether the client sent it."""

    app_id, auth_token, click_token, system_id, user_id = APP_ID, AUTH_TOKEN, CLICK_TOKEN, SYSTEM_ID, USER_ID

    click = callbacks.click
    click_body = callbacks.click_body

    def __init__(self, *, port=0, clock=None):
        services = (assets, callbacks, files, jobs, metadata, search)
        routes = [route for service in services for route in service.endpoint.routes(self)]
        routes += [
            Route(
                "/storage/{file_id}/{operation}/",
                partial(storage.serve, self),
                methods=["GET", "PUT", "POST", "DELETE"],
            ),
            Route("/control/{name}/", self._control, methods=["POST"]),
        ]
        router = Router(routes, redirect_slashes=False, default=Refusal(404, "No such endpoint").response)
        self._scratch = tempfile.TemporaryDirectory(prefix="iconik-simulator-")
        LoopbackServer.__init__(self, router, port=port, clock=clock)
        Tenant.__init__(self, self.clock, self._scratch.name)

    @property
    def credential(self):
        """The fields of a Relay credential of kind `iconik`."""
        return {"url": self.url, "app_id": APP_ID, "auth_token": AUTH_TOKEN}

    def applied(self, method="*", path="*"):
        """The writes that took effect, whatever the client was told."""
        return [request for request in self.received(method, path) if request.notes.get("applied")]

    def reset(self):
        Tenant.reset(self)
        self.requests.clear()
        self.heal()

    def close(self):
        super().close()
        self._scratch.cleanup()

    async def _handle(self, scope, receive, send):
        slash = scope["path"].endswith("/")
        scope["path"] += "" if slash else "/"

        async def noted_receive():
            received = scope["received"]
            received.notes["slash"] = slash
            hidden = [
                (name, b"hidden" if name == b"auth-token" else value) for name, value in scope["headers"]
            ]
            received.headers = Headers(raw=hidden)
            return await receive()

        await super()._handle(scope, noted_receive, send)

    async def _control(self, request):
        name, fields = request.path_params["name"], await request.json()
        if name == "advance":
            return JSONResponse(self.clock.advance(fields["seconds"]))
        if name == "switches":
            return JSONResponse(vars(self.switches).update(fields))
        if name not in CONTROLS:
            return Refusal(404, "No such control").response
        if "content" in fields:
            fields["content"] = fields["content"].encode()  # text, never a path on this machine
        return JSONResponse(await asyncio.to_thread(getattr(self, name), **fields))
