"""The latest requests to each webhook. Best effort: they are written once a second, off the busy path."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import delete, select

from relay.api.v1 import hooks_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Database, Tx, lock, upsert
from relay.shared.errors import Unavailable
from relay.shared.hiding import hider
from relay.shared.jsontext import printable
from relay.trigger.hooks.tables import requests

KEPT = 100
_FLUSH_SECONDS = 1
# A draft that is being tested has a feed too, although no saved workflow owns it.
_ORPHANS_KEPT_SECONDS = 24 * 3600


class Entry(NamedTuple):
    id: str
    at: float
    method: str
    path: str
    status: int
    cause: str
    job_id: str
    headers: str


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: defaultdict[tuple[str, str], deque[Entry]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._has_news = asyncio.Event()
        self._writing = asyncio.Lock()

    def add(self, workflow: str, slug: str, entry: Entry) -> None:
        self._unwritten[workflow, slug].append(entry)
        self._has_news.set()

    async def keep_writing(self) -> None:
        while True:
            await self._has_news.wait()
            await asyncio.sleep(_FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        async with self._writing:
            self._has_news.clear()
            taken = {webhook: list(entries) for webhook, entries in self._unwritten.items()}
            if not taken:
                return
            self._unwritten.clear()
            try:
                await self._database.write(lambda tx: _write(tx, taken))
            except Unavailable:
                # The refusals of a node whose database is away are the ones most worth keeping.
                for webhook, entries in taken.items():
                    self._unwritten[webhook] = deque([*entries, *self._unwritten[webhook]], maxlen=KEPT)
                self._has_news.set()

    async def latest(self, workflow: str, slug: str) -> list[hooks_pb2.WebhookRequest]:
        await self.flush()
        query = select(requests).where(requests.c.workflow == printable(workflow))
        if slug:
            query = query.where(requests.c.slug == printable(slug))
        query = query.order_by(requests.c.id.desc()).limit(KEPT)
        return await self._database.read(lambda tx: [_listed(row) for row in tx.execute(query)])

    async def forget_all_but(self, workflows: Collection[str]) -> None:
        old = requests.c.at < clock.now() - _ORPHANS_KEPT_SECONDS
        owners = select(requests.c.workflow).where(old).distinct()
        for orphan in await self._database.read(lambda tx: set(tx.execute(owners).scalars()) - {*workflows}):
            removal = delete(requests).where(requests.c.workflow == orphan, old)
            await self._database.write(lambda tx: tx.execute(removal).close())  # noqa: B023 (awaited at once)


def _write(tx: Tx, taken: Mapping[tuple[str, str], list[Entry]]) -> None:
    lock(tx, "webhook requests")
    for (workflow, slug), entries in taken.items():
        latest_answers = {entry.id: entry for entry in entries}.values()
        rows = [
            entry._asdict()
            | {
                "workflow": workflow,
                "slug": slug,
                "path": printable(hider.hide(entry.path)),
                "cause": printable(hider.hide(entry.cause)),
            }
            for entry in latest_answers
        ]
        upsert(tx, requests, rows)
        own = (requests.c.workflow == workflow, requests.c.slug == slug)
        oldest_kept = (
            select(requests.c.id).where(*own).order_by(requests.c.id.desc()).offset(KEPT - 1).limit(1)
        )
        tx.execute(delete(requests).where(*own, requests.c.id < oldest_kept.scalar_subquery()))


def _listed(row: Any) -> hooks_pb2.WebhookRequest:
    headers = jsontext.loads(row.headers) or {}
    return hooks_pb2.WebhookRequest(
        at=rpc.stamp(row.at),
        method=row.method,
        path=row.path,
        status=row.status,
        cause=row.cause,
        job_id=row.job_id,
        headers={name: value for name, value in headers.items() if value is not None},
        omitted_headers=[name for name, value in headers.items() if value is None],
    )
