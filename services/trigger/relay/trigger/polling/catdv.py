"""Serves `trigger.catdv_query`."""

import asyncio
from typing import Any

import grpc

from relay.api.v1 import catdv_pb2, catdv_pb2_grpc, intake_pb2
from relay.shared import clock, rpc
from relay.shared.ids import new_id
from relay.shared.steps.types.catdv import CatdvQuery
from relay.trigger import notes
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.offering import offer_patiently
from relay.trigger.restored import KIND as RESTORED

_POLL_DEADLINE = 120
_OFFERS_AT_ONCE = 64
# One busy moment of CatDV's, or a seat that was not free, is not worth an alert.
_FAILURES_BEFORE_PROBLEM = 3
_PASSING = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
)


class ClipSearch:
    def __init__(self, core: Core, armed: Armed) -> None:
        self._settings = armed.settings_as(CatdvQuery)
        self._armed = armed
        self._database = core.host.database
        self._stub = catdv_pb2_grpc.CatdvServiceStub(core.host.channel("connectors"))
        self._credential = armed.credential = armed.trigger.connections.get("catdv", "")
        self._search = [
            self._credential,
            self._settings.model_dump(mode="json", exclude={"every", "existing"}),
        ]
        self._name, self._tested_name = f"catdv:{armed.slug}", f"tested-clips:{armed.slug}"
        # The clips in the result that need no job, or None before the first search.
        self._inside: set[int] | None = None
        # Those whose job may or may not be on disk, each with the stay in the result that its key names.
        self._entering: dict[int, str] = {}
        self._restored = notes.Note(self._database, armed, RESTORED)
        # True during the first search after a backup was restored.
        self._maybe_handled = False

    async def serve(self) -> None:
        await self._recall()
        request = catdv_pb2.PollClipsRequest(
            credential=self._credential, search_json=self._armed.trigger.settings_json
        )
        failures, has_worked = 0, False
        while True:
            next_at = clock.now() + self._settings.every
            try:
                clips = (await self._stub.PollClips(request, timeout=_POLL_DEADLINE)).clips
            except grpc.aio.AioRpcError as error:
                failures += 1
                may_pass = (has_worked or error.code() in _PASSING) and failures < _FAILURES_BEFORE_PROBLEM
                message = f"The search failed. {rpc.explain(error)[1]}"
                self._armed.report("waiting" if may_pass else "problem", message, next_run_at=next_at)
            else:
                failures, has_worked = 0, True
                await self._take({clip.id: clip.values_json for clip in clips})
                self._armed.report("armed", f"Clips in the result: {len(clips):,}.", next_run_at=next_at)
            await clock.sleep(next_at - clock.now())

    async def _recall(self) -> None:
        noted = await notes.read_notes(self._database, self._armed.workflow, "catdv:")
        # A renamed step finds its memory by its search; an edited search finds it by its step.
        same_search = (each for each in noted.values() if each["search"] == self._search)
        if note := noted.get(self._name) or next(same_search, None):
            self._inside, self._entering = set(note["inside"]), dict(note["entering"])

    async def _take(self, clips: dict[int, str]) -> None:
        self._maybe_handled = bool(await self._restored.read())
        before = self._inside
        tested = await notes.read_note(self._database, self._armed.workflow, self._tested_name) or []
        if before is None and self._settings.existing == "ignore":
            self._inside = set(clips)
        else:
            self._inside = {*(before or ()), *tested} & clips.keys()
        new = [clip for clip in clips if clip not in self._inside]
        self._entering = {clip: self._entering.get(clip) or new_id() for clip in new}
        if new or self._inside != before:
            await self._remember()
        if tested and not self._armed.test_only:
            await notes.write_note(self._database, self._armed, self._tested_name, [])
        step = 1 if self._armed.test_only else _OFFERS_AT_ONCE
        for start in range(0, len(new), step):
            await asyncio.gather(*(self._start(clip, clips[clip]) for clip in new[start : start + step]))
        self._inside.update(new)
        self._entering = {}
        if new:
            await self._remember()
        if self._maybe_handled:
            await self._restored.write()

    async def _start(self, clip: int, values_json: str) -> None:
        if self._armed.test_only and not self._armed.rehearsal_only:
            # Noted first, because taking the clip ends the test and this task with it.
            await notes.write_note(self._database, self._armed, self._tested_name, [clip])
        event = intake_pb2.Event(
            key=f"catdv:{clip}:{self._entering[clip]}",
            values_json=values_json,
            maybe_handled=self._maybe_handled,
        )
        await offer_patiently(self._armed, event)
        if self._armed.test_only:
            await asyncio.Future()

    async def _remember(self) -> None:
        note: dict[str, Any] = {
            "search": self._search,
            "inside": sorted(self._inside or ()),
            "entering": list(self._entering.items()),
        }
        if not self._armed.test_only:
            await notes.write_note(self._database, self._armed, self._name, note)
