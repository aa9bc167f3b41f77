"""Fills in a step's settings, and refuses to remove a path that a blank value has left a part out of.

A path may be put together steps before it is used, so each history entry keeps the gaps that its settings
made or read, and a step knows those of the entries that it can take values from.
"""

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.nesting import path_of
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.state import TRIGGER_VISIT, Json, Position
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.expressions import Mode
from relay.shared.expressions.gaps import TRACE, Gap, GapTrace, all_below, is_blank
from relay.shared.steps.item import item_of
from relay.shared.steps.types.basics import WORKFLOW_START
from relay.shared.steps.types.files import FILE_LIST
from relay.shared.workflow.compiled import setting_mode


def settings_renderer(job: Job, position: Position, step: PlannedStep) -> Callable[[], tuple[Json, Json]]:
    """A function for any thread, which gives the step's settings and their gaps.

    It raises ExpressionError, or StepFailed for a path that the step must not remove.
    """
    scope = job.scope(position)
    if not job.may_remove:
        return lambda: (step.settings.render(scope), {})
    return partial(_render_with_gaps, job, step, scope, _known_gaps(job, position), position.item)


def _render_with_gaps(
    job: Job, step: PlannedStep, scope: Json, known: Mapping[str, Any], item: Json | None
) -> tuple[Json, Json]:
    removed = step.type.removes
    writes = any(name in step.settings.templates for name in step.type.destinations)
    settings: Json = {}
    gaps: dict[str, Any] = dict(known) if step.type is WORKFLOW_START else {}
    for name, template in step.settings.templates.items():
        trace = GapTrace(known)
        token = TRACE.set(trace)
        try:
            value = settings[name] = template.render(scope)
        finally:
            TRACE.reset(token)
        if setting_mode(step.type, name) is not Mode.PATH:
            gaps |= {text: gap for text, gap in trace.found.items() if not is_blank(text)}
            continue
        for path in value if isinstance(value, list) else [value]:
            if not isinstance(path, str) or not (gap := trace.found.get(path)):
                continue
            if name in removed:
                _refuse_unless_certain(job, path, gap, known)
            elif not writes and not (gap.is_subfolder and _lists_one_level(step)):
                # A step that only reads may publish this path, or what it finds there, without the gap.
                gaps[all_below(_tidied(path))] = gap._replace(at_end=False)
    takes_item = "source" in removed and settings.get("source") is None
    if takes_item and item and (gap := GapTrace(known).gap_in(item["path"])):
        _refuse_unless_certain(job, item["path"], gap, known)
    return settings, gaps


def _lists_one_level(step: PlannedStep) -> bool:
    """The files beside a watched one are its neighbours at the top, as they are in any subfolder."""
    written = step.step.with_
    return step.type is FILE_LIST and not written.get("recursive") and written.get("kind", "files") == "files"


def _known_gaps(job: Job, position: Position) -> ChainMap[str, Any]:
    chain = [position]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    noted = [gaps for each in chain for gaps in job.gaps_of(each)]
    known = ChainMap({}, *noted, job.given.get("gaps", {}))
    for each in chain if known else ():
        if each.index is not None and each.parent:
            # A loop carries its item's path less any final slash.
            path = path_of((job.entry_at(each.parent).settings or {})["items"][each.index])
            if path and (gap := GapTrace(known).gap_in(path)):
                known[item_of(path, 0)["path"]] = gap
    return known


def _refuse_unless_certain(job: Job, path: str, gap: Gap, known: Mapping[str, Any]) -> None:
    if not gap.at_end and _is_the_jobs_own_file(job, _tidied(path), gap, known):
        return
    fix = "Give it a value, or test for one with flow.if before this step."
    if gap.is_subfolder:
        fix = "It is blank at the top of the watched folder. Use ${trigger.path}, or test it with flow.if."
    raise StepFailed(
        ErrorKind.INVALID_REQUEST,
        f"{path} was not touched: {gap.value} is blank, or only slashes, dots or spaces, so a part of the "
        f"path is missing and it leads somewhere else. {fix}",
    )


def _is_the_jobs_own_file(job: Job, path: str, gap: Gap, known: Mapping[str, Any]) -> bool:
    """Whether it is the file that the job began with or, at the top of a watch folder, one that goes with it.

    A name with no extension may be the folder of another delivery, and so may anything that a listing found.
    """
    item = job.given.get("item")
    if not item or job.given.get("gaps"):
        return False
    if path == item["path"]:
        return True
    if not (gap.is_subfolder and "folder" in (job.entries[TRIGGER_VISIT].outputs or {})):
        return False
    folder, name = posixpath.split(path)
    if re.match(rf"{re.escape(item['basename'])}(?![^\W_])", name):
        return True
    return bool(posixpath.splitext(name)[1]) and GapTrace(known).gap_in(folder) is None


def _tidied(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")
