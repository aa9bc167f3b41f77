"""A step that parks keeps its place in a search, and strands no seat."""

import asyncio

import pytest

from relay.shared import clock
from tests.catdv.house import action, read
from tests.connectors.fixtures import parked
from tests.delivery.steps import cancel
from tests.harness import eventually
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import HARBOUR
from tests.simulators.server import Call, Hang, Reply


def later(seconds):
    return Reply(503, headers={"retry-after": str(seconds)})


async def test_a_search_goes_on_from_its_page_with_the_same_sign_in(house, waits, health):
    ids = [house.catdv.library.add_clip({"name": "Take", "bin": "Many"})["ID"] for _ in range(230)]
    house.catdv.fail("GET", "*/clips", later(20), skip=2)
    found = await house.do(action("find_clips", where=[{"field": "bin", "value": "Many"}]))
    assert (found.outputs["ids"], waits.parks, health) == (ids, 1, ["failing", "answering"])
    assert (house.count("GET clips"), house.count("POST session")) == (4, 1)


async def test_the_seat_is_given_back_for_a_long_park(house):
    house.catdv.fail("GET", "*/clips/*", later(600))
    job_id = await house.start({"it": read(retry_window="1h")})
    await parked(house.relay, job_id)
    await house.all_signed_out()
    clock.advance(601)
    assert (await house.relay.finished(job_id)).status == "succeeded"


@pytest.mark.parametrize("failing", ["*/session/key", "*/clips/*"], ids=["reserved", "signed_in"])
async def test_a_cancel_during_a_park_frees_the_seat(house, failing):
    house.catdv.fail("GET", failing, later(50))
    job_id = await house.start({"it": read()})
    await parked(house.relay, job_id)
    assert await house.seats()
    await cancel(house.relay, job_id)
    await house.all_signed_out()


async def test_a_step_that_comes_late_to_a_lapsed_session_still_gets_its_try(house):
    house.catdv.fail("GET", "*/clips/*", later(20))
    house.catdv.fail("GET", "*/clips/*", Reply(200, {"status": "AUTH"}))
    job_id = await house.start({"it": read(retry_window=30)})
    await parked(house.relay, job_id)
    clock.advance(100)
    assert (await house.relay.finished(job_id)).status == "succeeded"


async def test_a_step_parks_while_another_is_long_at_its_clips_markers(house):
    await house.connect(seats=2)
    house.catdv.fail("PUT", "*/clips/*", hang := Hang())
    mark = action("add_markers", clip_id=HARBOUR, markers=[{"name": "${trigger.payload}", "at": 1}])
    first = await house.start({"it": mark}, "one")
    await eventually(hang.reached.is_set)
    second = await house.relay.start(payload="two")

    async def has_parked():
        clock.advance(1)
        return "another step" in (await house.relay.job(second)).message

    await eventually(has_parked)
    hang.release()
    assert (await house.relay.finished(first)).status == "succeeded"
    clock.advance(5)
    assert (await house.relay.finished(second)).status == "succeeded"
    assert {"one", "two"} <= {each["name"] for each in house.catdv.library.clips[HARBOUR]["markers"]}


async def test_markers_are_added_though_the_try_of_a_lost_call_is_turned_away(house, waits):
    class BusyLater(Hang):
        async def apply(self, exchange):
            self.reached.set()
            await eventually(self._released.is_set)
            await replies.busy().apply(exchange)

    services = house.relay.node.services
    house.catdv.fail("PUT", "*/clips/*", busy := BusyLater())
    job_id = await house.start(
        {"it": action("add_markers", clip_id=HARBOUR, markers=[{"name": "A", "at": 1}])}
    )
    await eventually(busy.reached.is_set)
    services["executor"].parts.remote_actions._stream._rpc.cancel()
    await eventually(lambda: len(services["connectors"].core.ledger._under_way) == 2)
    busy.release()
    assert (await house.relay.finished(job_id)).step["it"].outputs["added"] == 1
    assert "A" in {each["name"] for each in house.catdv.library.clips[HARBOUR]["markers"]}


async def test_a_long_step_says_that_the_server_answers_before_it_ends(house, health):
    for _ in range(230):
        house.catdv.library.add_clip({"name": "Take", "bin": "Many"})
    loop = asyncio.get_running_loop()
    house.catdv.fail("GET", "*/clips", Call(lambda _: loop.call_soon_threadsafe(clock.advance, 4)), times=2)
    await house.do(action("find_clips", where=[{"field": "bin", "value": "Many"}]))
    assert health[:2] == ["answering", "answering"]
