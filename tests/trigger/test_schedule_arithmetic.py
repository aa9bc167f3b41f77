from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.schedule import Schedule, ScheduleError, time_zone

NEW_YORK = time_zone("America/New_York")


def runs(schedule, after, count=3):
    return [run.isoformat() for run in schedule.preview(datetime.fromisoformat(after), count)]


def test_a_time_that_the_clock_change_skips_runs_once_just_after_the_gap():
    assert runs(Schedule.cron("30 2 * * *", NEW_YORK), "2027-03-13T00:00-05:00") == [
        "2027-03-13T02:30:00-05:00",
        "2027-03-14T03:00:00-04:00",
        "2027-03-15T02:30:00-04:00",
    ]


def test_two_times_in_the_gap_make_one_run():
    assert runs(Schedule.cron("0,30 2 * * *", NEW_YORK), "2027-03-14T00:00-05:00", 2) == [
        "2027-03-14T03:00:00-04:00",
        "2027-03-15T02:00:00-04:00",
    ]


def test_a_time_that_occurs_twice_runs_once_even_after_a_restart_in_the_repeated_hour():
    schedule = Schedule.daily(time(1, 30), NEW_YORK)
    first, second = "2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"
    assert runs(schedule, "2027-11-07T00:00-04:00", 2) == [first, second]
    assert runs(schedule, "2027-11-07T01:10-05:00", 1) == [second]


@pytest.mark.parametrize(("line", "day"), [("30 7 * * 4", "Thu"), ("0 0 * * 0", "Sun"), ("0 0 * * 7", "Sun")])
def test_weekdays_are_numbered_as_in_crontab(line, day):
    assert {f"{run:%a}" for run in Schedule.cron(line, UTC).preview(datetime(2027, 1, 1, tzinfo=UTC))} == {
        day
    }


def test_when_both_day_fields_are_restricted_either_may_match():
    days = [run[:10] for run in runs(Schedule.cron("0 0 13 * 5", UTC), "2027-01-02T00:00Z")]
    assert days == ["2027-01-08", "2027-01-13", "2027-01-15"]


def test_weekly_and_monthly_schedules_fall_on_their_days():
    weekly = Schedule.weekly(["Sunday", "wed"], time(9), UTC)
    assert [run[:10] for run in runs(weekly, "2027-01-01T00:00Z", 2)] == ["2027-01-03", "2027-01-06"]
    last = Schedule.monthly("last", time(23), UTC)
    assert [run[:10] for run in runs(last, "2028-01-01T00:00Z", 2)] == ["2028-01-31", "2028-02-29"]


def test_an_interval_plans_the_same_instants_whenever_it_is_armed():
    schedule = Schedule.every(timedelta(minutes=15), NEW_YORK)
    assert runs(schedule, "2027-01-01T00:01Z") == runs(schedule, "2027-01-01T00:14:59Z")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Schedule.cron("0 0 0 * * *", UTC), "has 6"),
        (lambda: Schedule.cron("61 * * * *", UTC), "bad minute"),
        (lambda: Schedule.cron("0 0 30 2 *", UTC), "bad day-of-month"),
        (lambda: Schedule.every(timedelta(0), UTC), "at least"),
        (lambda: Schedule.weekly(["funday"], time(9), UTC), "not a day"),
        (lambda: time_zone("America"), "IANA"),
        (lambda: time_zone("Mars/Olympus"), "IANA"),
    ],
)
def test_a_schedule_that_cannot_arm_says_why(make, words):
    with pytest.raises(ScheduleError, match=words):
        make()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rule=st.sampled_from(
        ["30 1 * * *", "30 2 * * *", "*/20 * * * *", "0,30 1-3 * * *", timedelta(minutes=50)]
    ),
    day=st.sampled_from([datetime(2027, 3, 14, tzinfo=UTC), datetime(2027, 11, 7, tzinfo=UTC)]),
    minutes=st.integers(4 * 60, 9 * 60),
)
def test_every_way_of_asking_agrees_across_a_clock_change(rule, day, minutes):
    schedule, start = Schedule(rule, NEW_YORK), day + timedelta(minutes=minutes)
    instants = [run.astimezone(UTC) for run in schedule.preview(start, 6)]
    assert start < instants[0]
    assert schedule.count_runs(start, instants[-1]) == 6
    for earlier, later in pairwise(instants):
        assert schedule.next_run(earlier).astimezone(UTC) == later
        assert schedule.last_run(later - timedelta(seconds=1)).astimezone(UTC) == earlier
