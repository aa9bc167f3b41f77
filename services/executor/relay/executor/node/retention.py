"""Prunes history in small batches, so that the database stops growing under steady load."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, delete, exists, false, select, update

from relay.api.v1 import actions_pb2
from relay.executor.attention.entries import UNKNOWN_OUTCOME
from relay.executor.node.scratch_keeper import KEPT_IN_SCRATCH
from relay.executor.parts import Parts
from relay.executor.tables import (
    attention,
    definitions,
    event_keys,
    history,
    jobs,
    news,
    outbox,
    own_outputs,
    slots,
    tests,
    versions,
)
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Tx
from relay.shared.files.access import ShareHangs
from relay.shared.ids import first_id_at
from relay.shared.loops import each_of

_BATCH = 200
_DAY = 86400
# However short retention is, a watcher or a trigger.event may be this far behind.
_SHORTEST_MEMORY = 3600
_parent, _child, _grandchild = (jobs.alias(name) for name in ("parent", "child", "grandchild"))
_STILL_NEEDED = (
    exists().where(
        attention.c.job_id == jobs.c.id,
        attention.c.kind.in_([UNKNOWN_OUTCOME, KEPT_IN_SCRATCH]),
        attention.c.closed == false(),
    )
    | exists().where(outbox.c.job_id == jobs.c.id)
    | exists().where(
        _parent.c.id == jobs.c.parent_id, jobs.c.parent_visit.is_not(None), _parent.c.ended_at.is_(None)
    )
)


class Retention:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._database = parts.database
        self._pruned_at = self._drafts_pruned_at = 0.0

    async def prune_if_due(self) -> None:
        now = clock.now()
        if 0 <= now - self._pruned_at < min(self._seconds / 10, 60):
            return
        self._pruned_at = now
        cutoff, forgotten = now - self._seconds, now - max(self._seconds, _SHORTEST_MEMORY)
        written_long_ago = own_outputs.c.written_at < now - max(self._seconds, 30 * _DAY)
        chores: list[Callable[[], Awaitable[object]]] = [
            partial(self._prune_jobs, cutoff),
            partial(self._delete, event_keys.c.digest, event_keys.c.expires_at < now),
            partial(self._delete, own_outputs.c.digest, written_long_ago),
            partial(self._delete, news.c.number, news.c.at < forgotten),
            partial(self._delete, tests.c.id, tests.c.expires_at < forgotten),
        ]
        if now - self._drafts_pruned_at > _DAY:
            self._drafts_pruned_at = now
            chores.append(partial(self._prune_drafts, forgotten - _SHORTEST_MEMORY))
        await each_of([*chores, self._parts.dispatcher.tidy], lambda chore: chore())

    @property
    def _seconds(self) -> float:
        return self._parts.configuration.settings.retention_days * _DAY

    async def _prune_jobs(self, cutoff: float) -> None:
        # Its descendants may use its working folder, so they go first, or with it.
        has_children = exists().where(_grandchild.c.parent_id == _child.c.id)
        recent = _child.c.ended_at.is_(None) | (_child.c.ended_at >= cutoff)
        has_heirs = exists().where(_child.c.parent_id == jobs.c.id, recent | has_children)
        old = (jobs.c.id < first_id_at(cutoff)) & (jobs.c.ended_at < cutoff) & ~_STILL_NEEDED & ~has_heirs
        after = ""

        def pick(tx: Tx) -> list[str]:
            batch = select(jobs.c.id).where(old, jobs.c.id > after).order_by(jobs.c.id).limit(_BATCH)
            job_ids = list(tx.scalars(batch.with_for_update(skip_locked=True, of=jobs)))
            # Once its sends are forgotten, resuming a job would repeat them.
            tx.execute(
                update(jobs).where(jobs.c.id.in_(job_ids), jobs.c.state.is_not(None)).values(state=None)
            )
            return job_ids

        failed: list[str] = []
        # While the scratch folder's share hangs, jobs are kept, since nothing else would clear their folders.
        with suppress(ShareHangs):
            while job_ids := await self._database.write(pick):
                try:
                    await self._forget(job_ids)
                except (ShareHangs, *rpc.AWAY):
                    raise
                except Exception:
                    failed += job_ids
                after = job_ids[-1]
            # One at a time, so that a job that always fails keeps back no other. Its error is raised here.
            await each_of(failed, lambda job_id: self._forget([job_id]))

    async def _forget(self, job_ids: list[str]) -> None:
        def forget(tx: Tx) -> None:
            self._parts.ledger.forget(tx, job_ids)
            tx.execute(delete(attention).where(attention.c.job_id.in_(job_ids), attention.c.source == "job"))
            for column in (history.c.job_id, slots.c.job_id, jobs.c.id):
                tx.execute(delete(column.table).where(column.in_(job_ids)))

        await self._parts.connectors.ForgetJobs(actions_pb2.ForgetJobsRequest(job_ids=job_ids))
        await self._parts.scratch_keeper.prune(job_ids)
        await self._database.write(forget)

    async def _delete(self, key: Column[Any], which: ColumnElement[bool]) -> None:
        batch = delete(key.table).where(key.in_(select(key).where(which).limit(_BATCH)), which)
        while await self._database.write(lambda tx: tx.execute(batch).rowcount) == _BATCH:
            pass

    async def _prune_drafts(self, cutoff: float) -> None:
        """The files of old tests and deleted workflows, once no job has them."""
        unused = (
            (definitions.c.stored_at < cutoff)
            & definitions.c.digest.not_in(select(versions.c.definition))
            & definitions.c.digest.not_in(select(tests.c.definition))
        )

        def spare(tx: Tx) -> set[str]:
            digests = set(tx.scalars(select(definitions.c.digest).where(unused).limit(_BATCH)))
            # A test that is run again makes a new job of an old draft, so every job must be looked at.
            in_use = select(jobs.c.definition, jobs.c.blocks).distinct()
            for definition, blocks in tx.execute(in_use) if digests else ():
                digests -= {definition, *(jsontext.loads(blocks) or {}).values()}
            return digests

        if digests := await self._database.read(spare):
            await self._delete(definitions.c.digest, unused & definitions.c.digest.in_(digests))
