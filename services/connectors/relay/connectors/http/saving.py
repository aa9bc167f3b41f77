"""save_to: an answer streamed to a file, which gets its name only once it is whole."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import httpx

from relay.connectors.failures import Refused, Unusable
from relay.connectors.http.replies import Reply, reply_of
from relay.connectors.network.answer import Answer
from relay.connectors.remote_step import RemoteStep
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.storages import require_space, storages_of
from relay.shared.threads import start_thread

T = TypeVar("T")
_PIECE = 1 << 20
_KINDS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ErrorKind.NO_SPACE),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), ErrorKind.PERMISSION),
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR, errno.EEXIST), ErrorKind.CONFLICT),
    errno.ENAMETOOLONG: ErrorKind.INVALID_REQUEST,
}


class Download:
    """Entered before the request leaves, so that a folder that cannot be written costs no send."""

    def __init__(self, save_to: str, url: httpx.URL, step: RemoteStep) -> None:
        if save_to.endswith("/"):
            save_to += url.path.rpartition("/")[2]
        if os.path.basename(save_to) in ("", ".", "..") or "\0" in save_to:
            raise Refused(ErrorKind.CONFIGURATION, "save_to needs a file name, and the url gives none.")
        self._step = step
        self._path = Path(save_to).absolute()
        self._partial = self._partial_of(step.claim)
        self._file: BinaryIO | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._on_disk(self._create, Refused)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await start_thread(self._discard)

    async def take(self, answer: Answer) -> Reply:
        step, file, path = self._step, self._file, str(self._path)
        assert file is not None
        stated = answer.headers.get("content-length", "")
        total = int(stated) if stated.isdecimal() and "content-encoding" not in answer.headers else 0
        await self._on_disk(lambda: require_space(step.context.node, path, total), Unusable)
        size, gathered = 0, bytearray()
        async for piece in answer.chunks():
            gathered += piece
            size += len(piece)
            step.progress(size, total)
            if len(gathered) >= _PIECE:
                await self._on_disk(partial(file.write, gathered), Unusable)
                gathered.clear()
        written = await self._on_disk(lambda: self._finish(file, gathered), Unusable)
        await step.produces(path, size, written.st_mtime_ns)
        await self._on_disk(self._rename, Unusable)
        return {**reply_of(answer), "path": path, "size": size}

    def _partial_of(self, claim: int) -> Path:
        return self._path.with_name(f".relay-{self._step.key}-{claim}.part")

    def _create(self) -> None:
        if self._path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "it is a folder; end save_to with / to save into it")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        for claim in range(self._step.claim + 1):
            self._partial_of(claim).unlink(missing_ok=True)
        self._file = self._partial.open("xb")
        for storage in storages_of(self._step.context.node, str(self._path))[:1]:
            if storage.file_mode:
                os.fchmod(self._file.fileno(), int(storage.file_mode, 8))

    @staticmethod
    def _finish(file: BinaryIO, rest: bytearray) -> os.stat_result:
        file.write(rest)
        file.flush()
        os.fsync(file.fileno())
        return os.fstat(file.fileno())

    def _rename(self) -> None:
        if not self._is_own_partial():
            raise FileNotFoundError(errno.ENOENT, "its temporary file was removed")
        self._partial.replace(self._path)
        folder = os.open(self._path.parent, os.O_RDONLY)
        # Some network file systems cannot sync a folder.
        with suppress(OSError):
            os.fsync(folder)
        os.close(folder)

    def _discard(self) -> None:
        if self._file:
            with suppress(OSError), self._file:
                if self._is_own_partial():
                    self._partial.unlink()

    def _is_own_partial(self) -> bool:
        """False once another replica has taken the step over and begun a file of its own."""
        assert self._file is not None
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._file.fileno()), self._partial.lstat())
        return False

    async def _on_disk(self, work: Callable[[], T], sort: type[Refused]) -> T:
        try:
            return await start_thread(work)
        except OSError as error:
            kind = _KINDS.get(error.errno or 0, ErrorKind.UNAVAILABLE)
            raise sort(kind, f"{self._path} cannot be written: {error.strerror}.") from None
        except StepFailed as failure:
            raise sort(failure.kind, failure.message) from None
