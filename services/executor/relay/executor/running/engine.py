"""The jobs that this executor is running, and the sweeps that find those that nobody is."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import structlog
from prometheus_client import Gauge
from sqlalchemy import ColumnElement, select

from relay.executor.job_format import Unreadable
from relay.executor.jobs import deaths
from relay.executor.jobs.claims import Claimed, Unloaded
from relay.executor.jobs.slots import SEAT
from relay.executor.parts import Parts
from relay.executor.running.inquest import Inquest
from relay.executor.running.job_run import JobRun
from relay.executor.running.suspects import Suspects
from relay.executor.tables import jobs, undrained
from relay.shared.database import Row, Tx, lock
from relay.shared.errors import RelayError, Superseded, Unavailable
from relay.shared.ids import new_id
from relay.shared.loops import Setbacks
from relay.shared.steps.result import Failed

log = structlog.get_logger()
_NOTE_SECONDS = 1
RUNNING = Gauge("relay_jobs_running", "Jobs that this executor is running.")


class Engine:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._runs: dict[str, JobRun] = {}
        # Every job that is being claimed, run or let go.
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._draining = False
        # A node that is up for one job only must not begin others, which it would then break off.
        self._first_job = "" if parts.config.run_earlier_jobs else new_id()
        self._strays: set[tuple[str, int]] = set()
        self._inquest = Inquest(parts)
        self._setbacks = Setbacks("deaths")
        self.suspects = Suspects(parts, self)
        # No job is taken before the suspects are known, so that the first of them is alone.
        self._holding = True
        # How many suspects are running here. Meanwhile every job is claimed first, so a death shows them all.
        self._on_trial = 0
        # The job that runs alone here.
        self._alone: str | None = None
        parts.remote_actions.on_lost = self._on_lost_call
        parts.waker.signal_here = self._signal
        parts.control.run_here = self._launch
        if parts.database.shared:
            parts.encodes.take_up = self._take_up
        parts.configuration.on_change = self._follow_cap
        RUNNING.set_function(lambda: len(self._runs))

    @property
    def busy(self) -> bool:
        return bool(self._tasks or self._parts.dispatcher.running)

    @property
    def takes_jobs(self) -> bool:
        paused = self._parts.configuration.settings.paused
        return not (self._draining or paused or self._first_job)

    def hold(self, holding: bool) -> None:
        """Takes no job from the dispatcher while it holds."""
        if holding != self._holding:
            self._holding = holding
            self._follow_cap()

    def run_suspect(self, job_id: str, alone: bool) -> asyncio.Future[None]:
        async def handle(job_id: str) -> None:
            self._on_trial += 1
            try:
                await asyncio.wait([self._launch(job_id, has_turn=True)])
            finally:
                self._on_trial -= 1

        self._alone = job_id if alone else None
        return self._parts.dispatcher.start(handle, job_id)

    def end_turn(self, job_id: str) -> None:
        self._alone = None
        if run := self._runs.get(job_id):
            run.alone = False
            # So that a commit takes the word back.
            run.signal()

    async def handle(self, job_id: str) -> None:
        await asyncio.wait([self._launch(job_id)])

    async def drain(self, grace_seconds: float) -> None:
        self._draining = self._inquest.draining = True
        self._follow_cap()
        for run in self._runs.values():
            run.drain()
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self._parts.database.write(self._inquest.note_drain), _NOTE_SECONDS)
        if self._tasks and grace_seconds:
            await asyncio.wait(list(self._tasks), timeout=grace_seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._parts.ledger.close()
        with suppress(Unavailable):
            await self._resubmit(jobs.c.owner == self._parts.presence.id)

    async def sweep(self) -> None:
        """Resubmits the jobs of executors that have gone, and those that the dispatcher has lost."""
        parts = self._parts

        def lost(tx: Tx) -> None:
            lock(tx, "sweep")
            parts.dispatcher.submit(tx, parts.dispatcher.missing(tx))

        orphaned = jobs.c.owner.is_not(None) & ~parts.presence.alive(jobs.c.owner)
        try:
            if await parts.database.write(self._inquest.sweep):
                # Before the dead executor's other jobs come.
                self.hold(True)
                self.suspects.found.set()
            # A lease that has run out since is left to the next sweep, which counts it.
            orphaned &= jobs.c.owner.not_in(select(undrained.c.executor))
        except Unavailable:
            raise
        except Exception as error:
            # Uncounted, the jobs can still go on.
            self._setbacks.note(error)
        self.suspects.swept.set()
        await parts.database.write(lost)
        await self._resubmit(orphaned)

    async def recover(self) -> None:
        """On SQLite only a restart leaves jobs behind, so one sweep is enough."""
        while True:
            with suppress(Unavailable):
                return await self.sweep()
            await asyncio.sleep(1)

    async def watch_own_jobs(self) -> None:
        """Notices signals from other replicas, takeovers, and claims whose commit was never confirmed."""
        owned = select(jobs.c.id, jobs.c.claim, jobs.c.signals).where(jobs.c.owner == self._parts.presence.id)
        runs = dict(self._runs)
        rows = {row.id: row for row in await self._parts.database.read(lambda tx: tx.execute(owned).all())}
        for job_id, run in runs.items():
            if job_id not in rows or rows[job_id].signals != run.signals.number:
                run.signal()
        await self._free_strays([row for row in rows.values() if row.id not in self._tasks.values()])

    async def ask_for_seats(self) -> None:
        """Seats also come free with no job ending: when a poll is over, or a sign-out at last works."""
        slots, database = self._parts.slots, self._parts.database
        if await database.read(lambda tx: slots.lines(tx, SEAT)):
            await database.write(lambda tx: slots.advance_all(tx, SEAT))

    async def offer_encodes(self) -> None:
        """Turns also come free unannounced: at a start, or when a job goes on at another executor."""
        encodes, database = self._parts.encodes, self._parts.database
        if await database.read(encodes.next_in_line):
            await database.write(encodes.advance)

    def _take_up(self, job_id: str) -> None:
        """The dispatcher would give the job to any executor."""
        if job_id not in self._runs and self._parts.dispatcher.room > 0:
            self._launch(job_id)

    async def _free_strays(self, rows: Sequence[Row]) -> None:
        # Only on a second sighting: the first may be of a job that ended while the rows were being read.
        seen, self._strays = self._strays, {(row.id, row.claim) for row in rows}
        for job_id, claim in seen & self._strays:
            await self._resubmit((jobs.c.id == job_id) & (jobs.c.claim == claim) & jobs.c.owner.is_not(None))

    async def _resubmit(self, which: ColumnElement[bool]) -> None:
        while await self._parts.database.write(
            lambda tx: self._parts.waker.submit_where(tx, which, jobs.c.owner)
        ):
            pass

    def _follow_cap(self) -> None:
        settings = self._parts.configuration.settings
        self._parts.encodes.open = is_open = not (self._draining or self._holding or settings.paused)
        self._parts.dispatcher.set_cap(settings.job_cap if is_open else 0)

    def _signal(self, job_id: str) -> None:
        if run := self._runs.get(job_id):
            run.signal()

    async def _on_lost_call(self, job_id: str) -> bool:
        """Whether the step may be sent again at once. A suspect waits for its turn instead."""
        if await self._inquest.count_lost_call(job_id) < deaths.ALONE_AFTER:
            return True
        if run := self._runs.get(job_id):
            run.drain()
        return False

    def _launch(self, job_id: str, has_turn: bool = False) -> asyncio.Task[None]:
        task = asyncio.create_task(self._run(job_id, has_turn))
        self._tasks[task] = job_id
        task.add_done_callback(self._tasks.pop)
        return task

    async def _run(self, job_id: str, has_turn: bool) -> None:
        structlog.contextvars.bind_contextvars(job=job_id)
        parts, write = self._parts, self._parts.database.write_patiently
        if job_id < self._first_job:
            return
        await parts.presence.until_fresh()
        if self._draining:
            if not has_turn:
                await write(lambda tx: parts.dispatcher.submit(tx, [job_id], first=True))
            return
        if (fresh := parts.admission.just_accepted.take(job_id)) and not self._on_trial:
            await self._run_claimed(fresh)
            # Otherwise something came between, such as a cancel.
            if fresh.on_disk:
                return
        kept = parts.long_loops.take(job_id)
        # An older job may be what ended the last process, before its claim was committed.
        careful = bool(self._on_trial) or job_id < parts.presence.id
        message = deaths.RUNS_ALONE if self._alone == job_id else "Running."

        def claim(tx: Tx) -> Claimed | Unloaded | None:
            if has_turn and not deaths.begin_turn(tx, job_id, message):
                return None
            return parts.store.claim(tx, job_id, kept, careful=careful, has_turn=has_turn)

        claimed = None
        try:
            claimed = await write(claim)
            if isinstance(claimed, Unloaded):
                claimed = await self._load(claimed)
        except Exception as error:
            log.error("A job could not be loaded", job=job_id, exc_info=error)
            why = str(error) if isinstance(error, RelayError) else Failed.internal(error).message
            number = claimed.row.claim if claimed else None
            await write(lambda tx: parts.endings.give_up(tx, job_id, number, why))
            return
        if claimed:
            await self._run_claimed(claimed)

    async def _load(self, unloaded: Unloaded) -> Claimed | None:
        store, database = self._parts.store, self._parts.database
        try:
            return await database.read_patiently(lambda tx: store.load(tx, unloaded))
        except Unreadable as why:
            await database.write_patiently(partial(store.give_back, unloaded=unloaded, why=why))
            return None

    async def _run_claimed(self, claimed: Claimed) -> None:
        parts, write, job_id = self._parts, self._parts.database.write_patiently, claimed.row.id
        run = None
        try:
            run = self._runs[job_id] = JobRun(parts, claimed)
            run.alone = self._alone == job_id
            if self._draining:
                run.drain()
            await run.run()
        except Superseded:
            await write(lambda tx: parts.store.hand_over(tx, claimed.row))
        except Exception as error:
            log.error("A job stopped unexpectedly", job=job_id, exc_info=error)
            message = Failed.internal(error).message
            await write(lambda tx: parts.endings.give_up(tx, job_id, claimed.row.claim, message))
        finally:
            if self._runs.get(job_id) is run:
                self._runs.pop(job_id, None)
