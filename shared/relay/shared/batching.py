"""Gathers concurrent calls into one, since a gRPC hop costs about the same for one item as for fifty."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Batcher(Generic[Item, Answer]):
    """An item leaves at once if no batch is under way, so an idle node adds no delay.

    The next batch waits for the last for `patience` seconds at most, since a frozen replica may have it.
    """

    def __init__(
        self,
        send: Callable[[list[Item]], Awaitable[Sequence[Answer]]],
        *,
        patience: float | None = 0.1,
        most: int = 64,
    ) -> None:
        self._send = send
        self._patience = patience
        self._most = most
        self._waiting: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._latest: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def __call__(self, item: Item) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._latest is None:
            self._next()
        return await future

    def _next(self) -> None:
        self._latest = asyncio.create_task(self._send_batch()) if self._waiting else None
        if self._latest:
            self._tasks.add(self._latest)
            self._latest.add_done_callback(self._tasks.discard)

    def _move_on(self, task: object) -> None:
        if self._latest is task:
            self._next()

    async def _send_batch(self) -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
        timer = loop.call_later(self._patience, self._move_on, task) if self._patience else None
        try:
            answers = await self._send([item for item, _ in batch])
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        finally:
            for _, future in batch:
                future.cancel()
            if timer:
                timer.cancel()
            self._move_on(task)
