"""Who holds a seat, for how long, and who waits."""

import asyncio

import grpc
import pytest

from relay.shared import clock
from tests.catdv.house import House, in_turn, read, update
from tests.connectors.web import answer_ok, entries_of, http, log
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.simulators.catdv import CatdvSimulator, replies
from tests.simulators.catdv.seed import HARBOUR
from tests.simulators.server import Drop, Hang, LoopbackServer, Reply

SIGN_IN, SIGN_OUT = "POST session", "DELETE session"


def wait(duration):
    return {"type": "flow.wait", "with": {"for": duration}}


def parallel(**branches):
    return {"type": "flow.parallel", "first": list(branches), "steps": branches}


@pytest.fixture
def slow():
    """`slow.step` calls a server that keeps it waiting until `slow.hang.release()`."""
    with LoopbackServer(answer_ok) as server:
        server.hang = Hang()
        server.fail("*", "*", server.hang, times=None)
        server.step = http(server.url, timeout="1h")
        yield server


async def holder(house, slow):
    """A job that has signed in, and is at work on something else."""
    job_id = await house.start(in_turn(get=read(), work=slow.step, again=read()), id="holder")
    await eventually(slow.hang.reached.is_set)
    return job_id


async def test_one_sign_in_serves_all_of_a_jobs_steps_branches_and_items(house):
    each = {"type": "flow.for_each", "with": {"items": [1, 2, 3], "concurrency": 3}}
    each |= {"first": "item", "steps": {"item": read()}}
    job = await house.run(in_turn(both=parallel(left=read(), right=update()), each=each, last=read()))
    await house.all_signed_out()
    assert (job.status, house.count(SIGN_IN), house.count(SIGN_OUT)) == ("succeeded", 1, 1)


async def test_a_job_that_reaches_no_catdv_step_takes_no_seat(house):
    choice = {"type": "flow.if", "with": {"condition": False}, "next": {"then": "get"}}
    steps = in_turn(off=update() | {"disabled": True}, choice=choice, get=read())
    assert ((await house.run(steps)).status, house.catdv.requests) == ("succeeded", [])


async def test_jobs_do_not_share_a_sign_in(house, slow):
    await holder(house, slow)
    await house.do(read())
    first, second = house.catdv.received("GET", "*/clips/*")
    assert first.headers["cookie"] != second.headers["cookie"]


ENDINGS = {
    "failed": log("${trigger.payload.missing}"),
    "warning": {"type": "flow.end", "with": {"status": "warning"}},
    "cancelled": wait("50s"),
}


@pytest.mark.parametrize("status", ENDINGS)
async def test_every_end_of_a_job_signs_out(house, status):
    job_id = await house.start(in_turn(get=read(), last=ENDINGS[status]), {})
    if status == "cancelled":
        await house.relay.waiting(job_id)
        await house.relay.call("CancelJobs", ids=[job_id])
    assert (await house.relay.finished(job_id)).status == status
    await house.all_signed_out()
    assert (house.count(SIGN_IN), house.count(SIGN_OUT)) == (1, 1)


async def test_jobs_past_the_cap_wait_in_order_visibly_and_hold_up_no_other(relay, catdv, slow):
    house = await House(relay, catdv).connect(seats=1)
    await relay.settings(job_cap=2)
    await holder(house, slow)
    await house.apply({"update": update(value="${trigger.payload}")})
    line = [await relay.waiting(await relay.start(payload=name)) for name in "abcd"]
    assert {(job.reason, f"'{house.credential}' allows Relay 1" in job.message) for job in line} == {
        ("seat", True)
    }
    assert dict((await relay.call("GetStats")).waiting_for_seats) == {house.credential: 4}
    assert (await relay.run({"tell": log()}, id="seatless")).status == "succeeded"
    await relay.call("CancelJobs", ids=[line[0].id])
    await relay.finished(line[0].id)
    slow.hang.release()
    await relay.start(payload="e")
    await relay.idle()
    assert [value for *_, sent in catdv.writes for value in sent["fields"].values()] == list("bcde")
    await house.all_signed_out()
    assert catdv.sessions.peak == 1


async def test_the_default_cap_is_two_and_raising_it_lets_the_line_in(house, slow):
    await house.apply(in_turn(get=read(), work=slow.step))
    for _ in range(3):
        await house.relay.start()
    await eventually(lambda: house.relay.jobs(statuses=["waiting"]))
    await eventually(lambda: len(slow.requests) == 2)
    assert await house.seats() == ["signed in"] * 2
    await house.connect(seats=3)
    await eventually(lambda: house.catdv.seats_in_use == 3)


async def test_time_in_line_for_a_seat_is_not_part_of_the_retry_window(house, slow, waits):
    await house.connect(seats=1)
    await holder(house, slow)
    behind = await house.relay.waiting(await house.start({"update": update(retry_window="1m")}))
    house.catdv.fail("PUT", "*", replies.busy())
    clock.advance(120)
    slow.hang.release()
    assert ((await house.relay.finished(behind.id)).status, len(waits.seconds)) == ("succeeded", 1)


async def test_a_verification_waits_under_the_same_cap(house, slow):
    await house.connect(seats=1)
    await holder(house, slow)
    verifying = asyncio.create_task(house.relay.call("VerifyCredential", id=house.credential))

    def gave_up():
        clock.advance(2)
        return verifying.done()

    await eventually(gave_up)
    assert "No CatDV seat came free" in verifying.result().credential.state_message
    assert house.count(SIGN_IN) == 1


async def test_a_short_wait_keeps_the_seat(house):
    job_id = await house.start(in_turn(get=read(), pause=wait("1m"), again=read()))
    await house.relay.waiting(job_id)
    clock.advance(60)
    assert ((await house.relay.finished(job_id)).status, house.count(SIGN_IN)) == ("succeeded", 1)


async def test_a_long_wait_gives_the_seat_back_and_the_job_signs_in_again(house):
    job_id = await house.start(in_turn(get=read(), pause=wait("4m"), again=read()))
    await house.relay.waiting(job_id)
    await house.all_signed_out()
    clock.advance(240)
    job = await house.relay.finished(job_id)
    assert (job.status, house.count(SIGN_IN), len(job.step["again"].attempts)) == ("succeeded", 2, 1)


async def test_waiting_for_a_person_gives_the_seat_back(house):
    ask = {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "again"}}
    job = await house.relay.waiting(await house.start(in_turn(get=read(), ask=ask, again=read())))
    await house.all_signed_out()
    [question] = await entries_of(house.relay, job.id)
    await house.relay.call("DecideApproval", id=question.id, approved=True)
    assert ((await house.relay.finished(job.id)).status, house.count(SIGN_IN)) == ("succeeded", 2)


async def test_waiting_for_a_pool_gives_the_seat_back(house, slow):
    await house.relay.apply(workflow({"work": slow.step | {"pool": "one"}}, id="pooled"))
    await house.relay.start("pooled")
    await eventually(slow.hang.reached.is_set)
    job = await house.relay.waiting(await house.start(in_turn(get=read(), work=slow.step | {"pool": "one"})))
    await house.all_signed_out()
    slow.hang.release()
    assert (job.reason, (await house.relay.finished(job.id)).status) == ("pool", "succeeded")


async def test_the_seat_stays_while_one_branch_is_at_work(house, slow):
    both = parallel(pause=wait("2m"), work=slow.step)
    job_id = await house.start(in_turn(get=read(), both=both, again=read()))
    await eventually(slow.hang.reached.is_set)
    clock.advance(120)
    await house.relay.until(job_id, lambda job: job.step["pause"].status == "succeeded")
    slow.hang.release()
    assert ((await house.relay.finished(job_id)).status, house.count(SIGN_IN)) == ("succeeded", 1)


async def test_five_minutes_without_a_catdv_step_give_the_seat_back(house, slow):
    job_id = await holder(house, slow)
    clock.advance(300)
    await house.all_signed_out()
    slow.hang.release()
    assert ((await house.relay.finished(job_id)).status, house.count(SIGN_IN)) == ("succeeded", 2)


async def test_parents_that_wait_for_their_children_finish_with_one_seat_and_tight_caps(relay, catdv):
    house = await House(relay, catdv).connect(seats=1)
    await relay.settings(job_cap=2)
    await house.apply({"update": update()}, id="child", trigger={"type": "trigger.start"}, concurrent_jobs=1)
    child = {"type": "workflow.start", "with": {"workflow": "child", "wait": True}}
    await house.apply(in_turn(get=read(), child=child, again=read()), concurrent_jobs=1)
    for _ in range(4):
        await relay.start()
    await relay.idle()
    assert [job.status for job in await relay.jobs()] == ["succeeded"] * 8
    await house.all_signed_out()
    assert (catdv.sessions.peak, len(catdv.writes)) == (1, 4)


async def test_a_sign_out_works_after_the_credential_is_deleted(house, slow):
    job_id = await holder(house, slow)
    await house.relay.call("DeleteCredential", id=house.credential)
    await house.relay.call("CancelJobs", ids=[job_id])
    await house.all_signed_out()


async def test_a_job_moves_to_the_credentials_new_server_and_leaves_no_seat_at_the_old(house, slow):
    job_id = await holder(house, slow)
    with CatdvSimulator() as new:
        await house.connect(url=new.url)
        slow.hang.release()
        assert (await house.relay.finished(job_id)).status == "succeeded"
        await house.all_signed_out()
        assert (len(new.received("GET", f"*/{HARBOUR}")), new.seats_in_use) == (1, 0)


@pytest.mark.parametrize(
    "fault", [replies.crash(), replies.refusal(), Drop()], ids=["500", "ERROR", "dropped"]
)
async def test_a_refused_sign_out_is_tried_again_until_it_works(house, fault):
    house.catdv.fail("DELETE", "*", fault, times=3)
    assert (await house.do(read())).status == "succeeded"

    def signed_out():
        clock.advance(1)
        return not house.catdv.seats_in_use

    await eventually(signed_out)
    assert house.count(SIGN_OUT) == 4


async def stuck_seat(house):
    house.catdv.fail("DELETE", "*", replies.crash(), times=None)
    job = await house.run({"get": read()})

    async def listed():
        clock.advance(1)
        return await entries_of(house.relay, job.id)

    [entry] = await eventually(listed)
    assert (entry.kind, await house.seats()) == ("seat", ["would not sign out"])
    return entry


async def test_a_seat_that_will_not_sign_out_counts_until_it_must_have_expired(house):
    await house.connect(seats=1, session_timeout="30m")
    await stuck_seat(house)
    behind = await house.relay.waiting(await house.relay.start())

    async def got_in():
        clock.advance(600)
        return house.count(SIGN_IN) == 2

    house.catdv.heal()
    first_cookie = house.catdv.received("DELETE")[0].headers["cookie"]
    house.catdv.fail(
        "DELETE", "*", Reply(500), times=None, when=lambda each: each.headers["cookie"] == first_cookie
    )
    await eventually(got_in)
    await house.relay.finished(behind.id)
    assert house.catdv.sessions.peak == 1


@pytest.mark.parametrize("forget", [False, True], ids=["tried_again", "forgotten"])
async def test_an_operator_can_release_a_stuck_seat(house, forget):
    entry = await stuck_seat(house)
    with pytest.raises(grpc.aio.AioRpcError, match="still not signed"):
        await house.relay.call("ReleaseSeat", id=entry.id)
    (house.catdv.sessions.end_all if forget else house.catdv.heal)()

    async def released():
        try:
            return await house.relay.call("ReleaseSeat", id=entry.id, forget=forget) is not None
        except grpc.aio.AioRpcError as error:
            # Relay's own next try may come first.
            return error.code() == grpc.StatusCode.NOT_FOUND

    await eventually(released)
    assert (await house.seats(), house.catdv.seats_in_use) == ([], 0)


async def test_a_cancel_during_a_retry_wait_is_final_across_a_restart(relay, catdv):
    house = await House(relay, catdv).connect()
    catdv.fail("GET", "*/clips/*", Reply(503, headers={"retry-after": "100"}))
    job_id = await house.start(in_turn(get=read(retry_window="1h"), update=update()))
    await relay.until(job_id, lambda job: "get" in job.step and job.step["get"].status == "retrying")
    await relay.call("CancelJobs", ids=[job_id])
    await relay.restart()
    assert (await relay.finished(job_id)).status == "cancelled"
    await house.all_signed_out()
    clock.advance(200)
    await relay.run({"tell": log()}, id="later")
    assert (await relay.job(job_id)).status == "cancelled"
    assert house.traffic() == ["GET session/key", SIGN_IN, f"GET clips/{HARBOUR}", SIGN_OUT]


async def test_a_lone_node_signs_out_when_it_is_stopped(relay, catdv):
    house = await House(relay, catdv).connect()
    job = await relay.waiting(await house.start(in_turn(get=read(), pause=wait("1m"), again=read())))
    await relay.restart()
    assert catdv.seats_in_use == 0
    clock.advance(60)
    assert (await relay.finished(job.id)).status == "succeeded"
    await house.all_signed_out()


async def test_a_replica_that_stops_leaves_the_seats_to_the_others(data, tmp_path, postgres_url, catdv):
    shared = {"database_url": postgres_url, "secret_keys": "k" * 32}
    async with InProcess(data, **shared) as staying:
        house = await House(staying, catdv).connect()
        await staying.waiting(await house.start(in_turn(get=read(), pause=wait("1m"))))
        async with InProcess(tmp_path, **shared):
            pass
        assert await house.seats() == ["signed in"]
    assert catdv.seats_in_use == 0
