"""Calls to one host or credential have a share of an executor's places, and an outage is one entry."""

import asyncio

import pytest
from sqlalchemy import select

from relay.executor.dispatch.in_memory import InMemoryDispatcher
from relay.executor.outages.lines import service_line
from relay.executor.outages.services import Services
from relay.executor.tables import news
from relay.shared import clock
from relay.shared.steps.catalog import catalog
from tests.connectors.web import http, log
from tests.harness import eventually, workflow
from tests.outages.lines import claims, in_time, no_entries, parked, places
from tests.simulators.server import Hang, Reply


@pytest.mark.parametrize(
    ("type_name", "settings", "line"),
    [
        ("http.request", {"url": "https://ana:pw@MAM.example:8443/a?b"}, "service:mam.example:8443"),
        ("http.request", {"url": "https://mam.example/", "credential": "mam"}, "service:mam.example"),
        ("http.request", {"url": "http://[unclosed"}, ""),
        ("sftp.upload", {"credential": "vault"}, "service:credential/vault"),
        ("catdv.get_clip", {}, "service:credential/house"),
        ("s3.presign", {"credential": "vault"}, ""),
        ("file.copy", {}, ""),
    ],
)
def test_a_service_is_a_host_or_else_a_credential(type_name, settings, line):
    assert service_line(catalog()[type_name], settings, {"catdv": "house"}) == line


async def fill(services, line):
    """How many turns the service gives at once."""
    count = 0
    while services.room(line):
        assert await services.take_turn(line, f"{line}{count}", "flow", called=False)
        count += 1
    return count


@pytest.mark.parametrize(("cap", "shares"), [(64, [48, 12, 3]), (8, [6, 1]), (2, [1]), (1, [1])])
async def test_each_service_leaves_places_for_others(cap, shares):
    services = Services(lambda: cap)
    assert [await fill(services, line) for line in "abc"[: len(shares)]] == shares


async def test_a_turn_that_ends_goes_to_the_job_that_has_waited_longest():
    services = Services(lambda: 2)
    await fill(services, "a")
    gone, second, third = (
        asyncio.create_task(services.take_turn("a", job, "flow", called=False)) for job in "xyz"
    )
    await asyncio.sleep(0)
    gone.cancel()
    await asyncio.wait([gone])
    services.end_turn("a", "a0")
    assert await second and not third.done()
    services.end_turn("a", "y")
    assert await third


async def test_a_service_that_keeps_failing_is_only_tried_now_and_then():
    services = Services(lambda: 64)
    for _ in range(5):
        services.at("a").failed("job", "It answered 503.", silent=False)
        clock.advance(3)
    assert await fill(services, "a") == 5
    assert not await services.take_turn("a", "late", "flow", called=False)
    assert await services.take_turn("a", "first", "other", called=False)
    assert not await services.take_turn("a", "second", "other", called=False)
    assert services.room("a") == 0
    services.new_second()
    assert services.room("a") == 5
    services.at("a").answered()
    assert services.room("a") == 42


async def test_a_long_trial_at_a_silent_service_does_not_keep_the_next_back_for_ever():
    services = Services(lambda: 64)
    await services.take_turn("a", "job", "flow", called=False)
    clock.advance(30)
    services.at("a").failed("job", "No answer came.", silent=True)
    services.end_turn("a", "job")
    assert await fill(services, "a") == 1
    clock.advance(61)
    assert services.room("a") == 1


async def test_a_silent_host_leaves_places_and_its_line_goes_on_when_it_answers(relay, server):
    await relay.settings(job_cap=4)
    server.fail("POST", "*", hang := Hang(), times=None)
    await relay.apply(workflow({"call": http(server.url + "/${job.id}", "POST", timeout="5m")}))
    started = [await relay.start() for _ in range(12)]
    waiting = await parked(relay, 9, "service")
    assert len(server.received()) == 3
    assert server.url.removeprefix("http://") in (await relay.job(waiting[0])).message
    assert (await relay.run({"say": log()}, id="other")).status == "succeeded"
    clock.advance(30)
    (entry,) = await eventually(relay.attention)
    assert (entry.kind, entry.waiting_jobs) == ("service", 12)
    assert server.url.removeprefix("http://") in entry.message

    hang.release()
    assert {(await relay.finished(job_id)).status for job_id in started} == {"succeeded"}
    assert sorted(each.path for each in server.received()) == [f"/{job_id}" for job_id in sorted(started)]
    assert await places(relay) == []
    await eventually(lambda: no_entries(relay))


async def test_writes_are_not_sent_one_after_another_into_silence(sqlite_relay, server):
    relay = sqlite_relay
    await relay.settings(job_cap=8, paused=True)
    server.fail("POST", "*", hang := Hang(), times=None)
    await relay.apply(workflow({"call": http(server.url, "POST", timeout="${trigger.payload.timeout}")}))
    for timeout in ["5s"] * 6 + ["5m"] * 24:
        await relay.start(payload={"timeout": timeout})
    await relay.settings(paused=False)
    await eventually(lambda: len(server.received()) == 6)
    clock.advance(10)

    async def six_failed():
        return len(await relay.jobs(statuses=["failed"])) == 6

    await eventually(six_failed)
    await parked(relay, 23, "service")
    await eventually(lambda: len(server.received()) == 7)
    hang.release()
    await relay.idle()
    assert await six_failed() and len(server.received()) == 30


@pytest.mark.parametrize("comes", ["before", "after"])
async def test_a_silent_address_does_not_hold_up_another_workflow_at_that_host(relay, server, comes):
    await relay.settings(job_cap=4)
    server.fail("POST", "/sick", Hang(), times=None)
    await relay.apply(workflow({"call": http(server.url + "/sick", "POST", timeout="${trigger.payload}")}))
    await relay.apply(workflow({"call": http(server.url + "/well")}, id="other"))
    for _ in range(3):
        await relay.start(payload="4s")
    await eventually(lambda: len(server.received()) == 3)
    for _ in range(6):
        await relay.start(payload="1h")
    well = await relay.start("other") if comes == "before" else None
    clock.advance(10)
    await eventually(lambda: len(server.received("POST")) > 3)
    assert (await relay.finished(well or await relay.start("other"), 20)).status == "succeeded"


async def test_a_job_that_tries_again_and_again_goes_to_the_back_of_the_line(sqlite_relay, server):
    relay = sqlite_relay
    await relay.settings(job_cap=2)
    server.fail("GET", "/old", Reply(404))
    server.fail("GET", "/slow", hang := Hang())
    retry = {"retry": {"on": ["not_found"], "every": "1m", "for": "6h"}}
    await relay.apply(workflow({"call": http(server.url + "/${trigger.payload}", timeout="1h") | retry}))
    await relay.start(payload="old")
    await parked(relay, 1, "retry")
    await relay.start(payload="slow")
    await eventually(hang.reached.is_set)
    await relay.start(payload="new")
    await parked(relay, 1, "service")
    clock.advance(60)
    await parked(relay, 2, "service")
    hang.release()
    await relay.idle()
    assert [each.path for each in server.received()] == ["/old", "/slow", "/new", "/old"]


async def test_a_job_that_has_waited_for_its_pool_does_not_queue_again_at_its_service(
    sqlite_relay, server, monkeypatch
):
    """It would give up its place in the pool for that, and so go round the two lines for ever."""
    relay = sqlite_relay
    # The line stays, as a long one does.
    monkeypatch.setattr(Services, "room", lambda *_: 0)
    await relay.settings(job_cap=2, pools={"mam": 1})
    server.fail("GET", "*", hang := Hang())
    await relay.apply(workflow({"call": http(server.url, timeout="1h") | {"pool": "mam"}}))
    await relay.apply(workflow({"call": http(server.url)}, id="other"))
    await relay.start()
    await eventually(hang.reached.is_set)
    await relay.start("other")
    await parked(relay, 1, "service")
    pooled = await relay.start()
    await parked(relay, 1, "pool")
    hang.release()
    assert (await relay.finished(pooled, 15)).status == "succeeded"


@pytest.mark.parametrize("down", [True, False], ids=["down", "busy"])
async def test_a_timeout_ends_a_wait_only_for_a_service_that_is_down(sqlite_relay, server, down):
    relay = sqlite_relay
    await relay.settings(job_cap=2)
    server.fail("POST", "*", hang := Hang(), times=None)
    await relay.apply(workflow({"call": http(server.url, "POST", timeout="${trigger.payload}")}))
    await relay.apply(workflow({"call": http(server.url, "POST") | {"timeout": "20s"}}, id="hurried"))
    if down:
        await relay.start("hurried")
        await eventually(hang.reached.is_set)
        clock.advance(20)
        await relay.idle()
    await relay.start(payload="1h")
    await eventually(lambda: len(server.received()) == 1 + down)
    hurried = await relay.start("hurried")
    await parked(relay, 1, "service")
    clock.advance(21)
    if down:
        job = await relay.finished(hurried)
        assert (job.reason, "is down" in job.message, len(server.received())) == ("timeout", True, 2)
        return

    async def has_looked():
        return (await claims(relay))[hurried] == 2

    await eventually(has_looked)
    await parked(relay, 1, "service")
    hang.release()
    assert (await relay.finished(hurried)).status == "succeeded"


async def test_a_long_outage_is_one_entry_through_a_restart_and_goes_with_it(relay, server):
    server.fail("GET", "*", Reply(503), times=None)
    retry = {"retry": {"on": ["unavailable"], "every": "20s", "for": "6h"}}
    await relay.apply(workflow({"call": http(server.url, retry_window="10s") | retry}))
    started = [await relay.start() for _ in range(4)]
    await in_time(relay.attention, 5)
    await relay.restart()

    async def all_counted():
        (entry,) = await relay.attention()
        assert entry.kind == "service" and "503" in entry.message
        return entry.waiting_jobs == 4

    await eventually(all_counted)
    server.heal()
    await in_time(lambda: no_entries(relay))

    async def all_succeeded():
        return len(await relay.jobs(statuses=["succeeded"])) == len(started)

    await in_time(all_succeeded)
    assert await places(relay) == []


async def test_an_outage_that_other_answers_interrupt_is_news_once(sqlite_relay, server):
    relay = sqlite_relay
    server.fail("GET", "/sick", Reply(500), times=None)
    retry = {"retry": {"on": ["unavailable"], "every": "5s", "for": "6h"}}
    await relay.apply(workflow({"call": http(server.url + "/sick", retry_window="10s") | retry}))
    await relay.start()
    await in_time(relay.attention, 5)
    assert (await relay.run({"call": http(server.url + "/well")}, id="other")).status == "succeeded"
    await eventually(lambda: no_entries(relay))
    await in_time(relay.attention, 5)
    assert await relay.database.read(lambda tx: tx.scalars(select(news.c.kind)).all()) == ["attention"]


async def test_a_service_with_a_line_is_listed_with_its_fault():
    services = Services(lambda: 1)
    await fill(services, "a")
    service = services.at("a")
    service.has_line = True
    clock.advance(30)
    assert service.problem() == "is not answering."
    service.failed("a0", "It answered 503.", silent=False)
    assert service.problem() == "keeps failing. It answered 503."


async def test_a_short_fault_and_a_refusal_raise_no_entry(sqlite_relay, server):
    server.fail("GET", "/once", Reply(503))
    server.fail("GET", "/missing", Reply(404), times=None)
    for path in ("/once", "/missing", "/missing"):
        await sqlite_relay.run({"call": http(server.url + path)})
        clock.advance(20)
        await asyncio.sleep(0.1)
    assert await sqlite_relay.attention() == []


async def test_a_crowd_that_only_tries_again_does_not_go_ahead_of_new_jobs(
    sqlite_relay, tmp_path, monkeypatch
):
    relay = sqlite_relay
    look = {"type": "file.checksum", "with": {"source": str(tmp_path / "absent")}}
    await relay.apply(workflow({"look": look | {"retry": {"on": ["not_found"], "every": "1h", "for": "9h"}}}))
    for _ in range(50):
        await relay.start()
    await parked(relay, 50, "retry")
    submitted, submit = [], InMemoryDispatcher.submit

    def noted(dispatcher, tx, job_ids, *, first=False):
        submitted.extend([first] * len(job_ids))
        submit(dispatcher, tx, job_ids, first=first)

    monkeypatch.setattr(InMemoryDispatcher, "submit", noted)
    clock.advance(3600)
    await eventually(lambda: len(submitted) == 50)
    assert submitted.count(True) == 20
