"""Jobs and their history, as the API shows them."""

import heapq
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from google.protobuf import json_format
from sqlalchemy import ColumnElement, Select, func, literal_column, select

from relay.api.v1 import jobs_pb2 as api
from relay.executor.interpreter.nesting import SIZES, live_children
from relay.executor.interpreter.state import LOOP_ITEM, TRIGGER_VISIT, Entry, Json, Position
from relay.executor.jobs.admission import PRODUCTION, file_key
from relay.executor.jobs.control import is_set_aside, job_row, state_of
from relay.executor.jobs.deaths import ALONE
from relay.executor.jobs.held import IS_HELD
from relay.executor.jobs.history import History, stored_length
from relay.executor.node.settings_store import Configuration
from relay.executor.tables import history, jobs
from relay.executor.workflows.definitions import source_of
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Row, Tx, is_postgres
from relay.shared.errors import Invalid
from relay.shared.hiding import HIDDEN, hider
from relay.shared.ids import first_id_at
from relay.shared.jsontext import printable
from relay.shared.steps.types.http import HTTP_REQUEST

T = TypeVar("T")
# An answer or, if it is large, the function that makes it outside the transaction.
Page: TypeAlias = T | Callable[[], T]
STATUSES = ("queued", "running", "waiting", "succeeded", "warning", "cancelled", "failed", "blocked")
_LARGEST_LISTED_VALUE = 4096
_STEPS_PER_PAGE = 1000
_BYTES_PER_PAGE = 2 << 20
_BYTES_PER_LIST = 64 << 20
_MOST_SHOWN_IN_TRANSACTION = 512 << 10
# An author may type a secret straight into a header, or take it from a payload.
_SECRET_HEADER = re.compile(r"authorization|cookie|api[-_]?key|secret|password|token$", re.IGNORECASE)


class JobViews:
    def __init__(self, history: History, configuration: Configuration) -> None:
        self._configuration = configuration
        self._history = history

    def list_jobs(self, tx: Tx, request: api.ListJobsRequest) -> Page[api.ListJobsResponse]:
        size = rpc.page_size(request.page_size)
        job_ids = _matching_ids(tx, request, size + 1)
        trigger = (history.c.job_id == jobs.c.id) & (history.c.visit == TRIGGER_VISIT)
        listed = select().select_from(jobs.join(history, trigger)).order_by(jobs.c.id.desc())
        lengths = listed.add_columns(jobs.c.id, stored_length(tx, jobs.c.outputs, history.c.outputs))
        shown, length, full = _first_few(tx, lengths.where(jobs.c.id.in_(job_ids[:size])), _BYTES_PER_LIST)
        whole = listed.add_columns(jobs, history.c.outputs.label("trigger"))
        rows = tx.execute(whole.where(jobs.c.id.in_(shown))).all()
        # After the jobs were found, so that it has whatever their executors stored with them.
        self._history.secrets.load(tx)
        last = shown[-1] if full else job_ids[size - 1] if len(job_ids) > size else ""

        def show() -> api.ListJobsResponse:
            found = [self._job(row, _brief(self._history.value(row.trigger))) for row in rows]
            return api.ListJobsResponse(jobs=found, next_page_token=last)

        return _shown_now_if_small(show, length)

    def get_job(self, tx: Tx, request: api.GetJobRequest) -> Page[api.GetJobResponse]:
        if request.page_token and not (request.page_token.isdecimal() and len(request.page_token) < 10):
            raise Invalid("The page token is not one that Relay gave.")
        row = job_row(tx, request.id)
        trigger_row = self._history.trigger_row(tx, row.id)
        source = source_of(tx, row.definition) if request.with_source and row.definition else ""
        steps = (history.c.job_id == row.id) & (history.c.type != LOOP_ITEM)
        steps &= history.c.visit >= int(request.page_token or 0)
        lengths = select(
            history.c.visit, stored_length(tx, history.c.notes, history.c.settings, history.c.outputs)
        )
        first = lengths.where(steps).order_by(history.c.visit).limit(_STEPS_PER_PAGE + 1)
        visits, length, full = _first_few(tx, first, _BYTES_PER_PAGE, _STEPS_PER_PAGE)
        last = max(visits, default=-1)
        rows = tx.execute(
            select(history).where(steps, history.c.visit <= last).order_by(history.c.visit)
        ).all()
        self._history.secrets.load(tx)

        def show() -> api.GetJobResponse:
            trigger, state = self._history.entry(trigger_row), state_of(row)
            answer = api.GetJobResponse(
                job=self._job(row, trigger.outputs),
                item_json=_shown((trigger.settings or {}).get("item")),
                source=source,
                next_page_token=str(last + 1) if full else "",
            )
            positions = {each.visit: each for each in state.root.walk()} if state else {}
            for each in rows:
                entry = trigger if each.visit == TRIGGER_VISIT else self._history.entry(each)
                step = _step(entry, positions.get(entry.visit), row.ended_at)
                if entry.visit == TRIGGER_VISIT:
                    step.settings_json = ""
                    step.queued_seconds = (row.started_at or row.ended_at or clock.now()) - row.created_at
                answer.steps.append(step)
            return answer

        return _shown_now_if_small(show, length + len(trigger_row.outputs or "") + len(row.outputs or ""))

    def _job(self, row: Row, trigger: Json | None) -> api.Job:
        held = bool(row.held) and row.ended_at is None
        job = api.Job(
            **{
                name: getattr(row, name) for name in ("id", "workflow", "version", "status", "reason", "mode")
            },
            message=hider.hide(row.message),
            trigger_json=_shown(trigger),
            outputs_json=_shown(self._history.value(row.outputs)),
            file_name=hider.hide(row.file_name),
            parent_id=row.parent_id,
            created_at=rpc.stamp(row.created_at),
            started_at=rpc.stamp(row.started_at),
            ended_at=rpc.stamp(row.ended_at),
            resumable=held or is_set_aside(row) or (row.status == "failed" and row.state is not None),
            held=held,
        )
        if (
            row.submitted_at is not None or (row.reason == ALONE and not row.owner)
        ) and self._configuration.settings.paused:
            job.reason, job.message = (
                "paused",
                "The node is paused. To go on: relay settings set paused=false",
            )
        return job


def _first_few(
    tx: Tx, lengths: Select[Any, int], most_bytes: int, most_rows: float = math.inf
) -> tuple[list[Any], int, bool]:
    """The keys up to the one that fills a page, their rows' length, and whether others follow."""
    keys: list[Any] = []
    total = 0
    with tx.execute(lengths) as rows:
        for key, length in rows:
            if total > most_bytes or len(keys) == most_rows:
                return keys, total, True
            keys.append(key)
            total += length
    return keys, total, False


def _shown_now_if_small(show: Callable[[], T], length: int) -> Page[T]:
    return show() if length <= _MOST_SHOWN_IN_TRANSACTION else show


def _matching_ids(tx: Tx, request: api.ListJobsRequest, limit: int) -> list[str]:
    if unknown := set(request.statuses) - set(STATUSES):
        raise Invalid(f"There is no status {min(unknown)!r}. Choose from: {', '.join(STATUSES)}.")
    newest = select(jobs.c.id).where(*_conditions(request)).order_by(jobs.c.id.desc()).limit(limit)
    if request.file_name:
        return list(tx.scalars(newest.where(*_by_file_name(tx, request))))
    if request.workflow:
        newest = newest.where(jobs.c.workflow == printable(request.workflow))
    elif not request.statuses:
        return list(tx.scalars(newest))
    # One walk down an index for each status; together they would have to be sorted.
    found = [
        tx.scalars(newest.where(jobs.c.status == each)).all() for each in set(request.statuses or STATUSES)
    ]
    return list(heapq.merge(*found, reverse=True))[:limit]


def _by_file_name(tx: Tx, request: api.ListJobsRequest) -> Iterator[ColumnElement[bool]]:
    position = func.strpos if is_postgres(tx) else func.instr
    yield jobs.c.file_key.is_not(None)
    yield position(jobs.c.file_key, file_key(printable(request.file_name))) > 0
    # The concatenations keep the planner from the indexes that lack the name.
    if request.workflow:
        yield jobs.c.workflow + "" == printable(request.workflow)
    if request.statuses:
        yield (jobs.c.status + "").in_(request.statuses)


def _conditions(request: api.ListJobsRequest) -> Iterator[ColumnElement[bool]]:
    if request.HasField("since"):
        yield jobs.c.id >= first_id_at(rpc.moment_of(request.since))
    if request.HasField("until"):
        yield jobs.c.id < first_id_at(rpc.moment_of(request.until))
    if request.page_token:
        yield jobs.c.id < printable(request.page_token)
    if request.modes:
        yield jobs.c.mode.in_([printable(mode) for mode in request.modes])
        if PRODUCTION not in request.modes:
            yield jobs.c.mode != literal_column("'production'")
    if request.held:
        yield IS_HELD
    if request.parent_id:
        yield jobs.c.parent_id == printable(request.parent_id)
    if request.ids:
        yield jobs.c.id.in_([printable(each) for each in request.ids[:1000]])


def _brief(values: Json) -> Json:
    most = _LARGEST_LISTED_VALUE
    return {name: value for name, value in values.items() if jsontext.size(value, most) <= most}


def _step(entry: Entry, position: Position | None, job_ended_at: float | None) -> api.StepRun:
    now = clock.now()
    if entry.ended_at is None and job_ended_at is not None:
        entry.status, entry.ended_at = "failed", job_ended_at
    if entry.ended_at is None:
        _bring_up_to_date(entry, position, now)
    waited = entry.queued + entry.retry_wait + entry.idle
    step = api.StepRun(
        **{name: getattr(entry, name) for name in ("visit", "slug", "type", "position", "status", "next")},
        outcome=printable(entry.outcome),
        message=_text(entry.message),
        settings_json=_shown(entry.settings and _masked(entry.settings)),
        outputs_json=_shown(entry.outputs and _masked_answer(entry)),
        progress=_progress(entry.progress) if entry.progress else None,
        started_at=rpc.stamp(entry.started_at),
        ended_at=rpc.stamp(entry.ended_at),
        queued_seconds=entry.queued,
        retry_wait_seconds=entry.retry_wait,
        working_seconds=max((entry.ended_at or now) - entry.started_at - waited, 0),
    )
    if error := entry.error:
        step.error.kind, step.error.message = error["kind"], _text(error["message"])
        step.error.details_json = _shown(error["details"] or None)
    for each in entry.attempts:
        what, result = _text(each["what"]), _text(each["result"])
        step.attempts.add(
            at=rpc.stamp(each["at"]),
            what=what,
            result=result,
            retry_in_seconds=each.get("parked_for", each["retry_in"]),
        )
    for line in entry.logs:
        step.logs.add(at=rpc.stamp(line["at"]), level=line["level"], message=_text(line["message"]))
    return step


def _progress(figures: Json) -> api.Progress:
    """A newer connectors may report more figures."""
    return json_format.ParseDict(figures, api.Progress(), ignore_unknown_fields=True)


def _bring_up_to_date(entry: Entry, position: Position | None, now: float) -> None:
    """Adds what a step under way has not written yet."""
    if position and position.wait:
        entry.count_wait(position.wait["reason"], now - position.wait["since"])
    elif entry.attempts and (left := entry.attempts[-1]["at"] + entry.attempts[-1]["retry_in"] - now) > 0:
        entry.status, entry.message = "retrying", f"Waiting to retry. {entry.attempts[-1]['result']}"
        entry.retry_wait = max(entry.retry_wait - left, 0)
    if position and position.items_total:
        done = position.items_started - live_children(position)
        rate = done / max(now - entry.started_at, 1e-3)
        entry.progress = {"done": done, "total": position.items_total, "unit": "items", "per_second": rate}
        entry.progress["seconds_left"] = (position.items_total - done) / rate if rate else 0


def _masked(settings: Json) -> Json:
    shown = {name: value for name, value in settings.items() if name != SIZES}
    if isinstance(headers := shown.get("headers"), dict):
        shown["headers"] = {
            name: HIDDEN if _SECRET_HEADER.search(name) else each for name, each in headers.items()
        }
    return shown


def _masked_answer(entry: Entry) -> Json:
    """A cookie that a server sets may sign its bearer in."""
    outputs = entry.outputs or {}
    if entry.type == HTTP_REQUEST.name and "set-cookie" in (outputs.get("headers") or {}):
        return outputs | {"headers": outputs["headers"] | {"set-cookie": HIDDEN}}
    return outputs


def _shown(value: Any) -> str:
    return "" if value is None else jsontext.dumps(hider.hide(value))


def _text(text: str) -> str:
    return printable(hider.hide(text))
