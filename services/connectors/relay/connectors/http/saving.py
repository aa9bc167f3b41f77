"""save_to: an answer streamed to a file, which gets its name only once it is whole."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import BinaryIO, Self, TypeVar

import httpx

from relay.connectors.failures import Refused, Unusable
from relay.connectors.http.replies import Reply, reply_of
from relay.connectors.network.answer import Answer
from relay.connectors.remote_step import RemoteStep
from relay.shared.errors import ErrorKind, StepFailed, StepWaits
from relay.shared.files.disk import apply_mode
from relay.shared.files.paths import absolute, refuse_links
from relay.shared.files.staging import Stage
from relay.shared.files.storages import require_space
from relay.shared.files.syscalls import naming, sync, sync_path
from relay.shared.files.work import Work, in_thread
from relay.shared.threads import start_thread

T = TypeVar("T")
_PIECE = 1 << 20


class Download:
    """Entered before the request leaves, so that a folder that cannot be written costs no send."""

    _file: BinaryIO

    def __init__(self, save_to: str, url: httpx.URL, step: RemoteStep) -> None:
        if save_to.endswith("/"):
            save_to += url.path.rpartition("/")[2]
        if os.path.basename(save_to) in ("", ".", "..") or "\0" in save_to:
            raise Refused(ErrorKind.CONFIGURATION, "save_to needs a file name, and the url gives none.")
        self._step = step
        self._path = absolute(save_to)
        self._tidying = ExitStack()

    async def __aenter__(self) -> Self:
        turn = await self._step.next_turn()
        try:
            await self._on_disk(lambda work: self._create(work, turn), Refused)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(OSError):
            await start_thread(self._tidying.close)

    async def take(self, answer: Answer) -> Reply:
        step, path = self._step, self._path
        stated = answer.headers.get("content-length", "")
        total = int(stated) if stated.isdecimal() and "content-encoding" not in answer.headers else 0
        await self._on_disk(lambda work: require_space(work.node, path, total), Unusable)
        size, gathered = 0, bytearray()
        async for piece in answer.chunks():
            gathered += piece
            size += len(piece)
            step.progress(size, total)
            if len(gathered) >= _PIECE:
                await self._on_disk(partial(self._write, gathered), Unusable)
                gathered = bytearray()
        await self._on_disk(partial(self._publish, gathered), Unusable)
        return {**reply_of(answer), "path": path, "size": size}

    def _create(self, work: Work, turn: int) -> None:
        refuse_links(work.step.context, self._path)
        if os.path.isdir(self._path):
            message = f"{self._path} is a folder. To save into it, end save_to with a /."
            raise StepFailed(ErrorKind.CONFLICT, message)
        stage = Stage(work, os.path.dirname(self._path), self._path, turn=turn)
        self._tidying.callback(stage.discard)
        stage.sweep()
        stage.create_file()
        self._file = self._tidying.enter_context(open(stage.path, "r+b"))  # noqa: SIM115

    def _write(self, data: bytearray, work: Work) -> None:
        with naming(self._path):
            self._file.write(data)
            self._file.flush()

    def _publish(self, rest: bytearray, work: Work) -> None:
        self._write(rest, work)
        with naming(self._path):
            apply_mode(work.node, self._file.name)
            sync(self._file.fileno())
            written = os.fstat(self._file.fileno())
            work.produces([(self._path, written.st_size, written.st_mtime_ns)])
            os.replace(self._file.name, self._path)
        sync_path(os.path.dirname(self._path))

    async def _on_disk(self, function: Callable[[Work], T], sort: type[Refused]) -> T:
        """A send cannot wait for a storage, and its not_found is meant for the server's answer."""
        try:
            return await in_thread(self._step, function, [self._path])
        except StepWaits as wait:
            raise sort(ErrorKind.UNAVAILABLE, f"The storage of {self._path} has gone away.") from wait
        except StepFailed as failure:
            kind = ErrorKind.UNAVAILABLE if failure.kind is ErrorKind.NOT_FOUND else failure.kind
            raise sort(kind, failure.message) from None
