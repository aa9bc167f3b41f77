"""Serves `trigger.overdue`."""

from datetime import UTC, datetime, timedelta

from relay.api.v1 import intake_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.durations import describe_duration
from relay.shared.schedule import Schedule
from relay.shared.steps.types.sources import Overdue
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.notes import Note
from relay.trigger.offering import offer_patiently
from relay.trigger.restored import predates_restore

_LONGEST_NAP = 30


async def serve_overdue(core: Core, armed: Armed) -> None:
    settings = armed.settings_as(Overdue)
    daily = settings.daily_deadline()
    note = Note(core.host.database, armed, "overdue")
    noted = await note.read()
    if noted.get("workflow") != settings.workflow or armed.test_only:
        noted = {"workflow": settings.workflow, "since": clock.now(), "success": None, "fired": None}
    facts = noted | {"since": max(noted["since"], armed.enabled_at or 0)}
    await note.write(**facts)
    while True:
        before, now = dict(facts), clock.now()
        found = await core.intake.stub.GetLastSuccess(
            intake_pb2.GetLastSuccessRequest(workflow=settings.workflow)
        )
        # Kept here too, since history is pruned.
        facts["success"] = rpc.moment_of(found.at) if found.HasField("at") else facts["success"]
        if daily:
            lapse = _daily_lapse(daily, now, facts["since"], facts["success"], facts["fired"])
            deadline = daily.next_run(datetime.fromtimestamp(now, UTC)).timestamp()
        else:
            deadline = (facts["success"] or facts["since"]) + (settings.within or 0)
            lapse = deadline if deadline <= now else None
        has_fired = facts["fired"] is not None and (
            facts["fired"] == lapse if daily else facts["fired"] > (facts["success"] or 0)
        )
        if lapse and not has_fired:
            event = _event(armed, settings, lapse, facts["success"])
            event.maybe_handled = await predates_restore(core.host.database, armed, lapse)
            await offer_patiently(armed, event)
            facts["fired"] = lapse
        if facts != before:
            await note.write(**facts)
        message = _lateness(settings, facts["success"]) if lapse else f"'{settings.workflow}' is not late."
        if settings.workflow not in core.intake.workflows:
            message = f"There is no workflow '{settings.workflow}', so it cannot succeed in time."
        armed.report("armed", message, next_run_at=deadline if deadline > now else None)
        nap = deadline - clock.now() if deadline > now else settings.within or 0
        await clock.sleep(min(nap, _LONGEST_NAP))


def _daily_lapse(
    daily: Schedule, now: float, since: float, success: float | None, fired: float | None
) -> float | None:
    """The latest deadline, if no success has met it."""
    due = daily.last_run(datetime.fromtimestamp(now, UTC))
    previous = daily.last_run(due.astimezone(UTC) - timedelta(seconds=1))
    opens = previous.timestamp()
    if fired == opens:
        # What came late yesterday was yesterday's, unless today's deadline follows hard on midnight.
        midnight = due.replace(hour=0, minute=0).timestamp()
        opens = min(midnight, due.timestamp() - 6 * 3600)
    is_met = success is not None and success > opens
    return None if is_met or due.timestamp() <= since else due.timestamp()


def _lateness(settings: Overdue, success: float | None) -> str:
    limit = (
        f"by {settings.daily_at}" if settings.daily_at else f"for {describe_duration(settings.within or 0)}"
    )
    last = f"It last did at {clock.iso(success)}." if success else "It has no success on record."
    return f"The workflow '{settings.workflow}' has not succeeded {limit}. {last}"


def _event(armed: Armed, settings: Overdue, lapse: float, success: float | None) -> intake_pb2.Event:
    values = {
        "workflow": settings.workflow,
        "due_at": clock.iso(lapse),
        "last_success_at": clock.iso(success) if success else None,
        "message": _lateness(settings, success),
    }
    test = armed.trigger.test_id if armed.test_only else ""
    key = f"overdue:{armed.workflow}:{armed.slug}:{lapse:.3f}{test}"
    return intake_pb2.Event(key=key, values_json=jsontext.dumps(values))
