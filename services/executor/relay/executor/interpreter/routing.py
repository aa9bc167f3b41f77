"""Where a position goes when its step has ended, and how endings travel up through controls to the job."""

from collections import deque

from relay.executor.interpreter import nesting
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import Chore, Entry, Json, Phase, Position
from relay.shared import clock
from relay.shared.errors import ErrorKind
from relay.shared.steps.result import Done, Failed
from relay.shared.steps.types.basics import VARS_SET
from relay.shared.steps.types.flow import FLOW_FOR_EACH, End
from relay.shared.steps.types.records import GUARDED_OUTCOMES

ENDED_BY_STEP = "flow_end"


class Router:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.now = 0.0
        self.ready: deque[Position] = deque()
        # The positions that need something done, and those whose work must stop.
        self.work: list[Position] = []
        self.dropped: list[Position] = []

    def succeed(self, position: Position, done: Done) -> None:
        step, entry = (
            self.job.step_at(position),
            self._close(position, "rehearsed" if done.would else "succeeded"),
        )
        entry.outputs, entry.outcome, entry.message = done.outputs, done.outcome, done.would or ""
        position.steps[step.slug] = entry.visit
        if step.type is VARS_SET:
            position.vars.update({name: [entry.visit, name] for name in done.outputs})
        if step.step.save_as:
            position.vars[step.step.save_as] = [entry.visit, None]
        position.item = done.item or position.item
        if position.stop:
            position.error = position.stop["error"]
            self._take(position, position.stop["leave"])
            return
        routes = step.step.next
        guarded = done.outcome in GUARDED_OUTCOMES.get(step.type.name, ())
        # In a block, `any` must not let a refused update return as if it had worked.
        catches = "any" in step.type.outcomes and not (guarded and position.block)
        target = routes.get(done.outcome) or (routes.get("any") if catches else None)
        if guarded and not target:
            self.end_job(
                "cancelled", "no_route", f"{step.label} has no route for its outcome {done.outcome}."
            )
        else:
            self._take(position, target)

    def skip(self, position: Position) -> None:
        step, entry = self.job.step_at(position), self._close(position, "skipped")
        reason = step.step.disabled
        entry.message = "Skipped because disabled" + (f": {reason}" if isinstance(reason, str) else ".")
        if "success" in step.type.outcomes:
            entry.outcome = "success"
            self._take(position, step.step.next.get("success"))
        else:
            message = f"{step.label} is disabled, and has no success outcome to pass through."
            self.end_job("cancelled", "disabled_step", message)

    def fail(self, position: Position, failed: Failed) -> None:
        step = self.job.step_at(position)
        facts = {
            "kind": failed.kind,
            "message": failed.message,
            "action_name": step.label,
            "action_id": step.slug,
            "action_type": step.type.name,
            "failed_at": clock.iso(self.now),
        }
        position.maybe_applied = failed.maybe_applied
        details = _blank_details(step.type.name, failed.kind) | failed.details
        self._fail(position, details | facts, details)

    def cancel_step(self, position: Position, message: str) -> None:
        step = self.job.step_at(position)
        self.drop_children(position)
        entry = self._close(position, "cancelled")
        entry.message = message
        message = f"{step.label}: {message}"
        if self.job.plans[""].workflow.continue_after_cancelled_step and "success" in step.type.outcomes:
            self.job.warn(position, "step_cancelled", message)
            entry.outcome = "success"
            self._take(position, step.step.next.get("success"))
        else:
            self.end_job("cancelled", "step_cancelled", message)

    def end_frame(self, position: Position, end: End) -> None:
        """flow.end: ends the job or the block call, however deep inside it the position is."""
        entry, frame = self._close(position, "succeeded"), position.frame()[0]
        entry.outputs = end.outputs
        if frame.parent:
            call = self.job.entry_at(frame.parent)
            call.gaps, call.outputs_size = call.gaps | entry.gaps, entry.outputs_size
        step = self.job.step_at(position)
        message = end.message or f"{step.label} ended it as {end.status}."
        # A failed item or branch whose control is still waiting for the others, and now cannot route it.
        failure = next((each.failure_inside for each in frame.walk() if each.failure_inside), None)
        self._abandon(frame, "Its job or block was ended by another step.")
        if failure:
            frame.visit = None
            self._unrouted(frame, failure)
            return
        if end.status == "warning":
            self.job.warn(frame, ENDED_BY_STEP, message)
        if frame.parent is None:
            self.job.state.end_visit = entry.visit
            if end.status == "succeeded" == self.job.state.verdict[0]:
                self.job.state.verdict = ["succeeded", "", end.message]
        if end.status == "failed":
            kind = ErrorKind.CHILD_FAILED if frame.parent else ENDED_BY_STEP
            names = {"action_name": step.label, "action_id": step.slug, "action_type": step.type.name}
            frame.visit = None
            self._unrouted(
                frame, {"kind": kind, "message": message, "failed_at": clock.iso(self.now), **names}
            )
        elif end.status != "cancelled" or frame.failed_as:
            self._end_path(frame, outputs=end.outputs)
        elif frame.parent:
            self.cancel_step(frame.parent, message)
        else:
            self.end_job("cancelled", ENDED_BY_STEP, message)

    def end_job(self, status: str, reason: str, message: str) -> None:
        self.job.worsen(status, reason, message)
        self._abandon(self.job.state.root, message)
        self.job.state.ended = True

    def go_to(self, position: Position, target: str | None) -> None:
        steps = self.job.plans[position.block].steps
        if target is None:
            self._end_path(position)
        elif position.parent and position.trigger is None and steps[target].depth < steps[position.at].depth:
            control, leave = position.parent, {"leave": target, "error": position.error}
            if control.stop is None:
                control.stop = leave
            elif "leave" not in control.stop:
                control.stop.setdefault("then", leave)
            self._end_path(position)
        else:
            position.at, position.phase, position.visit, position.round = target, Phase.READY, None, 0
            position.opened = position.maybe_applied = False
            position.items_started = position.items_total = position.results_size = 0
            self.ready.append(position)

    def need(self, position: Position, chore: Chore) -> None:
        position.phase, position.chore = Phase.WORKING, chore
        self.work.append(position)

    def adopt(self, control: Position, children: list[Position]) -> None:
        control.children += children
        self.ready += children

    def go_on_inside(self, control: Position) -> None:
        """Starts the items that there is room for, or concludes a control whose children have all ended."""
        self.adopt(control, nesting.next_items(self.job, control))
        if nesting.live_children(control):
            return
        control.steps.update(control.gathered)
        if failure := control.failure_inside:
            self._fail(control, failure, {})
        elif self.job.step_at(control).type is FLOW_FOR_EACH:
            self.need(control, Chore.GATHER_RESULTS)
        else:
            self.succeed(control, Done())

    def drop_children(self, control: Position, why: str = "The step around it was stopped.") -> None:
        for child in control.children:
            self._abandon(child, why)
            child.phase = Phase.FAILED
        control.children, control.gathered, control.stop = [], {}, None

    def stop_waiting(self, position: Position) -> None:
        wait, position.wait = position.wait, None
        # A wait to check the job's source comes before the step has an entry.
        if wait and self.job.under_way(position):
            entry = self.job.touch(self.job.entry_at(position))
            entry.status, entry.message = "running", ""
            entry.count_wait(wait["reason"], self.now - wait["since"])

    def _close(self, position: Position, status: str) -> Entry:
        self.stop_waiting(position)
        entry = self.job.touch(self.job.entry_at(position))
        entry.status, entry.ended_at, entry.progress = status, self.now, None
        if entry.polled:
            entry.polled, entry.outputs = None, None
        self.job.untie(entry)
        # An earlier run's outputs must not pass for this one's.
        position.steps.pop(position.at, None)
        position.deadline, position.chore, position.phase = None, Chore.STEP, Phase.READY
        return entry

    def _take(self, position: Position, target: str | None) -> None:
        self.job.entry_at(position).next = target or ""
        position.children, position.gathered, position.stop = [], {}, None
        self.go_to(position, target)

    def _abandon(self, position: Position, why: str) -> None:
        self.drop_children(position, why)
        if position.phase == Phase.WORKING:
            self.dropped.append(position)
        if self.job.under_way(position):
            self._close(position, "cancelled").message = why
        position.wait = None

    def _fail(self, position: Position, error: Json, details: Json) -> None:
        step, entry, kind = self.job.step_at(position), self._close(position, "failed"), error["kind"]
        entry.error = {"kind": kind, "message": error["message"], "details": details}
        routes = {} if kind == ErrorKind.INTERNAL else step.step.next
        # For a guarded update `conflict` names an outcome, which a failure must not borrow.
        expected = kind in routes and kind not in step.type.outcomes
        entry.outcome = kind if expected else "error"
        if entry.outcome not in routes:
            self._unrouted(position, error)
            return
        if not expected or kind == ErrorKind.OUTCOME_UNKNOWN:
            self.job.warn(position, kind, _sentence(error))
        position.error = error
        self._take(position, routes[entry.outcome])

    def _unrouted(self, position: Position, error: Json) -> None:
        if position.trigger is None:
            self._child_failed(position, error)
            return
        if position.failed_as:
            self._end_path(position)
            return
        if position.parent is None:
            self.job.worsen("failed", error["kind"], _sentence(error))
        # A flow.end has no step to try again.
        position.phase = Phase.READY if position.visit is None else Phase.FAILED
        position.failed_as = {"position": position.to_json(), "error": error}
        position.steps, position.vars, position.error = dict(position.steps), dict(position.vars), error
        on_error = (
            None if error["kind"] == ErrorKind.INTERNAL else self.job.plans[position.block].workflow.on_error
        )
        if position.visit is None:
            self.go_to(position, on_error)
        else:
            self._take(position, on_error)

    def _child_failed(self, child: Position, error: Json) -> None:
        control = child.parent
        assert control is not None
        carry_on = (self.job.entry_at(control).settings or {}).get("on_item_error") == "continue"
        if carry_on and error["kind"] != ErrorKind.INTERNAL:
            self.job.warn(child, error["kind"], _sentence(error))
            nesting.take_back(self.job, child, error, self.now)
        else:
            child.phase = Phase.FAILED
            if not control.stop or "leave" in control.stop:
                control.stop = {"error": error} | ({"then": control.stop} if control.stop else {})
            elif error["kind"] == ErrorKind.INTERNAL:
                control.stop["error"] = error
        self.go_on_inside(control)

    def _end_path(self, position: Position, outputs: Json | None = None) -> None:
        control, failed_as = position.parent, position.failed_as
        if failed_as:
            # The on_error path is over. Going back to the failure is what lets the job be resumed.
            position = Position.from_json(failed_as["position"], control)
        if control is None:
            self.job.state.root = position
            self.job.state.ended = True
            if not self.job.state.ran:
                self.job.worsen("cancelled", "nothing_to_run", "Its trigger leads to no enabled step.")
        elif failed_as:
            control.children = [position] if position.phase == Phase.FAILED else []
            self._fail(control, failed_as["error"], {})
        else:
            nesting.take_back(self.job, position, None, self.now)
            if position.trigger is None:
                self.go_on_inside(control)
            else:
                self.succeed(control, Done(outputs or {}, item=position.item))


def _blank_details(type_name: str, kind: str) -> Json:
    """An error path can quote these however the step failed, even if that was before it began."""
    match type_name.partition(".")[0]:
        case "http":
            return {"http": {"status": 0, "body": ""}}
        case "shell" | "script":
            return {"shell": {"exit_code": None, "stderr": "", "stdout": ""}}
        case "iconik":
            return {"iconik": {"status": 0, "errors": []}}
        case "catdv":
            return {
                "catdv": {
                    "kind": "transport" if kind == ErrorKind.TIMEOUT else "configuration",
                    "outcome": "",
                }
            }
    return {}


def _sentence(error: Json) -> str:
    return str(
        error["message"] if error["kind"] == ENDED_BY_STEP else f"{error['action_name']}: {error['message']}"
    )
