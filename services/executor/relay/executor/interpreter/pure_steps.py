"""The steps that need nothing from outside, so that they can ride along with the next commit."""

from collections.abc import Callable
from typing import Any, NamedTuple

from relay.executor.interpreter.state import Json
from relay.shared import clock, heavy
from relay.shared.expressions import truth
from relay.shared.hiding import hider
from relay.shared.steps.result import Done, Result, Waiting
from relay.shared.steps.types import basics, flow

_LONGEST_LINE = 8000


class Moment(NamedTuple):
    started_at: float
    now: float
    # The lines that the step adds to its log.
    logs: list[Json]


def _if(settings: flow.If, at: Moment) -> Result:
    return Done(outcome="then" if settings.condition else "else")


def _switch(settings: flow.Switch, at: Moment) -> Result:
    # A case for the text `no` outranks one for false.
    for matches in (_same, _spells):
        for outcome, case in settings.cases.items():
            heavy.checkpoint()
            if any(matches(settings.value, each) for each in (case if isinstance(case, list) else [case])):
                return Done(outcome=outcome)
    return Done(outcome="default")


def _same(value: object, case: object) -> bool:
    """A query string's "404" matches the case 404, since the author cannot see the difference."""
    if isinstance(value, str) != isinstance(case, str):
        text, other = (value, case) if isinstance(value, str) else (case, value)
        return isinstance(other, int | float) and text == str(other).lower()
    return value == case and isinstance(value, bool) == isinstance(case, bool)


def _spells(value: object, case: object) -> bool:
    """Whether one is a boolean and the other a text for it, such as `No`."""
    return {type(value), type(case)} == {str, bool} and truth.equal(value, case)


def _wait(settings: flow.Wait, at: Moment) -> Result:
    until = settings.until.timestamp() if settings.until else at.started_at + (settings.for_ or 0)
    return Done() if until <= at.now else Waiting("time", f"Waiting until {clock.iso(until)}.", until)


def _set_variables(settings: basics.SetVariables, at: Moment) -> Result:
    return Done(settings.values)


def _log(settings: basics.Log, at: Moment) -> Result:
    line = hider.hide(hider.head(settings.message, _LONGEST_LINE))
    at.logs.append({"at": at.now, "level": settings.level, "message": line})
    return Done({"message": settings.message})


PURE_STEPS: dict[str, Callable[[Any, Moment], Result]] = {
    flow.FLOW_IF.name: _if,
    flow.FLOW_SWITCH.name: _switch,
    flow.FLOW_WAIT.name: _wait,
    basics.VARS_SET.name: _set_variables,
    basics.LOG.name: _log,
}
