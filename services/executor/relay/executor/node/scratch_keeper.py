"""When a job's working folder goes, and the attention entry for footage that was left in one."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from sqlalchemy import exists, select

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import set_entries
from relay.executor.custody.store import moved_from_outside
from relay.executor.files.scratch import ScratchFolders
from relay.executor.jobs.waking import UNFINISHED
from relay.executor.tables import jobs
from relay.shared.database import Database, Tx
from relay.shared.files.access import ShareHangs, touch
from relay.shared.jsontext import printable
from relay.shared.loops import each_of

T = TypeVar("T")
KEPT_IN_SCRATCH = "kept_in_scratch"


class Family(NamedTuple):
    """A job and its descendants."""

    # Blank once the job has been pruned.
    workflow: str
    at_work: bool
    # It did not all go well, so the folder stays for as long as the job's history does.
    troubled: bool

    @property
    def is_through(self) -> bool:
        return not (self.at_work or self.troubled)


class ScratchKeeper:
    """A job's folder is also its descendants', so it goes when it and they are all through with it."""

    def __init__(self, database: Database, folders: ScratchFolders) -> None:
        # Set when a folder that was to go has something left in it.
        self.kept = asyncio.Event()
        self._database = database
        self._folders = folders
        self._announced: dict[str, list[str]] = {}

    async def ancestors(self, job_id: str) -> list[str]:
        """The job that started this one, the job that started that, and so on."""

        def read(tx: Tx) -> list[str]:
            chain = [job_id]
            while parent := tx.scalar(select(jobs.c.parent_id).where(jobs.c.id == chain[-1])):
                chain.append(parent)
            return chain[1:]

        return await self._database.read(read)

    async def job_ended(self, job_id: str, is_child: bool) -> None:
        """If the scratch folder's share hangs, the job's folder goes with its history instead."""
        with suppress(ShareHangs):
            await self._clear_if_through([job_id, *(await self.ancestors(job_id) if is_child else ())])

    async def _clear_if_through(self, owners: list[str]) -> None:
        folders = self._folders
        for owner in await self._on_disk(lambda: [each for each in owners if folders.exists(each)]):
            if (await self._database.read(partial(_family, job_id=owner))).is_through:
                await self._clear(owner)
            if await self._on_disk(partial(folders.has_marks, owner)):
                self.kept.set()

    async def prune(self, job_ids: list[str]) -> None:
        """Raises ShareHangs."""
        for job_id in await self._on_disk(lambda: [each for each in job_ids if self._folders.exists(each)]):
            await self._clear(job_id)

    async def _clear(self, job_id: str) -> None:
        """The first release marked nothing, so for its jobs the custody record tells what was moved in."""
        folders = self._folders
        files = await self._on_disk(partial(folders.files, job_id))
        moved = files and await self._database.read(lambda tx: moved_from_outside(tx, files, folders.of("")))

        def clear() -> None:
            # Without its marks, the folder stays as it is.
            with suppress(OSError):
                for path in moved:
                    if not folders.is_marked(job_id, [path]):
                        folders.mark(job_id, path, os.lstat(path))
                folders.clear(job_id)

        await self._on_disk(clear)

    async def review(self) -> None:
        """Lists each folder with footage in it that no job will move on, and clears it once that has left."""
        # The scratch volume may be away.
        with suppress(OSError, ShareHangs):
            await each_of(await self._on_disk(self._folders.marked_jobs), self._review)

    async def _review(self, job_id: str) -> None:
        family = await self._database.read(partial(_family, job_id=job_id))
        left = [] if family.at_work else await self._on_disk(partial(self._folders.moved_in, job_id))
        if self._announced.get(job_id) != left:
            entries = [_entry(job_id, family, left)] if left else []
            await self._database.write(lambda tx: set_entries(tx, f"scratch:{job_id}", entries))
            self._announced[job_id] = left
        if not left and family.is_through:
            await self._on_disk(partial(self._folders.forget, job_id))
            del self._announced[job_id]

    async def _on_disk(self, function: Callable[[], T]) -> T:
        return await touch([self._folders.of("")], function)


def _family(tx: Tx, job_id: str) -> Family:
    job = tx.execute(select(jobs.c.workflow, jobs.c.status).where(jobs.c.id == job_id)).first()
    if job is None:
        return Family("", at_work=False, troubled=False)
    # Asked first, so that a large family is not read whole each time that one of it ends.
    busy_child = exists().where(jobs.c.status.in_(UNFINISHED), jobs.c.parent_id == job_id)
    if job.status in UNFINISHED or tx.scalar(select(busy_child)):
        return Family(job.workflow, at_work=True, troubled=False)
    below = select(jobs.c.id, jobs.c.status).where(jobs.c.parent_id == job_id).cte(recursive=True)
    below = below.union_all(select(jobs.c.id, jobs.c.status).join(below, jobs.c.parent_id == below.c.id))
    statuses = set(tx.scalars(select(below.c.status).distinct()))
    at_work = not statuses.isdisjoint(UNFINISHED)
    return Family(job.workflow, at_work, troubled=job.status != "succeeded" or "failed" in statuses)


def _entry(job_id: str, family: Family, left: list[str]) -> attention_pb2.AttentionEntry:
    more = f" and {len(left) - 1:,} more" if left[1:] else ""
    return attention_pb2.AttentionEntry(
        id=KEPT_IN_SCRATCH,
        kind=KEPT_IN_SCRATCH,
        message=printable(
            f"A job moved {left[0]}{more} into its scratch folder, and ended without moving that on. "
            "It may be the only copy, so Relay keeps it."
        ),
        advice="Move it to where it belongs, or delete it, on the node itself. This entry then goes.",
        workflow=family.workflow,
        job_id=job_id if family.workflow else "",
    )
