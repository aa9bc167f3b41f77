"""The graph checks against a walk of every path, and the checks against any change to a sound file."""

import copy
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from relay.shared.workflow.available import available_data
from relay.shared.workflow.check import NodeFacts, check
from relay.shared.workflow.edit import rename_step, repair_draft
from relay.shared.workflow.load import load

SLUGS = ["s", "s1", "s11", "s2", "s_1", "t"]
KINDS = {
    "log": ({"message": "x"}, ["success", "error"]),
    "flow.if": ({"condition": "true"}, ["then", "else"]),
    "flow.wait": ({"for": 1}, ["success"]),
}


@st.composite
def graphs(draw):
    steps = {}
    for slug in SLUGS:
        kind = draw(st.sampled_from(list(KINDS)))
        routes = draw(st.dictionaries(st.sampled_from(KINDS[kind][1]), st.sampled_from(SLUGS)))
        steps[slug] = {"type": kind, "with": dict(KINDS[kind][0]), "next": routes}
    return steps


def file_of(steps):
    start = {"type": "trigger.manual", "next": "s"}
    return json.dumps({"format": 1, "id": "random", "steps": {"start": start, **steps}}, indent=1)


def arrivals(steps):
    """Each (step, steps that have run, steps that have completed) that some job can come to."""
    seen, pending = set(), [("s", frozenset(), frozenset())]
    while pending:
        if (state := pending.pop()) not in seen:
            seen.add(state)
            slug, ran, completed = state
            for outcome, target in steps[slug]["next"].items():
                pending.append((target, ran | {slug}, completed | ({slug} if outcome != "error" else set())))
    return seen


def comes_back_without_a_wait(steps, slug, way=()):
    if slug in way:
        return True
    targets = () if steps[slug]["type"] == "flow.wait" else steps[slug]["next"].values()
    return any(comes_back_without_a_wait(steps, target, (*way, slug)) for target in targets)


@settings(max_examples=150)
@given(graphs())
def test_cycles_and_unreachable_steps_are_exactly_those_that_a_walk_finds(steps):
    problems = check(file_of(steps)).problems
    unreachable = set(SLUGS) - {slug for slug, _, _ in arrivals(steps)}
    assert {each.step for each in problems if "Nothing leads" in each.message} == unreachable
    has_cycle = any(comes_back_without_a_wait(steps, slug) for slug in SLUGS)
    assert any("cycle" in each.message for each in problems) == has_cycle


@settings(max_examples=150)
@given(graphs(), st.data())
def test_a_reference_blocks_if_no_path_runs_its_step_and_warns_if_only_some_do(steps, data):
    reader = data.draw(st.sampled_from(sorted({slug for slug, _, _ in arrivals(steps)})))
    ways = [(ran, completed) for slug, ran, completed in arrivals(steps) if slug == reader]
    setting = next(iter(steps[reader]["with"]))
    steps[reader]["with"][setting] = "${[" + ", ".join(f"steps.{slug}" for slug in SLUGS) + "] | length}"
    problems = [each for each in check(file_of(steps)).problems if each.setting == setting]
    never = {slug for slug in SLUGS if not any(slug in ran for ran, _ in ways)}
    always = {slug for slug in SLUGS if all(slug in completed for _, completed in ways)}
    assert {each.message.split()[0] for each in problems if each.blocking} == {f"steps.{s}" for s in never}
    assert {each.message.split()[0] for each in problems if not each.blocking} == set(SLUGS) - never - always


@settings(max_examples=50)
@given(graphs(), st.sampled_from(SLUGS))
def test_renaming_a_step_and_back_changes_nothing(steps, slug):
    for step in steps.values():
        step["with"][next(iter(step["with"]))] = "${steps.s or steps.s1 or steps['s11'] or steps.t}"
    source = file_of(steps)
    renamed = rename_step(source, slug, "fresh")
    assert slug not in load(renamed).data["steps"]
    assert len(check(renamed).problems) == len(check(source).problems)
    assert rename_step(renamed, "fresh", slug) == source


EXAMPLES = [
    load(file.read_bytes()).data for file in sorted(Path(__file__).parents[2].glob("examples/*.yaml"))
]
ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "a", "${", "${job.id}", "\0\ud800", [], [[]], [None], {}]
ODD_VALUES += [{"a": None}, {"${": {}}, {"type": "log"}, ["${item}"]]


def places(value, place=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*place, key)
        yield from places(value[key], (*place, key))


@settings(max_examples=400)
@given(st.sampled_from(EXAMPLES), st.sampled_from(ODD_VALUES), st.data())
def test_any_value_anywhere_in_a_file_gives_problems_and_never_a_crash(example, odd, data):
    holder = broken = copy.deepcopy(example)
    *around, last = data.draw(st.sampled_from(list(places(example))))
    for key in around:
        holder = holder[key]
    holder[last] = odd
    source = json.dumps(broken, indent=1)
    checked = check(source, NodeFacts())
    assert checked.workflow or not checked.valid
    for problem in checked.problems:
        assert problem.line
        assert str(problem).encode()
    assert check(repair_draft(source, "mended")).id == "mended"
    if checked.workflow:
        for slug in list(checked.workflow.steps)[-1:]:
            available_data(source, slug)
