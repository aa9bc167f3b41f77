"""Routes, outcomes, statuses and flow controls, through a whole node on each database."""

import grpc
import pytest

from relay.shared import clock
from relay.shared.hiding import hider
from tests.connectors.web import answer_ok
from tests.core.steps import end, failing, for_each, log, set_vars, slugs
from tests.harness import eventually, workflow
from tests.simulators.server import LoopbackServer


async def test_a_job_walks_its_routes_and_keeps_each_steps_history(relay):
    job = await relay.run(
        {
            "remember": set_vars("test", kind="${trigger.payload.kind}", n=1),
            "test": {
                "type": "flow.if",
                "with": {"condition": "${vars.kind == 'video'}"},
                "next": {"then": "pick", "else": "other"},
            },
            "pick": {
                "type": "flow.switch",
                "with": {"value": "${vars.n}", "cases": {"none": 0, "few": [1, 2]}},
                "next": {"few": "done", "default": "other"},
            },
            "other": log(),
            "done": end(outputs={"n": "${vars.n + 1}"}),
        },
        {"kind": "video"},
    )
    assert (job.status, job.reason, job.outputs) == ("succeeded", "", {"n": 2})
    assert [(step.slug, step.outcome) for step in job.steps[:4]] == [
        ("start", "success"),
        ("remember", "success"),
        ("test", "then"),
        ("pick", "few"),
    ]
    assert job.step["remember"].settings == {"values": {"kind": "video", "n": 1}}
    assert job.trigger["node_id"] == "start" and job.trigger["type"] == "trigger.manual"
    assert job.created_at <= job.started_at <= job.step["done"].ended_at <= job.ended_at


async def test_awkward_values_pass_through_unchanged_and_are_expanded_once(relay):
    payload = {"id": 10**40 + 7, "text": "a\0b \U0001f3ac \udcff", "trap": "${job.id} {{ 7*7 }}", "items": 3}
    job = await relay.run(
        {
            "first": set_vars("pause", all="${trigger.payload}"),
            "pause": {"type": "flow.wait", "with": {"for": "1ms"}, "next": "done"},
            "done": end(outputs={"all": "${vars.all}", "both": "${vars.all.trap}/${vars.all.items}"}),
        },
        payload,
    )
    assert job.outputs == {"all": payload, "both": "${job.id} {{ 7*7 }}/3"}


async def test_a_failure_takes_the_first_route_that_exists(relay):
    routes = {"missing_value": "expected", "error": "caught"}
    handlers = {"expected": log(), "caught": log("${error.kind} in ${error.action_id}"), "alarm": log()}
    ended = []
    for kept, more in [
        (2, {"on_error": "alarm"}),
        (1, {"on_error": "alarm"}),
        (0, {"on_error": "alarm"}),
        (0, {}),
    ]:
        next = dict(list(routes.items())[2 - kept :])
        job = await relay.run({"bad": failing(next=next), **handlers}, **more)
        ended.append((job.status, job.reason, slugs(job)[2:]))
        assert "trigger.payload.absent" in job.step["bad"].error.message
    assert ended == [
        ("succeeded", "", ["expected"]),
        ("warning", "missing_value", ["caught"]),
        ("failed", "missing_value", ["alarm"]),
        ("failed", "missing_value", []),
    ]


async def test_a_failure_on_the_on_error_path_does_not_enter_it_again(sqlite_relay):
    job = await sqlite_relay.run(
        {"stop": end(status="failed", message="No."), "alarm": failing()}, on_error="alarm"
    )
    assert (job.status, job.message, slugs(job)) == ("failed", "No.", ["start", "stop", "alarm"])


async def test_a_milder_ending_never_lowers_the_status(sqlite_relay):
    job = await sqlite_relay.run({"bad": failing(next={"error": "done"}), "done": end(status="succeeded")})
    assert job.status == "warning"


async def test_disabled_actions_are_passed_through_and_expand_nothing(sqlite_relay):
    job = await sqlite_relay.run({"off": failing(disabled="Not today", next="on"), "on": log()})
    assert (job.status, job.step["off"].status, job.step["off"].settings) == ("succeeded", "skipped", None)
    assert "Not today" in job.step["off"].message

    job = await sqlite_relay.run({"off": log(disabled=True)})
    assert (job.status, job.reason) == ("cancelled", "nothing_to_run")

    guarded = {"type": "record.update_if", "disabled": True, "next": {"updated": "on"}}
    job = await sqlite_relay.run({"off": guarded, "on": log()})
    assert job.status == "cancelled" and "on" not in job.step


async def test_a_wait_survives_a_restart_and_says_what_it_is_for(relay):
    await relay.apply(
        workflow({"pause": {"type": "flow.wait", "with": {"for": "3d"}, "next": "on"}, "on": log()})
    )
    job = await relay.waiting(await relay.start())
    assert job.reason == "time" and job.message.startswith("Waiting until")
    await relay.restart()
    clock.advance(3 * 86400)
    assert (await relay.finished(job.id)).status == "succeeded"


async def test_a_job_runs_the_versions_that_were_current_when_it_was_accepted(relay):
    def block(answer):
        return workflow({"done": end(outputs={"answer": answer})}, "block", {"type": "trigger.block"})

    def caller(word):
        return workflow(
            {
                "pause": {"type": "flow.wait", "with": {"for": "1h"}, "next": "call"},
                "call": {"type": "flow.block", "with": {"block": "block"}, "next": "done"},
                "done": end(outputs={"said": word + " ${steps.call.answer}"}),
            }
        )

    await relay.apply(block("old"))
    await relay.apply(caller("old"))
    job = await relay.waiting(await relay.start())
    await relay.apply(block("new"))
    await relay.apply(caller("new") | {"enabled": False})
    clock.advance(3600)
    assert (await relay.finished(job.id)).outputs == {"said": "old old"}


async def test_a_loop_gives_each_item_its_own_values_and_publishes_results_in_order(relay):
    inner = {
        "pause": {"type": "flow.wait", "with": {"for": "${0.03 - loop.index / 100}"}, "next": "own"},
        "own": set_vars(seen="${vars.seen}${loop.value}"),
    }
    job = await relay.run(
        {
            "before": set_vars("each", seen="-"),
            "each": for_each(["a", "b", "c"], inner, "done", concurrency=3),
            "done": end(outputs={"seen": "${vars.seen}"}),
        }
    )
    results = job.step["each"].outputs["results"]
    assert [(each["value"], each["steps"]["own"]["seen"]) for each in results] == [
        (x, f"-{x}") for x in "abc"
    ]
    assert job.outputs == {"seen": "-"}


async def test_what_a_failed_item_does_to_its_loop(sqlite_relay):
    items, inner = [{"x": 1}, {}, {"x": 3}], {"use": log("${loop.value.x}")}

    job = await sqlite_relay.run({"each": for_each(items, inner, on_item_error="continue")})
    outputs = job.step["each"].outputs
    assert (job.status, outputs["failed_count"]) == ("warning", 1)
    assert [each["status"] for each in outputs["results"]] == ["succeeded", "failed", "succeeded"]

    job = await sqlite_relay.run({"each": for_each(items, inner)})
    assert (job.status, job.step["each"].error.kind, slugs(job).count("use")) == (
        "failed",
        "missing_value",
        2,
    )

    leaving = {"use": log("${loop.value.x}", next={"missing_value": "outside"})}
    job = await sqlite_relay.run({"each": for_each(items, leaving), "outside": log()})
    assert (job.status, slugs(job)[2:]) == ("succeeded", ["use", "use", "outside"])

    job = await sqlite_relay.run({"each": for_each([], inner)})
    assert (job.status, job.step["each"].outputs["results"]) == ("succeeded", [])


async def test_a_loop_over_files_carries_each_as_item(sqlite_relay, tmp_path):
    (tmp_path / "a.mov").write_bytes(b"12345")
    job = await sqlite_relay.run(
        {"each": for_each([str(tmp_path / "a.mov")], {"say": log("${item.name} ${item.size}")})}
    )
    assert job.step["say"].outputs == {"message": "a.mov 5"}


async def test_flow_end_ends_the_job_from_inside_a_loop(sqlite_relay):
    job = await sqlite_relay.run(
        {"each": for_each([1, 2], {"stop": end(outputs={"at": "${loop.value}"})}, "after"), "after": log()}
    )
    assert (job.status, job.outputs, slugs(job)) == ("succeeded", {"at": 1}, ["start", "each", "stop"])


async def test_parallel_branches_run_together_and_all_their_steps_are_readable_afterwards(relay, tmp_path):
    def meet(mine, theirs):
        script = f"touch {mine}; until [ -e {theirs} ]; do sleep 0.01; done; printf {mine}"
        return {"type": "shell.run", "with": {"script": script, "cwd": str(tmp_path)}}

    both = {"type": "flow.parallel", "first": ["a", "b"], "steps": {"a": meet("a", "b"), "b": meet("b", "a")}}
    job = await relay.run({"both": both | {"next": "say"}, "say": log("${steps.a.stdout}${steps.b.stdout}")})
    assert job.step["say"].outputs == {"message": "ab"}


async def test_a_blocks_inputs_are_typed_and_its_failure_is_the_calls(sqlite_relay):
    trigger = {"type": "trigger.block", "with": {"inputs": {"n": "integer"}}}
    await sqlite_relay.apply(
        workflow({"done": end(outputs={"half": "${10 // trigger.inputs.n}"})}, "block", trigger)
    )
    call = {
        "call": {"type": "flow.block", "with": {"block": "block", "inputs": {"n": "${trigger.payload.n}"}}}
    }
    assert (await sqlite_relay.run(call, {"n": "5"})).step["call"].outputs == {"half": 2}
    assert (await sqlite_relay.run(call, {"n": "five"})).reason == "invalid_request"
    job = await sqlite_relay.run(call, {"n": 0})
    assert (job.status, job.step["call"].status, job.step["done"].status) == ("failed",) * 3


async def test_an_approval_waits_for_one_decision_or_expires(relay):
    ask = {"type": "flow.approval", "with": {"question": "Air it?", "expires": "1d"}}
    await relay.apply(workflow({"ask": ask}))
    for approved, outcome in [(True, "approved"), (False, "rejected")]:
        job = await relay.waiting(await relay.start())
        (entry,) = await relay.attention()
        assert (entry.kind, entry.message, entry.job_id, job.reason) == (
            "approval",
            "Air it?",
            job.id,
            "approval",
        )
        await relay.call("DecideApproval", id=entry.id, approved=approved, comment="Seen")
        with pytest.raises(grpc.aio.AioRpcError, match="answered already"):
            await relay.call("DecideApproval", id=entry.id, approved=not approved)
        step = (await relay.finished(job.id)).step["ask"]
        assert (step.outcome, step.outputs["comment"], bool(step.outputs["by"])) == (outcome, "Seen", True)
    job = await relay.waiting(await relay.start())
    clock.advance(86400)
    assert (await relay.finished(job.id)).step["ask"].outcome == "expired"
    assert await relay.attention() == []


async def test_poll_reads_again_until_its_condition_holds_or_its_time_is_up(sqlite_relay, tmp_path):
    poll = {"until": "${steps.look.files | length > 0}", "every": "10m", "for": "1h"}
    await sqlite_relay.apply(
        workflow({"look": {"type": "file.list", "with": {"source": str(tmp_path)}, "poll": poll}})
    )
    late = await sqlite_relay.waiting(await sqlite_relay.start())
    assert late.reason == "poll"
    clock.advance(3600)
    assert (await sqlite_relay.finished(late.id)).reason == "timeout"

    job = await sqlite_relay.waiting(await sqlite_relay.start())
    (tmp_path / "a.mov").touch()
    clock.advance(600)
    job = await sqlite_relay.finished(job.id)
    assert job.status == "succeeded" and job.step["look"].retry_wait_seconds >= 600


async def test_retry_waits_like_flow_wait_and_save_as_keeps_the_outputs(sqlite_relay, tmp_path):
    read = {
        "type": "file.checksum",
        "with": {"source": str(tmp_path / "late.mov")},
        "save_as": "sum",
        "next": "say",
    }
    read["retry"] = {"on": ["not_found"], "every": "5m", "for": "6h"}
    await sqlite_relay.apply(workflow({"read": read, "say": log("${vars.sum.size}")}))
    job = await sqlite_relay.waiting(await sqlite_relay.start())
    assert (job.reason, job.step["read"].status, len(job.step["read"].attempts)) == ("retry", "retrying", 1)
    (tmp_path / "late.mov").write_text("abc")
    clock.advance(300)
    assert (await sqlite_relay.finished(job.id)).step["say"].outputs == {"message": "3"}


async def test_a_control_that_outlasts_its_timeout_fails_and_stops_what_is_inside(sqlite_relay):
    slow = for_each([1], {"ask": {"type": "flow.approval", "with": {"question": "?"}}}) | {"timeout": "1m"}
    await sqlite_relay.apply(workflow({"each": slow}))
    job = await sqlite_relay.waiting(await sqlite_relay.start())
    clock.advance(60)
    job = await sqlite_relay.finished(job.id)
    assert (job.reason, job.step["ask"].status, await sqlite_relay.attention()) == (
        "timeout",
        "cancelled",
        [],
    )


async def test_limits_on_a_loop_and_on_outputs_fail_the_step_by_name(sqlite_relay):
    job = await sqlite_relay.run({"each": for_each("${trigger.payload}", {"say": log()})}, [0] * 100_001)
    assert job.status == "failed" and "100000" in job.message.replace(",", "")

    copies = {f"copy{n}": "${trigger.payload}" for n in range(17)}
    job = await sqlite_relay.run({"big": set_vars(**copies)}, "x" * 1_000_000)
    assert job.status == "failed" and "16 MiB" in job.message


async def test_the_working_folder_goes_though_only_connectors_used_it_through_a_variable(sqlite_relay):
    with LoopbackServer(answer_ok) as server:
        get = {"type": "http.request", "with": {"url": server.url, "save_to": "${vars.folder}/a.txt"}}
        job = await sqlite_relay.run({"name": set_vars("get", folder="${job.scratch}"), "get": get})
    assert job.status == "succeeded", job.message
    await eventually(lambda: not (sqlite_relay.config.scratch_folder / job.id).exists())


async def test_the_working_folder_goes_after_success_and_stays_after_failure(sqlite_relay):
    write = {"type": "file.write", "with": {"to": "${job.scratch}/a.txt", "text": "a"}}
    good = await sqlite_relay.run({"write": write})
    bad = await sqlite_relay.run({"write": write | {"next": "bad"}, "bad": failing()})
    scratch = sqlite_relay.config.scratch_folder
    assert good.status == "succeeded", good.message
    await eventually(lambda: not (scratch / good.id).exists())
    assert (scratch / bad.id / "a.txt").read_text() == "a"


async def test_a_path_that_holds_a_password_reaches_later_steps_whole_and_history_hidden(
    sqlite_relay, tmp_path
):
    await sqlite_relay.credential("house", "secret", secret="rushes-2027")
    await eventually(lambda: hider.hide("rushes-2027") == "[hidden]")
    write = {"type": "file.write", "with": {"to": f"{tmp_path}/${{trigger.payload}}/a.txt", "text": "a"}}
    read = {"type": "file.checksum", "with": {"source": "${steps.write.path}"}, "next": "done"}
    steps = {
        "write": write | {"next": "read"},
        "read": read,
        "done": end(outputs={"path": "${steps.write.path}"}),
    }
    job = await sqlite_relay.run(steps, "rushes-2027")
    assert (job.status, job.outputs) == ("succeeded", {"path": f"{tmp_path}/[hidden]/a.txt"})
    rows = await sqlite_relay.database.read(
        lambda tx: tx.exec_driver_sql("SELECT * FROM jobs, history").all()
    )
    assert rows and "rushes-2027" not in str(rows)


async def test_an_error_path_can_quote_a_systems_details_however_the_step_failed(sqlite_relay):
    get = {"type": "http.request", "with": {"url": "${trigger.payload.absent}"}, "next": {"error": "say"}}
    job = await sqlite_relay.run({"get": get, "say": log("${error.kind} ${error.http.status}")})
    assert job.step["say"].outputs == {"message": "missing_value 0"}


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        ("False", "hold"),
        (" off", "hold"),
        ("no", "norwegian"),
        (True, "go"),
        (0, "default"),
        ("x", "default"),
    ],
)
async def test_a_switch_takes_text_for_the_boolean_that_it_spells(sqlite_relay, value, outcome):
    cases = {"hold": False, "go": "yes", "norwegian": "no"}
    switch = {"type": "flow.switch", "with": {"value": "${trigger.payload.publish}", "cases": cases}}
    job = await sqlite_relay.run({"it": switch}, {"publish": value})
    assert job.step["it"].outcome == outcome
