"""The sign-in table, row by row. Each test counts what CatDV received."""

import grpc
import pytest

from relay.api.v1.catdv_pb2 import PollClipsRequest
from relay.api.v1.catdv_pb2_grpc import CatdvServiceStub
from relay.shared import clock
from tests.catdv.house import fault_of, read, update
from tests.connectors.web import log
from tests.harness import eventually
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import HARBOUR
from tests.simulators.server import CutBody, Drop, Hang

KEY, SIGN_IN, SIGN_OUT = "GET session/key", "POST session", "DELETE session"
# If the first step fails, the job tries a second.
TWO_TRIES = {"first": read(next={"session": "second"}), "second": read()}


def session(outcome):
    return "session", "session", f"catdv_{outcome}"


async def test_a_job_greets_signs_in_works_and_signs_out(house):
    await house.do(read())
    await house.all_signed_out()
    assert house.traffic() == [KEY, SIGN_IN, f"GET clips/{HARBOUR}", SIGN_OUT]


@pytest.mark.parametrize("reading", ["envelope", "html_502"])
async def test_with_no_free_seat_it_tries_for_the_whole_window(house, waits, reading):
    house.catdv.switches.no_seat = reading
    house.catdv.sessions.held_by_people = 5
    began = clock.now()
    assert fault_of(await house.do(read())) == session("no_seat")
    assert clock.now() - began >= 120
    assert house.count(SIGN_IN) == len(waits.seconds) + 1 > 6
    assert house.count(SIGN_OUT) == 0


async def test_tries_for_a_seat_use_none_of_the_five_resends(house, waits):
    house.catdv.fail("POST", "*/session", replies.busy(), times=6)
    house.catdv.fail("GET", "*/clips/*", replies.proxy_error(), times=5)
    assert (await house.do(read(retry_window="10m"))).status == "succeeded"
    assert (house.count(SIGN_IN), house.count(f"GET clips/{HARBOUR}")) == (7, 6)


@pytest.mark.parametrize("reading", ["ERROR", "AUTH"])
async def test_a_refused_password_fails_at_once_and_is_never_repeated(house, waits, reading):
    house.catdv.switches.refused_password = reading
    await house.connect(password="not-the-password")
    job = await house.run(TWO_TRIES)
    assert [fault_of(job.step[slug]) for slug in TWO_TRIES] == [session("sign_in_refused")] * 2
    assert f"'{house.credential}'" in job.message
    await house.all_signed_out()
    assert house.traffic() == [KEY, SIGN_IN]


async def test_a_refused_password_shows_once_a_seat_is_free(house, waits):
    house.catdv.switches.busy_before_password = True
    house.catdv.sessions.held_by_people = 5
    waits.meanwhile = lambda: setattr(house.catdv.sessions, "held_by_people", 0)
    await house.connect(password="not-the-password")
    assert (fault_of(await house.do(read())), house.count(SIGN_IN)) == (session("sign_in_refused"), 2)


async def test_polls_do_not_repeat_a_refused_password_until_it_is_corrected(house):
    polls = CatdvServiceStub(house.relay.node.services["trigger"].host.channel("connectors"))
    search = PollClipsRequest(credential=house.credential, search_json='{"catalog": "Promos"}')
    await house.connect(password="not-the-password")
    for _ in range(3):
        with pytest.raises(grpc.aio.AioRpcError, match="refused the name or password"):
            await polls.PollClips(search)
    assert house.count(SIGN_IN) == 1
    await house.connect()
    assert len((await polls.PollClips(search)).clips) == 3


async def test_a_job_can_be_resumed_once_the_password_is_corrected(house):
    await house.connect(password="not-the-password")
    job = await house.run({"update": update()})
    await house.connect()
    await house.relay.call("ResumeJobs", ids=[job.id])
    await house.relay.until(job.id, lambda job: job.status == "succeeded")
    assert (house.count(SIGN_IN), len(house.catdv.writes)) == (2, 1)


async def test_a_server_that_cannot_be_reached_is_tried_again(house, waits):
    house.catdv.stop()
    step = await house.do(update())
    assert (fault_of(step), len(step.attempts)) == (session("unreachable"), 6)
    waits.meanwhile = house.catdv.start
    assert ((await house.do(update())).status, house.count(SIGN_IN)) == ("succeeded", 1)


BROKEN_OFF = {
    "greeting_dropped": (KEY, Drop()),
    "greeting_502": (KEY, replies.proxy_error(502)),
    "greeting_404": (KEY, replies.proxy_error(404)),
    "sign_in_503": (SIGN_IN, replies.proxy_error(503)),
    "sign_in_502": (SIGN_IN, replies.proxy_error(502)),
    "sign_in_500": (SIGN_IN, replies.crash("html")),
}


@pytest.mark.parametrize("case", BROKEN_OFF)
async def test_a_sign_in_broken_off_before_it_took_a_seat_is_tried_again(house, waits, case):
    request, fault = BROKEN_OFF[case]
    await house.do(read())
    method, path = request.split()
    house.catdv.fail(method, f"*/{path}", fault, times=7)
    step = await house.do(read())
    assert (fault_of(step), len(step.attempts), house.catdv.sessions.sign_ins) == (
        session("sign_in_temporary"),
        6,
        1,
    )
    assert ((await house.do(read())).status, house.catdv.sessions.sign_ins) == ("succeeded", 2)


@pytest.mark.parametrize("new_id", [False, True], ids=["same_id", "new_id"])
async def test_after_a_500_that_signed_it_in_the_job_carries_on(house, new_id):
    house.catdv.switches.sign_ins_answered_with_500 = 1
    house.catdv.switches.new_id_at_sign_in = new_id
    assert (await house.do(read())).status == "succeeded"
    await house.all_signed_out()
    assert house.traffic() == [KEY, SIGN_IN, "GET catalogs", f"GET clips/{HARBOUR}", SIGN_OUT]


async def test_a_500_that_no_probe_can_settle_is_unconfirmed(house, waits):
    house.catdv.switches.sign_ins_answered_with_500 = 1
    house.catdv.fail("GET", "*/catalogs", replies.crash(), times=None)
    assert fault_of(await house.do(read())) == session("sign_in_unconfirmed")
    assert (house.count(SIGN_IN), house.count(SIGN_OUT), house.catdv.seats_in_use) == (1, 1, 0)


UNANSWERED = {
    "seat_taken": Drop(after=True),
    "no_seat_taken": Drop(),
    "cut_short": CutBody(),
    "hung": Hang(after=True),
}


@pytest.mark.parametrize("case", UNANSWERED)
async def test_an_unanswered_sign_in_is_signed_out_and_the_job_sends_no_other(
    house, waits, monkeypatch, case
):
    if case == "hung":
        monkeypatch.setattr("relay.connectors.catdv.sign_in.SIGN_IN_SECONDS", 2)
    house.catdv.fail("POST", "*/session", UNANSWERED[case])
    job = await house.run(TWO_TRIES)
    assert [fault_of(job.step[slug]) for slug in TWO_TRIES] == [session("sign_in_unconfirmed")] * 2
    assert (house.count(SIGN_IN), house.count(SIGN_OUT), house.catdv.seats_in_use) == (1, 1, 0)
    assert (await house.do(read())).status == "succeeded"


@pytest.mark.parametrize(
    "switch", [("new_id_at_sign_in", True), ("key_sets_cookie", False)], ids=lambda s: s[0]
)
async def test_a_seat_whose_cookie_never_arrived_counts_until_it_must_have_expired(house, switch):
    setattr(house.catdv.switches, *switch)
    await house.connect(seats=1, session_timeout="30m")
    house.catdv.fail("POST", "*/session", Drop(after=True))
    assert fault_of(await house.do(read())) == session("sign_in_unconfirmed")
    assert (await house.seats(), house.catdv.seats_in_use) == (["waiting for CatDV's timeout"], 1)
    behind = await house.relay.waiting(await house.relay.start())
    assert (behind.reason, house.count(SIGN_IN)) == ("seat", 1)
    clock.advance(30 * 60)
    assert ((await house.relay.finished(behind.id)).status, house.catdv.sessions.peak) == ("succeeded", 1)


@pytest.mark.parametrize("reply", replies.NOT_CATDV)
async def test_a_server_that_is_not_catdv_gets_no_password(house, waits, reply):
    house.catdv.fail("*", "*", replies.NOT_CATDV[reply], times=None)
    step = await house.do(read())
    assert (fault_of(step), house.traffic()) == (session("address_unusable"), [KEY])
    assert f"'{house.credential}'" in step.error.message


@pytest.mark.parametrize("outcome", ["credential_unavailable", "credential_wrong_kind"])
async def test_a_credential_that_is_gone_or_of_another_kind_fails_the_step_and_routes_apply(house, outcome):
    tell = log("${error.kind} ${error.catdv.kind} ${error.catdv.outcome}")
    await house.apply({"get": read(next={"session": "tell"}), "tell": tell})
    await house.relay.call("DeleteCredential", id=house.credential)
    if outcome == "credential_wrong_kind":
        await house.relay.credential(house.credential, "secret", secret="another-kind-Zq81")
    job = await house.relay.finished(await house.relay.start())
    assert (job.status, job.step["tell"].outputs) == ("succeeded", {"message": " ".join(session(outcome))})
    assert not house.catdv.requests


async def test_a_cancel_during_a_sign_in_strands_no_seat(house):
    house.catdv.fail("POST", "*/session", hang := Hang(after=True))
    job_id = await house.start({"update": update()})
    await eventually(hang.reached.is_set)
    await house.relay.call("CancelJobs", ids=[job_id])
    assert (await house.relay.finished(job_id)).status == "cancelled"
    hang.release()
    await house.all_signed_out()
    assert house.traffic() == [KEY, SIGN_IN, SIGN_OUT]
