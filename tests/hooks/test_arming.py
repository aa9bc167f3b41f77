"""Each trigger is armed, and reports, on its own."""

from relay.shared import clock
from tests.harness import eventually
from tests.hooks.hooked import hooked, job_of, states


def two_triggers():
    file = hooked()
    file["steps"]["tick"] = {"type": "trigger.schedule", "with": {"every": "1h"}, "next": "say"}
    return file


async def until_states(relay, **expected):
    seen = {}

    async def reached():
        seen.clear()
        seen.update({slug: each for (_, slug), each in (await states(relay)).items()})
        return {slug: each.state for slug, each in seen.items()} == expected

    await eventually(reached, what=lambda: seen)
    return seen


async def test_a_trigger_that_breaks_unexpectedly_stops_no_other_and_is_armed_again(sqlite_relay):
    async def broken(armed):
        raise RuntimeError

    relay, runners = sqlite_relay, sqlite_relay.node.services["trigger"].sources.runners
    sound = runners["trigger.schedule"]
    runners["trigger.schedule"] = lambda armed: broken(armed) if faulty else sound(armed)
    faulty = True
    await relay.apply(two_triggers())
    await until_states(relay, start="armed", tick="problem")
    assert [entry.step for entry in await eventually(relay.attention)] == ["tick"]
    assert (await job_of(relay, await relay.http.post("/hooks/flow"))).status == "succeeded"
    assert (await relay.http.get("/healthz")).status_code == 200

    faulty = False
    clock.advance(5)
    await until_states(relay, start="armed", tick="armed")

    async def nothing_listed():
        return not await relay.attention()

    await eventually(nothing_listed)


async def test_pausing_rests_only_the_sources_and_disabling_disarms_all_with_no_restart(relay):
    await relay.apply(two_triggers())
    await relay.settings(paused=True)
    assert "paused" in (await until_states(relay, start="armed", tick="waiting"))["tick"].message
    await relay.settings(paused=False)
    await until_states(relay, start="armed", tick="armed")
    for enabled, answer in ((False, 404), (True, 202), (False, 404)):
        await relay.call("SetEnabled", id="flow", enabled=enabled)
        assert (await relay.http.post("/hooks/flow")).status_code == answer
    await until_states(relay)
