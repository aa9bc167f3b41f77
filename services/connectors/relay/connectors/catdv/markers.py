"""CatDV can only replace a clip's whole list of markers, so adding one means rewriting them all."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import delete, select

from relay.connectors.backoff import LONGEST_SLEEP_SECONDS
from relay.connectors.catdv.clips import Clip, frame_rate, seconds_of, timecode
from relay.connectors.catdv.tables import clip_locks
from relay.connectors.remote_step import RemoteStep
from relay.shared import clock
from relay.shared.database import Tx, insert_new
from relay.shared.steps.types.catdv import Marker

# A longer name can fail the whole write with a server exception, whose outcome would be unknown.
LONGEST_NAME = 200
_ASK_AGAIN_SECONDS = 0.1
_PARK_SECONDS = 5


def new_markers(clip: Clip, wanted: list[Marker]) -> list[dict[str, Any]]:
    """In CatDV's shape and on the clip's own timeline, less those that it has already."""
    fmt = int((clip.get("in") or {}).get("fmt") or 100)
    start = seconds_of(clip.get("in")) or 0.0

    def identity(marker: dict[str, Any]) -> tuple[str, str, int]:
        frame = round((seconds_of(marker.get("in")) or 0.0) * frame_rate(fmt))
        return marker.get("name") or "", marker.get("category") or "", frame

    present = {identity(marker) for marker in clip.get("markers") or []}
    new = []
    for marker in wanted:
        overflow = marker.name if len(marker.name) > LONGEST_NAME else ""
        shaped: dict[str, Any] = {
            "name": marker.name[:LONGEST_NAME],
            "category": marker.category,
            "description": "\n".join(filter(None, (overflow, marker.description))),
            "in": timecode(fmt, start + marker.at),
        }
        if marker.duration:
            shaped["out"] = timecode(fmt, start + marker.at + marker.duration)
        if identity(shaped) not in present:
            present.add(identity(shaped))
            new.append(shaped)
    return new


@asynccontextmanager
async def alone_with(step: RemoteStep, server: str, clip_id: int) -> AsyncIterator[None]:
    """Keeps Relay's own steps, on any replica, from overwriting each other's markers."""
    core, locks, ticket = step.core, clip_locks.c, secrets.token_hex(6)
    this = (locks.server == server) & (locks.clip_id == clip_id)
    row = {"server": server, "clip_id": clip_id, "worker": core.presence.id, "ticket": ticket}

    def take(tx: Tx) -> bool:
        tx.execute(delete(clip_locks).where(this, ~core.presence.alive(locks.worker)))
        return insert_new(tx, clip_locks, row) or tx.scalar(select(locks.ticket).where(this)) == ticket

    async def release(taking: asyncio.Future[bool]) -> None:
        # A commit goes ahead even if its caller is cancelled, and could otherwise land after this one.
        await taking
        mine = delete(clip_locks).where(this, locks.ticket == ticket)
        await core.host.database.write_patiently(lambda tx: tx.execute(mine).close())

    taking = asyncio.ensure_future(core.host.database.write_patiently(take))
    began = clock.monotonic()
    try:
        while not await asyncio.shield(taking):
            if clock.monotonic() - began > LONGEST_SLEEP_SECONDS:
                message = f"Waiting for another step that is adding markers to clip {clip_id}."
                await step.backoff.stand_by(message, _PARK_SECONDS)
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
            taking = asyncio.ensure_future(core.host.database.write_patiently(take))
        yield
    finally:
        await asyncio.shield(release(taking))
