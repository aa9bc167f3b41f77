"""The simulator as tests hold it."""

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Route

from tests.simulators.catdv import replies
from tests.simulators.catdv.library import Library, ServerException
from tests.simulators.catdv.library_api import LibraryApi
from tests.simulators.catdv.seed import seed
from tests.simulators.catdv.sessions import Sessions
from tests.simulators.catdv.sign_in_api import SignInApi
from tests.simulators.catdv.switches import Switches
from tests.simulators.server import Clock, LoopbackServer

API = "/catdv/api/9"
OLDEST_VERSION = 7


class CatdvSimulator(LoopbackServer):
    """CatDV on loopback, seeded from `seed.py`.

    Other keyword arguments set `switches`, which may also be changed while it runs. Passing faults go
    through `fail`, with those of `tests.simulators.server` and of `replies.py`:

        catdv.fail("POST", "*/session", Drop(after=True))    # a seat is taken, and the answer lost
        catdv.fail("PUT", "*/clips/*", replies.busy())
    """

    private_paths = ("*/session",)
    username = "relay"
    password = "s3at/pässw rd+1"

    def __init__(self, *, seats=2, port=0, clock=None, **switches):
        clock = clock or Clock()
        self.switches = Switches(**switches)
        self.sessions = Sessions(seats, clock, self.switches)
        self.library = Library(clock)
        self.writes = []  # (method, clip id, values) of each write that took effect
        seed(self.library)
        super().__init__(self._build_app(), port=port, clock=clock)

    @property
    def seats_in_use(self):
        return self.sessions.in_use

    def credential(self, **changes):
        """The values of a Relay credential of kind `catdv` for this server."""
        return {"url": self.url, "username": self.username, "password": self.password} | changes

    def private_texts(self):
        """Everything of this server's that Relay must not show."""
        # The password's end is the same however its accent is escaped.
        return [self.password[-8:], f"127.0.0.1:{self.port}", *self.sessions.issued_ids, *replies.ERROR_TEXTS]

    def restart(self, *, answering=503, times=0):
        """Comes back, after a `stop()` or at once, and gives `times` requests an error page first."""
        self.stop()
        if not self.switches.sessions_survive_restart:
            self.sessions.end_all()
        self.fail("*", "*", replies.proxy_error(answering), times=times)
        self.start()

    def _build_app(self):
        door, library = SignInApi(self), LibraryApi(self)

        def route(method, path, handler, *, open_to_all=False):
            async def endpoint(request):
                if not OLDEST_VERSION <= request.path_params["version"] <= self.switches.newest_version:
                    return replies.page(404, "Not Found")
                if not open_to_all:
                    door.require_seat(request)
                return await handler(request)

            return Route(f"{self.switches.root}/{{version:int}}{path}", endpoint, methods=[method])

        async def info(_):
            return replies.ok({"version": "CatDV Web Interface (simulated)", "status": "Web Client running"})

        async def answer(_, problem):
            match problem:
                case replies.Answer():
                    return problem.response
                case ServerException():
                    return replies.exception(str(problem), self.switches.exception)
                case ClientDisconnect():
                    return Response(status_code=400)
            return replies.page(problem.status_code, problem.detail)

        routes = [
            Route(f"{self.switches.root}/info", info),
            route("GET", "/session/key", door.key, open_to_all=True),
            route("POST", "/session", door.sign_in, open_to_all=True),
            route("GET", "/session", door.sign_in, open_to_all=True),
            route("DELETE", "/session", door.sign_out, open_to_all=True),
            route("GET", "/clips", library.search),
            route("POST", "/clips", library.create_clip),
            route("GET", "/clips/{id:int}", library.get_clip),
            route("PUT", "/clips/{id:int}", library.update_clip),
            route("GET", "/catalogs", library.catalogs),
            route("GET", "/catalogs/{id:int}", library.catalog),
            route("GET", "/fields", library.fields),
            route("GET", "/fields/{id}/list", library.picklist),
        ]
        handled = (replies.Answer, ServerException, ClientDisconnect, 404, 405)
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, answer))
