"""How a request fails once it is signed in, and when it is sent again."""

import pytest

from tests.catdv.house import fault_of, in_turn, read, update
from tests.connectors.web import entries_of
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import HARBOUR, LOCKED
from tests.simulators.server import Call, CutBody, Drop, Reply

GET, PUT = f"GET clips/{HARBOUR}", f"PUT clips/{HARBOUR}"
NOT_CATDVS_WORD = {
    "502": replies.proxy_error(502, after=True),
    "503": replies.proxy_error(503, after=True),
    "504": replies.proxy_error(504, after=True),
    "500_json": replies.crash("json", after=True),
    "500_html": replies.crash("html", after=True),
    "502_that_says_error": Reply(502, {"status": "ERROR"}, after=True),
    "dropped": Drop(after=True),
    "cut_short": CutBody(),
}


@pytest.mark.parametrize("fault", NOT_CATDVS_WORD)
async def test_without_catdvs_word_a_read_is_sent_again_and_an_update_is_not(house, waits, fault):
    for method in ("GET", "PUT"):
        house.catdv.fail(method, "*/clips/*", NOT_CATDVS_WORD[fault])
    job = await house.run(in_turn(get=read(), update=update()))
    assert fault_of(job.step["update"]) == ("outcome_unknown", "outcome_unknown", "")
    assert (house.count(GET), house.count(PUT), len(house.catdv.writes)) == (2, 1, 1)
    [entry] = await entries_of(house.relay, job.id)
    assert f"clip {HARBOUR}" in job.step["update"].error.message
    assert f"clip {HARBOUR}" in entry.advice


@pytest.mark.parametrize(("fault", "kind"), [(replies.crash(), "unavailable"), (Drop(), "transport")])
async def test_a_read_gives_up_after_five_resends(house, waits, fault, kind):
    house.catdv.fail("GET", "*/clips/*", fault, times=None)
    assert (fault_of(await house.do(read())), house.count(GET)) == ((kind, kind, ""), 6)


async def test_an_update_is_sent_again_after_busy(house, waits):
    house.catdv.fail("PUT", "*", replies.busy(), times=7)
    assert (await house.do(update())).status == "succeeded"
    assert (house.count(PUT), len(house.catdv.writes), house.count("POST session")) == (8, 1, 1)


async def test_an_update_is_sent_again_after_auth_and_a_fresh_sign_in(house, waits):
    house.catdv.switches.calls_per_session = 1
    assert (await house.run(in_turn(get=read(), update=update()))).status == "succeeded"
    assert (house.count(PUT), len(house.catdv.writes), house.count("POST session")) == (2, 1, 2)
    assert house.catdv.sessions.peak == 1


async def test_the_fresh_sign_in_can_meet_a_full_house(house, waits):
    sessions = house.catdv.sessions

    def people_take_over(_):
        sessions.end_all()
        sessions.held_by_people = sessions.seats

    house.catdv.fail("PUT", "*", Call(people_take_over))
    step = await house.do(update(retry_window="30s"))
    assert (fault_of(step), house.count(PUT)) == (("session", "session", "catdv_no_seat"), 1)


@pytest.mark.parametrize("survive", [False, True], ids=["sessions_lost", "sessions_kept"])
@pytest.mark.parametrize("status", [503, 404])
async def test_a_read_sits_out_a_restart(house, waits, status, survive):
    catdv = house.catdv
    catdv.switches.sessions_survive_restart = survive
    catdv.fail("GET", "*/clips/*", Drop())
    phases = iter([catdv.stop, lambda: catdv.restart(answering=status, times=2)])
    waits.meanwhile = lambda: next(phases, lambda: None)()
    assert (await house.do(read())).status == "succeeded"
    assert (house.count("POST session"), catdv.sessions.peak) == (1 if survive else 2, 1)


async def test_an_update_that_never_left_is_sent(house, waits):
    house.catdv.fail("PUT", "*", replies.busy())
    phases = iter([house.catdv.stop, house.catdv.start])
    waits.meanwhile = lambda: next(phases)()
    step = await house.do(update())
    assert (step.status, len(step.attempts), house.count(PUT)) == ("succeeded", 3, 2)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [(replies.modified(), "unavailable"), (replies.refusal(), "configuration"), (Reply(429), "unavailable")],
    ids=["modified", "invalid", "429"],
)
async def test_any_other_refusal_of_an_update_is_final(house, waits, fault, kind):
    house.catdv.fail("PUT", "*", fault)
    assert (fault_of(await house.do(update()))[1], house.count(PUT)) == (kind, 1)


@pytest.mark.parametrize("reading", ["ERROR", "empty", "404"])
async def test_a_missing_clip_is_not_found_and_named(house, waits, reading):
    house.catdv.switches.not_found = reading
    for step in (read(999), update(999)):
        failed = await house.do(step)
        assert (fault_of(failed), "999" in failed.error.message) == (("not_found", "not_found", ""), True)
    assert not waits.seconds


async def test_a_500_is_never_taken_for_a_missing_clip(house, waits):
    house.catdv.switches.not_found = "500"
    assert (await house.do(read(999))).error.kind == "unavailable"


@pytest.mark.parametrize(("reading", "sends"), [("ERROR", 1), ("403", 1), ("AUTH", 2)])
async def test_a_refused_write_is_a_matter_of_permission_and_named(house, waits, reading, sends):
    house.catdv.switches.no_permission = reading
    step = await house.do(update(LOCKED))
    assert (fault_of(step), house.count(f"PUT clips/{LOCKED}")) == (("permission", "permission", ""), sends)
    assert f"update clip {LOCKED}" in step.error.message


@pytest.mark.parametrize(("applied", "sends"), [(True, 1), (False, 2)], ids=["applied", "not_applied"])
async def test_a_lost_update_is_sent_again_only_on_a_persons_word(house, applied, sends):
    house.catdv.fail("PUT", "*", Drop(after=applied))
    job = await house.run(in_turn(update=update(), get=read()))
    await house.all_signed_out()
    [entry] = await entries_of(house.relay, job.id)
    await house.relay.call("ResolveOutcome", id=entry.id, applied=applied)
    await house.relay.until(job.id, lambda job: job.status == "succeeded")
    assert (house.count(PUT), len(house.catdv.writes)) == (sends, 1)
