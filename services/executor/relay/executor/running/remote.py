"""Runs actions in connectors, many to a stream. The send ledger makes a call safe to repeat."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import grpc
import structlog

from relay.api.v1 import actions_pb2, actions_pb2_grpc
from relay.shared import clock, heavy, jsontext, rpc
from relay.shared.loops import Loops
from relay.shared.steps.result import Cancelled, Result, Waiting, decode_result
from relay.shared.steps.run import Report

log = structlog.get_logger()
# A stream stays with one replica, so new calls move to a new stream this often.
_STREAM_SECONDS = 2
_TRIES = 4
_AWAY_SECONDS = 1
# How long a stopped action gets to tidy up and answer.
_STOP_SECONDS = 1.5


class RemoteActions:
    def __init__(self, stub: actions_pb2_grpc.ActionServiceStub, loops: Loops, rebalance: bool) -> None:
        # Hears of each job whose call was lost with its connection, and says whether to try again at once.
        self.on_lost: Callable[[str], Awaitable[bool]] | None = None
        self._stub = stub
        self._loops = loops
        self._rebalance = rebalance
        self._stream: _Stream | None = None
        self._ids = itertools.count(1)

    async def run(
        self, call: actions_pb2.ActionCall, report: Callable[[Report], None], stopping: Callable[[], object]
    ) -> Result:
        """Cancelling this stops the action if `stopping()` is true, and otherwise only stops listening."""
        fault = ""
        for attempt in range(_TRIES):
            stream = self._open_stream()
            call.id = next(self._ids)
            answer = stream.start(call, report)
            try:
                result = await asyncio.shield(answer)
            except asyncio.CancelledError:
                if not stopping():
                    raise
                stream.stop(call.id)
                await asyncio.wait([answer], timeout=_STOP_SECONDS)
                return (answer.result() if answer.done() else None) or Cancelled()
            if result:
                return result
            fault = stream.fault or fault
            if stream.lost and self.on_lost and not await self.on_lost(call.job_id):
                break
            call.first_call = False
            await asyncio.sleep(0.05 * attempt)
        message = f"Waiting for the connectors service. {fault}".strip()
        return Waiting("connectors", message, clock.now() + _AWAY_SECONDS)

    def _open_stream(self) -> "_Stream":
        stream = self._stream
        if stream and self._rebalance and time.monotonic() - stream.opened_at > _STREAM_SECONDS:
            stream.retire()
        if stream is None or stream.retired:
            stream = self._stream = _Stream(self._stub)
            self._loops.start("actions stream", stream.run())
        return stream


class _Stream:
    def __init__(self, stub: actions_pb2_grpc.ActionServiceStub) -> None:
        self.opened_at = time.monotonic()
        # It takes no new calls, and closes after its last.
        self.retired = False
        # Connectors had answered on it when its connection broke.
        self.lost = False
        # Why it broke, if that was no outage.
        self.fault = ""
        self._decoding: set[asyncio.Task[None]] = set()
        self._rpc = stub.RunActions()
        self._outgoing = actions_pb2.RunActionsRequest()
        self._to_write = asyncio.Event()
        self._calls: dict[int, tuple[asyncio.Future[Result | None], Callable[[Report], None]]] = {}

    def start(
        self, call: actions_pb2.ActionCall, report: Callable[[Report], None]
    ) -> asyncio.Future[Result | None]:
        """The future gives None if the call must be made again."""
        answer: asyncio.Future[Result | None] = asyncio.get_running_loop().create_future()
        self._calls[call.id] = (answer, report)
        self._outgoing.calls.append(call)
        self._to_write.set()
        return answer

    def stop(self, call_id: int) -> None:
        self._outgoing.cancel.append(call_id)
        self._to_write.set()

    def retire(self) -> None:
        self.retired = True
        if not self._calls:
            self._rpc.cancel()

    async def run(self) -> None:
        writer, reached = asyncio.create_task(self._write()), False
        try:
            async for response in self._rpc:
                reached = True
                for event in response.events:
                    self._take(event)
        except grpc.aio.AioRpcError as error:
            self.fault = "" if rpc.is_outage(error) else rpc.report(error)
            self.lost = reached and not self.fault and error.code() == grpc.StatusCode.UNAVAILABLE
        except Exception as error:
            # Its calls are made again on a new stream, so the service is still healthy.
            log.error("A stream of actions failed unexpectedly", exc_info=error)
        finally:
            self.retired = True
            writer.cancel()
            self._rpc.cancel()
            for answer, _ in self._calls.values():
                answer.set_result(None)
            self._calls.clear()

    def _take(self, event: actions_pb2.ActionEvent) -> None:
        if event.id not in self._calls:
            return
        if event.report_json:
            self._calls[event.id][1](jsontext.loads(event.report_json))
            return
        (answer, _), text = self._calls[event.id], event.result_json
        try:
            answer.set_result(heavy.briefly(lambda: decode_result(text)) if text else None)
        except heavy.TooHeavy:
            # The stream's other calls go on meanwhile.
            task = asyncio.create_task(_decode_large(text, answer))
            self._decoding.add(task)
            task.add_done_callback(self._decoding.discard)
        del self._calls[event.id]
        if event.again or self.retired:
            self.retire()

    async def _write(self) -> None:
        # The reader meets the same failure, and settles the calls.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            while await self._to_write.wait():
                self._to_write.clear()
                request, self._outgoing = self._outgoing, actions_pb2.RunActionsRequest()
                await self._rpc.write(request)


async def _decode_large(text: str, answer: asyncio.Future[Result | None]) -> None:
    try:
        answer.set_result(await heavy.VALUES.run(lambda: decode_result(text)))
    except Exception as error:
        answer.set_exception(error)
