"""The one recovery policy: what is sent again, when, and how often."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from relay.connectors.failures import (
    Health,
    MaybeApplied,
    NotApplied,
    Refused,
    SendFailed,
    Unclassified,
    Unusable,
)
from relay.connectors.remote_step import RemoteStep
from relay.shared import clock
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.ledger import Send, SendKey

T = TypeVar("T")
Attempt = Callable[[], Awaitable[T]]
RESENDS = 5
DEFAULT_WINDOW = 120.0
_LONGEST_UNCOUNTED_WAIT = 10.0
# Marks a stored answer as one that cannot be used. As a refusal, a resume would send the write again.
_UNUSABLE = "relay:unusable"


def _ok(answer: object) -> str:
    return "ok"


class _SendAgain(NotApplied):
    """Tells the ledger that a repeatable write may leave again, whatever became of it."""

    def __init__(self, failure: SendFailed) -> None:
        super().__init__(failure.kind, failure.message)
        self.failure = failure


class Recovery:
    """One step's resends and window, over all its requests. Without a step it can only read.

    An attempt is a function that sends once, and returns the answer or raises SendFailed. When recovery
    is over, StepFailed is raised from the last of those. `what` is shown in history and holds no secret.
    """

    def __init__(
        self, step: RemoteStep | None = None, window: float = DEFAULT_WINDOW, resends: int = RESENDS
    ) -> None:
        self._step = step
        self._window = window
        self._resends = resends
        self._resent = 0
        self._uncounted = 0
        self._deadline: float | None = None
        self._ailing = False

    async def read(self, what: str, attempt: Attempt[T], *, describe: Callable[[T], str] = _ok) -> T:
        """Also for anything else that is harmless to repeat and need not be recorded."""
        while True:
            self.begin()
            try:
                answer = await attempt()
            except SendFailed as failure:
                await self.pause(what, failure)
            else:
                self._tell(Health.ANSWERING, "")
                self._note(what, describe(answer))
                return answer

    async def write(
        self,
        name: str,
        what: str,
        attempt: Attempt[Any],
        *,
        check: str = "Check on the other side whether it took effect.",
        needs: Sequence[str] = (),
        if_confirmed: Callable[[dict[str, str]], Any] = dict,
        details: dict[str, Any] | None = None,
        interruptible: bool = False,
        describe: Callable[[Any], str] = _ok,
        before: Attempt[object] | None = None,
    ) -> Any:
        """A write that is made at most once. The answer must be JSON data; the options are StepRun.send's.

        `before` runs ahead of each try and outside the ledger: the place to pace, or to sign in.
        """
        step = self._job_step()

        async def transmit() -> Any:
            try:
                return await attempt()
            except NotApplied:
                raise
            except MaybeApplied as failure:
                self._tell(failure.health, failure.message)
                self._note(what, failure.message)
                message = f"{what} may or may not have been applied, and was not sent again. {failure}"
                raise StepFailed(
                    ErrorKind.OUTCOME_UNKNOWN, message, failure.details | (details or {})
                ) from failure
            except SendFailed as failure:
                return self._refusal(what, failure, maybe_applied=isinstance(failure, Unclassified))

        async def send() -> Any:
            if before:
                await before()
            answer = await step.send(
                name,
                what,
                transmit,
                check=check,
                needs=needs,
                if_confirmed=if_confirmed,
                details=details,
                interruptible=interruptible,
            )
            return _usable(answer)

        return await self.read(what, send, describe=describe)

    async def repeatable_write(
        self,
        name: str,
        what: str,
        attempt: Attempt[Any],
        *,
        interruptible: bool = False,
        describe: Callable[[Any], str] = _ok,
        before: Attempt[object] | None = None,
    ) -> Any:
        """A write with a key against duplicates. It recovers like a read, and its answer is stored."""
        step = self._job_step()
        key = SendKey(step.job_id, step.visit, name)
        lost = StepFailed(ErrorKind.OUTCOME_UNKNOWN, f"{what} was broken off.")

        async def transmit() -> Any:
            try:
                return await attempt()
            except Refused as failure:
                return self._refusal(what, failure, maybe_applied=False)
            except SendFailed as failure:
                raise _SendAgain(failure) from None

        async def send() -> Any:
            if before:
                await before()
            try:
                return _usable(await step.ledger.send(Send(key, step.round, step.claim, transmit, lost)))
            except _SendAgain as again:
                raise again.failure from None
            except asyncio.CancelledError:
                if interruptible and step.stopping:
                    await step.ledger.interrupt(key)
                raise
            except StepFailed as failure:
                if failure is not lost:
                    raise
                await step.core.host.database.write(lambda tx: step.ledger.resolve(tx, key, False, {}))
                raise MaybeApplied(ErrorKind.TRANSPORT, "It was broken off before an answer came.") from None

        return await self.read(what, send, describe=describe)

    def begin(self) -> None:
        """Opens the window, unless it is open."""
        if self._deadline is None:
            self._deadline = clock.monotonic() + self._window

    def progressed(self) -> None:
        """Part of a long transfer has arrived, so the next fault gets a whole window. Resends still count."""
        self._deadline = clock.monotonic() + self._window

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time spent in here, queued for a rate limit or a seat, does not use up the window."""
        began = clock.monotonic()
        try:
            yield
        finally:
            if self._deadline is not None:
                self._deadline += clock.monotonic() - began

    async def pause(self, what: str, failure: SendFailed) -> None:
        """Records a failed attempt, then waits until the next may be made or raises StepFailed."""
        self._tell(failure.health, failure.message)
        if isinstance(failure, Refused) or not self._resends:
            self._give_up(what, failure)
        self.begin()
        # The count is stored, so that a step that is carried on after a crash gets no more resends.
        counting = self._step if failure.counted else None
        if counting:
            stored = await counting.recall(f"resends:{counting.round}")
            self._resent = max(self._resent, stored or 0)
        assert self._deadline is not None
        left = self._deadline - clock.monotonic()
        window = f"the retry window of {describe_duration(self._window)}"
        if failure.counted and self._resent >= self._resends:
            self._give_up(what, failure, f"Relay gave up after {self._resent} resends.")
        if left <= 0:
            self._give_up(what, failure, f"Relay gave up at the end of {window}.")
        if failure.retry_after and failure.retry_after > left:
            asked = describe_duration(failure.retry_after)
            self._give_up(what, failure, f"Its Retry-After of {asked} reaches past {window}.")
        wait = min(self._next_wait(failure), left)
        if counting:
            await counting.remember(f"resends:{counting.round}", self._resent)
        self._note(what, failure.message, wait)
        await clock.sleep(wait)

    def _next_wait(self, failure: SendFailed) -> float:
        # The waits double from a second; from less in a short window, and more in a long one.
        first = max(min(1, self._window / 40), self._window / DEFAULT_WINDOW)
        if failure.counted:
            wait = first * 2.0**self._resent
            self._resent += 1
        else:
            wait = min(first * 2.0 ** min(self._uncounted, 10), _LONGEST_UNCOUNTED_WAIT)
            self._uncounted += 1
        if failure.retry_after:
            return failure.retry_after + random.uniform(0, min(first, 1) / 4)
        return wait * random.uniform(0.6, 1)

    def _refusal(self, what: str, failure: SendFailed, maybe_applied: bool) -> dict[str, Any]:
        self._tell(failure.health, failure.message)
        self._note(what, failure.message)
        if isinstance(failure, Unusable):
            return {_UNUSABLE: [failure.kind, failure.message, failure.details]}
        raise StepFailed(
            failure.kind, failure.message, failure.details, maybe_applied=maybe_applied
        ) from failure

    def _give_up(self, what: str, failure: SendFailed, why: str = "") -> NoReturn:
        self._note(what, failure.message)
        raise StepFailed(failure.kind, f"{failure.message} {why}".strip(), failure.details) from failure

    def _note(self, what: str, result: str, retry_in: float = 0) -> None:
        if self._step:
            self._step.attempt(what, result, retry_in)

    def _tell(self, health: Health | None, message: str) -> None:
        """Lets the executor know how the other side is, unless it has been well all along."""
        if self._step and health and (self._ailing or health is not Health.ANSWERING):
            self._ailing = health is not Health.ANSWERING
            self._step.report({"kind": "service", "state": health.value, "message": message})

    def _job_step(self) -> RemoteStep:
        assert self._step is not None, "a write needs a step"
        return self._step


def _usable(answer: Any) -> Any:
    if isinstance(answer, dict) and _UNUSABLE in answer:
        kind, message, details = answer[_UNUSABLE]
        raise StepFailed(ErrorKind(kind), message, details, maybe_applied=True)
    return answer
