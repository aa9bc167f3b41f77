"""save_to: an answer streamed to a file, which gets its name only once it is whole."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

import httpx

from relay.connectors.failures import Refused, Unusable
from relay.connectors.http.replies import Reply, reply_of
from relay.connectors.http.unsent import waiting_unsent
from relay.connectors.network.answer import Answer
from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.transfer.reading import Meter
from relay.connectors.transfer.receiving import Sink
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.files.access import ShareHangs
from relay.shared.files.paths import absolute
from relay.shared.files.produce import Produced, produce
from relay.shared.files.work import in_thread

WITHOUT_CONTENT = (204, 205)
# How long an answer that cannot be asked for again is held for a share that hangs.
_ONLY_ANSWER_SECONDS = 120


class _OnlyLooked(Exception):
    """Ends a `produce` that was begun only to see whether it could be."""


class Download:
    def __init__(
        self, save_to: str, if_exists: str, url: httpx.URL, step: RemoteStep, recovery: Recovery
    ) -> None:
        if save_to.endswith("/"):
            save_to += url.path.rpartition("/")[2]
        if os.path.basename(save_to) in ("", ".", "..") or "\0" in save_to:
            raise StepFailed(ErrorKind.CONFIGURATION, "save_to needs a file name, and the url gives none.")
        self._step = step
        self._recovery = recovery
        self._path = absolute(save_to)
        self._if_exists = if_exists

    async def check_before_write(self) -> None:
        """Refuses a write whose answer could not be saved, while it can still be left unsent."""

        async def look(hidden: str) -> None:
            if self._if_exists == "fail" and await in_thread(
                self._step, lambda _: os.path.lexists(self._path), [self._path]
            ):
                raise StepFailed(
                    ErrorKind.CONFLICT,
                    f"{self._path} already exists, so the request was not sent. "
                    "Set if_exists to skip, rename or overwrite.",
                )
            raise _OnlyLooked

        with suppress(_OnlyLooked), waiting_unsent():
            await self._produce(look, self._if_exists, 0, Refused)

    async def take(self, answer: Answer, method: str, only_once: bool) -> Reply:
        """`only_once` says that the answer cannot be asked for again."""
        if answer.status in WITHOUT_CONTENT or method == "HEAD":
            message = (
                f"The server answered {method} with {answer.status} and no file to save as {self._path}."
            )
            raise Unusable(ErrorKind.BAD_RESPONSE, message, {"http": {"status": answer.status, "body": ""}})
        stated = answer.headers.get("content-length", "")
        total = int(stated) if stated.isdecimal() and "content-encoding" not in answer.headers else 0
        # If the name has been taken since the check, such an answer is kept beside it.
        spare = only_once and self._if_exists == "fail"
        if only_once:
            self._step.patience.least = _ONLY_ANSWER_SECONDS
        try:
            saved = await self._produce(
                lambda hidden: self._stream(answer, hidden, total),
                "rename" if spare else self._if_exists,
                total,
                Unusable,
            )
        except StepWaits as wait:
            if not only_once:
                raise
            what = "does not answer" if isinstance(wait, ShareHangs) else "has gone away"
            raise Unusable(ErrorKind.UNAVAILABLE, f"The storage of {self._path} {what}.") from wait
        if spare and saved.path != self._path:
            message = (
                f"{self._path} was taken while the request was under way. The answer is in {saved.path}."
            )
            raise Unusable(ErrorKind.CONFLICT, message)
        return {**reply_of(answer), "path": saved.path, "size": saved.size, "skipped": saved.skipped}

    async def _stream(self, answer: Answer, hidden: str, total: int) -> None:
        sink = Sink(self._step, Meter(self._step, self._recovery, total), hidden, self._path)
        async for piece in answer.chunks():
            await sink.write(piece)
        await sink.flush()

    async def _produce(
        self, write: Callable[[str], Awaitable[None]], if_exists: str, size: int, sort: type[Refused]
    ) -> Produced:
        """A request's not_found is meant for the server's answer."""
        step = self._step
        try:
            return await produce(step, self._path, if_exists, write, size, turn=await step.next_turn())
        except StepFailed as failure:
            kind = ErrorKind.UNAVAILABLE if failure.kind is ErrorKind.NOT_FOUND else failure.kind
            raise sort(kind, failure.message) from None
