"""The `/session` endpoints, and the check that guards all others."""

import json
from email.message import Message
from urllib.parse import quote

from starlette.responses import Response

from tests.simulators.catdv import replies
from tests.simulators.catdv.library import ServerException
from tests.simulators.catdv.replies import Answer
from tests.simulators.catdv.sessions import EXPONENT, MODULUS, base36, decrypt_password

USER_COOKIE = "catdv_authenticated_user"
BALANCER_COOKIE = "ROUTEID"


async def read_json(request):
    header = Message()
    header["content-type"] = request.headers.get("content-type", "")
    try:
        return json.loads((await request.body()).decode(header.get_content_charset("iso-8859-1")))
    except ValueError as error:
        raise ServerException("com.fasterxml.jackson.core.JsonParseException") from error


class SignInApi:
    def __init__(self, simulator):
        self._simulator = simulator
        self._sessions, self._switches = simulator.sessions, simulator.switches

    def require_seat(self, request):
        session = self._session(request)
        if session and session.user and session.calls == self._switches.calls_per_session:
            self._sessions.end(session)
            session = None
        lacks_cookie = self._switches.second_cookie_required and USER_COOKIE not in request.cookies
        if session is None or session.user is None or lacks_cookie:
            raise Answer(replies.failure("AUTH", replies.NOT_SIGNED_IN))
        session.calls += 1

    async def key(self, request):
        response = replies.ok({"key": f"{base36(MODULUS)}:{base36(EXPONENT)}"})
        if self._switches.key_sets_cookie and self._session(request) is None:
            self._set_cookies(response, self._sessions.open())
        return response

    async def sign_in(self, request):
        if request.method == "GET":
            user, password = request.query_params.get("usr"), request.query_params.get("pwd")
        else:
            body = await read_json(request)
            user, password = body.get("username"), body.get("password")
            if "encryptedPassword" in body:
                password = decrypt_password(body["encryptedPassword"])
        switches, session = self._switches, self._session(request)
        if session and session.user and switches.second_sign_in_costs_a_seat:
            session = None
        no_seat = self._sessions.full and not (session and session.user)
        refused = (user, password) != (self._simulator.username, self._simulator.password)
        if no_seat and (switches.busy_before_password or not refused):
            text = replies.NO_SEAT.format(self._sessions.seats)
            return (
                replies.page(502, text) if switches.no_seat == "html_502" else replies.failure("BUSY", text)
            )
        if refused:
            return replies.failure(switches.refused_password, replies.BAD_PASSWORD)

        if session and switches.new_id_at_sign_in:
            self._sessions.end(session)
            session = None
        session = session or self._sessions.open()
        self._sessions.sign_in(session, user)
        if switches.sign_ins_answered_with_500:
            switches.sign_ins_answered_with_500 -= 1
            response = replies.exception("java.lang.reflect.InaccessibleObjectException", switches.exception)
        else:
            response = replies.ok({"jsessionid": session.id, "user": {"name": user}, "isAdmin": False})
        self._set_cookies(response, session)
        return response

    async def sign_out(self, request):
        if session := self._session(request):
            self._sessions.sign_out(session)
        return replies.ok() if self._switches.sign_out_body == "envelope" else Response()

    def _session(self, request):
        if self._switches.balancer_cookie_required and BALANCER_COOKIE not in request.cookies:
            return None
        return self._sessions.find(
            request.cookies.get("JSESSIONID") or request.query_params.get("jsessionid")
        )

    def _set_cookies(self, response, session):
        path = self._switches.root.removesuffix("/api") or "/"
        response.set_cookie("JSESSIONID", session.id, path=path, httponly=True, samesite=None)
        if session.user:
            response.set_cookie(USER_COOKIE, quote(session.user), path=path, httponly=True, samesite=None)
        if self._switches.balancer_cookie_required:
            response.set_cookie(BALANCER_COOKIE, ".node1", samesite=None)
