"""The executor service: keeps workflows and runs jobs."""

import asyncio
from contextlib import suppress

import grpc
from prometheus_client import Gauge

from relay.api.v1 import (
    attention_pb2_grpc,
    collections_pb2_grpc,
    files_pb2_grpc,
    intake_pb2_grpc,
    jobs_pb2_grpc,
    node_pb2_grpc,
    workflows_pb2_grpc,
)
from relay.executor.attention.concerns import Concerns
from relay.executor.attention.listing import count_open
from relay.executor.attention.service import AttentionServicer
from relay.executor.commands.launcher import launcher
from relay.executor.custody.service import FileServicer
from relay.executor.intake.service import IntakeServicer
from relay.executor.jobs.service import JobServicer
from relay.executor.jobs.trials import Trials
from relay.executor.local_step import actions
from relay.executor.node.retention import Retention
from relay.executor.node.service import NodeServicer
from relay.executor.outages.service_watch import ServiceWatch
from relay.executor.outages.share_watch import ShareWatch
from relay.executor.parts import Parts
from relay.executor.records.service import CollectionServicer
from relay.executor.running.engine import Engine
from relay.executor.storages.mounts import remember_mounts
from relay.executor.workflows.checking import Checker
from relay.executor.workflows.service import WorkflowServicer
from relay.shared.errors import Unavailable
from relay.shared.files.access import before_first_share
from relay.shared.service import Host, Service

QUEUED = Gauge("relay_jobs_queued", "Jobs of the whole node that are waiting for an executor.")
ATTENTION = Gauge("relay_attention_entries", "Entries on the attention list.")
# How soon an executor notices what other replicas have done: a cancel, a wake-up, a saved workflow.
_REPLICA_SECONDS = 0.4
_LAST_NOTES_SECONDS = 3


class Executor(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.parts = Parts(host)
        self._engine = Engine(self.parts)
        self._checker = Checker(self.parts, host.separate)
        self._trials = Trials(self.parts, self._checker)
        actions.load()
        # Not at once: a node that uses no share and starts no program saves its memory.
        before_first_share(launcher.start)

    def register(self, server: grpc.aio.Server) -> list[str]:
        parts = self.parts
        workflows_pb2_grpc.add_WorkflowServiceServicer_to_server(
            WorkflowServicer(parts, self._checker), server
        )
        jobs_pb2_grpc.add_JobServiceServicer_to_server(JobServicer(parts, self._trials), server)
        intake_pb2_grpc.add_IntakeServiceServicer_to_server(IntakeServicer(parts), server)
        attention_pb2_grpc.add_AttentionServiceServicer_to_server(AttentionServicer(parts), server)
        node_pb2_grpc.add_NodeServiceServicer_to_server(NodeServicer(parts), server)
        collections_pb2_grpc.add_CollectionServiceServicer_to_server(
            CollectionServicer(parts.database, parts.keys, parts.collections), server
        )
        files = FileServicer(parts.config, parts.database, lambda: parts.configuration.settings)
        files_pb2_grpc.add_FileServiceServicer_to_server(files, server)
        subjects = ("Workflow", "Job", "Intake", "Attention", "Node", "Collection", "File")
        return [f"relay.api.v1.{subject}Service" for subject in subjects]

    async def prepare(self) -> None:
        await self.parts.history.secrets.follow(self.host, self.parts.credentials)
        await self._recount_queue()

    async def start(self) -> None:
        parts, engine, loops = self.parts, self._engine, self.host.loops
        await parts.dispatcher.prepare()
        await parts.configuration.refresh()
        parts.credentials.start()
        if parts.database.shared:
            loops.every(_REPLICA_SECONDS, "settings", parts.configuration.refresh)
            loops.every(parts.presence.interval, "sweep", engine.sweep)
        else:
            loops.keep("sweep", engine.recover)
        loops.keep("dispatcher", lambda: parts.dispatcher.serve(engine.handle))
        loops.every(1, "suspects", engine.suspects.give_turns, sooner=engine.suspects.found)
        loops.every(1, "queue length", self._recount_queue)
        loops.every(2, "unreadable jobs", parts.unreadable.review)
        loops.keep("alarms", parts.alarms.run)
        loops.every(_REPLICA_SECONDS if parts.database.shared else 5, "own jobs", engine.watch_own_jobs)
        loops.every(1, "seats", engine.ask_for_seats)
        loops.every(1, "encodes", engine.offer_encodes)
        loops.every(1, "outbox", parts.outbox.deliver, sooner=parts.outbox.filled)
        self._start_outages()
        self._start_housekeeping()

    async def stop(self) -> None:
        await self._engine.drain(self.host.config.grace_seconds)
        # Seats go back now, and not only once an executor is running again.
        with suppress(TimeoutError, Unavailable, grpc.aio.AioRpcError):
            await asyncio.wait_for(self.parts.outbox.deliver(), _LAST_NOTES_SECONDS)

    def _start_outages(self) -> None:
        parts, loops = self.parts, self.host.loops
        services = ServiceWatch(parts.database, parts.slots, parts.services)
        loops.every(1, "service outages", services.review)
        loops.every(1, "service lines", services.call_jobs, sooner=parts.services.freed)
        loops.every(1, "storage lines", parts.shares.call_jobs, sooner=parts.shares.moving)
        loops.every(1, "commands on shares", parts.commands_on_shares.review)
        loops.every(5, "storages", ShareWatch(parts.database, parts.slots, parts.configuration).review)

    def _start_housekeeping(self) -> None:
        parts, loops = self.parts, self.host.loops
        concerns, retention = Concerns(parts), Retention(parts)
        loops.every(1, "concerns", concerns.catch_up)
        loops.every(1, "tests", self._trials.expire)
        loops.every(5, "asides", parts.asides.put_back_abandoned, sooner=parts.asides.left)
        loops.every(5, "leftovers", parts.leftovers.discard_noted)
        loops.every(5, "scratch", parts.scratch_keeper.review, sooner=parts.scratch_keeper.kept)
        loops.every(2, "mounts", lambda: remember_mounts(parts.configuration))
        loops.every(2, "collection changes", parts.collections.finish_unattended)
        loops.every(1, "collection lines", parts.collections.wake_waiters, sooner=parts.collections.ended)
        loops.every(1, "retention", retention.prune_if_due)
        if self.host.config.metrics:
            loops.every(2, "metrics", self._count)

    async def _recount_queue(self) -> None:
        await self.parts.database.read(self.parts.admission.queue.recount)

    async def _count(self) -> None:
        QUEUED.set(await self.parts.database.read(self.parts.admission.count_submitted))
        ATTENTION.set(await self.parts.database.read(count_open))
