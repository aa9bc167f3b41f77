"""What a failed call to another of Relay's services means.

- An outage: the service is away or silent. It is waited out quietly.
- A refusal: the service's own answer, such as "there is no such job". The caller acts on it or passes it on.
- A fault: any other status, or a refusal of a call that can only be repeated. Waiting may not cure it, so it
  is logged, and health checks and metrics show it until the call works.
"""

import time
from collections.abc import AsyncIterator, Awaitable
from typing import Any, NamedTuple, TypeVar

import grpc
import structlog
from prometheus_client import Counter

from relay.shared.config import ServiceName

T = TypeVar("T")
Status = grpc.StatusCode
log = structlog.get_logger()

QUIET_SECONDS = 300
_FAULTS = Counter("relay_service_faults", "Calls that another service failed.", ["service", "status"])
# CANCELLED is what a replica that is stopping answers to the calls that it cuts off.
_OUTAGES = (Status.UNAVAILABLE, Status.CANCELLED, Status.DEADLINE_EXCEEDED)
_REFUSALS = (
    Status.INVALID_ARGUMENT,
    Status.NOT_FOUND,
    Status.ALREADY_EXISTS,
    Status.FAILED_PRECONDITION,
    Status.RESOURCE_EXHAUSTED,
    Status.PERMISSION_DENIED,
)
# grpc.aio puts an INTERNAL of its own in place of the real status when a write meets the end of a stream.
_STATUS_LOST = "Internal error from Core"
# gRPC calls these UNAVAILABLE too.
_UNTRUSTED = ("certificate_verify_failed", "hostname verification")
# Stands for the method in a fault that every call would meet.
_EVERY_CALL = ""


class _Fault(NamedTuple):
    sentence: str
    seen_at: float


_standing: dict[tuple["Peer", str], _Fault] = {}


def faults() -> list[str]:
    """A sentence for each fault that this process has met lately, and has not seen mended."""
    since = time.monotonic() - QUIET_SECONDS
    return sorted({fault.sentence for fault in _standing.values() if fault.seen_at > since})


def unreachable(peer: ServiceName) -> str:
    return f"Relay's {peer} service cannot be reached. Try again shortly."


class PeerError(grpc.aio.AioRpcError):
    """A failed call. Its details are a sentence that may be shown to anyone."""

    def __init__(self, peer: "Peer", method: str, code: Status, sentence: str, fault: str = "") -> None:
        super().__init__(code, grpc.aio.Metadata(), grpc.aio.Metadata(), sentence)
        self.peer, self.method = peer, method
        # Empty for an outage, and for a refusal.
        self.fault = fault

    @property
    def is_outage(self) -> bool:
        return not self.fault and self.code() in _OUTAGES

    def report(self) -> str:
        """Gives the cause, for a caller that can only try again. To such a caller a refusal is a fault."""
        if not self.fault and not self.is_outage:
            self.fault = self.peer.failed_with(self.method, self.code(), self.details() or "")
        return self.fault or self.details() or ""


class Peer:
    """Watches one channel's calls."""

    def __init__(self, name: ServiceName) -> None:
        self.name = name
        self._logged_at: dict[tuple[str, Status], float] = {}

    async def watch(self, method: str, call: Awaitable[T]) -> T:
        try:
            answer = await call
        except grpc.aio.AioRpcError as error:
            raise self.translate(method, error) from None
        self.answered(method)
        return answer

    def answered(self, method: str) -> None:
        # A health check needs no token, so it proves nothing about one.
        if _standing and not method.startswith("/grpc.health."):
            for mended in (method, _EVERY_CALL):
                _standing.pop((self, mended), None)

    def translate(self, method: str, error: grpc.aio.AioRpcError) -> PeerError:
        code, details = error.code(), error.details() or ""
        if code in _REFUSALS:
            self.answered(_EVERY_CALL)
            return PeerError(self, method, code, details)
        if code == Status.UNAUTHENTICATED:
            fault = (
                f"Relay's {self.name} service refuses the service token. "
                "Give every service the same RELAY_SERVICE_TOKEN."
            )
            self._note(_EVERY_CALL, code, fault)
        elif code == Status.UNAVAILABLE and any(words in details.lower() for words in _UNTRUSTED):
            fault = (
                f"The certificate of Relay's {self.name} service is not trusted. "
                "Check its names, its dates and RELAY_TLS_AUTHORITY."
            )
            self._note(_EVERY_CALL, code, fault)
        elif details == _STATUS_LOST:
            fault = known.sentence if (known := _standing.get((self, _EVERY_CALL))) else ""
            return PeerError(self, method, Status.UNAVAILABLE, fault or unreachable(self.name), fault)
        elif code in _OUTAGES:
            return PeerError(self, method, code, self._why_away(code, details))
        else:
            fault = self.failed_with(method, code, details)
        # Passed on as it is, UNAUTHENTICATED would tell a caller that their own token is wrong.
        return PeerError(
            self, method, Status.UNAVAILABLE if code == Status.UNAUTHENTICATED else code, fault, fault
        )

    def failed_with(self, method: str, code: Status, details: str) -> str:
        said = f": {details.rstrip('.')}" if details else ""
        fault = f"Relay's {self.name} service answered {method.rpartition('/')[2]} with {code.name}{said}."
        self._note(method, code, fault)
        return fault

    def forget(self) -> None:
        for key in [key for key in _standing if key[0] is self]:
            del _standing[key]

    def _why_away(self, code: Status, details: str) -> str:
        if code == Status.DEADLINE_EXCEEDED:
            return f"Relay's {self.name} service did not answer in time."
        # Relay's own causes are sentences. gRPC's are not, and hold internal addresses.
        return details if details.endswith(".") else unreachable(self.name)

    def _note(self, method: str, code: Status, sentence: str) -> None:
        now = time.monotonic()
        _standing[self, method] = _Fault(sentence, now)
        _FAULTS.labels(self.name, code.name).inc()
        # By the clock, since among good replicas a bad one fails and seems mended many times a second.
        if (last := self._logged_at.get((method, code))) is None or now - last > QUIET_SECONDS:
            self._logged_at[method, code] = now
            log.error(sentence, peer=self.name, status=code.name)


class WatchedStream:
    """As much of a streaming call as Relay uses, raising PeerError."""

    def __init__(self, peer: Peer, method: str, call: Any) -> None:
        self._peer, self._method, self._call = peer, method, call
        self.cancel, self.done = call.cancel, call.done

    async def write(self, request: object) -> None:
        try:
            await self._call.write(request)
        except grpc.aio.AioRpcError as error:
            raise self._peer.translate(self._method, error) from None

    async def read(self) -> Any:
        return await self._peer.watch(self._method, self._call.read())

    async def __aiter__(self) -> AsyncIterator[Any]:
        try:
            async for message in self._call:
                self._peer.answered(self._method)
                yield message
        except grpc.aio.AioRpcError as error:
            raise self._peer.translate(self._method, error) from None
