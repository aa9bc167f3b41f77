"""The recovery table, cell by cell. Each test counts what the server received."""

import socket
from email.utils import formatdate
from itertools import pairwise

import pytest

from relay.connectors.network import addresses
from relay.shared import clock
from tests.connectors.web import call, ending, http, log
from tests.harness import eventually, workflow
from tests.simulators.server import CutBody, Drop, Hang, Reply

READ = {"method": "GET"}
KEYED = {"method": "POST", "json": {"n": 1}, "idempotency_header": "Idempotency-Key"}
REPEATABLE = {"method": "PUT", "json": {"n": 1}, "repeatable": True}
WRITE = {"method": "POST", "json": {"n": 1}}
SAFE = {"read": READ, "keyed": KEYED, "repeatable": REPEATABLE}
any_request = pytest.mark.parametrize("sent", [READ, KEYED, WRITE], ids=["read", "keyed", "write"])

IN_DOUBT = {str(status): Reply(status, after=True) for status in (408, 500, 502, 503, 504)}
IN_DOUBT |= {"dropped": Drop(after=True), "cut_short": CutBody()}
FINAL = {
    "authentication": Reply(401),
    "permission": Reply(403),
    "not_found": Reply(404),
    "conflict": Reply(409),
    "invalid_request": Reply(422),
    "unavailable": Reply(501),
    "bad_response": Reply(200, b"not gzip", {"content-encoding": "gzip"}),
}


def look_ups_fail(monkeypatch, *codes):
    """No name server is asked. Once the codes are used up, every name is loopback."""
    left, asked = list(codes), []

    async def look_up(host, port):
        asked.append(host)
        if left:
            raise socket.gaierror(left.pop(0), "from the test")
        return ["127.0.0.1"]

    monkeypatch.setattr(addresses, "look_up", look_up)
    return asked


@any_request
async def test_a_refused_connection_is_tried_again(node, server, waits, sent):
    server.stop()
    waits.meanwhile = server.start
    step = await call(node, server.url, **sent)
    assert (ending(step), len(server.requests)) == ("succeeded", 1)
    assert [each.result for each in step.attempts] == ["The server refused the connection.", "200 OK"]


@any_request
async def test_a_temporary_dns_failure_is_tried_again(node, server, waits, monkeypatch, sent):
    asked = look_ups_fail(monkeypatch, socket.EAI_AGAIN)
    step = await call(node, f"http://service.test:{server.port}/", **sent)
    assert (ending(step), len(asked), len(server.requests)) == ("succeeded", 2, 1)


@any_request
@pytest.mark.parametrize("status", [429, 503])
async def test_a_documented_refusal_is_tried_again(node, server, waits, sent, status):
    server.fail("*", "*", Reply(status))
    step = await call(node, server.url, **sent, refusal_statuses=[status])
    assert (ending(step), len(server.requests)) == ("succeeded", 2)


@pytest.mark.parametrize("fault", [*IN_DOUBT, "429"])
async def test_what_is_safe_to_repeat_is_sent_again(node, server, waits, fault):
    for name in SAFE:
        server.fail("*", f"/{name}", IN_DOUBT.get(fault, Reply(429)))
    steps = {name: http(f"{server.url}/{name}", **sent) for name, sent in SAFE.items()}
    for name, following in pairwise(steps):
        steps[name]["next"] = following
    assert (await node.run(steps)).status == "succeeded"
    assert [len(server.received("*", f"/{name}")) for name in SAFE] == [2, 2, 2]


@pytest.mark.parametrize("fault", IN_DOUBT)
async def test_any_other_write_in_doubt_is_sent_once_and_its_outcome_is_unknown(node, server, waits, fault):
    server.fail("*", "*", IN_DOUBT[fault])
    assert (ending(await call(node, server.url, **WRITE)), len(server.requests)) == ("outcome_unknown", 1)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
async def test_no_method_of_writing_is_taken_to_be_safe_to_repeat(node, server, waits, method):
    server.fail("*", "*", Drop(after=True))
    assert (ending(await call(node, server.url, method)), len(server.requests)) == ("outcome_unknown", 1)


async def test_a_read_with_no_answer_is_sent_again(node, server, waits):
    server.fail("*", "*", Hang())
    step = await call(node, server.url, timeout="1s")
    assert (ending(step), step.attempts[0].result) == ("succeeded", "No answer came within 1s.")
    assert len(server.requests) == len(step.attempts)


async def test_a_write_with_no_answer_is_sent_once(node, server, waits):
    server.fail("*", "*", Hang(after=True))
    assert ending(await call(node, server.url, **WRITE, timeout="1s")) == "outcome_unknown"
    assert len(await eventually(lambda: server.requests)) == 1


async def test_a_write_that_gets_429_fails_as_rate_limited(node, server, waits):
    server.fail("*", "*", Reply(429, headers={"retry-after": "1"}))
    assert (ending(await call(node, server.url, **WRITE)), len(server.requests)) == ("rate_limited", 1)


@any_request
async def test_what_another_try_cannot_mend_fails_at_once(node, server, waits, sent):
    await node.apply(workflow({"call": http(server.url + "/${trigger.payload}", **sent)}))
    for kind, fault in FINAL.items():
        server.fail("*", f"/{kind}", fault)
        job = await node.finished(await node.start(payload=kind))
        assert (job.status, job.reason, len(server.received("*", f"/{kind}"))) == ("failed", kind, 1)
    assert not waits.seconds


@any_request
async def test_a_bad_certificate_fails_at_once(node, tls_server, waits, sent):
    step = await call(node, tls_server.url, **sent)
    assert (ending(step), len(step.attempts), tls_server.requests) == ("transport", 1, [])
    assert "certificate cannot be trusted" in step.error.message


@any_request
async def test_a_host_that_does_not_exist_fails_at_once(node, server, waits, monkeypatch, sent):
    asked = look_ups_fail(monkeypatch, socket.EAI_NONAME)
    step = await call(node, f"http://service.test:{server.port}/", **sent)
    assert (ending(step), len(asked), server.requests) == ("transport", 1, [])


async def test_the_error_route_is_taken_after_five_resends_with_growing_waits(node, server, waits):
    server.fail("*", "*", Reply(503, "Down for works"), times=None)
    steps = {"call": http(server.url, next={"error": "tell"})}
    job = await node.run(steps | {"tell": log("${error.kind} ${error.http.status} ${error.http.body}")})
    assert (job.status, len(server.requests)) == ("warning", 6)
    assert job.step["tell"].outputs == {"message": "unavailable 503 Down for works"}
    assert all(earlier < later for earlier, later in pairwise(waits.seconds))
    assert [each.retry_in_seconds for each in job.step["call"].attempts] == [*waits.seconds, 0]


async def test_waits_are_jittered(node, server, waits):
    for _ in range(2):
        server.fail("*", "*", Reply(503))
        await call(node, server.url)
    assert len(set(waits.seconds)) == 2


async def test_the_five_resends_are_shared_by_all_the_requests_of_a_step(node, server, waits):
    server.fail("GET", "/old", Reply(503), times=3)
    server.fail("GET", "/old", Reply(301, headers={"location": "/new"}))
    server.fail("GET", "/new", Reply(503), times=None)
    assert ending(await call(node, f"{server.url}/old")) == "unavailable"
    assert (len(server.received("GET", "/old")), len(server.received("GET", "/new"))) == (4, 3)


async def test_a_restart_gives_no_more_resends_and_a_resume_does(sqlite_relay, server, waits):
    server.fail("*", "*", Reply(503), times=3)
    server.fail("*", "*", hang := Hang())
    server.fail("*", "*", Reply(503), times=None)
    await sqlite_relay.apply(workflow({"call": http(server.url, timeout="10m", retry_window="1h")}))
    job_id = await sqlite_relay.start()
    await eventually(hang.reached.is_set)
    await sqlite_relay.restart()
    assert ((await sqlite_relay.finished(job_id)).reason, len(waits.seconds)) == ("unavailable", 5)
    await sqlite_relay.call("ResumeJobs", ids=[job_id])
    await sqlite_relay.idle()
    assert len(waits.seconds) == 10


async def test_recovery_ends_with_its_window(node, server, waits):
    server.fail("*", "*", Reply(503), times=None)
    waits.meanwhile = lambda: clock.advance(400)
    step = await call(node, server.url, retry_window="10m")
    assert len(server.requests) == 3
    assert "end of the retry window of 10m" in step.error.message


@pytest.mark.parametrize("window", ["500ms", "61m"])
async def test_a_window_outside_a_second_to_an_hour_is_refused(node, server, window):
    with pytest.raises(AssertionError, match="between 1s and 1h"):
        await call(node, server.url, retry_window=window)


@pytest.mark.parametrize("as_date", [False, True], ids=["seconds", "date"])
async def test_retry_after_is_obeyed(node, server, waits, as_date):
    due = int(clock.now()) + 600
    server.fail(
        "*", "*", Reply(429, headers={"retry-after": formatdate(due, usegmt=True) if as_date else "600"})
    )
    assert ending(await call(node, server.url, retry_window="1h")) == "succeeded"
    assert due <= server.requests[1].at
    assert waits.seconds[0] < 601


@pytest.mark.parametrize("header", ["Wed, 21 Oct 2015 07:28:00 GMT", "0.5", "soon", "-3", "1e9", ""])
async def test_an_invalid_retry_after_gets_the_normal_wait(node, server, waits, header):
    server.fail("*", "*", Reply(503, headers={"retry-after": header}))
    assert (ending(await call(node, server.url)), len(server.requests)) == ("succeeded", 2)
    assert 0.6 <= waits.seconds[0] <= 1


async def test_a_retry_after_past_the_window_fails_at_once_and_says_so(node, server, waits):
    server.fail("*", "*", Reply(429, headers={"retry-after": "300"}))
    step = await call(node, server.url)
    assert (ending(step), len(server.requests), waits.seconds) == ("rate_limited", 1, [])
    assert "Retry-After of 5m reaches past the retry window of 2m" in step.error.message


async def test_an_idempotency_key_is_the_same_on_each_attempt_and_new_for_each_step_run(node, server, waits):
    server.fail("*", "*", Drop(after=True), times=2)
    steps = {"first": http(server.url, **KEYED, next="second"), "second": http(server.url, **KEYED)}
    for _ in range(2):
        await node.run(steps)
    keys = [each.headers["idempotency-key"] for each in server.requests]
    assert (len(keys), len(set(keys[:3])), len(set(keys))) == (6, 1, 4)
