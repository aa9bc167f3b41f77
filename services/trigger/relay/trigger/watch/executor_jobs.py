"""Turns a watcher's deliveries and questions into calls to the executor."""

import asyncio
import os
import posixpath
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import grpc

from relay.api.v1 import attention_pb2, intake_pb2, jobs_pb2, jobs_pb2_grpc
from relay.shared import jsontext
from relay.shared.places import Places
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.watch.flags import Flag
from relay.trigger.watch.jobs import Answer, Offer, SourceCheck
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.store import on_loop
from relay.trigger.watch.units import Delivery, Hold

T = TypeVar("T")
DISABLED = Hold("workflow_disabled", "its workflow is not enabled")
_REFUSALS = {
    intake_pb2.ADMISSION_QUEUE_FULL: Hold("queue_full", "Relay's queue is full; it is offered at each poll"),
    intake_pb2.ADMISSION_NOT_ARMED: DISABLED,
}


class ExecutorJobs:
    def __init__(self, core: Core, armed: Armed, rules: Rules) -> None:
        self._armed = armed
        self._rules = rules
        self._intake = core.intake.stub
        self._jobs = jobs_pb2_grpc.JobServiceStub(core.host.channel("executor"))
        self._loop = asyncio.get_running_loop()

    def offer(self, offers: Sequence[Offer]) -> list[Answer]:
        places = Places()
        results = self._wait(_all([self._armed.offer(self._event(offer, places)) for offer in offers]))
        return [Answer(result.job_id, _REFUSALS.get(result.admission)) for result in results]

    def source_checks(self, job_ids: Collection[str]) -> dict[str, SourceCheck]:
        return dict(zip(job_ids, self._wait(_all([*map(self._source_check, job_ids)])), strict=True))

    def own_outputs(self, files: Mapping[str, Stamp]) -> list[str]:
        sources = self._sources(files, Places())
        request = intake_pb2.FindOwnOutputsRequest(workflow=self._armed.workflow, files=sources)

        async def ask() -> set[bytes]:
            return set((await self._intake.FindOwnOutputs(request)).paths)

        written = self._wait(ask())
        return [path for path in files if os.fsencode(self._rules.absolute(path)) in written]

    def set_attention(self, flags: list[Flag]) -> None:
        entries = [
            attention_pb2.AttentionEntry(
                id=jsontext.digest(flag.kind, flag.job_id, flag.path)[:16],
                kind=flag.kind,
                message=jsontext.printable(flag.message),
                advice=flag.advice,
                workflow=self._armed.workflow,
                job_id=flag.job_id,
                step=self._armed.slug,
            )
            for flag in flags
        ]
        if not self._armed.test_only:
            self._wait(self._armed.set_attention(entries))

    def _event(self, offer: Offer, places: Places) -> intake_pb2.Event:
        return intake_pb2.Event(
            key=f"watch:{self._armed.workflow}:{self._armed.slug}:{offer.key}",
            values_json=jsontext.dumps(self._values(offer.delivery)),
            item_path=os.fsencode(self._rules.absolute(offer.delivery.path)),
            files=self._sources(offer.stamps, places),
            maybe_handled=offer.maybe_handled,
        )

    def _values(self, delivery: Delivery) -> dict[str, Any]:
        absolute = self._rules.absolute
        folder, name = posixpath.split(delivery.path)
        basename, extension = (name, "") if self._rules.unit == "folder" else posixpath.splitext(name)
        values = {
            "path": absolute(delivery.path),
            "name": name,
            "basename": basename,
            "ext": extension.removeprefix("."),
            "folder": {"path": folder},
            "files": [absolute(path) for path in delivery.files],
            "sidecars": {label: absolute(path) for label, path in delivery.sidecars.items()},
        }
        return values | {"sequence": asdict(delivery.frames)} if delivery.frames else values

    def _sources(self, stamps: Mapping[str, Stamp], places: Places) -> list[intake_pb2.SourceFile]:
        return [self._source(self._rules.absolute(path), stamp, places) for path, stamp in stamps.items()]

    def _source(self, path: str, stamp: Stamp, places: Places) -> intake_pb2.SourceFile:
        mount = places.mount(path)
        # What a remount would change is left out, so that it fails no job that is queued meanwhile.
        return intake_pb2.SourceFile(
            path=os.fsencode(path),
            size=stamp.size,
            modified_ns=_int64(stamp.modified_ns),
            changed_ns=0 if mount.is_fat else _int64(stamp.changed_ns),
            inode=stamp.inode if mount.is_native and self._rules.mode != "network" else 0,
            places=places.names(path),
            rough_times=not mount.is_native,
        )

    async def _source_check(self, job_id: str) -> SourceCheck:
        try:
            found = await self._jobs.GetJob(jobs_pb2.GetJobRequest(id=job_id))
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                return SourceCheck.PASSED  # Pruned from history, so it ended long ago.
            raise
        if found.job.reason in ("source_changed", "source_unavailable"):
            return SourceCheck.FAILED
        has_acted = any(
            step.status not in ("skipped", "waiting") and not step.type.startswith(("trigger.", "flow."))
            for step in found.steps
        )
        is_unfinished = found.job.status in ("queued", "running", "waiting")
        return SourceCheck.NOT_YET if is_unfinished and not has_acted else SourceCheck.PASSED

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        return on_loop(self._loop, call, "the executor")


async def _all(calls: list[Coroutine[Any, Any, T]]) -> list[T]:
    return await asyncio.gather(*calls)


def _int64(nanoseconds: int) -> int:
    return (nanoseconds + 2**63) % 2**64 - 2**63
