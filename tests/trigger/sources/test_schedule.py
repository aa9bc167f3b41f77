import json
import re
from datetime import datetime

import pytest

from relay.shared import clock
from relay.trigger.timing import schedules
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import fill_queue, jobs_of, listen, set_clock, state_when, triggered_by

HOURLY = triggered_by("schedule", {"cron": "0 * * * *", "timezone": "UTC"})


async def go_to(relay, instant):
    """Sets the clock, and returns once the schedule has taken notice."""
    set_clock(instant)
    return await state_when(relay, lambda state: 0 < state.next_run_at.seconds - clock.now() <= 86400 + 3600)


def planned(jobs):
    return [job.trigger["scheduled_at"] for job in jobs]


async def test_the_alarm_starts_a_job_at_the_planned_instant_with_its_offset(sqlite_relay, monkeypatch):
    monkeypatch.setattr(schedules, "_PATROL_SECONDS", 3600)
    set_clock("2099-07-01T06:30Z")
    await sqlite_relay.apply(triggered_by("schedule", {"every": "1s", "timezone": "Europe/Berlin"}))
    job = (await eventually(sqlite_relay.jobs))[-1]
    assert re.fullmatch(r"2099-07-01T08:3\d:\d\d\+02:00", job.trigger["scheduled_at"])
    assert job.created_at >= datetime.fromisoformat(job.trigger["scheduled_at"]).timestamp()


@pytest.mark.parametrize(
    ("line", "day", "hours", "run"),
    [
        ("30 2 * * *", "2100-03-14", ["07:00", "07:30"], "03:00:00-04:00"),
        ("30 1 * * *", "2100-11-07", ["05:30", "06:00", "06:30"], "01:30:00-04:00"),
    ],
)
async def test_a_day_with_a_clock_change_has_one_run(sqlite_relay, line, day, hours, run):
    set_clock(f"{day}T05:00Z")
    await sqlite_relay.apply(triggered_by("schedule", {"cron": line, "timezone": "America/New_York"}))
    for hour in hours:
        await go_to(sqlite_relay, f"{day}T{hour}:01Z")
    assert planned(await jobs_of(sqlite_relay, 1)) == [f"{day}T{run}"]


async def test_runs_missed_while_stopped_are_counted_but_not_those_while_disabled(sqlite_relay):
    relay = sqlite_relay
    set_clock("2099-01-01T00:30Z")
    await relay.apply(HOURLY)
    await relay.__aexit__()
    set_clock("2099-01-01T03:00:01Z")
    await relay.__aenter__()
    assert (await state_when(relay, lambda state: state.state == "armed")).missed == 3
    await relay.call("SetEnabled", id="flow", enabled=False)
    assert not (await relay.call("ListTriggerStates")).triggers
    set_clock("2099-01-01T09:30Z")
    await relay.call("SetEnabled", id="flow", enabled=True)
    assert (await state_when(relay, lambda state: state.state == "armed")).missed == 0
    assert await relay.jobs() == []


async def test_overlap_skip_starts_nothing_while_the_last_job_is_unfinished(sqlite_relay):
    set_clock("2099-01-01T00:30Z")
    slow = {"pause": {"type": "flow.wait", "with": {"for": "90m"}}}
    await sqlite_relay.apply(triggered_by("schedule", {"every": "1h", "overlap": "skip"}, slow))
    await go_to(sqlite_relay, "2099-01-01T01:00:01Z")
    first = await sqlite_relay.waiting((await jobs_of(sqlite_relay, 1))[0].id)
    assert "unfinished: 1" in (await go_to(sqlite_relay, "2099-01-01T02:00:01Z")).message
    set_clock("2099-01-01T02:45Z")
    await sqlite_relay.finished(first.id)
    await go_to(sqlite_relay, "2099-01-01T03:00:01Z")
    await jobs_of(sqlite_relay, 2)


async def test_a_run_that_finds_the_queue_full_starts_when_there_is_room(sqlite_relay):
    set_clock("2099-01-01T00:58Z")
    await sqlite_relay.apply(HOURLY)
    make_room = await fill_queue(sqlite_relay)
    assert "queue is full" in (await go_to(sqlite_relay, "2099-01-01T01:00:01Z")).message
    await make_room()
    assert planned(await jobs_of(sqlite_relay, 1, moving=1)) == ["2099-01-01T01:00:00+00:00"]


async def test_a_run_by_hand_has_the_schedules_offset_too(sqlite_relay):
    daily = triggered_by("schedule", {"daily_at": "06:00", "timezone": "Asia/Kolkata"})
    assert (await sqlite_relay.rehearse(daily)).trigger["scheduled_at"].endswith("+05:30")


async def test_a_test_takes_the_drafts_next_run(sqlite_relay):
    its_job = await listen(sqlite_relay, triggered_by("schedule", {"every": "1m"}, enabled=False))
    job = await its_job(moving=10)
    assert (job.mode, job.status, "scheduled_at" in job.trigger) == ("test", "succeeded", True)


async def test_a_draft_previews_five_runs_or_says_why_it_cannot_arm(sqlite_relay):
    async def preview(**settings):
        return await sqlite_relay.call("PreviewSchedule", settings_json=json.dumps(settings))

    set_clock("2099-01-01T00:00Z")
    instants = (await preview(monthly={"day": "last", "time": "9:05"}, timezone="Asia/Tokyo")).instants
    assert (len(instants), instants[1]) == (5, "2099-02-28T09:05:00+09:00")
    assert "exactly one of" in (await preview(every="1h", cron="* * * * *")).problem
    assert "24-hour clock" in (await preview(daily_at="25:00")).problem
