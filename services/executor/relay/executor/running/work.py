"""One piece of work for a position, from the commit before it to its result."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from relay.api.v1 import actions_pb2
from relay.executor.interpreter.evaluation import poll_test, step_evaluation
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.nesting import path_of
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.state import HEAVY_CHORES, Chore, Entry, Position
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.encodes import ENCODE
from relay.executor.jobs.slots import COMPUTE, POOL, SEAT
from relay.executor.jobs.store import record_reports
from relay.executor.local_step import LocalStep, actions
from relay.executor.outages.turns import Turns
from relay.executor.parts import Parts
from relay.executor.running.loop_results import gather_results
from relay.executor.running.preparation import guard, prepare_paths
from relay.executor.running.source_check import check_source
from relay.executor.running.step_paths import PayloadTexts, StepPaths, step_paths
from relay.executor.running.stored_steps import STORED_STEPS, StoredStep
from relay.shared import clock, heavy, jsontext
from relay.shared.database import Tx
from relay.shared.errors import ErrorKind, StepFailed, StepWaits, Superseded
from relay.shared.files.access import reach, touch
from relay.shared.hiding import hidden_report, hider
from relay.shared.steps.item import size_at
from relay.shared.steps.perform import validated
from relay.shared.steps.result import Cancelled, Done, Failed, Result, Waiting, awaiting_upgrade
from relay.shared.steps.run import Report, StepContext
from relay.shared.steps.types.basics import WORKFLOW_START
from relay.shared.steps.types.flow import FLOW_APPROVAL

log = structlog.get_logger()
# History keeps the first and the last of a step's lines.
_FIRST_LINES, _LAST_LINES = 100, 400
_LONGEST_LINE = 8000
_MOST_STAGED = 100
_REFUSALS = (ErrorKind.NOT_FOUND, ErrorKind.CONFLICT, ErrorKind.PERMISSION, ErrorKind.INVALID_REQUEST)


class Work:
    def __init__(
        self,
        parts: Parts,
        row: Owned,
        job: Job,
        position: Position,
        texts: PayloadTexts,
        turns: Turns,
        on_report: Callable[[bool], None],
    ) -> None:
        self.position = position
        self.step = job.step_at(position)
        self.entry: Entry | None = None if position.visit is None else job.entry_at(position)
        self.chore = position.chore
        self.task: asyncio.Task[Result] | None = None
        # Custody entries and own outputs that the next commit must write.
        self.to_record: list[Report] = []
        # The line for a seat that it now has, so that the next in line need not wait for its end.
        self.leaves_line: str | None = None
        self._parts, self._row, self._job, self._texts, self._on_report = parts, row, job, texts, on_report
        self._turns = turns
        # The line of the host or credential that it calls, if any.
        self.service = turns.service_of(position) if self.chore == Chore.STEP else ""
        self._service_failed = False
        self._stopping = False
        self._local: LocalStep | None = None
        self._first_in_line = True
        # Noted now, since a step that has been at work for a moment no longer shows its wait.
        self._waited = position.wait
        self._first_call = row.claim == 1 and not position.wait
        self.pool = _pool_of(self.step) if self.chore == Chore.STEP and not job.rehearsal else None
        if self.chore in HEAVY_CHORES:
            self.pool = COMPUTE + row.workflow
        if self.entry and (self.pool or self.step.type in (FLOW_APPROVAL, WORKFLOW_START)):
            job.touch(self.entry).tied = True

    def in_commit(self, tx: Tx) -> Result | None:
        """Runs in the commit's thread. Gives the result, unless the work must go on outside."""
        if self.entry is None or (self.chore != Chore.STEP and not self.pool):
            return None
        slots = self._parts.slots
        if self.pool and not slots.take(tx, self.pool, self._row.id, self.entry.visit, clock.now()):
            if self.pool == ENCODE:
                return Waiting("pool", "Waiting for a turn to encode: each executor runs a few at once.")
            if self.chore in HEAVY_CHORES:
                return Waiting("pool", "Waiting for a turn to work out heavy expressions or large values.")
            return Waiting("pool", f"Waiting for a place in the pool {self.step.step.pool}.")
        if self.chore in HEAVY_CHORES:
            return None
        if self.step.type.name in STORED_STEPS:
            return self._stored(self.entry).run(tx)
        if credential := self._connections.get(self.step.type.system or ""):
            self._first_in_line = slots.first_in(tx, SEAT + credential) in (None, self._row.id)
        return None

    def start(self) -> asyncio.Task[Result]:
        self.task = asyncio.create_task(self._run())
        return self.task

    def stop(self) -> None:
        """Has the action undo what it has begun."""
        self._stopping = True
        if self._local:
            self._local.stopping = "cancel"
        if self.task:
            self.task.cancel()

    @property
    def _connections(self) -> dict[Any, str]:
        # A block runs on its job's connections.
        return self._job.plans[""].workflow.connections

    def _stored(self, entry: Entry) -> StoredStep:
        position = self.position
        return StoredStep(self._parts, self._row, entry, position.round, position.item, self._job.rehearsal)

    async def _run(self) -> Result:
        try:
            await self._parts.shares.require_mounted((self._waited or {}).get("line", ""))
            if self.chore == Chore.CHECK_SOURCE:
                return await check_source(self._parts.configuration.settings, self._job.given["files"])
            assert self.entry is not None
            settings = self.entry.settings or {}
            if self.chore == Chore.MEASURE_ITEMS:
                return Done({"sizes": await touch([], lambda: _sizes(settings["items"]))})
            if self.chore == Chore.GATHER_RESULTS:
                return await gather_results(self._parts, self._row, self.entry, self.position.results_size)
            if self.chore in HEAVY_CHORES:
                return await self._compute(self.entry)
            if self.step.type.name in STORED_STEPS:
                return await self._stored(self.entry).run_outside_commit()
            find_paths = partial(step_paths, self.step, settings, self.position.item, self._texts)
            paths = await heavy.run(find_paths, self._row.workflow)
            await prepare_paths(self._parts, self._job, self.step, paths)
            if self.service and not await self._turns.take_turn(self.service):
                return self._turns.without_turn(self.service, self._waited, self.step.step.timeout)
            await self._parts.presence.until_fresh()
            return await (self._run_remote if self.step.type.remote else self._run_local)(
                self.entry, settings
            )
        except StepFailed as error:
            return Failed.of(error)
        except StepWaits as wait:
            return Waiting.of(wait)
        except asyncio.CancelledError:
            if self._stopping:
                return Cancelled()
            raise
        except Exception as error:
            log.error("A step failed unexpectedly", job=self._row.id, step=self.step.slug, exc_info=error)
            return Failed.internal(error)

    async def _compute(self, entry: Entry) -> Done:
        function: Callable[[], object] = (
            step_evaluation(self._job, self.position, clock.now())
            if self.chore == Chore.EVALUATE
            else poll_test(self._job, self.position, entry.outputs or {})
        )
        return Done({"found": await heavy.EXPRESSIONS.run(function, self._row.workflow)})

    def _context(self) -> dict[str, Any]:
        return {
            "item": self.position.item,
            "connections": self._connections,
            "scratch": self._job.facts["scratch"],
            "job_url": self._job.facts["url"],
            "rehearsal": self._job.rehearsal,
            "replay": self._job.given.get("replay", False),
            "timeout": self.step.step.timeout,
            "first_in_line": self._first_in_line,
        }

    async def _run_remote(self, entry: Entry, settings: dict[str, Any]) -> Result:
        node = self._parts.configuration.settings.model_dump(exclude_defaults=True)
        text, secrets = await heavy.run(lambda: _with_secrets(jsontext.dumps(settings)), self._row.workflow)
        call = actions_pb2.ActionCall(
            job_id=self._row.id,
            workflow=self._row.workflow,
            slug=entry.slug,
            type=entry.type,
            visit=entry.visit,
            round=self.position.round,
            claim=self._row.claim,
            settings_json=text,
            secrets=secrets,
            context_json=jsontext.dumps(self._context() | ({"node": node} if node else {})),
            hides_secrets=True,
            first_call=self._first_call,
        )
        result = await self._parts.remote_actions.run(call, self._report, lambda: self._stopping)
        if isinstance(result, Failed) and result.unreadable:
            # Settings that are sound here were refused by an older replica, before it did anything.
            validated(self.step.type, settings)
            return awaiting_upgrade("connectors")
        if self.service and not self._service_failed and _is_answer(result):
            self._parts.services.at(self.service).answered()
        return result

    async def _run_local(self, entry: Entry, settings: dict[str, Any]) -> Result:
        parts, row = self._parts, self._row
        self._local = LocalStep(
            job_id=row.id,
            workflow=row.workflow,
            slug=entry.slug,
            visit=entry.visit,
            round=self.position.round,
            claim=row.claim,
            context=StepContext(**self._context(), node=parts.configuration.settings),
            ledger=parts.ledger,
            report=lambda report: self._report(hidden_report(report)),
            config=parts.config,
            database=parts.database,
            connectors=parts.connectors,
            asides=parts.asides,
            scratch_folders=parts.scratch_folders,
            commands_on_shares=parts.commands_on_shares,
            credentials=parts.credentials,
            scope=lambda: self._job.scope(self.position),
            guard=lambda reads, writes: guard(parts, row.id, StepPaths(reads, writes)),
            confirm_owner=self._confirm_owner,
        )
        return await actions.perform(self.step.type, settings, self._local)

    async def _confirm_owner(self) -> None:
        reports, visit = list(self.to_record), self.position.visit or 0

        def confirm(tx: Tx) -> bool:
            signals = self._parts.store.signals(tx, self._row)
            record_reports(tx, self._row, visit, reports)
            return not signals.cancelled

        if not await self._parts.database.write_patiently(confirm) or not self._parts.presence.fresh:
            raise Superseded
        self.to_record = [report for report in self.to_record if not any(report is done for done in reports)]

    def _report(self, report: Report) -> None:
        entry, facts = self.entry, {key: value for key, value in report.items() if key != "kind"}
        assert entry is not None
        match report["kind"]:
            case "log":
                entry.logs.append(facts | {"message": facts["message"][:_LONGEST_LINE]})
                del entry.logs[_FIRST_LINES:-_LAST_LINES]
            case "attempt":
                entry.attempts.append(facts)
                entry.retry_wait += facts["retry_in"]
                del entry.attempts[_FIRST_LINES:-_LAST_LINES]
            case "progress":
                entry.progress = facts if entry.ended_at is None else None
                if self.service:
                    self._parts.services.at(self.service).progressed()
            case "service":
                self._note_health(facts["state"], facts.get("message", ""))
                return
            case "sending":
                entry.doubts[facts.pop("name")] = facts
            case "settled":
                entry.doubts.pop(facts["name"], None)
            case "staged":
                entry.staged = [*entry.staged, facts["path"]][-_MOST_STAGED:]
            case "secrets":
                self._parts.history.secrets.note(facts["secrets"])
                return
            case "seated" if not entry.tied:
                return
            case "seated":
                self.leaves_line = SEAT + self._connections[self.step.type.system]
            case "produces" if not self._job.plans[""].watches_folders:
                return
            case _:
                self.to_record.append(report)
        self._job.touch(entry)
        # A remote step cannot wait for its `produces` to be committed, and the watcher is close behind.
        self._on_report(report["kind"] in ("produces", "seated"))

    def _note_health(self, state: str, message: str) -> None:
        service, self._service_failed = self._parts.services.at(self.service), state != "answering"
        if self._service_failed:
            service.failed(self._row.id, message, silent=state == "silent")
        else:
            service.answered()


def _with_secrets(text: str) -> tuple[str, list[str]]:
    return text, hider.found_in(text)


def _is_answer(result: Result) -> bool:
    """Whether only a service that is up could have given it."""
    return isinstance(result, Done) or (isinstance(result, Failed) and result.kind in _REFUSALS)


def _pool_of(step: PlannedStep) -> str | None:
    if step.step.pool:
        return POOL + step.step.pool
    return ENCODE if step.type.encodes else None


def _sizes(items: list[Any]) -> list[int]:
    def size(path: str) -> int:
        reach(os.path.dirname(path))
        return size_at(path)

    return [size(path) if (path := path_of(item)) else 0 for item in items]
