"""trigger.overdue and trigger.event."""

import re

from relay.shared import clock
from tests.harness.client import workflow
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import NOTE, jobs_of, listen, set_clock, state_when, triggered_by, watching

FAIL = {"fail": {"type": "flow.end", "with": {"status": "failed", "message": "on purpose"}}}


async def feed(relay):
    await relay.finished(await relay.start("feed"))


async def looked_again(relay, words):
    await state_when(relay, lambda state: words in state.message, moving=10)


async def test_overdue_fires_once_for_each_lapse_restarts_included(sqlite_relay):
    relay = sqlite_relay
    await relay.apply(workflow(NOTE, id="feed"))
    await relay.apply(triggered_by("overdue", {"workflow": "feed", "within": "1h"}))
    clock.advance(3601)
    assert (await jobs_of(relay, 1))[0].trigger["last_success_at"] is None
    await looked_again(relay, "has not succeeded for 1h")
    clock.advance(5 * 3600)
    await relay.restart()
    await feed(relay)
    await looked_again(relay, "is not late")
    await jobs_of(relay, 1)
    clock.advance(3601)
    assert (await jobs_of(relay, 2))[1].trigger["last_success_at"] is not None


async def test_a_daily_deadline_is_not_met_by_what_came_late_the_day_before(sqlite_relay):
    relay = sqlite_relay
    set_clock("2099-01-01T10:00Z")
    await relay.apply(workflow(NOTE, id="feed"))
    await relay.apply(triggered_by("overdue", {"workflow": "feed", "daily_at": "09:00", "timezone": "UTC"}))
    for instant, is_fed in [
        ("02T08:00", 1),
        ("02T09:01", 0),
        ("03T09:01", 0),
        ("03T11:00", 1),
        ("04T09:01", 0),
    ]:
        set_clock(f"2099-01-{instant}Z")
        await state_when(relay, lambda state: state.next_run_at.seconds > clock.now(), moving=1)
        if is_fed:
            await feed(relay)
    assert [job.trigger["due_at"][8:16] for job in await jobs_of(relay, 2)] == ["03T09:00", "04T09:00"]


async def test_a_burst_of_failures_is_one_job_even_across_a_restart(relay, monkeypatch):
    monkeypatch.setattr("relay.trigger.polling.news._MOST_LISTED", 11)
    await relay.apply(triggered_by("event", {"events": ["job_failed"], "group_for": "1h"}))
    await relay.apply(workflow(FAIL, id="feed"))
    failed = [(await relay.finished(await relay.start("feed"))).id for _ in range(12)]
    await relay.restart()
    values = (await relay.job((await jobs_of(relay, 1, moving=600))[0].id)).trigger
    assert (values["count"], [each["job_id"] for each in values["events"]]) == (12, failed[:11])
    assert re.match(f"Job {failed[0]} of 'feed' failed: .*on purpose", values["message"])
    assert values["message"].endswith("And 2 more.")


async def test_an_alert_that_fails_does_not_fire_itself(sqlite_relay):
    relay = sqlite_relay
    await relay.apply(triggered_by("event", {"group_for": 0}, FAIL))
    await relay.apply(workflow(FAIL, id="feed"))
    for count in (1, 2):
        await feed(relay)
        alert = await relay.finished((await jobs_of(relay, count, moving=1))[-1].id)
        assert (alert.status, [each["workflow"] for each in alert.trigger["events"]]) == ("failed", ["feed"])


async def test_alerts_do_not_fire_on_their_failed_children_or_on_alerts_about_themselves(sqlite_relay):
    relay = sqlite_relay
    failures = {"events": ["job_failed"], "group_for": 0}
    await relay.apply(triggered_by("start", {}, FAIL, id="notify"))
    hand_on = {"tell": {"type": "workflow.start", "with": {"workflow": "notify"}}}
    await relay.apply(triggered_by("event", failures, hand_on))
    await relay.apply(triggered_by("event", failures | {"workflows": ["notify"]}, FAIL, id="fallback"))
    await relay.apply(workflow(FAIL, id="feed"))
    for count in (1, 2):
        await feed(relay)
        await relay.finished((await jobs_of(relay, count, "fallback", moving=1))[-1].id)
    alerts = [await relay.job(job.id) for job in await jobs_of(relay, 2)]
    assert [[each["workflow"] for each in job.trigger["events"]] for job in alerts] == [["feed"], ["feed"]]


async def test_a_trigger_or_storage_going_down_and_coming_back_is_news(sqlite_relay, tmp_path):
    relay, share = sqlite_relay, tmp_path / "share"
    wanted = {"events": ["attention", "trigger_up", "storage_up"]}
    await relay.apply(triggered_by("event", wanted, id="alert"))

    async def told(*kinds):
        async def all_told():
            clock.advance(2)
            jobs = await relay.jobs(workflow="alert")
            return sorted(each["kind"] for job in jobs for each in job.trigger["events"]) == sorted(kinds)

        await eventually(all_told)

    await relay.apply(watching(share))
    await relay.settings(storages=[{"name": "raid", "path": str(share)}])
    await told("trigger_down", "storage_down")
    share.mkdir()
    await told("trigger_down", "storage_down", "trigger_up", "storage_up")


async def test_a_test_of_either_takes_its_next_event(sqlite_relay):
    relay = sqlite_relay
    await relay.apply(workflow(FAIL, id="feed"))
    its_job = await listen(relay, triggered_by("event", {}, id="alert", enabled=False))
    await feed(relay)
    assert (await its_job(moving=1)).trigger["count"] == 1
    late = triggered_by("overdue", {"workflow": "feed", "within": "1m"}, id="late", enabled=False)
    its_job = await listen(relay, late)
    assert (await its_job(moving=10)).trigger["workflow"] == "feed"
