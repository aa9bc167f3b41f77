"""ActionService: what the executor asks of connectors."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from relay.api.v1 import actions_pb2 as pb
from relay.api.v1 import actions_pb2_grpc
from relay.connectors.calls import Calls, Stream
from relay.connectors.subject import Core
from relay.connectors.transfer.checking import check_uploads
from relay.shared import rpc
from relay.shared.errors import Superseded
from relay.shared.ledger import SendKey


class ActionServicer(actions_pb2_grpc.ActionServiceServicer):
    def __init__(self, core: Core, calls: Calls, started: asyncio.Event) -> None:
        self._core = core
        self._database = core.host.database
        self._calls = calls
        self._started = started

    async def RunActions(
        self, requests: AsyncIterator[pb.RunActionsRequest], context: rpc.Context
    ) -> AsyncIterator[pb.RunActionsResponse]:
        await self._started.wait()
        # Before any call begins, so that the executor can tell this process's death from a proxy's refusal.
        yield pb.RunActionsResponse()
        stream = Stream()
        reader = asyncio.create_task(self._read(requests, stream))
        self._calls.streams.add(stream)

        def break_off(_: object = None) -> None:
            reader.cancel()
            self._calls.streams.discard(stream)
            for call in stream.calls.values():
                call.abandon()

        # A generator that is dropped in the middle of a write gets no chance to tidy up.
        context.add_done_callback(break_off)  # type: ignore[arg-type]  # The stubs want a subclass.
        try:
            while events := await stream.next_batch():
                yield pb.RunActionsResponse(events=events)
            if reader.done():
                reader.result()
        finally:
            break_off()

    async def _read(self, requests: AsyncIterator[pb.RunActionsRequest], stream: Stream) -> None:
        try:
            async for request in requests:
                for call in request.calls:
                    self._calls.begin(call, stream)
                for call_id in request.cancel:
                    if running := stream.calls.get(call_id):
                        running.cancel()
        finally:
            stream.close()

    async def NoteJobs(self, request: pb.NoteJobsRequest, context: rpc.Context) -> pb.NoteJobsResponse:
        await self._started.wait()
        await asyncio.gather(*map(self._fence, request.notes))
        noted = (subject.note(note) for note in request.notes for subject in self._core.subjects)
        for outcome in await asyncio.gather(*noted, return_exceptions=True):
            if outcome is not None:
                raise outcome
        return pb.NoteJobsResponse()

    async def _fence(self, note: pb.JobNote) -> None:
        # A new owner that cancels the job makes no call, and the old owner's must still be refused.
        with suppress(Superseded):
            await self._core.ledger.raise_fence(note.job_id, note.claim)

    async def ResolveSend(
        self, request: pb.ResolveSendRequest, context: rpc.Context
    ) -> pb.ResolveSendResponse:
        key, values = _key(request.key), dict(request.values)
        await self._database.write(lambda tx: self._core.ledger.resolve(tx, key, request.applied, values))
        return pb.ResolveSendResponse()

    async def ListConcerns(
        self, request: pb.ListConcernsRequest, context: rpc.Context
    ) -> pb.ListConcernsResponse:
        await self._started.wait()
        keys = [_key(key) for key in request.unknown_sends]
        answered = await self._database.read(lambda tx: self._core.ledger.settled(tx, keys)) if keys else []
        return pb.ListConcernsResponse(
            entries=[entry for subject in self._core.subjects for entry in await subject.concerns()],
            answered=[pb.SendKey(job_id=key.job_id, visit=key.visit, name=key.name) for key in answered],
        )

    async def ForgetJobs(self, request: pb.ForgetJobsRequest, context: rpc.Context) -> pb.ForgetJobsResponse:
        job_ids = list(request.job_ids)
        for subject in self._core.subjects:
            await subject.forget(job_ids)
        await self._database.write(lambda tx: self._core.ledger.forget(tx, job_ids))
        return pb.ForgetJobsResponse()

    async def CheckUploads(  # type: ignore[override]  # gRPC also takes a handler that writes its stream.
        self, request: pb.CheckUploadsRequest, context: rpc.Context
    ) -> None:
        await self._started.wait()
        await check_uploads(self._core, request, context.write)


def _key(key: pb.SendKey) -> SendKey:
    return SendKey(key.job_id, key.visit, key.name)
