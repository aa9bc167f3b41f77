"""The triggers that go and fetch their own events, and the questions that people ask about them."""

import asyncio
import os
from datetime import UTC, datetime

import grpc
from pydantic import ValidationError

from relay.api.v1 import sources_pb2, sources_pb2_grpc
from relay.shared import clock, jsontext, rpc
from relay.shared.errors import Invalid
from relay.shared.steps.types.sources import OnSchedule
from relay.trigger.arming.armed import Runner
from relay.trigger.core import Core
from relay.trigger.forgetting import forget_all_but
from relay.trigger.polling.catdv import ClipSearch
from relay.trigger.polling.news import NewsReader
from relay.trigger.sqs.serving import serve_queue
from relay.trigger.timing.overdue import serve_overdue
from relay.trigger.timing.schedules import Schedules
from relay.trigger.watch.questions import Questions
from relay.trigger.watch.serving import WatchFolders

_TIDY_SECONDS = 24 * 3600


class Sources(sources_pb2_grpc.SourceServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core
        folders = WatchFolders(core)
        self._questions = Questions(core, folders)
        self._schedules = Schedules(core)
        self.runners: dict[str, Runner] = {
            "trigger.watch_folder": folders.serve,
            "trigger.schedule": self._schedules.serve,
            "trigger.sqs": lambda armed: serve_queue(core, armed),
            "trigger.overdue": lambda armed: serve_overdue(core, armed),
            "trigger.event": lambda armed: NewsReader(core, armed).serve(),
            "trigger.catdv_query": lambda armed: ClipSearch(core, armed).serve(),
        }

    def register(self, server: grpc.aio.Server) -> list[str]:
        sources_pb2_grpc.add_SourceServiceServicer_to_server(self, server)
        return ["relay.api.v1.SourceService"]

    def start(self) -> None:
        self._core.host.loops.every(_TIDY_SECONDS, "source pruning", self._prune, asyncio.Event())

    def stop(self) -> None:
        self._schedules.stop()

    async def ExplainFile(
        self, request: sources_pb2.ExplainFileRequest, context: rpc.Context
    ) -> sources_pb2.ExplainFileResponse:
        if not request.path or b"\0" in request.path:
            raise Invalid("Give the file's absolute path, or its name.")
        return sources_pb2.ExplainFileResponse(
            answers=await self._questions.explain(os.fsdecode(request.path))
        )

    async def ListHeldFiles(
        self, request: sources_pb2.ListHeldFilesRequest, context: rpc.Context
    ) -> sources_pb2.ListHeldFilesResponse:
        return await self._questions.held(request.workflow, request.trigger)

    async def CountExisting(
        self, request: sources_pb2.CountExistingRequest, context: rpc.Context
    ) -> sources_pb2.CountExistingResponse:
        return sources_pb2.CountExistingResponse(
            sentences=await self._questions.count_existing(request.workflow)
        )

    async def PreviewSchedule(
        self, request: sources_pb2.PreviewScheduleRequest, context: rpc.Context
    ) -> sources_pb2.PreviewScheduleResponse:
        try:
            schedule = OnSchedule.model_validate(jsontext.parse(request.settings_json or "{}")).plan()
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"][:2]), first["msg"].removeprefix("Value error, ")])
            return sources_pb2.PreviewScheduleResponse(problem=jsontext.printable(cause))
        runs = schedule.preview(datetime.fromtimestamp(clock.now(), UTC))
        return sources_pb2.PreviewScheduleResponse(instants=[run.isoformat() for run in runs])

    async def _prune(self) -> None:
        intake = self._core.intake
        await intake.loaded.wait()
        # A draft that is being tested has memory too, although no saved workflow owns it.
        in_use = {*intake.workflows, *(each.workflow for each in intake.armed)}
        await forget_all_but(self._core.host.database, in_use)
