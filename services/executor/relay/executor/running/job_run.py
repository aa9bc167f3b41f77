"""One job, for as long as this executor owns it: interpret, commit, work, and again."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog
from prometheus_client import Histogram

from relay.executor.interpreter.evaluation import size_of
from relay.executor.interpreter.interpreter import Interpreter
from relay.executor.interpreter.job import Job, first_state
from relay.executor.interpreter.state import (
    CHILD_LINE,
    HEAVY_CHORES,
    TRIGGER_VISIT,
    Chore,
    Json,
    Phase,
    Position,
)
from relay.executor.jobs.admission import REHEARSAL
from relay.executor.jobs.claims import Claimed, Signals
from relay.executor.jobs.deaths import ALONE, RUNS_ALONE
from relay.executor.jobs.encodes import ENCODE
from relay.executor.jobs.endings import ENDED
from relay.executor.jobs.slots import COMPUTE, POOL
from relay.executor.jobs.store import record_reports
from relay.executor.outages.lines import KINDS
from relay.executor.outages.turns import Turns
from relay.executor.parts import Parts
from relay.executor.running.commits import Commits
from relay.executor.running.loose_ends import remove_hidden_files
from relay.executor.running.standing import Standing, standing_of
from relay.executor.running.step_paths import PayloadTexts
from relay.executor.running.waiters import Waiters
from relay.executor.running.work import Work
from relay.shared import clock, heavy
from relay.shared.database import Tx, lock
from relay.shared.errors import Superseded, Unavailable
from relay.shared.steps.result import Done, Result, Stale, Waiting
from relay.shared.steps.types.basics import WORKFLOW_START

log = structlog.get_logger()
# Reports reach history this soon; a step that ends sooner needs no commit for them.
_FLUSH_SECONDS = 0.25
_STOP_SECONDS = 5
# A step has no row of its own in these.
_UNLISTED_LINES = (*KINDS, CHILD_LINE)
DURATION = Histogram(
    "relay_job_seconds", "From acceptance to end.", buckets=(0.1, 1, 10, 60, 600, 3600, 86400)
)


class JobRun:
    def __init__(self, parts: Parts, claimed: Claimed) -> None:
        self.row = claimed.row
        self.signals = claimed.signals
        # It has its turn as a suspect, and says so.
        self.alone = False
        self._claimed = claimed
        self._parts = parts
        self._working: dict[Position, Work] = {}
        self._stirred = asyncio.Event()
        self._flush: asyncio.TimerHandle | None = None
        self._unheeded = True
        self._look_at_row = False
        self._draining = False

    async def _take_up(self) -> None:
        """Sets up what depends on the job's values, which a claim leaves unparsed if they are large."""
        parts, claimed, row = self._parts, self._claimed, self.row
        await parts.history.parse_large(claimed.entries.values(), row.workflow)
        trigger = claimed.entries[TRIGGER_VISIT]
        facts = {
            "id": row.id,
            "workflow": row.workflow,
            "started_at": clock.iso(row.started_at),
            "url": f"{parts.config.editor_url}/jobs/{row.id}",
            "scratch": parts.scratch_folders.of(row.id),
        }
        storages = [storage.model_dump() for storage in parts.configuration.settings.storages]
        state = claimed.state or first_state(trigger)
        self._job = Job(claimed.plans, state, claimed.entries, facts, storages, row.mode == REHEARSAL)
        self._interpreter = Interpreter(self._job, clock.now())
        plans = claimed.plans.values()
        pools = {POOL + name for plan in plans for name in plan.pools}
        self._pools = pools | {ENCODE for plan in plans if plan.encodes}
        if any(position.chore in HEAVY_CHORES for position in state.root.walk()):
            self._pools.add(COMPUTE + row.workflow)
        self._turns = Turns(parts.services, parts.shares, row, self._job)
        self._texts = PayloadTexts(trigger.outputs or {}, self._job.given.get("item"))
        self._commits = Commits(parts, claimed, self._job, self._turns, self._interpreter.router.work)

    def signal(self) -> None:
        """Its row has changed."""
        self._look_at_row = True
        self._stirred.set()

    def drain(self) -> None:
        """Begins nothing more, and hands the job over once its steps have ended."""
        self._draining = True
        self._stirred.set()

    async def run(self) -> None:
        """Returns when the job has ended, parked or been handed over. Raises Superseded if it was taken."""
        await self._take_up()
        try:
            while not await self._turn():
                pass
        finally:
            if self._flush:
                self._flush.cancel()
            self._turns.keep_turns(())
            if tasks := [work.task for work in self._working.values() if work.task]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=_STOP_SECONDS)

    async def _turn(self) -> bool:
        """True once the job is no longer this executor's."""
        job, interpreter = self._job, self._interpreter
        self._stirred.clear()
        await self._heed()
        router = interpreter.router
        due = [
            each for each in dict.fromkeys(router.work) if each.phase == Phase.WORKING and not job.state.ended
        ]
        router.work = []
        works = [] if self._draining else [self._work_for(position) for position in due]
        standing = standing_of(job, clock.now())
        leaving = job.state.ended or not (self._working or works or (interpreter.busy and not self._draining))
        handing_over = leaving and not job.state.ended and bool(due or interpreter.busy)
        if self.alone and not leaving and standing.status == "running":
            standing = replace(standing, reason=ALONE, message=f"{standing.message} {RUNS_ALONE}")
        for work in self._working.values():
            self._keep_reports(work)
        commit = await self._commits.take(standing, self.signals.number, leaving, handing_over)
        self._pools.update(work.pool for work in works if work.pool)
        # Locked before the job's row, since whoever holds a pool's lock goes on to wake the jobs in line.
        pools = self._pools if commit.untied or commit.also or any(work.pool for work in works) else ()

        def write(tx: Tx) -> Signals | list[Result | None]:
            for pool in sorted(pools):
                lock(tx, pool)
            if missed := self._parts.store.commit(tx, commit):
                return missed
            if handing_over:
                self._parts.waker.submit(tx, [self.row.id], first=True)
            return [work.in_commit(tx) for work in works]

        written = await self._parts.database.write_patiently(write)
        self._claimed.on_disk = True
        if isinstance(written, Signals):
            self.signals, self._unheeded = written, True
            self._commits.refused()
            router.work += due
            return False
        if leaving:
            await self._left(standing)
            return True
        if self._draining:
            router.work += due
        await self._go_on(works, written, standing)
        return False

    async def _heed(self) -> None:
        """Takes in signals and results, and lets the interpreter go as far as it can."""
        interpreter = self._interpreter
        results = {
            work: work.task.result() for work in self._working.values() if work.task and work.task.done()
        }
        sizes = await self._sizes(list(results), list(results.values()))
        stale = any(isinstance(result, Stale) for result in results.values())
        if self._look_at_row or stale:
            self._look_at_row, self._unheeded = False, True
            self.signals = await self._parts.database.write_patiently(
                lambda tx: self._parts.store.signals(tx, self.row)
            )
        if stale and not self.signals.cancelled:
            raise Superseded
        signalled, self._unheeded = self._unheeded, False
        still_waiting: set[int] = set()
        # A step that waits alone may as well try.
        if signalled and len(waiters := Waiters(self.row.id, self._job.state.root)) > 1:
            still_waiting = await self._parts.database.read_patiently(waiters.still_waiting)
        now = clock.now()
        if self.signals.cancelled:
            interpreter.cancel_job(now)
        for visit in self.signals.cancelled_visits if signalled else ():
            interpreter.cancel_step(visit, now)
        for (work, result), size in zip(results.items(), sizes, strict=True):
            if work.position not in interpreter.router.dropped:
                del self._working[work.position]
                self._finish(work, result, size)
        interpreter.advance(now, signalled, still_waiting)
        await self._stop_dropped()
        if self._draining:
            self._put_back_computations()
        await remove_hidden_files(self._job, self._parts.leftovers)

    async def _go_on(self, works: list[Work], results: list[Result | None], standing: Standing) -> None:
        interpreter = self._interpreter
        for work, result, size in zip(works, results, await self._sizes(works, results), strict=True):
            if work.position in interpreter.router.dropped:
                self._too_late_to_stop(work, result)
                continue
            if result:
                self._finish(work, result, size)
                continue
            self._working[work.position] = work
            self._commits.begun_again(work.position)
            work.start().add_done_callback(lambda _: self._stirred.set())
            self._job.state.used_scratch |= work.chore == Chore.STEP and not work.step.type.remote
            if work.position.wait:
                self._flush_soon()
        self._turns.keep_turns([work.service for work in self._working.values()])
        if interpreter.busy and not self._draining:
            await heavy.take_turns(self.row.workflow)
            return
        if any(results):
            return
        if standing.wake_at is None:
            await self._stirred.wait()
        else:
            await clock.wait(self._stirred, standing.wake_at - clock.now())

    def _work_for(self, position: Position) -> Work:
        return Work(self._parts, self.row, self._job, position, self._texts, self._turns, self._flush_soon)

    async def _sizes(self, works: Sequence[Work], results: Sequence[Result | None]) -> list[int]:
        """Of the outputs in each result."""

        def size(work: Work, result: Result | None) -> int:
            if not isinstance(result, Done) or work.chore not in (Chore.STEP, Chore.GATHER_RESULTS):
                return 0
            heavy.checkpoint()
            return size_of(result.outputs)

        if not any(results):
            return [0] * len(results)
        return await heavy.run(lambda: list(map(size, works, results)), self.row.workflow)

    def _finish(self, work: Work, result: Result, outputs_size: int) -> None:
        self._keep_reports(work)
        slots, now = self._parts.slots, clock.now()
        if isinstance(result, Waiting) and result.line:
            self._turns.turned_away(result.line)
        if entry := work.entry:
            step: Json = {"job_id": self.row.id, "visit": entry.visit}
            # What it waits for now may need the pool itself.
            leaves_pool = result.reason != "pool" if isinstance(result, Waiting) else work.chore != Chore.STEP
            if work.pool and leaves_pool:
                self._commits.add(partial(slots.leave, line=work.pool, **step))
            if isinstance(result, Waiting) and result.line and not result.line.startswith(_UNLISTED_LINES):
                entry.tied = True
                self._commits.add(partial(slots.join, line=result.line, since=now, **step))
            if isinstance(result, Done) and work.chore == Chore.STEP and work.step.type is WORKFLOW_START:
                # No child is left to cancel, and looking for one reads all that the job has ever started.
                entry.tied = bool(work.pool)
        self._interpreter.finish(work.position, result, now, outputs_size)

    async def _stop_dropped(self) -> None:
        router = self._interpreter.router
        dropped = [work for position in router.dropped if (work := self._working.pop(position, None))]
        router.dropped = []
        for work in dropped:
            work.stop()
        if tasks := [work.task for work in dropped if work.task]:
            await asyncio.wait(tasks, timeout=_STOP_SECONDS)
        for work in dropped:
            self._keep_reports(work)
            if work.task and work.task.done() and not work.task.cancelled():
                self._too_late_to_stop(work, work.task.result())

    def _put_back_computations(self) -> None:
        """They have no effect and the next owner does them again, so a drain need not wait for them."""
        for position, work in list(self._working.items()):
            if work.chore in HEAVY_CHORES:
                self._working.pop(position).stop()
                self._interpreter.router.work.append(position)

    def _too_late_to_stop(self, work: Work, result: Result | None) -> None:
        """History must show what was done."""
        if (entry := work.entry) and isinstance(result, Done) and work.chore == Chore.STEP:
            entry.status, entry.outputs, entry.message = "succeeded", result.outputs, ""
            entry.outcome = result.outcome
            self._job.touch(entry)

    def _keep_reports(self, work: Work) -> None:
        if work.entry and work.to_record:
            self._commits.add(
                partial(record_reports, job=self.row, visit=work.entry.visit, reports=work.to_record)
            )
            work.to_record = []
        if work.entry and work.leaves_line:
            slots, line, work.leaves_line = self._parts.slots, work.leaves_line, None
            self._commits.add(partial(slots.leave, job_id=self.row.id, visit=work.entry.visit, line=line))

    def _flush_soon(self, at_once: bool = False) -> None:
        if at_once:
            self._stirred.set()
        elif self._flush is None:
            self._flush = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush_now)

    def _flush_now(self) -> None:
        self._flush = None
        self._interpreter.router.now = clock.now()
        for position in self._working:
            # Still at work, so it has got what it was waiting for.
            self._interpreter.router.stop_waiting(position)
        self._stirred.set()

    async def _left(self, standing: Standing) -> None:
        state = self._job.state
        if not state.ended:
            self._parts.alarms.set_for(standing.wake_at)
            self._parts.long_loops.keep(self.row.id, self._job)
            return
        if standing.status == "succeeded":
            log.debug("A job succeeded", workflow=self.row.workflow)
        else:
            log.info(
                "A job ended",
                workflow=self.row.workflow,
                status=standing.status,
                reason=standing.reason,
                message=standing.message,
            )
        ENDED.labels(standing.status).inc()
        DURATION.observe(clock.now() - self.row.created_at)
        if state.used_scratch or self.row.parent_id:
            # Whatever is left here goes with the job's history.
            with suppress(Unavailable):
                await self._parts.scratch_keeper.job_ended(self.row.id, is_child=bool(self.row.parent_id))
