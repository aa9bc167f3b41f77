"""Today's code as the older of two releases. The newer one is played by writing what it would write."""

import json
import uuid
from collections import OrderedDict

import grpc
import pytest
from sqlalchemy import select, text, update

from relay.api.v1 import actions_pb2
from relay.executor.job_format import JOB_FORMAT
from relay.executor.tables import definitions, jobs, node_values, versions, workflows
from relay.shared import clock
from relay.shared.steps.catalog import catalog
from relay.shared.steps.result import Done, Waiting, decode_result
from relay.shared.steps.run import StepRun
from tests.catdv.house import in_turn
from tests.core.steps import for_each
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.hooks.hooked import LOG, hooked, states
from tests.simulators.server import Hang

ASK = {"ask": {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "say"}}} | LOG


async def saved_by_newer(relay, file, change=lambda document: None, job_format=JOB_FORMAT):
    """Applies the file, and then gives its workflow a changed version that has passed no check."""
    await relay.apply(file)
    change(document := json.loads(json.dumps(file)))
    stored = {
        "digest": uuid.uuid4().hex,
        "source": json.dumps(json.dumps(document)),
        "stored_at": clock.now(),
    }

    def save(tx):
        tx.execute(definitions.insert(), stored | {"document": json.dumps(document), "format": job_format})
        tx.execute(update(workflows).where(workflows.c.id == file["id"]).values(definition=stored["digest"]))
        tx.execute(
            update(versions).where(versions.c.workflow == file["id"]).values(definition=stored["digest"])
        )

    await relay.node.services["executor"].parts.configuration.change(save)


def row_of(relay, job_id):
    return relay.database.read(lambda tx: tx.execute(select(jobs).where(jobs.c.id == job_id)).one())


def change_job(relay, job_id, **columns):
    return relay.database.write(
        lambda tx: tx.execute(update(jobs).where(jobs.c.id == job_id).values(columns))
    )


async def approve(relay):
    (entry,) = await relay.attention()
    await relay.call("DecideApproval", id=entry.id, approved=True)


def left_whole(relay, job_id):
    return relay.until(job_id, lambda job: job.reason == "upgrade" or job.ended_at)


async def listed(relay, **waiting_jobs):
    """The attention list, once it has just these workflows, each once and with so many jobs."""

    async def as_expected():
        entries = await relay.attention()
        counts = sorted((each.workflow, each.waiting_jobs) for each in entries)
        return counts == sorted(waiting_jobs.items()) and [{each.workflow: each for each in entries}]

    return (await eventually(as_expected))[0]


async def test_a_job_of_a_workflow_with_an_unknown_part_waits_and_says_which_while_others_run(relay):
    loud = {"type": "log.loudly"}
    changes = {
        "the step type log.loudly": lambda file: file["steps"]["say"].update(loud),
        "the setting colour of the step say": lambda file: file["steps"]["say"]["with"].update(colour="red"),
        "the key steps.say.priority": lambda file: file["steps"]["say"].update(priority=3),
        "the key steps.start.priority": lambda file: file["steps"]["start"].update(priority=3),
        "the key deadline": lambda file: file.update(deadline="1h"),
        "the key format": lambda file: file.update(format=2),
        "the key concurrent_jobs": lambda file: file.update(concurrent_jobs={"per": "file", "most": 1}),
        "the key steps.start.label": lambda file: file["steps"]["start"].update(label={"en": "Start"}),
        "the step type trigger.tape": lambda file: file["steps"].update(tape={"type": "trigger.tape"}),
        "the step type log.softly": lambda file: file["steps"].update(
            each=for_each([1], {"inner": {"type": "log.softly"}})
        ),
        "the key steps.use.type": lambda file: file["steps"].update(use={"uses": "plugin"}),
        "the setting colour of the step call": lambda file: file["steps"].update(
            call={"type": "flow.block", "with": {"colour": "red"}}
        ),
    }
    # Its jobs must not fill the queue.
    await relay.settings(queue_limit=2)
    waiting = []
    for number, (part, change) in enumerate(changes.items()):
        await saved_by_newer(relay, hooked(id=f"newer{number}"), change)
        job = await left_whole(relay, (await relay.http.post(f"/hooks/newer{number}")).json()["run_id"])
        assert (job.status, f"knows {part}," in job.message) == ("waiting", True), job
        waiting.append(job.id)
    waiting.append((await left_whole(relay, (await relay.http.post("/hooks/newer0")).json()["run_id"])).id)
    assert (await relay.run(LOG)).status == "succeeded"
    assert len((await relay.call("ListWorkflows")).workflows) == len(changes) + 1
    names = [f"newer{number}" for number in range(len(changes))]
    for name in names:
        opened = await relay.call("GetWorkflow", id=name)
        assert any(problem.blocking for problem in opened.workflow.problems), name
    entries = await listed(relay, **dict.fromkeys(names, 1) | {"newer0": 2})
    assert "'newer0' uses the step type log.loudly" in entries["newer0"].message

    clock.advance(3600)
    await relay.restart()
    assert (await relay.run(LOG)).status == "succeeded"
    await relay.node.services["executor"].parts.unreadable.review()
    rows = [await row_of(relay, each) for each in waiting]
    assert {(row.claim, row.submitted_at, row.wake_at) for row in rows} == {(1, None, None)}
    await relay.call("CancelJobs", ids=waiting)
    assert {(await relay.finished(each)).status for each in waiting} == {"cancelled"}
    for name in names[1:]:
        await relay.call("SetEnabled", id=name, enabled=False)
    await listed(relay, newer0=0)


async def test_jobs_that_call_a_block_with_an_unknown_step_go_on_when_an_executor_knows_it(
    relay, monkeypatch
):
    part = workflow(LOG, "part", {"type": "trigger.block"})
    await relay.apply(part)
    await relay.apply(workflow({"call": {"type": "flow.block", "with": {"block": "part"}}}))
    with monkeypatch.context() as older:
        older.delitem(catalog(), "log")
        older.setattr("relay.executor.workflows.definitions._plans", OrderedDict())
        await relay.restart()
        job_ids = [(await left_whole(relay, await relay.start())).id for _ in range(3)]
        assert "the step type log, which part uses" in (await listed(relay, flow=3, part=0))["flow"].message
    await relay.restart()
    assert [(await relay.finished(each)).status for each in job_ids] == ["succeeded"] * 3
    await listed(relay)


async def test_what_a_newer_release_saved_or_ran_is_passed_to_that_releases_queue(data, postgres_url):
    async with InProcess(data, postgres_url) as relay:
        await relay.apply(workflow(ASK, "asking"))
        begun = (await relay.waiting(await relay.start("asking"))).id
        await change_job(relay, begun, format=JOB_FORMAT + 1, state=(state := '{"in a new form": true}'))
        await approve(relay)
        await saved_by_newer(
            relay, workflow(LOG, "part", {"type": "trigger.block"}), job_format=JOB_FORMAT + 1
        )
        await relay.apply(workflow({"call": {"type": "flow.block", "with": {"block": "part"}}}))
        calling = await relay.start()
        for job_id in (begun, calling):
            assert "executor of a newer release" in (await left_whole(relay, job_id)).message
        assert (await row_of(relay, begun)).state == state
        passed_on = text(f"SELECT payload FROM pgqueuer WHERE entrypoint = 'relay_job_{JOB_FORMAT + 1}'")
        queued = await relay.database.read(lambda tx: tx.scalars(passed_on).all())
        assert {each.decode() for each in queued} == {begun, calling}


async def test_a_state_that_cannot_be_read_is_left_whole_and_one_with_unknown_keys_goes_on(relay):
    await relay.apply(workflow(ASK))
    job_id = (await relay.waiting(await relay.start())).id
    state = json.loads((await row_of(relay, job_id)).state)
    strange = json.dumps(state | {"root": state["root"] | {"phase": "dreaming"}})
    await change_job(relay, job_id, state=strange)
    await approve(relay)
    assert "can read the job's state" in (await left_whole(relay, job_id)).message
    assert (await row_of(relay, job_id)).state == strange
    await change_job(relay, job_id, state=json.dumps(state | {"mood": 1, "root": state["root"] | {"hue": 2}}))
    await relay.restart()
    assert (await relay.finished(job_id)).status == "succeeded"


async def test_a_job_whose_values_need_another_encryption_key_waits_for_it(data):
    keys = [f"{name}-key-for-this-test-only-0123456789" for name in ("first", "second")]
    async with InProcess(data, secret_keys=keys[0]) as relay:
        test = await relay.call("StartTest", source=json.dumps(workflow(ASK)), immediate=True)
        job_id = (await relay.waiting(test.test.job_id)).id
    async with InProcess(data, secret_keys=keys[1]) as relay:
        await approve(relay)

        async def looked_at():
            return (row := await row_of(relay, job_id)).reason != "approval" and row

        assert "can decrypt" in (await eventually(looked_at)).message
    async with InProcess(data, secret_keys=",".join(keys)) as relay:
        assert (await relay.finished(job_id)).status == "succeeded"


async def test_node_settings_that_only_a_newer_release_knows_outlast_a_change(sqlite_relay, tmp_path):
    nas = {"name": "nas", "path": str(tmp_path)}
    newer = {"quiet_hours": "22-06", "job_cap": 5, "storages": [nas | {"tier": "cold"}]}
    stored = select(node_values.c.value).where(node_values.c.name == "settings")
    row = {"name": "settings", "value": json.dumps(newer)}
    await sqlite_relay.database.write(lambda tx: tx.execute(node_values.insert(), row))
    await sqlite_relay.settings(job_cap=64, storages=[nas | {"min_free_gb": 1}])
    after = json.loads(await sqlite_relay.database.read(lambda tx: tx.scalar(stored)))
    assert after == {"quiet_hours": "22-06", "storages": [nas | {"min_free_gb": 1, "tier": "cold"}]}
    with pytest.raises(grpc.aio.AioRpcError, match="There is no setting quiet_hours"):
        await sqlite_relay.call("UpdateSettings", fields=["quiet_hours"])


async def test_a_trigger_ignores_a_newer_setting_and_a_typo_is_still_refused(sqlite_relay, tmp_path):
    triggers = {"schedule": {"every": "1h"}, "watch_folder": {"path": str(tmp_path)}, "event": {}}
    for name, settings in triggers.items():
        file = workflow(LOG, name, {"type": f"trigger.{name}", "with": settings})
        await saved_by_newer(sqlite_relay, file, lambda file: file["steps"]["start"]["with"].update(jitter=1))
    await sqlite_relay.restart()
    for name in triggers:
        await sqlite_relay.armed(name)
    assert [each.state for each in (await states(sqlite_relay)).values()] == ["armed"] * 3
    typo = workflow(LOG, "typo", {"type": "trigger.schedule", "with": {"every": "1h", "jitter": 1}})
    assert (await sqlite_relay.call("Apply", source=json.dumps(typo))).result == "refused"


@pytest.fixture
def calls(sqlite_relay, monkeypatch):
    """Functions to put in this list each change one call on its way to connectors."""
    remote, changes = sqlite_relay.node.services["executor"].parts.remote_actions, []
    run = remote.run

    def changed(call: actions_pb2.ActionCall, *arguments):
        if changes:
            changes.pop(0)(call)
        return run(call, *arguments)

    monkeypatch.setattr(remote, "run", changed)
    return changes


def adding(field, **more):
    return lambda call: setattr(call, field, json.dumps(json.loads(getattr(call, field)) | more))


async def test_a_step_waits_out_connectors_that_lack_its_setting_or_type_and_is_sent_once(
    sqlite_relay, calls, sink
):
    calls += [adding("settings_json", compress=True), lambda call: setattr(call, "type", "http.stream")]
    post = {"type": "http.request", "with": {"method": "POST", "url": sink.url}}
    await sqlite_relay.apply(workflow({"post": post}))
    job_id = await sqlite_relay.start()
    assert "connectors of a newer release" in (await left_whole(sqlite_relay, job_id)).message

    async def ended():
        clock.advance(2)
        return (await sqlite_relay.job(job_id)).ended_at

    await eventually(ended)
    assert ((await sqlite_relay.job(job_id)).status, calls, len(sink.received())) == ("succeeded", [], 1)
    wrong = {"type": "http.request", "with": {"method": "${trigger.payload.method}", "url": sink.url}}
    assert (await sqlite_relay.run({"post": wrong}, {"method": "FETCH"})).reason == "configuration"


async def test_unknown_context_and_reports_are_ignored(sqlite_relay, calls, sink, monkeypatch):
    send = StepRun.send

    def reporting_more(step, *arguments, **options):
        step.report({"kind": "cost", "euros": 2})
        step.report({"kind": "progress", "done": 1, "total": 2, "unit": "bytes", "temperature": 40})
        return send(step, *arguments, **options)

    monkeypatch.setattr(StepRun, "send", reporting_more)
    storage = {"name": "nas", "path": "/nas", "tier": "cold"}
    calls.append(adding("context_json", tenant="a", node={"quiet_hours": "22-06", "storages": [storage]}))
    sink.fail("POST", "*", hang := Hang())
    post = {"type": "http.request", "with": {"method": "POST", "url": sink.url}}
    await sqlite_relay.apply(workflow(in_turn(post=post, **LOG)))
    job_id = await sqlite_relay.start()
    await sqlite_relay.until(job_id, lambda job: job.steps[-1].progress or job.ended_at)
    hang.release()
    assert (await sqlite_relay.finished(job_id)).status == "succeeded"


def test_a_results_unknown_fields_are_ignored_and_an_unknown_result_is_waited_out():
    assert decode_result('["Done", {"outputs": {"a": 1}, "cost": 2}]') == Done({"a": 1})
    result = decode_result('["Delegated", {}]')
    assert (type(result), result.reason) == (Waiting, "upgrade")
