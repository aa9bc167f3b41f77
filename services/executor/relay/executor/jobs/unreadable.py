"""Jobs that wait for an executor that can read them, and the attention entry of each such workflow.

The jobs stand in a line for their workflow and do not poll. An executor wakes those that it could read.
"""

from functools import partial

from sqlalchemy import delete, false, func, select, true

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import listed_sources, set_entries
from relay.executor.job_format import is_too_new
from relay.executor.jobs.slots import WHOLE_JOB, Slots
from relay.executor.jobs.waking import Waker
from relay.executor.node.settings_store import Configuration
from relay.executor.tables import jobs, slots, workflows
from relay.executor.workflows.definitions import is_runnable, unknown_part
from relay.shared import clock, jsontext
from relay.shared.database import Database, Tx
from relay.shared.loops import each_of

UPGRADE = "upgrade:"
_AT_ONCE = 200
_ADVICE = (
    "Start an executor of the release that saved it, with all the encryption keys, and its jobs go on by "
    "themselves. Or save it without what this release lacks, and cancel the jobs that are waiting."
)


class UnreadableJobs:
    def __init__(self, database: Database, waker: Waker) -> None:
        self._database = database
        self._waker = waker
        # Jobs whose workflow this executor knows, and whose state or values it could not read.
        self._tried: set[str] = set()
        # Each line as it was when this executor last looked through it.
        self._seen: dict[str, tuple[object, ...]] = {}
        self._revision: str | None = None
        # What each definition that is in use has that this release lacks, and the same by workflow.
        self._parts: dict[str, str] = {}
        self._lacking: dict[str, str] = {}
        self._told: dict[str, str] | None = None

    def join(self, tx: Tx, job_id: str, workflow: str, tried: bool) -> None:
        Slots.join(tx, UPGRADE + workflow, job_id, WHOLE_JOB, clock.now())
        if tried:
            self._tried.add(job_id)

    async def review(self) -> None:
        lines = await self._database.read(_lines)
        self._seen = {line: mark for line, mark in self._seen.items() if line in lines}

        async def look_through(line: str) -> None:
            if self._seen.get(line) != lines[line]:
                readable = await self._database.read(partial(self._readable, line=line))
                for start in range(0, len(readable), _AT_ONCE):
                    some = readable[start : start + _AT_ONCE]
                    await self._database.write(partial(self._wake, line=line, job_ids=some))
                self._seen[line] = lines[line]

        try:
            await each_of(lines, look_through)
        finally:
            await self._tell()

    def _readable(self, tx: Tx, line: str) -> list[str]:
        waiting = select(jobs.c.id, jobs.c.format, jobs.c.definition, jobs.c.blocks, jobs.c.ended_at)
        waiting = waiting.join(slots, slots.c.job_id == jobs.c.id).where(slots.c.line == line)
        return [
            job.id
            for job in tx.execute(waiting.order_by(slots.c.since)).all()
            if job.ended_at is not None
            or (
                job.id not in self._tried
                and not is_too_new(job.format)
                and is_runnable(tx, job.definition)
                and all(is_runnable(tx, each) for each in (jsontext.loads(job.blocks) or {}).values())
            )
        ]

    def _wake(self, tx: Tx, line: str, job_ids: list[str]) -> None:
        for job_id in job_ids:
            self._waker.wake(tx, job_id, first=False)
        tx.execute(delete(slots).where(slots.c.line == line, slots.c.job_id.in_(job_ids)))

    async def _tell(self) -> None:
        """Writes only what has changed in its own view, so executors that disagree do not take turns."""
        problems = await self._database.read(self._problems)
        if problems == self._told:
            return

        def tell(tx: Tx) -> None:
            listed = {each.removeprefix(UPGRADE) for each in listed_sources(tx, UPGRADE)}
            for workflow in sorted(listed | problems.keys()):
                entry = attention_pb2.AttentionEntry(
                    id="workflow",
                    kind="workflow",
                    message=problems.get(workflow, ""),
                    advice=_ADVICE,
                    workflow=workflow,
                )
                set_entries(tx, UPGRADE + workflow, [entry] if workflow in problems else [])

        await self._database.write(tell)
        self._told = problems

    def _problems(self, tx: Tx) -> dict[str, str]:
        if (revision := Configuration.revision(tx)) != self._revision:
            enabled = select(workflows.c.id, workflows.c.definition).where(workflows.c.enabled == true())
            rows = tx.execute(enabled.where(workflows.c.definition.is_not(None))).all()
            known = self._parts
            self._parts = {each: known[each] if each in known else unknown_part(tx, each) for _, each in rows}
            self._lacking = {workflow: self._parts[each] for workflow, each in rows if self._parts[each]}
            self._revision = revision
        problems = {
            workflow: f"The workflow '{workflow}' uses {part}, which this release of Relay lacks."
            for workflow, part in self._lacking.items()
        }
        for line in Slots.lines(tx, UPGRADE):
            workflow = line.removeprefix(UPGRADE)
            why = tx.scalar(select(jobs.c.message).where(jobs.c.id == Slots.first_in(tx, line)))
            problems.setdefault(workflow, f"Jobs of the workflow '{workflow}' cannot run here. {why}")
        return {workflow: jsontext.printable(message) for workflow, message in problems.items()}


def _lines(tx: Tx) -> dict[str, tuple[object, ...]]:
    """Each line, with what shows that it has changed."""
    mark = select(func.count(), func.max(slots.c.since)).where(slots.c.held == false())
    return {
        line: tuple(tx.execute(mark.where(slots.c.line == line)).one()) for line in Slots.lines(tx, UPGRADE)
    }
