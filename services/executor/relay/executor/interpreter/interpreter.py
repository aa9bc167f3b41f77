"""Takes each position through its step: begin, attempt, wait, finish. The router takes it from there."""

import time
from collections.abc import Container

from relay.executor.interpreter import nesting, rehearsal
from relay.executor.interpreter.evaluation import Evaluated, nests, poll_test, size_of, step_evaluation
from relay.executor.interpreter.holdings import Holdings
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.routing import Router
from relay.executor.interpreter.scouts import Scouts
from relay.executor.interpreter.state import HEAVY_CHORES, Chore, Entry, Phase, Position
from relay.shared import clock, heavy
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import MOUNT_LINE
from relay.shared.steps.declare import Role
from relay.shared.steps.result import Cancelled, Done, Failed, Result, Waiting
from relay.shared.steps.types.basics import WORKFLOW_START

MOST_STEP_RUNS = 100_000
MOST_OUTPUT_BYTES = 16 << 20
# Pure steps per commit, and their processor time: these bound memory, and how long a job keeps the loop.
_STEPS_PER_TURN = 200
_SECONDS_PER_TURN = 0.025
# When these waits end, the step is run afresh.
_NEW_ROUND = ("time", "retry", "poll")
# After a wait, these go on where they were. Other work begins again with the step's attempt.
_RESUMED_CHORES = (Chore.CHECK_SOURCE, *HEAVY_CHORES)


class Interpreter:
    def __init__(self, job: Job, now: float) -> None:
        self.job = job
        self.router = router = Router(job)
        router.now = now
        self._holdings = Holdings(job)
        self._scouts = Scouts(job)
        for position in list(job.state.root.walk()):
            if job.state.ended:
                break
            if position.phase == Phase.READY:
                router.ready.append(position)
            elif position.phase == Phase.WORKING:
                router.work.append(position)
            elif position.phase == Phase.NESTED and (entry := job.entry_at(position)).ended_at:
                self._reopen(entry)
                self._set_deadline(position)

    @property
    def busy(self) -> bool:
        """Whether `advance` has more to do at once."""
        return bool(self.router.ready) and not self.job.state.ended

    def advance(self, now: float, signalled: bool = False, still_waiting: Container[int | None] = ()) -> None:
        """Goes as far as it can without outside help.

        `signalled` has waiting steps look again, but for those whose visits are known to be `still_waiting`.
        """
        router = self.router
        router.now = now
        waiting = []
        for position in list(self.job.state.root.walk()):
            if self.job.state.ended:
                return
            if position.deadline is not None and position.deadline <= now and position.phase != Phase.WORKING:
                self._time_out(position)
            elif position.phase == Phase.WAITING and (wait := position.wait):
                if wait["until"] is None or wait["until"] > now:
                    waiting.append((position, wait))
                elif wait.get("line", "").startswith(MOUNT_LINE):
                    self._give_up_on_share(position, wait["message"])
                else:
                    self._wake(position, wait["reason"])
        until = time.thread_time() + _SECONDS_PER_TURN
        for begun in range(1, _STEPS_PER_TURN + 1):
            if not self.busy:
                break
            if (position := router.ready.popleft()).phase == Phase.READY:
                self._begin(position)
            if begun > 1 and time.thread_time() > until:
                break
        # Last, so that nothing drops a scout before the job has been committed.
        for position, wait in self._scouts.to_wake(waiting, signalled, still_waiting):
            self._wake(position, wait["reason"])

    def finish(self, position: Position, result: Result, now: float, outputs_size: int = 0) -> None:
        """Takes the result of the work that a position needed. For a step, give `size_of` its outputs."""
        self.router.now = now
        chore, position.chore = position.chore, Chore.STEP
        if chore in _RESUMED_CHORES and isinstance(result, Waiting):
            position.chore = chore
            self._wait(position, result)
        elif chore == Chore.CHECK_SOURCE and isinstance(result, Failed):
            self.router.end_job("failed", result.kind, result.message)
        elif chore == Chore.CHECK_SOURCE:
            self.router.stop_waiting(position)
            self.job.state.source_checked = True
            if self.job.under_way(position):
                self._attempt(position)
            else:
                position.phase = Phase.READY
                self.router.ready.append(position)
        elif chore == Chore.MEASURE_ITEMS and isinstance(result, Done):
            self.router.stop_waiting(position)
            entry = self.job.touch(self.job.entry_at(position))
            entry.settings = (entry.settings or {}) | {nesting.SIZES: result.outputs["sizes"]}
            self._attempt(position)
        elif chore == Chore.EVALUATE and isinstance(result, Done):
            self.router.stop_waiting(position)
            self._act_on(position, result.outputs["found"])
        elif chore == Chore.TEST_POLL and isinstance(result, Done):
            self.router.stop_waiting(position)
            entry = self.job.touch(self.job.entry_at(position))
            done = Done(entry.outputs or {}, **entry.polled or {})
            entry.outputs = entry.polled = None
            self._route(position, self._after_poll(position, done, result.outputs["found"]))
        else:
            self._conclude(position, result, outputs_size)

    def cancel_step(self, visit: int, now: float) -> None:
        self.router.now = now
        for position in self.job.state.root.walk():
            if position.visit == visit and self.job.under_way(position):
                self.router.dropped.append(position)
                self.router.cancel_step(position, "An operator cancelled this step.")
                return

    def cancel_job(self, now: float) -> None:
        self.router.now = now
        verdict = ["cancelled", "cancelled", "The job was cancelled."]
        self.router.end_job(*verdict)
        # Whoever cancelled was told that it is final.
        self.job.state.verdict = verdict

    def _begin(self, position: Position) -> None:
        job, router, step = self.job, self.router, self.job.step_at(position)
        if step.type.role is Role.TRIGGER:
            position.steps[step.slug] = position.trigger or 0
            router.go_to(position, step.step.next.get("success"))
            return
        if not job.state.source_checked and self._needs_source_check(position, step):
            router.need(position, Chore.CHECK_SOURCE)
            return
        if not self._in_loop(position):
            job.state.runs += 1
            if job.state.runs > MOST_STEP_RUNS:
                router.end_job("failed", "step_limit", f"The job has run {MOST_STEP_RUNS:,} steps.")
                return
        self._open(position, step)
        if step.step.disabled:
            router.skip(position)
            return
        job.state.ran = True
        job.state.follow_up |= step.type.follow_up or step.type.follow_progress
        job.state.follow_progress |= step.type.follow_progress
        self._set_deadline(position)
        self._attempt(position)

    @staticmethod
    def _needs_source_check(position: Position, step: PlannedStep) -> bool:
        # A message on the error path must go out even while the file's share hangs.
        tells_of_error = position.error and step.type.remote and not step.type.uses_item
        return step.type.role is Role.ACTION and not step.step.disabled and not tells_of_error

    def _open(self, position: Position, step: PlannedStep) -> None:
        if position.visit is None:
            position.visit = self.job.new_entry(
                step.slug, step.type.name, position.path, self.router.now
            ).visit
        else:
            self._reopen(self.job.entry_at(position))

    def _set_deadline(self, position: Position) -> None:
        step = self.job.step_at(position)
        # An action's function times itself, leaving out its waits for a pool or a seat.
        if step.step.timeout and (step.type.role is Role.CONTROL or step.type is WORKFLOW_START):
            position.deadline = self.router.now + step.step.timeout

    def _attempt(self, position: Position) -> None:
        job, step = self.job, self.job.step_at(position)
        if job.rehearsal and (forced := job.given.get("forced", {}).get(step.slug)):
            result = rehearsal.forced_result(step, forced, position.item)
            self._conclude(position, result, size_of(result.outputs) if isinstance(result, Done) else 0)
            return
        try:
            found = heavy.briefly(step_evaluation(job, position, self.router.now))
        except heavy.TooHeavy:
            self.router.need(position, Chore.EVALUATE)
        else:
            self._act_on(position, found)

    def _act_on(self, position: Position, found: Evaluated) -> None:
        try:
            result = self._start(position, self.job.entry_at(position), found)
        except StepFailed as error:
            result = Failed.of(error)
        if result:
            self._conclude(position, result, found.outputs_size)

    def _start(self, position: Position, entry: Entry, found: Evaluated) -> Result | None:
        """The step's result, or None if that is now up to its work or its children."""
        job, router = self.job, self.router
        if found.settings is not None:
            entry.settings_size = self._holdings.admit(found.settings_size, "settings")
            entry.settings, entry.gaps = found.settings, found.gaps
            job.touch(entry)
        entry.logs += found.logs
        if found.result:
            return found.result
        if found.end:
            self._admit_outputs(entry, found.outputs_size)
            router.end_frame(position, found.end)
        elif not nests(job.step_at(position)):
            router.need(position, Chore.STEP)
        elif found.needs_measuring:
            router.need(position, Chore.MEASURE_ITEMS)
        else:
            router.adopt(position, nesting.first_children(job, position, router.now))
            position.phase, position.opened = Phase.NESTED, True
            router.go_on_inside(position)
        return None

    def _admit_outputs(self, entry: Entry, size: int, limit: int | None = None) -> None:
        check_size(size, limit)
        entry.outputs_size = 0
        entry.outputs_size = self._holdings.admit(size, "outputs", maybe_applied=True)

    def _conclude(self, position: Position, result: Result, outputs_size: int = 0) -> None:
        if not isinstance(result, Done):
            self._route(position, result)
            return
        step, entry = self.job.step_at(position), self.job.entry_at(position)
        # A loop's results are its outputs now.
        position.results_size = 0
        try:
            self._admit_outputs(entry, outputs_size, step.type.most_output_bytes)
            if step.step.poll and not self.job.rehearsal:
                holds = heavy.briefly(poll_test(self.job, position, result.outputs))
                result = self._after_poll(position, result, holds)
        except StepFailed as error:
            result = Failed.of(error)
        except heavy.TooHeavy:
            assert isinstance(result, Done)
            self.job.touch(entry).outputs = result.outputs
            entry.polled = {"outcome": result.outcome, "item": result.item}
            self.router.need(position, Chore.TEST_POLL)
            return
        self._route(position, result)

    def _route(self, position: Position, result: Result) -> None:
        if not isinstance(result, Done) and position.visit is not None:
            self.job.entry_at(position).outputs_size = 0
        if isinstance(result, Failed):
            result = self._retried(position, self.job.step_at(position), result)
        match result:
            case Done():
                self.router.succeed(position, result)
            case Failed():
                self.router.fail(position, result)
            case Cancelled():
                self.router.cancel_step(position, result.message)
            case Waiting():
                self._wait(position, result)

    def _after_poll(self, position: Position, done: Done, holds: bool | Failed) -> Result:
        poll = self.job.step_at(position).step.poll
        assert poll is not None
        if holds is not False:
            return holds if isinstance(holds, Failed) else done
        again = self._again(position, "poll", "Its condition does not hold yet.", poll.every, poll.for_)
        return again or Failed(
            ErrorKind.TIMEOUT, f"The condition did not hold within {describe_duration(poll.for_)}."
        )

    def _retried(self, position: Position, step: PlannedStep, failed: Failed) -> Result:
        retry = step.step.retry
        if (
            not retry
            or failed.kind not in retry.on
            or self.job.rehearsal
            or step.type.role is not Role.ACTION
        ):
            return failed
        if failed.maybe_applied:
            message = "Not tried again, because it may have taken effect."
            self.job.entry_at(position).logs.append(
                {"at": self.router.now, "level": "info", "message": message}
            )
            return failed
        return self._again(position, "retry", failed.message, retry.every, retry.for_) or failed

    def _again(self, position: Position, reason: str, why: str, every: float, limit: float) -> Waiting | None:
        entry, now = self.job.entry_at(position), self.router.now
        # Not from the step's start: its wait for a pool, or one long try, could use the whole limit up.
        entry.trying_since = entry.trying_since or now
        until = min(now + every, entry.trying_since + limit)
        if until <= now:
            return None
        entry.attempts.append({"at": now, "what": entry.type, "result": why, "retry_in": until - now})
        del entry.attempts[50:-150]
        self.job.untie(entry)
        return Waiting(reason, f"{why} Trying again at {clock.iso(until)}.", until)

    def _wait(self, position: Position, waiting: Waiting) -> None:
        before, line = position.wait, waiting.line or ""
        if before and (before["reason"], before.get("line", "")) != (waiting.reason, line):
            before = None
        if not before:
            self.router.stop_waiting(position)
        since = before["since"] if before else self.router.now
        # A step's `timeout` ends a wait for a share that hangs, and no other.
        timeout = line.startswith(MOUNT_LINE) and self.job.step_at(position).step.timeout
        position.phase = Phase.WAITING
        position.wait = {
            "reason": waiting.reason,
            "message": waiting.message,
            "until": since + timeout if timeout else waiting.until,
            "since": since,
        } | ({"line": line} if line else {})
        if self.job.under_way(position):
            entry = self.job.touch(self.job.entry_at(position))
            entry.status = "retrying" if waiting.reason in ("retry", "backoff") else "waiting"
            entry.message = waiting.message

    def _give_up_on_share(self, position: Position, why: str) -> None:
        step = self.job.step_at(position)
        if not self.job.under_way(position):
            # It was waiting to check the job's source, which comes before a step begins.
            self.router.stop_waiting(position)
            self._open(position, step)
            self.job.state.ran = True
        limit = describe_duration(step.step.timeout or 0)
        position.chore = Chore.STEP
        self._conclude(position, Failed(ErrorKind.TIMEOUT, f"The step did not finish within {limit}. {why}"))

    def _wake(self, position: Position, reason: str) -> None:
        if position.chore in _RESUMED_CHORES:
            self.router.need(position, Chore(position.chore))
            return
        if reason in _NEW_ROUND:
            position.round += 1
            self.router.stop_waiting(position)
        if not self.job.state.source_checked and self._needs_source_check(
            position, self.job.step_at(position)
        ):
            self.router.need(position, Chore.CHECK_SOURCE)
        else:
            self._attempt(position)

    def _time_out(self, position: Position) -> None:
        self.router.drop_children(position)
        limit = describe_duration(self.job.step_at(position).step.timeout or 0)
        self.router.fail(position, Failed(ErrorKind.TIMEOUT, f"The step did not finish within {limit}."))

    def _reopen(self, entry: Entry) -> None:
        """For a resumed step."""
        now = self.router.now
        if entry.error:
            entry.logs.append(
                {"at": now, "level": "info", "message": f"Resumed after: {entry.error['message']}"}
            )
        entry.idle += now - (entry.ended_at or now)
        entry.status, entry.ended_at, entry.error, entry.outcome, entry.next = "running", None, None, "", ""
        entry.trying_since, entry.doubts = None, {}
        self.job.touch(entry)

    @staticmethod
    def _in_loop(position: Position | None) -> bool:
        while position and position.index is None:
            position = position.parent
        return position is not None


def check_size(output_bytes: int, limit: int | None = None) -> None:
    if output_bytes > (limit := limit or MOST_OUTPUT_BYTES):
        message = f"The step's outputs are over the limit of {limit >> 20} MiB."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message, maybe_applied=True)
