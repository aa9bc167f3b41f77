"""A step's settings against its declaration, as far as they are known before a job runs."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from relay.shared.expressions import ExpressionError, Mode, Reference, compile_value
from relay.shared.steps.declare import Effect
from relay.shared.workflow.checks.report import Report
from relay.shared.workflow.checks.steps import poll_on_a_write
from relay.shared.workflow.checks.validation import Fault, faults
from relay.shared.workflow.compiled import compile_setting, setting_mode
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.load import Location
from relay.shared.workflow.roots import ROOTS
from relay.shared.workflow.shapes import ANYTHING, shape_of

_REFERENCE = re.compile(rf"\$\{{\s*(?:{'|'.join(ROOTS)})[.\[][^}}]{{0,100}}\}}")
_OTHER_TOOLS_REFERENCE = re.compile(rf"\{{\{{\s*((?:{'|'.join(ROOTS)})\.[^}}]{{1,100}}?)\s*\}}\}}")


def texts(value: Any, location: Location = ()) -> Iterator[tuple[Location, str]]:
    if isinstance(value, str):
        yield location, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*location, key))


def check_settings(report: Report, placed: Placed) -> list[tuple[Location, Reference]]:
    """Gives the references that the step makes, each with its place in the file."""
    if placed.type is None or placed.is_disabled:
        return []
    here = (*placed.location, "with")
    references: list[tuple[Location, Reference]] = []
    settings, undecided = dict(placed.step.with_), set[Location]()
    for name, written in placed.step.with_.items():
        _check_unexpanded(report, placed, name, written)
        try:
            template = compile_setting(placed.type, name, written)
        except ExpressionError as error:
            report.block((*here, name, *error.location), error.message, error.fix)
            references += _check_apart(report, (*here, name), written, setting_mode(placed.type, name))
            undecided.add((name,))
            continue
        references += (((*here, name, *each.location), each) for each in template.references)
        if template.constant:
            settings[name] = template.render({})
        elif isinstance(written, str):
            undecided.add((name,))
        else:
            undecided |= {place for place, text in texts(written, (name,)) if "${" in text}
            settings[name] = _as_known(placed, name, written)
    _validate(report, placed, settings, undecided)
    if placed.step.poll:
        place = (*placed.location, "poll", "until")
        try:
            references += (
                (place, each) for each in compile_value(placed.step.poll.until, Mode.CONDITION).references
            )
        except ExpressionError as error:
            report.block(place, error.message, error.fix)
    return references


def _as_known(placed: Placed, name: str, written: Any) -> Any:
    """The fixed parts as a job would get them, around the expressions as they were written."""
    assert placed.type

    def escaped(value: Any) -> Any:
        if isinstance(value, dict):
            return {escaped(key): escaped(item) for key, item in value.items()}
        if isinstance(value, list):
            return [escaped(item) for item in value]
        return re.sub(r"\$+\{", "$${", value) if isinstance(value, str) else value

    return compile_setting(placed.type, name, escaped(written)).render({})


def _check_apart(
    report: Report, place: Location, written: Any, mode: Mode
) -> list[tuple[Location, Reference]]:
    """Compiling stops at the first fault, but a list or mapping may hold more, and references too."""
    references: list[tuple[Location, Reference]] = []
    for inner, text in texts(written, place) if not isinstance(written, str) else ():
        try:
            template = compile_value(text, Mode.VALUE if mode is Mode.JSON else mode)
        except ExpressionError as error:
            report.block(inner, error.message, error.fix)
        else:
            references += ((inner, each) for each in template.references)
    return references


def _check_unexpanded(report: Report, placed: Placed, name: str, written: Any) -> None:
    assert placed.type
    expands = setting_mode(placed.type, name) is not Mode.RAW
    is_code = (shape_of(placed.type.settings).child(name) or ANYTHING).mark("x-widget") == "code"
    for place, text in texts(written, (*placed.location, "with", name)):
        if not (found := (_OTHER_TOOLS_REFERENCE if expands else _REFERENCE).search(text)):
            continue
        if expands:
            report.warn(place, f"{found[0]} stays as it is written.", f"Did you mean ${{{found[1]}}}?")
        elif not is_code:
            report.block(
                place, f"`{name}` of {placed.step.type} takes no references.", "Write the value itself."
            )
        else:
            fix = f'Pass it with `env: {{NAME: "{found[0]}"}}` and read "$NAME".'
            if placed.step.type == "script.python":
                fix = "Read it from `context`, the argument of main."
            report.warn(
                place, f"{found[0]} is never expanded in `{name}`, so that no value can become code.", fix
            )


def _validate(report: Report, placed: Placed, settings: dict[str, Any], undecided: set[Location]) -> None:
    assert placed.type
    shape, here = shape_of(placed.type.settings), (*placed.location, "with")
    try:
        valid = placed.type.settings.model_validate(settings)
    except ValidationError as error:
        around_undecided = {place[:size] for place in undecided for size in range(1, len(place))}
        found = list(faults(error, settings, shape, "setting"))
        for fault in found:
            if _is_certain(fault, undecided, around_undecided):
                report.block((*here, *fault.location), fault.message, _fix(fault))
        # The declaration's own rules ran only if every setting passed.
        for names in shape.mark("x-one-of") or () if all(fault.location for fault in found) else ():
            if len(given := [name for name in names if settings.get(name) is not None]) > 1:
                report.block((*here, given[1]), f"Give only one of {' and '.join(given)}.")
    else:
        if placed.step.poll and placed.type.effect_of(valid) is Effect.WRITE:
            report.block((*placed.location, "poll"), *poll_on_a_write(placed))


def _is_certain(fault: Fault, undecided: set[Location], around_undecided: set[Location]) -> bool:
    """Whether the fault remains whatever the references turn out to be."""
    place = fault.location
    if fault.kind == "extra_forbidden":
        return "${" not in str(place[-1])
    if any(place[:size] in undecided for size in range(1, len(place) + 1)) or "${" in fault.message:
        return False
    return not (fault.kind == "value_error" and place in around_undecided)


def _fix(fault: Fault) -> str:
    name = fault.location[0] if len(fault.location) == 1 else ""
    beside = ("next", "first", "steps", "retry", "poll", "timeout", "pool", "save_as", "disabled", "label")
    return "Move it beside `with`." if fault.kind == "extra_forbidden" and name in beside else fault.fix


def check_destinations(report: Report, graph: Graph) -> None:
    watchers = [each for each in graph.of_type("trigger.watch_folder") if each.text_setting("path")]
    for placed in graph.active if watchers else ():
        for name in placed.type.destinations if placed.type else ():
            for place, text in texts(placed.step.with_.get(name), (*placed.location, "with", name)):
                if watcher := next((each for each in watchers if _writes_into(text, each)), None):
                    report.warn(
                        place,
                        f"This destination is inside the watched folder {watcher.text_setting('path')}.",
                        "The workflow's own output starts no job of its own, but a folder outside is safer.",
                    )


def _writes_into(destination: str, watcher: Placed) -> bool:
    watched = os.path.abspath(os.path.expanduser((watcher.text_setting("path") or "").replace("\0", "")))
    if re.match(r"\$\{\s*(trigger|item)\.path\b[^}]*\}(?!/\.\.)", destination):
        return "replace" not in destination and "relative_to" not in destination
    fixed, has_value, _ = destination.partition("${")
    folder = PurePath(os.path.abspath(os.path.dirname(fixed)))
    if (has_value and not fixed) or not folder.is_relative_to(watched):
        return False
    below = folder.relative_to(watched).parts
    return not below or (
        watcher.step.with_.get("recursive", True) and not any(part[0] == "." for part in below)
    )
