import json

import pytest

from relay.shared.workflow.check import check
from tests.workflow.drafts import draft, log, only_problem, parsed

LOOP = """
a:
  type: flow.for_each
  with: {items: [1, 2]}
  first: inner
  steps:
    inner: {type: log, with: {message: hello}}
"""
COPY = "{type: file.copy, with: {to: /out/}, next: b}"
IF = "a: {type: flow.if, with: {condition: 'true'}, next: {then: yes_, else: b}}\n"

# The steps, then the problem's step, setting, and words of its message and fix.
BLOCKING = {
    "an unknown type": ("a: {type: file.coppy} # here", "a", "type", "Did you mean file.copy?"),
    "half of a type": ("a: {type: copy} # here", "a", "type", "Did you mean file.copy?"),
    "no type": ("a: {label: Copy} # here", "a", "type", "`type` is missing"),
    "an unknown setting": (
        "a:\n  type: log\n  with:\n    message: x\n    levle: info # here",
        *("a", "levle", "Did you mean level?"),
    ),
    "a missing setting": ("a: {type: log} # here", "a", "message", "`message` is missing"),
    "a wrong choice": (
        "a: {type: log, with: {message: x, level: warn}} # here",
        *("a", "level", "Did you mean warning?"),
    ),
    "an unknown key": (f"a: {log(lable='x')} # here", "a", "lable", "Did you mean label?"),
    "a setting beside with": (f"a: {log(level='info')} # here", "a", "level", "Move it under `with`."),
    "a key under with": (
        "a: {type: log, with: {message: x, next: a}} # here",
        *("a", "next", "Move it beside `with`."),
    ),
    "a bad duration": (f"a: {log(timeout='soon')} # here", "a", "timeout", "such as 500ms, 30s"),
    "an unknown retry kind": (
        f"a: {log(retry='{on: [unavailible], every: 1m, for: 1h}')} # here",
        *("a", "retry.on.0", "Did you mean unavailable?"),
    ),
    "a bad slug": (
        f"a: {log(next='Tell-Ops')}\nTell-Ops: {log()} # here",
        "Tell-Ops",
        "",
        "Call it tell_ops.",
    ),
    "an unknown outcome": (
        f"a: {log(next='{sucess: b}')} # here\nb: {log()}",
        *("a", "next.sucess", "Did you mean success?"),
    ),
    "success after a guarded update": (
        "a: {type: record.update_if, with: {collection: c, id: '1', expected: {}, values: {}},\n"
        f"  next: b}} # here\nb: {log()}",
        *("a", "next.success", "updated, conflict, not_found, any"),
    ),
    "a route from the end": (
        f"a: {{type: flow.end, next: b}} # here\nb: {log()}",
        *("a", "next.success", "remove the route"),
    ),
    "a route for an internal failure": (
        f"a: {log(next='{internal: b}')} # here\nb: {log()}",
        *("a", "next.internal", "no outcome"),
    ),
    "a missing target": (f"a: {log(next='{error: aa}')} # here", "a", "next.error", "Did you mean a?"),
    "a route to a trigger": (f"a: {log(next='start')} # here", "a", "next.success", "is a trigger"),
    "a route into a loop": (
        f"{LOOP}  next: inner # here",
        *("a", "next.success", "entered by its `first` alone"),
    ),
    "a cycle with no wait": (
        f"a: {log(next='b')}\nb: {log(next='a')} # here",
        *("b", "next.success", "a → b → a"),
    ),
    "a slug used twice": (f"{LOOP}inner: {log()} # here", "inner", "", "is taken, on line 11"),
    "a loop with no first step": (
        LOOP.replace("  first: inner\n", "").replace("a:", "a: # here"),
        *("a", "first", "Add `first: inner`."),
    ),
    "a bad expression": (f"a: {log('${trigger.payload +}')} # here", "a", "message", "${trigger.payload +}"),
    "an unclosed expression": (f"a: {log('${job.id')} # here", "a", "message", "}"),
    "an unknown filter": (f"a: {log('${job.id | lowr}')} # here", "a", "message", "lower"),
    "an unknown root": (f"a: {log('${triger.payload}')} # here", "a", "message", "mean trigger.payload?"),
    "a misspelt output": (
        f"a: {COPY}\nb: {log('${steps.a.cheksum}')} # here",
        *("b", "message", "Did you mean steps.a.checksum?"),
    ),
    "a misspelt step": (
        f"a: {log(next='archive')}\narchive: {COPY}\nb: {log('${steps.archiv.checksum}')} # here",
        *("b", "message", "Did you mean steps.archive.checksum?"),
    ),
    "a reference to a disabled step": (
        f"a: {{type: file.copy, disabled: true, next: b}}\nb: {log('${steps.a.checksum}')} # here",
        *("b", "message", "disabled"),
    ),
    "a reference to a later step": (
        f"a: {log('${steps.b.message}', next='b')} # here\nb: {log()}",
        *("a", "message", "can never have run before a"),
    ),
    "a reference to the other arm": (
        f"{IF}yes_: {log()}\nb: {log('${steps.yes_.message}')} # here",
        *("b", "message", "can never have run"),
    ),
    "a reference into a finished loop": (
        f"{LOOP}  next: b\nb: {log('${steps.inner.message}')} # here",
        *("b", "message", "steps.a.results.0.steps.inner"),
    ),
    "loop outside a loop": (f"a: {log('${loop.value}')} # here", "a", "message", "only inside"),
    "a disabled control": (
        "a: {type: flow.wait, with: {for: 1s}, disabled: true} # here",
        *("a", "disabled", "Only actions"),
    ),
    "a disabled action's route": (
        "a: {type: file.copy, disabled: not ready, next: gone} # here",
        *("a", "next.success", "no step gone"),
    ),
    "a poll on a write": (
        "a: {type: file.copy, with: {to: /x/}, poll: {until: 'true', every: 1m, for: 1h}} # here",
        *("a", "poll", "Only a read"),
    ),
    "a poll on a POST": (
        "a: {type: http.request, with: {method: POST, url: 'http://tracker.example'},\n"
        "  poll: {until: 'true', every: 1m, for: 1h}} # here",
        *("a", "poll", "Only a read"),
    ),
    "a missing connection": (
        "a: {type: catdv.get_clip, with: {clip_id: 1}} # here",
        *("a", "", "connections: {catdv:"),
    ),
    "a block that calls itself": (
        "a: {type: flow.block, with: {block: flow}} # here",
        *("a", "block", "flow → flow"),
    ),
}

WARNINGS = {
    "an unreachable step": (f"a: {log()}\nb: {log()} # here", "Nothing leads to b"),
    "a step on some paths": (
        f"{IF}yes_: {log(next='b')}\nb: {log('${steps.yes_.message}')} # here",
        "only some of the paths",
    ),
    "a step that failed": (
        f"a: {log(next='{error: b}')}\nb: {log('${steps.a.message}')} # here",
        "only some of the paths",
    ),
    "item.ext with no dot": (
        "a: {type: flow.if, with: {condition: \"${item.ext | lower == 'mov'}\"}} # here",
        "Write '.mov'.",
    ),
    "item.ext in a list": (
        "a: {type: flow.if, with: {condition: \"item.ext in ['.mov', 'mxf']\"}} # here",
        "Write '.mxf'.",
    ),
    "item.ext in a switch": (
        "a: {type: flow.switch, with: {value: '${item.ext}', cases: {video: [mov]}}} # here",
        "Write '.mov'.",
    ),
    "a variable that nothing sets": (
        f"a: {log(save_as='title', next='b')}\nb: {log('${vars.titel}')} # here",
        "Did you mean vars.title?",
    ),
    "error with no failure": (f"a: {log('${error.message}')} # here", "only after a failure"),
    "another tool's braces": (f"a: {log('{{ item.name }}')} # here", "Did you mean ${item.name}?"),
    "a reference in a script": (
        "a: {type: shell.run, with: {script: 'echo ${item.path}'}} # here",
        "never expanded",
    ),
    "disabled: no": (f"a: {log(disabled='no')} # here", "Write false"),
}

CLEAN = {
    "a cycle through a wait": f"a: {log(next='b')}\nb: {{type: flow.wait, with: {{for: 1m}}, next: a}}",
    "paths that meet": f"{IF}yes_: {log(next='b')}\nb: {log('${steps.yes_.message | default(1)}')}",
    "an unfinished disabled action": "a: {type: catdv.get_clip, disabled: true, with: {clip: '${oops'}}",
    "a route named after a kind": f"a: {log(next='{not_found: b}')}\nb: {log('${error.kind}')}",
    "a way out of a loop": LOOP.replace("hello}", "hello}, next: b") + f"b: {log()}",
    "a poll of its own outputs": (
        "a: {type: http.request, with: {url: 'http://tracker.example'},\n"
        "  poll: {until: 'steps.a.status == 200', every: 1m, for: 1h}}"
    ),
    "a branch read after parallel": (
        f"a: {{type: flow.parallel, first: [x, y], steps: {{x: {log()}, y: {log()}}}, next: b}}\n"
        f"b: {log('${steps.x.message} ${steps.y.message}')}"
    ),
    "a literal": f"a: {log('$${not a reference')}",
}


@pytest.mark.parametrize("case", BLOCKING)
def test_a_blocking_problem_has_its_step_setting_line_and_fix(case):
    steps, step, setting, words = BLOCKING[case]
    problem = only_problem(draft(steps))
    assert (problem.blocking, problem.step, problem.setting) == (True, step, setting)
    assert words in f"{problem.message} {problem.fix}"


@pytest.mark.parametrize("case", WARNINGS)
def test_a_warning_leaves_the_workflow_valid(case):
    steps, words = WARNINGS[case]
    problem = only_problem(draft(steps))
    assert not problem.blocking
    assert words in f"{problem.message} {problem.fix}"


@pytest.mark.parametrize("case", CLEAN)
def test_a_sound_workflow_has_no_problem(case):
    assert check(draft(CLEAN[case])).problems == []


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ("enabeld: true", "Did you mean enabled?"),
        ("enabled: maybe", "true or false"),
        ("concurrent_jobs: 0", "greater than or equal to 1"),
        ("on_error: b", "There is no step b"),
        ("connections: {catv: house}", "Did you mean catdv?"),
        ("b: {type: log}", "check its indentation"),
    ],
)
def test_a_top_level_key_is_checked(top, words):
    assert words in str(only_problem(draft(f"a: {log()}", f"{top} # here")))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "empty"),
        ("- a", "should be a mapping"),
        ("format: 2\nid: a\nnew: thing", "Upgrade Relay"),
        ("id: a\nsteps: {go: {type: trigger.manual}}", "format: 1"),
        ("format: 1\nid: my flow\nsteps: {go: {type: trigger.manual}}", "Call it my-flow."),
        ("format: 1\nid: a\nsteps: {a: {type: flow.end}}", "no trigger"),
        ("format: 1\nid: a\nsteps:\n- type: trigger.manual", "with no dash"),
    ],
)
def test_a_file_that_is_no_workflow_says_why_first(source, words):
    checked = check(source)
    assert not checked.valid
    assert words in str(checked.problems[0])


@pytest.mark.parametrize(
    ("to", "warned"),
    [
        ("/media/in/proxies/", True),
        ("${item.path | dirname}/${item.basename}_proxy.mov", True),
        ("/media/inbox/", False),
        ("/media/in/.done/", False),
    ],
)
def test_a_destination_inside_a_watched_folder_is_a_warning(to, warned):
    watcher = "{type: trigger.watch_folder, with: {path: /media/in}, next: a}"
    problems = check(draft(f"a: {{type: file.copy, with: {{to: '{to}'}}}}", trigger=watcher)).problems
    assert [(each.blocking, each.setting) for each in problems] == [(False, "to")] * warned


def test_a_bad_expression_hides_no_bad_reference_beside_it():
    step = """a: {type: vars.set, with: {values: {x: "${1 +}", y: "${steps.nope.path}"}}}"""
    assert [each.setting for each in check(draft(step)).problems] == ["values.x", "values.y"]


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        ("{type: catdv.find_clips, with: {where: {status: Approved}}}", "each {field, operator, value}"),
        ("{type: catdv.find_clips, with: {query: harbour}}", "operator: contains"),
        ("{type: flow.wait, with: {until: 06:00}}", "2027-03-01T06:00Z"),
        ("{type: flow.wait, with: {until: 2027-03-01 06:00}}", "with its offset"),
        ("{type: http.request, with: {url: 'http://a', multipart: {f: {file: /a}}}}", "`multipart_files`"),
    ],
)
def test_a_setting_in_the_wrong_form_is_told_the_right_one(step, advice):
    problem = only_problem(draft(f"a: {step}  # here", top="connections: {catdv: house}"))
    assert advice in f"{problem.message} {problem.fix}"


def test_every_problem_is_reported_at_once_in_yaml_and_in_json():
    steps = f"""
    a: {{type: lgo, next: b}}
    b: {{type: log, with: {{mesage: x}}, colour: red, next: c}}
    c: {log("${steps.d.message} ${nope}", next="d")}
    d: {log("${1 +}", next="e")}
    """
    checked = check(draft(steps))
    assert [each.line for each in checked.problems] == [6, 7, 7, 7, 8, 8, 9, 9]
    as_json = json.dumps(checked.document, indent=2)
    problems = check(as_json).problems
    assert {each.message for each in problems} == {each.message for each in checked.problems}
    assert '"lgo"' in as_json.split("\n")[problems[0].line - 1]


def test_a_number_in_a_text_setting_keeps_its_spelling():
    checked = check(draft("a: {type: log, with: {message: 007}, label: 1.10}"))
    step = checked.workflow.steps["a"]
    assert (step.with_["message"], step.label, checked.problems) == ("007", "1.10", [])


def test_a_number_with_leading_zeros_is_text_where_any_value_fits():
    step = parsed(draft("a: {type: vars.set, with: {values: {reel: 007, take: 0, gain: 1.50}}}")).steps["a"]
    assert step.with_["values"] == {"reel": "007", "take": 0, "gain": 1.5}


@pytest.mark.parametrize(
    ("written", "seconds"), [("500ms", 0.5), ("30s", 30), ("2m", 120), ("1h", 3600), ("3d", 259200), (7, 7)]
)
def test_durations_are_read_with_their_units(written, seconds):
    assert check(draft(f"a: {log(timeout=written)}")).workflow.steps["a"].timeout == seconds


def chain(length):
    steps = {
        f"s{n}": {"type": "log", "with": {"message": "x"}, "next": f"s{n + 1}"} for n in range(1, length)
    }
    steps[f"s{length - 1}"] = {"type": "log", "with": {"message": "${steps.s1.message}"}}
    return {"format": 1, "id": "long", "steps": {"start": {"type": "trigger.manual", "next": "s1"}, **steps}}


def test_a_workflow_may_have_1000_steps_and_no_more():
    assert check(json.dumps(chain(1000))).problems == []
    (problem,) = check(json.dumps(chain(1001))).problems
    assert "more than 1,000 steps" in problem.message


def test_a_check_gives_up_after_500_problems():
    problems = check(json.dumps(chain(900)).replace('"log"', '"lag"')).problems
    assert len(problems) == 501
    assert any("stopped after 500" in each.message for each in problems)
