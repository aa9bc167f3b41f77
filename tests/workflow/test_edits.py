import json

import pytest

from relay.shared.errors import Invalid
from relay.shared.workflow.available import available_data
from relay.shared.workflow.check import check
from relay.shared.workflow.edit import (
    difference,
    duplicate_step,
    duplicate_workflow,
    rename_step,
    repair_draft,
    with_enabled,
)
from relay.shared.workflow.load import load
from tests.workflow.drafts import draft, log, parsed

# Each <copy> is a mention of that step. Every other "copy" only looks like one.
TWO_COPIES = """\
# The copy step comes first.
format: 1
id: copy
on_error: <copy>
steps:
  start: {type: trigger.manual, next: <copy>}
  <copy>:   # steps.copy is the main one
    type: file.copy
    label: copy
    with: {to: /copy/}
    next: {success: copy2}
  copy2:
    type: file.copy
    with:
      source: "${steps.<copy>.path}"
      to: /steps.copy/${steps['<copy>'].checksum}/$${steps.copy.path}
    next: decide
  decide:
    type: flow.if
    with:
      condition: steps.<copy>.checksum == steps.copy2.checksum and 'steps.copy' != trigger.payload.steps.copy
    next: {then: script}
  script:
    type: script.python
    with:
      code: |
        def main(context):
            return {"copy": context["steps"]["<copy>"], "other": context["steps"]["copy2"]}
"""
LOOP = """\
format: 1
id: spread
enabled: true # live
steps:
  start: {type: trigger.start, next: before}
  before: {type: log, with: {message: hello}, next: each}
  each:
    type: flow.for_each
    position: {x: 10, y: 20}
    with: {items: [1]}
    first: one
    steps:
      # Inside.
      one: {type: log, with: {message: "${steps.before.message}"}, next: two}
      two: {type: log, with: {message: "${steps.one.message}"}}
    next: again
  again:
    type: workflow.start
    with: {workflow: spread, body: "${steps.each.results.0.steps.two}"}
    next: other
  other: {type: workflow.start, with: {workflow: spread2}}
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_renaming_copy_changes_its_own_mentions_and_nothing_else(line_end):
    marked = TWO_COPIES.replace("\n", line_end)
    renamed = rename_step(marked.replace("<copy>", "copy"), "copy", "archive")
    assert renamed == marked.replace("<copy>", "archive")


def test_renaming_works_in_json_too():
    before, after = (load(TWO_COPIES.replace("<copy>", slug)).data for slug in ("copy", "archive"))
    assert rename_step(json.dumps(before), "copy", "archive") == json.dumps(after)


def test_renaming_a_step_in_a_loop_follows_it_into_first_and_the_results():
    assert rename_step(LOOP, "two", "last") == LOOP.replace("two", "last")
    assert rename_step(LOOP, "one", "head") == LOOP.replace("one", "head")


def test_renaming_reaches_what_an_alias_brought_in():
    steps = f"a: {log(next='b')}\nb: {{type: log, with: &w {{message: '${{steps.a.message}}'}}, next: c}}"
    renamed = parsed(rename_step(draft(f"{steps}\nc: {{type: log, with: *w}}"), "a", "z"))
    assert renamed.steps["c"].with_ == renamed.steps["b"].with_ == {"message": "${steps.z.message}"}


@pytest.mark.parametrize("slug", ["null", "true", "no"])
def test_a_slug_that_yaml_reads_as_something_else_still_works(slug):
    assert parsed(rename_step(LOOP, "before", slug)).steps["start"].next == {"success": slug}


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (LOOP, "gone", "x", "no step gone"),
        (LOOP, "before", "two", "already"),
        (LOOP, "before", "Two Words", "cannot be a slug"),
        ("a: [", "a", "b", "mended first"),
    ],
)
def test_a_rename_that_cannot_be_done_says_why(source, old, new, cause):
    with pytest.raises(Invalid, match=cause):
        rename_step(source, old, new)


@pytest.mark.parametrize("source", [LOOP, json.dumps(load(LOOP).data, indent=2)], ids=["yaml", "json"])
def test_a_duplicated_step_points_at_its_own_copies_and_keeps_other_references(source):
    duplicated = duplicate_step(source, "each", "twin")
    steps = parsed(duplicated).steps
    twin = steps.pop("twin")
    assert steps == parsed(source).steps
    assert (twin.first, twin.next, twin.position) == (["one_2"], {"success": "again"}, {"x": 50, "y": 60})
    assert twin.steps["one_2"].next == {"success": "two_2"}
    messages = [step.with_["message"] for step in twin.steps.values()]
    assert messages == ["${steps.before.message}", "${steps.one_2.message}"]
    assert duplicated.count("# Inside.") == 2 * source.count("# Inside.")


def test_a_duplicated_workflow_is_disabled_and_names_itself_where_the_original_did():
    expected = LOOP.replace("id: spread", "id: twin").replace("spread,", "twin,").replace("true", "false")
    assert duplicate_workflow(LOOP, "twin") == expected


@pytest.mark.parametrize(
    "broken", ["id: old\nenabled: true\nsteps: [", '{"id": "old", "enabled": true, "steps": ', "steps: [", ""]
)
def test_even_text_that_cannot_be_read_becomes_a_disabled_draft_under_a_new_id(broken):
    mended = repair_draft(broken, "new")
    assert check(mended).id == "new"
    assert "true" not in mended
    assert mended.count("steps") == broken.count("steps")


def test_enabling_changes_one_word_or_adds_one_line():
    assert with_enabled(LOOP, False) == LOOP.replace("true", "false")
    unsaid = LOOP.replace("enabled: true # live\n", "")
    assert with_enabled(unsaid, False) == unsaid
    assert with_enabled(unsaid, True) == LOOP.replace(" # live", "")


def test_a_change_of_type_leaves_its_routes_flagged():
    source = LOOP.replace("type: log, with: {message: hello}", "type: flow.approval, with: {question: OK?}")
    checked = check(source.replace("steps.before.message", "job.id"))
    assert [(each.step, each.setting) for each in checked.problems] == [("before", "next.success")]
    assert checked.workflow.steps["before"].next == {"success": "each"}


def test_a_difference_shows_changed_lines_and_ignores_line_ends():
    assert difference(LOOP, LOOP.replace("\n", "\r\n"), "1", "2") == ""
    lines = difference(LOOP, LOOP.replace("[1]", "[2]"), "1", "2").splitlines()
    assert [line for line in lines[2:] if line[0] in "+-"] == [
        "-    with: {items: [1]}",
        "+    with: {items: [2]}",
    ]


def test_available_data_lists_what_comes_before_a_step_and_nothing_else():
    inside, after = ({each.reference for each in available_data(LOOP, slug)} for slug in ("two", "again"))
    assert {"trigger.start.payload", "steps.before.message", "steps.one.message", "loop.value"} <= inside
    assert not {"steps.two.message", "steps.each.results", "error.message"} & inside
    assert "steps.each.failed_count" in after
    assert not {"steps.one.message", "loop.value"} & after
