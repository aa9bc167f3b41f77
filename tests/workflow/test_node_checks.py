"""The checks that need to know what else a node has."""

import pytest

from relay.shared.node_settings import NodeSettings
from relay.shared.workflow.check import CredentialFacts, NodeFacts, check
from tests.workflow.drafts import draft, log, only_problem, parsed

QUEUE = "https://sqs.example/123456789012/clicks"
HOOK = "{type: trigger.webhook, with: {path: ingest, auth: none}, next: a}"
SQS = f"{{type: trigger.sqs, with: {{queue: '{QUEUE}'}}, next: a}}"
CLIP = "a: {type: catdv.get_clip, with: {clip_id: 1}}"


def named(id, steps, trigger):
    return parsed(draft(steps, trigger=trigger).replace("id: flow", f"id: {id}"))


def block(id, steps="a: {type: flow.end, with: {outputs: {total: 1}}}", inputs="{}"):
    return named(id, steps, f"{{type: trigger.block, with: {{inputs: {inputs}}}, next: a}}")


def call(id, inputs="{}", more=""):
    return f"a: {{type: flow.block, with: {{block: {id}, inputs: {inputs}}}{more}}}"


def node(**changes):
    workflows = [
        named("hooked", f"a: {log()}", HOOK),
        named("queued", f"a: {log()}", SQS),
        block("count", inputs="{size: integer, unit: {type: text, default: MB}}"),
        block("lookup", CLIP),
        block("back", call("flow")),
    ]
    facts = {
        "credentials": {
            "house": CredentialFacts("catdv"),
            "clicks": CredentialFacts("sqs", "verified", {"queue_url": QUEUE}),
        },
        "workflows": {each.id: each for each in workflows},
        "enabled": {"hooked", "queued"},
        "collections": {"deliveries": {"code": "text"}},
        "settings": NodeSettings(pools={"transcode": 2}),
    }
    return NodeFacts(**facts | changes)


BLOCKING = {
    "credential": (draft(CLIP, "connections: {catdv: huose} # here"), "Did you mean house?"),
    "kind": (draft(CLIP, "connections: {catdv: clicks} # here"), "These would fit: house."),
    "secret": (
        draft(f"a: {log()}", trigger="{type: trigger.webhook, with: {credential: key}, next: a} # here"),
        "relay credentials set key --kind webhook_secret",
    ),
    "path": (draft(f"a: {log()}", trigger=f"{HOOK} # here"), "held by the enabled workflow hooked"),
    "queue": (draft(f"a: {log()}", trigger=f"{SQS} # here"), "held by the enabled workflow queued"),
    "block": (draft(f"{call('cuont')} # here"), "Did you mean count?"),
    "not a block": (draft(f"{call('hooked')} # here"), "has no trigger.block"),
    "input": (draft(f"{call('count')} # here"), "needs the input `size`"),
    "unknown input": (draft(f"{call('count', '{size: 1, unti: GB}')} # here"), "Did you mean unit?"),
    "block's connection": (draft(f"{call('lookup')} # here"), "connections: {catdv: house}"),
    "circle": (draft(f"{call('back')} # here"), "flow → back → flow"),
}
WARNINGS = {
    "collection": ("a: {type: record.find, with: {collection: delivery}}", "Did you mean deliveries?"),
    "field": ("a: {type: record.find, with: {collection: deliveries, where: {cod: 1}}}", "mean code?"),
    "pool": (f"a: {log(pool='transcod')}", "Did you mean transcode?"),
    "child": ("a: {type: workflow.start, with: {workflow: hooked}}", "has no trigger.start"),
}


@pytest.mark.parametrize("case", BLOCKING)
def test_what_a_node_lacks_blocks_there_and_is_listed_as_skipped_elsewhere(case):
    source, words = BLOCKING[case]
    problem = only_problem(source, node())
    assert problem.blocking
    assert words in str(problem)
    alone = check(source)
    assert alone.problems == []
    assert alone.skipped


@pytest.mark.parametrize("case", WARNINGS)
def test_what_may_be_added_to_a_node_later_is_a_warning(case):
    steps, words = WARNINGS[case]
    problem = only_problem(draft(f"{steps} # here"), node())
    assert not problem.blocking
    assert words in str(problem)


@pytest.mark.parametrize("trigger", [HOOK, SQS])
def test_a_disabled_workflow_holds_no_path_or_queue(trigger):
    assert check(draft(f"a: {log()}", trigger=trigger), node(enabled=set())).problems == []


def test_a_workflow_does_not_collide_with_its_own_saved_version():
    assert check(draft(f"a: {log()}", trigger=HOOK).replace("id: flow", "id: hooked"), node()).problems == []


def test_a_blocks_outputs_are_known_to_its_caller():
    source = draft(f"{call('count', '{size: 1}', ', next: b')}\nb: {log('${steps.a.totl}')} # here")
    assert "Did you mean steps.a.total?" in str(only_problem(source, node()))


def test_a_circle_of_blocks_is_found_among_files_with_no_node():
    (problem,) = check(draft(call("back")), beside=[block("back", call("flow"))]).problems
    assert "flow → back → flow" in problem.message


def test_credentials_are_skipped_while_connectors_cannot_be_asked():
    checked = check(draft(CLIP, "connections: {catdv: house}"), node(credentials=None))
    assert (checked.problems, checked.skipped) == ([], ["that the credential 'house' exists"])
