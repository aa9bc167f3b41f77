"""Takes each position through its step: begin, attempt, wait, finish. The router takes it from there."""

from relay.executor.interpreter import nesting, rehearsal
from relay.executor.interpreter.blank_values import render_settings
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.pure_steps import PURE_STEPS
from relay.executor.interpreter.routing import Router
from relay.executor.interpreter.state import Chore, Entry, Phase, Position
from relay.shared import clock, jsontext
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions import ExpressionError
from relay.shared.files.access import MOUNT_LINE
from relay.shared.steps.declare import Role
from relay.shared.steps.perform import validated
from relay.shared.steps.result import Cancelled, Done, Failed, Result, Waiting
from relay.shared.steps.types.basics import WORKFLOW_START
from relay.shared.steps.types.flow import FLOW_BLOCK, FLOW_END, FLOW_FOR_EACH, End

MOST_STEP_RUNS = 100_000
MOST_OUTPUT_BYTES = 16 << 20
# Pure steps per commit: bounds memory, and how long a loop keeps the event loop.
_STEPS_PER_TURN = 200
# Only the time can end these waits, so other wake-ups pass them by.
_TIMED = ("time", "retry", "poll")


class Interpreter:
    def __init__(self, job: Job, now: float) -> None:
        self.job = job
        self.router = router = Router(job)
        router.now = now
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

    def advance(self, now: float, signalled: bool = False) -> None:
        """Goes as far as it can without outside help. `signalled` has waiting steps look again."""
        router = self.router
        router.now = now
        for position in list(self.job.state.root.walk()):
            if self.job.state.ended:
                return
            if position.deadline is not None and position.deadline <= now and position.phase != Phase.WORKING:
                self._time_out(position)
            elif position.phase == Phase.WAITING and (wait := position.wait):
                due = wait["until"] is not None and wait["until"] <= now
                if due and wait.get("line", "").startswith(MOUNT_LINE):
                    self._give_up_on_share(position, wait["message"])
                elif position.chore == Chore.CHECK_SOURCE:
                    if signalled or self.job.state.source_checked:
                        router.need(position, Chore.CHECK_SOURCE)
                elif due or (signalled and wait["reason"] not in _TIMED):
                    self._wake(position, wait["reason"])
        for _ in range(_STEPS_PER_TURN):
            if not self.busy:
                return
            if (position := router.ready.popleft()).phase == Phase.READY:
                self._begin(position)

    def finish(self, position: Position, result: Result, now: float) -> None:
        """Takes the result of the work that a position needed."""
        self.router.now = now
        chore, position.chore = position.chore, Chore.STEP
        if chore == Chore.CHECK_SOURCE and isinstance(result, Waiting):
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
        else:
            self._conclude(position, result)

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
        try:
            result = self._try(position, self.job.step_at(position), self.job.entry_at(position))
        except ExpressionError as error:
            result = Failed(error.kind, str(error))
        except StepFailed as error:
            result = Failed.of(error)
        if result:
            self._conclude(position, result)

    def _try(self, position: Position, step: PlannedStep, entry: Entry) -> Result | None:
        """The step's result, or None if that is now up to its work or its children."""
        job, router = self.job, self.router
        if job.rehearsal and (forced := job.given.get("forced", {}).get(step.slug)):
            return rehearsal.forced_result(step, forced, position.item)
        if entry.settings is None:
            entry.settings = render_settings(job, position, step, entry)
        nests = step.type.nests or step.type is FLOW_BLOCK
        pure = PURE_STEPS.get(step.type.name)
        if pure or nests or job.rehearsal or step.type is FLOW_END:
            settings = validated(step.type, {k: v for k, v in entry.settings.items() if k != nesting.SIZES})
            if job.rehearsal and (
                done := rehearsal.stand_in(job, step, settings, entry.settings, position.item)
            ):
                return done
            if pure:
                return pure(settings, entry, router.now)
            if isinstance(settings, End):
                check_size(jsontext.size(settings.outputs))
                router.end_frame(position, settings)
                return None
        if not nests:
            router.need(position, Chore.STEP)
        elif (
            step.type is FLOW_FOR_EACH
            and nesting.SIZES not in entry.settings
            and nesting.needs_measuring(entry.settings["items"])
        ):
            router.need(position, Chore.MEASURE_ITEMS)
        else:
            router.adopt(position, nesting.first_children(job, position, router.now))
            position.phase, position.opened = Phase.NESTED, True
            router.go_on_inside(position)
        return None

    def _conclude(self, position: Position, result: Result) -> None:
        step = self.job.step_at(position)
        try:
            if isinstance(result, Done):
                check_size(jsontext.size(result.outputs))
                result = self._polled(position, step, result)
        except ExpressionError as error:
            result = Failed(error.kind, str(error))
        except StepFailed as error:
            result = Failed.of(error)
        if isinstance(result, Failed):
            result = self._retried(position, step, result)
        match result:
            case Done():
                self.router.succeed(position, result)
            case Failed():
                self.router.fail(position, result)
            case Cancelled():
                self.router.cancel_step(position, result.message)
            case Waiting():
                self._wait(position, result)

    def _polled(self, position: Position, step: PlannedStep, done: Done) -> Result:
        if not (poll := step.step.poll) or self.job.rehearsal:
            return done
        scope = self.job.scope(position)
        scope["steps"][step.slug] = done.outputs
        if step.step.save_as:
            scope["vars"][step.step.save_as] = done.outputs
        if step.poll_until.render(scope):
            return done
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
        if reason in _TIMED:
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


def check_size(output_bytes: int) -> None:
    if output_bytes > MOST_OUTPUT_BYTES:
        message = f"The step's outputs are over the limit of {MOST_OUTPUT_BYTES >> 20} MiB."
        raise StepFailed(ErrorKind.INVALID_REQUEST, message, maybe_applied=True)
