import json
from collections import Counter

import pytest

from relay.executor.intake import armed
from relay.executor.workflows import directory, saved_checks
from relay.shared.workflow.check import NodeFacts, check
from relay.shared.workflow.checks import report
from relay.shared.workflow.graph import Graph
from relay.shared.workflow.model import Workflow
from tests.core.steps import log
from tests.growth.filling import facility
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess

HOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


@pytest.fixture
def calls(monkeypatch):
    """How often each piece of work for one workflow is done."""
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([name]) or original(*given))

    for owner, name in (
        (Graph, "__init__"),
        (directory, "plan_of"),
        (armed, "_trigger"),
        (saved_checks, "check"),
    ):
        count(owner, name)
    return counts


async def apply_all(relay, files):
    for each in files:
        applied = await relay.call("Apply", source=json.dumps(each))
        assert applied.result != "refused", applied.problems


async def problems(relay):
    listed = (await relay.call("ListWorkflows")).workflows
    return {each.id: each.problems[0].message for each in listed if each.problems}


async def test_the_last_ten_of_sixty_workflows_cost_no_more_to_apply_list_and_arm_than_the_first(
    relay, calls
):
    files, costs = list(facility(60)), []
    for some in (files[:10], files[10:50], files[50:]):
        calls.clear()
        await apply_all(relay, some)
        assert await problems(relay) == {}
        await relay.call("ListTriggerStates")
        costs.append(calls.copy())
    assert costs[0] == costs[2]
    assert costs[2]["check"] == 10

    async def all_armed():
        return [each.state for each in (await relay.call("ListTriggerStates")).triggers] == ["armed"] * 60

    await eventually(all_armed)


async def test_a_start_with_many_workflows_reads_each_once_and_checks_none(sqlite_relay, calls):
    await apply_all(sqlite_relay, facility(30))
    await sqlite_relay.call("ListTriggerStates")
    calls.clear()
    await sqlite_relay.restart()
    assert (await sqlite_relay.http.post("/hooks/hook-29", json={})).status_code == 202
    # The triggers' first snapshot and the first event may each get there first.
    assert (30 <= calls["plan_of"] <= 60, calls["check"]) == (True, 0)


async def test_the_list_shows_at_once_what_a_change_means_for_the_other_workflows(sqlite_relay, calls):
    relay = sqlite_relay
    await apply_all(relay, facility(13))
    await relay.apply(
        workflow({"say": log()}, "rival", HOOK | {"with": {"auth": "none", "path": "new"}})
        | {"enabled": False}
    )
    assert await problems(relay) == {}

    calls.clear()
    await relay.call("SetEnabled", id="child-1", enabled=False)
    assert await problems(relay) == {"hook-12": "'child-1' is disabled, so it cannot be started."}
    assert calls["check"] == 1
    await relay.call("DeleteWorkflow", id="block-1")
    await relay.apply(workflow({"say": log()}, "new", HOOK))
    assert await problems(relay) == {
        "hook-12": "There is no block 'block-1'.",
        "rival": "The webhook path /hooks/new is held by the enabled workflow new.",
    }
    await relay.call("DeleteWorkflow", id="new")
    await apply_all(relay, list(facility(13))[10:12])
    assert await problems(relay) == {}


async def test_a_replica_knows_of_the_saves_of_another_however_many_it_has_missed(
    data, postgres_url, tmp_path
):
    keys = {"secret_keys": "encryption-key-for-tests-only-0123456789"}
    async with (
        InProcess(data, postgres_url, **keys) as first,
        InProcess(tmp_path, postgres_url, **keys) as second,
    ):
        files = list(facility(43))
        for some in (files[:3], files[3:5], files[5:]):
            await apply_all(first, some)
            rival = workflow(
                {"say": log()}, "rival", HOOK | {"with": {"auth": "none", "path": some[-1]["id"]}}
            )
            assert (await second.call("Apply", source=json.dumps(rival))).result == "refused"
        await first.call("DeleteWorkflow", id="hook-42")
        await apply_all(second, [rival])


@pytest.mark.parametrize("misspelt", ["xeliver-to-desk-217", "deliver-to-desk-217x"])
def test_a_misspelt_name_among_500_is_compared_with_few_and_still_gets_its_suggestion(monkeypatch, misspelt):
    names = [f"deliver-to-desk-{number}" for number in range(500)]
    node = NodeFacts(
        workflows={each: Workflow.model_validate(workflow({"say": log()}, each)) for each in names}
    )
    compared, compare = [], report.get_close_matches
    monkeypatch.setattr(
        report,
        "get_close_matches",
        lambda word, among, **more: compared.extend(among) or compare(word, among, **more),
    )
    start = {"type": "workflow.start", "with": {"workflow": misspelt}}
    (problem,) = check(json.dumps(workflow({"hand_on": start})), node).problems
    assert (problem.fix, len(compared) <= 40) == ("Did you mean deliver-to-desk-217?", True)
