"""What happens to every API call, by whichever door it came: who asks, may they, pass it on, record it."""

import asyncio
from collections.abc import Awaitable

from google.protobuf.message import Message
from prometheus_client import Counter

from relay.api.v1 import roles_pb2
from relay.gateway.access.audit import AuditLog
from relay.gateway.access.callers import Callers, Visit, role_name
from relay.gateway.access.proxies import Proxies
from relay.gateway.access.servicer import AccessServicer
from relay.gateway.conversions import converted
from relay.gateway.forwarding import Forwarder
from relay.gateway.methods import Method
from relay.gateway.viewers import hide_grants
from relay.shared.errors import Forbidden, Unauthenticated, Unavailable
from relay.shared.service import Host

CALLS = Counter("relay_api_calls", "API calls over HTTP and gRPC, by how they ended.", ["method", "code"])


class Api:
    def __init__(self, host: Host, forwarder: Forwarder) -> None:
        self._forwarder = forwarder
        self._audit = AuditLog(host.database)
        self._under_way: set[asyncio.Future[Message]] = set()
        self._draining = False
        self.callers = Callers(host.database, host.config.admin_token)
        self.proxies = Proxies(host.config.trusted_proxies)
        self.access = AccessServicer(host.database, self._audit)

    async def admit(self, method: Method, visit: Visit) -> None:
        """Raises unless the visitor's role allows the call. Needs no more than the request's headers."""
        visit.caller = await self.callers.identify(visit)
        if method.role == roles_pb2.ROLE_ANYONE:
            return
        if visit.caller is None:
            raise Unauthenticated(
                "That API token is unknown or has been revoked."
                if visit.token
                else "Sign in, or send an API token as 'Authorization: Bearer <token>'."
            )
        if visit.caller.role < method.role:
            if not method.only_reads:
                await self._audit.note(visit.caller.name, method.name, "", "permission_denied")
            needed, held = role_name(method.role), role_name(visit.caller.role)
            raise Forbidden(f"{method.name} needs the {needed} role, and yours is {held}.")

    async def call(self, method: Method, request: Message, visit: Visit) -> Message:
        """For a visit that has been admitted."""
        if self._draining:
            raise Unavailable("This gateway is stopping. Try again shortly.")
        if method.only_reads or method.role == roles_pb2.ROLE_ANYONE:
            return await self._tracked(self._answer(method, request, visit))
        change = self._audit.recording(
            visit.name, method.name, request, lambda: self._answer(method, request, visit)
        )
        # A caller who hangs up does not leave a change half recorded.
        return await asyncio.shield(self._tracked(change))

    async def drain(self, seconds: float) -> None:
        self._draining = True
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=seconds)
        for call in self._under_way:
            call.cancel()

    def _tracked(self, work: Awaitable[Message]) -> asyncio.Future[Message]:
        call = asyncio.ensure_future(work)
        self._under_way.add(call)
        call.add_done_callback(self._under_way.discard)
        return call

    async def _answer(self, method: Method, request: Message, visit: Visit) -> Message:
        if method.home == "gateway":
            own: Message = await getattr(self.access, method.name)(request, visit)
            return own
        answer = await self._forwarder.forward(method, request, visit.name)
        if visit.caller is None or visit.caller.role < roles_pb2.ROLE_OPERATOR:
            await converted(visit.name, answer.ByteSize(), lambda: hide_grants(method, answer))
        return answer
