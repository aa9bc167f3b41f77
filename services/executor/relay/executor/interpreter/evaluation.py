"""The parts of a step whose cost depends on the user's expressions and values.

Each is a function that changes nothing, made from the job as it is now. So the interpreter can try it on the
event loop, and have it run again in a thread if it is too heavy for that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from relay.executor.interpreter import nesting, rehearsal
from relay.executor.interpreter.blank_values import settings_renderer
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.pure_steps import PURE_STEPS, Moment
from relay.executor.interpreter.state import Json, Position
from relay.shared import jsontext
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions import ExpressionError
from relay.shared.steps.perform import validated
from relay.shared.steps.result import Done, Failed, Result
from relay.shared.steps.types.flow import FLOW_BLOCK, FLOW_END, FLOW_FOR_EACH, End

# So that they fit into one gRPC message, however they are escaped.
MOST_SETTINGS_BYTES = 64 << 20


@dataclass(slots=True)
class Evaluated:
    """A step's settings, and all that follows from them alone."""

    # None if they could not be worked out, or had been before.
    settings: Json | None = None
    settings_size: int = 0
    gaps: Json = field(default_factory=dict)
    # Of a pure step, a rehearsal's stand-in, or a step whose settings are unusable.
    result: Result | None = None
    end: End | None = None
    outputs_size: int = 0
    logs: list[Json] = field(default_factory=list)
    needs_measuring: bool = False


def nests(step: PlannedStep) -> bool:
    return step.type.nests or step.type is FLOW_BLOCK


def size_of(values: Json) -> int:
    """Exact as far as any limit on one step goes."""
    return jsontext.size(values, MOST_SETTINGS_BYTES) if values else 0


def step_evaluation(job: Job, position: Position, now: float) -> Callable[[], Evaluated]:
    step, entry, item = job.step_at(position), job.entry_at(position), position.item
    known = entry.settings
    render = settings_renderer(job, position, step) if known is None else None
    pure = PURE_STEPS.get(step.type.name)

    def fill_in(found: Evaluated) -> None:
        given = known or {}
        if render:
            given, gaps = render()
            if (size := size_of(given)) > MOST_SETTINGS_BYTES:
                message = f"The step's settings are over the limit of {MOST_SETTINGS_BYTES >> 20} MiB."
                raise StepFailed(ErrorKind.INVALID_REQUEST, message)
            found.settings, found.settings_size, found.gaps = given, size, gaps
        if not (pure or nests(step) or job.rehearsal or step.type is FLOW_END):
            return
        settings = validated(step.type, {k: v for k, v in given.items() if k != nesting.SIZES})
        if job.rehearsal and (done := rehearsal.stand_in(job, step, settings, given, item)):
            found.result = done
        elif pure:
            found.result = pure(settings, Moment(entry.started_at, now, found.logs))
        elif isinstance(settings, End):
            found.end, found.outputs_size = settings, size_of(settings.outputs)
        elif step.type is FLOW_FOR_EACH:
            found.needs_measuring = nesting.SIZES not in given and nesting.needs_measuring(given["items"])
        if isinstance(found.result, Done):
            found.outputs_size = size_of(found.result.outputs)

    def evaluate() -> Evaluated:
        found = Evaluated()
        try:
            fill_in(found)
        except ExpressionError as error:
            found.result = Failed(error.kind, str(error))
        except StepFailed as error:
            found.result = Failed.of(error)
        return found

    return evaluate


def poll_test(job: Job, position: Position, outputs: Json) -> Callable[[], bool | Failed]:
    """Whether the step's `poll.until` holds with these outputs."""
    step, scope = job.step_at(position), job.scope(position)
    scope["steps"][step.slug] = outputs
    if step.step.save_as:
        scope["vars"][step.step.save_as] = outputs

    def test() -> bool | Failed:
        try:
            return bool(step.poll_until.render(scope))
        except ExpressionError as error:
            return Failed(error.kind, str(error))

    return test
