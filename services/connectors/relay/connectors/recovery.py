"""The one recovery policy: what is sent again, when, and how often."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from relay.connectors.backoff import LONGEST_SLEEP_SECONDS, Backoff, Tally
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
from relay.shared.ledger import Send, SendKey, SentElsewhere

T = TypeVar("T")
Attempt = Callable[[], Awaitable[T]]
RESENDS = 5
DEFAULT_WINDOW = 120.0
_LONGEST_UNCOUNTED_WAIT = 10.0
_ASK_LEDGER_AGAIN_SECONDS = 5.0
_STILL_WELL_SECONDS = 3.0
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

    A long wait raises StepWaits, and the whole step is run again. Its writes then give their stored
    answers. Work that is dear to repeat goes in `backoff.keep`, or else in `backoff.staying`.
    """

    def __init__(
        self, step: RemoteStep | None = None, window: float = DEFAULT_WINDOW, resends: int = RESENDS
    ) -> None:
        self._step = step
        self._window = window
        self._resends = resends
        self._resent = 0
        self._tally = step.backoff.tally if step else Tally()
        # When the present try began, and when it last showed a sign of life.
        self._tried_at = self._heard_at = clock.monotonic()
        self._trying = ""
        # When the first try began, or the executor last heard how the other side is.
        self._told_at = math.inf

    @property
    def backoff(self) -> Backoff:
        return self._job_step().backoff

    async def read(self, what: str, attempt: Attempt[T], *, describe: Callable[[T], str] = _ok) -> T:
        """Also for anything else that is harmless to repeat and need not be recorded."""
        answer = await self._recover(what, attempt)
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
                self._tell(what, failure.health, failure.message)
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

        return await self._write(name, what, send, describe)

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

        return await self._write(name, what, send, describe)

    def keep(self, name: str, snapshot: Callable[[], Any]) -> Any:
        """Backoff.keep, for code that also runs outside of jobs, where nothing parks."""
        return self.backoff.keep(name, snapshot) if self._step else None

    def begin(self) -> None:
        """Opens the window, unless it is open."""
        if self._tally.deadline is None:
            self._tally.deadline = clock.now() + self._window

    def progressed(self) -> None:
        """Part of a long transfer has arrived, so the next fault gets a whole window. Resends still count."""
        self._tally.deadline = clock.now() + self._window
        self._heard_at = clock.monotonic()
        # The first bytes of an upload prove nothing: they only fill buffers.
        if self._step and self._trying and self._heard_at - self._tried_at > LONGEST_SLEEP_SECONDS:
            self._tell(self._trying, Health.ANSWERING, "")
            self.backoff.forget_deadline()

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time spent in here, queued for a rate limit or a seat, does not use up the window."""
        began = clock.monotonic()
        try:
            yield
        finally:
            self._heard_at = clock.monotonic()
            if self._tally.deadline is not None:
                self._tally.deadline += self._heard_at - began

    async def pause(self, what: str, failure: SendFailed) -> None:
        """Records a failed attempt, then waits until the next may be made or raises StepFailed."""
        self._tell(what, failure.health, failure.message)
        if isinstance(failure, Refused) or not self._resends:
            self._give_up(what, failure)
        self.begin()
        if self._step:
            self._resent = max(self._resent, await self.backoff.resends())
        assert self._tally.deadline is not None
        left = max(self._tally.deadline - clock.now(), 0)
        window = f"the retry window of {describe_duration(self._window)}"
        # A step that comes late still gets a try, and finding that its sign-in has lapsed meanwhile is none.
        renews = self._step and self.backoff.resumed and failure.counted and not failure.health
        if failure.counted and self._resent >= self._resends:
            self._give_up(what, failure, f"Relay gave up after {self._resent} resends.")
        if not left and not renews:
            self._give_up(what, failure, f"Relay gave up at the end of {window}.")
        if failure.retry_after and failure.retry_after > left:
            asked = describe_duration(failure.retry_after)
            self._give_up(what, failure, f"Its Retry-After of {asked} reaches past {window}.")
        wait = min(self._next_wait(failure), left)
        if self._step:
            await self.backoff.wait_to_retry(what, failure.message, wait, self._resent)
        else:
            await clock.sleep(wait)

    async def _recover(self, what: str, attempt: Attempt[T]) -> T:
        while True:
            if self._step:
                await self.backoff.finish_waiting()
            self.begin()
            self._trying = what
            self._tried_at = self._heard_at = clock.monotonic()
            self._told_at = min(self._told_at, self._tried_at)
            try:
                answer = await attempt()
            except SendFailed as failure:
                await self.pause(what, failure)
            except SentElsewhere:
                with self.off_the_clock():
                    await self.backoff.stand_by(
                        f"Waiting for the answer to an earlier try: {what}.", _ASK_LEDGER_AGAIN_SECONDS
                    )
            except asyncio.CancelledError:
                self._tell_of_silence(what)
                raise
            else:
                self._tell(what, Health.ANSWERING, "")
                return answer

    async def _write(self, name: str, what: str, send: Attempt[T], describe: Callable[[T], str]) -> T:
        answer = await self._recover(what, send)
        if name not in self._tally.written:
            self._tally.written.append(name)
            self._note(what, describe(answer))
        return answer

    def _next_wait(self, failure: SendFailed) -> float:
        # The waits double from a second; from less in a short window, and more in a long one.
        first = max(min(1, self._window / 40), self._window / DEFAULT_WINDOW)
        if failure.counted:
            wait = first * 2.0**self._resent
            self._resent += 1
        else:
            wait = min(first * 2.0 ** min(self._tally.uncounted, 10), _LONGEST_UNCOUNTED_WAIT)
            self._tally.uncounted += 1
        if failure.retry_after:
            return failure.retry_after + random.uniform(0, min(first, 1) / 4)
        return wait * random.uniform(0.6, 1)

    def _refusal(self, what: str, failure: SendFailed, maybe_applied: bool) -> dict[str, Any]:
        self._tell(what, failure.health, failure.message)
        self._note(what, failure.message)
        if isinstance(failure, Unusable):
            return {_UNUSABLE: [failure.kind, failure.message, failure.details]}
        raise StepFailed(
            failure.kind, failure.message, failure.details, maybe_applied=maybe_applied
        ) from failure

    def _give_up(self, what: str, failure: SendFailed, why: str = "") -> NoReturn:
        self._note(what, failure.message)
        raise StepFailed(failure.kind, f"{failure.message} {why}".strip(), failure.details) from failure

    def _note(self, what: str, result: str) -> None:
        if self._step:
            self._step.attempt(what, result)

    def _tell(self, what: str, health: Health | None, message: str) -> None:
        """Lets the executor know how the other side is.

        It is well again once the request that failed is answered. Those before it never had any trouble.
        A long step that has none says so now and then, since other jobs may be waiting to hear that.
        """
        tally, well, now = self._tally, health is Health.ANSWERING, clock.monotonic()
        is_news = tally.ailing == what if tally.ailing else now - self._told_at > _STILL_WELL_SECONDS
        if not (self._step and health) or (well and not is_news):
            return
        tally.ailing, self._told_at = "" if well else what, now
        self._step.report({"kind": "service", "state": health.value, "message": message})

    def _tell_of_silence(self, what: str) -> None:
        """For a step whose timeout is shorter than the wait for an answer."""
        step, quiet = self._step, clock.monotonic() - self._heard_at
        if step and step.stopping == "timeout" and quiet > (step.context.timeout or 0) / 2:
            self._tell(what, Health.SILENT, "No answer came before the step's timeout.")

    def _job_step(self) -> RemoteStep:
        assert self._step is not None, "a write needs a step"
        return self._step


def _usable(answer: Any) -> Any:
    if isinstance(answer, dict) and _UNUSABLE in answer:
        kind, message, details = answer[_UNUSABLE]
        raise StepFailed(ErrorKind(kind), message, details, maybe_applied=True)
    return answer
