import asyncio
import json
from pathlib import Path

import pytest

from relay.shared import clock
from tests.harness.in_process import InProcess
from tests.harness.processes import NodeProcess
from tests.harness.waiting import eventually
from tests.simulators.iconik import IconikSimulator, samples
from tests.simulators.server import Hang, Reply
from tests.trigger.sources.driving import fill_queue, jobs_of, listen, state_when, triggered_by
from tests.trigger.sources.queues import TOKEN, Queue, click, job_for

EXAMPLES = Path(__file__).parents[3] / "examples"
EXAMPLE_QUEUE = "https://sqs.eu-west-1.amazonaws.com/123456789012/iconik-clicks"


async def test_the_example_takes_a_click_from_the_queue_to_the_asset(sqlite_relay, queue):
    relay = sqlite_relay
    with IconikSimulator() as iconik:
        samples.add_samples(iconik)
        asset = iconik.add_asset("Interview", metadata={"Status": "New"})["id"]
        await relay.credential("iconik", "iconik", **iconik.credential)
        await queue.connect(relay, system_id=iconik.system_id)
        for name in ("iconik-approve", "iconik-dispatcher"):
            source = (EXAMPLES / f"{name}.yaml").read_text().replace(EXAMPLE_QUEUE, queue.url)
            await relay.apply(source + "enabled: true\n")
        body = iconik.click_body("action-1", "ASSET", asset_ids=[asset])
        endings = []
        for message in (body, body, body | {"system_domain_id": "another"}, "<click/>"):
            job = await job_for(relay, queue.send(message, job_type="approve"), "iconik-dispatcher")
            endings.append((job.status, job.reason if job.status == "failed" else ""))
        assert endings == [
            ("succeeded", ""),
            ("blocked", ""),
            ("failed", "wrong_tenant"),
            ("failed", "malformed_message"),
        ]
        child = await relay.finished((await jobs_of(relay, 1, "iconik-approve"))[0].id)
        assert child.status == "succeeded"
        (write,) = iconik.received("PUT", f"*/{asset}/views/*")
        assert write.json()["metadata_values"]["Status"]["field_values"] == [{"value": "Approved"}]
        await eventually(queue.is_empty)


async def test_a_message_gives_its_values_and_keeps_its_secrets(sqlite_relay, queue):
    await queue.consume(sqlite_relay, job_types={"action-1": "export"})
    body = click("a", number=9007199254740993123)
    message_id = queue.send(body, site="London", Authorization="Bearer abcdef", session_token=TOKEN)
    values = (await job_for(sqlite_relay, message_id)).trigger
    assert (values["payload"]["number"], values["payload"]) == (body["number"], values["queue"]["payload"])
    assert {name: values["queue"][name] for name in ("headers", "job_type", "receive_count", "name")} == {
        "headers": {"site": "London"},
        "job_type": "export",
        "receive_count": 1,
        "name": queue.url.rpartition("/")[2],
    }
    await job_for(sqlite_relay, queue.send(json.dumps(body)[:-1]))
    await job_for(sqlite_relay, queue.send([body]))
    assert not any(
        TOKEN.encode() in file.read_bytes() for file in sqlite_relay.data.iterdir() if file.is_file()
    )
    poll = queue.calls("ReceiveMessage")[-1]
    assert (poll["WaitTimeSeconds"], poll["MaxNumberOfMessages"]) == (20, 10)


async def test_only_the_same_action_and_selection_inside_the_window_is_blocked(sqlite_relay, queue):
    await queue.consume(sqlite_relay, duplicate_window="10m")
    bodies = [
        click("a", "b"),
        click("b", "a", "a", collection_ids=None),
        click("a"),
        click(collection_ids=["a"]),
    ]
    bodies += [click("a", action_id="action-2"), click("a", action_id=" "), click("a", system_domain_id=None)]
    statuses = [(await job_for(sqlite_relay, queue.send(body))).status for body in bodies]
    assert statuses == ["succeeded", "blocked", "succeeded", "succeeded", "succeeded", "failed", "failed"]
    clock.advance(601)
    assert (await job_for(sqlite_relay, queue.send(bodies[0]))).status == "succeeded"


async def test_a_json_queue_takes_any_json_and_blocks_nothing(sqlite_relay, queue):
    await queue.consume(sqlite_relay, format="json")
    bodies = ([1], [1], '\ufeff{"a": "\\u0000"}', ["x" * 1_000_000], "no JSON", "[" * 5000)
    for body in bodies:
        queue.send(body)
    statuses = [(await sqlite_relay.finished(job.id)).status for job in await jobs_of(sqlite_relay, 6)]
    assert sorted(statuses) == ["failed"] * 2 + ["succeeded"] * 4


async def test_a_queue_has_one_consumer_and_follows_its_connection_to_a_new_name(sqlite_relay, queue):
    relay = sqlite_relay
    await queue.consume(relay)
    second = await relay.call("Apply", source=json.dumps(triggered_by("sqs", {"queue": queue.url}, id="two")))
    assert not second.enabled
    assert "held by the enabled workflow flow" in second.problems[0].message
    await queue.connect(relay, "renamed")
    await relay.call("DeleteCredential", id="clicks")
    assert (await job_for(relay, queue.send(click("a")))).status == "succeeded"


@pytest.mark.parametrize(
    "answer",
    [Reply(500), Reply(200, {})],
    ids=["the deletion fails", "a stale receipt deletes nothing, and says that it did"],
)
async def test_a_message_that_comes_again_starts_no_second_job(sqlite_relay, queue, answer):
    await queue.consume(sqlite_relay, duplicate_window=0)
    queue.fail("DeleteMessage", answer)
    assert (await job_for(sqlite_relay, queue.send(click("a")))).status == "succeeded"
    queue.aws.end_visibility_timeouts(queue.url)
    await eventually(queue.is_empty)
    assert len(queue.calls("DeleteMessage")) == 2
    await jobs_of(sqlite_relay, 1)


async def test_the_job_waits_for_the_deletion_while_its_message_is_kept_hidden(sqlite_relay, queue):
    await queue.consume(sqlite_relay)
    deletion = Hang()
    queue.fail("DeleteMessage", deletion)
    # Real SQS refuses this once a message's visibility has run out; moto never does.
    queue.fail("ChangeMessageVisibility", Reply(400, {"__type": "com.amazonaws.sqs#MessageNotInflight"}))
    message_id = queue.send(click("a"))
    await eventually(lambda: deletion.reached.is_set() and queue.calls("ChangeMessageVisibility"))
    assert (await jobs_of(sqlite_relay, 1))[0].started_at is None
    await eventually(lambda: clock.advance(20) or len(queue.calls("ChangeMessageVisibility")) > 1)
    assert queue.calls("ChangeMessageVisibility")[1]["VisibilityTimeout"] > 60
    deletion.release()
    assert (await job_for(sqlite_relay, message_id)).status == "succeeded"


async def test_a_message_goes_back_at_once_when_relays_queue_is_full(sqlite_relay, queue):
    await queue.consume(sqlite_relay)
    make_room = await fill_queue(sqlite_relay)
    message_id = queue.send(click("a"))
    await state_when(sqlite_relay, lambda state: "queue is full" in state.message)
    assert 0 in [call["VisibilityTimeout"] for call in queue.calls("ChangeMessageVisibility")]
    assert queue.calls("DeleteMessage") == []
    await make_room()
    assert (await job_for(sqlite_relay, message_id)).trigger["queue"]["receive_count"] > 1


async def test_a_refusal_by_aws_and_a_lost_connection_are_problems_that_heal(sqlite_relay, queue):
    queue.fail(
        "ReceiveMessage", Reply(403, {"__type": "com.amazon.coral.service#AccessDeniedException"}), times=None
    )
    await queue.consume(sqlite_relay)
    await state_when(sqlite_relay, lambda state: "sqs:ReceiveMessage" in state.message)
    queue.aws.heal()
    await state_when(sqlite_relay, lambda state: state.state == "armed", moving=5)
    await sqlite_relay.call("DeleteCredential", id="clicks")
    await eventually(sqlite_relay.attention)
    message_id = queue.send(click("a"))
    await queue.connect(sqlite_relay)
    await job_for(sqlite_relay, message_id)


async def test_a_test_takes_one_message_and_leaves_the_next(sqlite_relay, queue):
    await queue.connect(sqlite_relay)
    its_job = await listen(sqlite_relay, triggered_by("sqs", {"queue": queue.url}, enabled=False))
    queue.send(click("a"))
    assert (await its_job()).trigger["payload"]["asset_ids"] == ["a"]
    await eventually(queue.is_empty)
    later = queue.send(click("b"))
    await queue.consume(sqlite_relay)
    assert (await job_for(sqlite_relay, later)).mode == "production"
    assert [job.mode for job in await sqlite_relay.jobs()] == ["production", "test", "test"]


async def test_a_kill_between_any_two_steps_of_taking_a_message_gives_exactly_one_job(tmp_path, aws):
    cuts = {
        "received": ("ReceiveMessage", Hang(after=True)),
        "recorded": ("DeleteMessage", Hang()),
        "deleted": ("DeleteMessage", Hang(after=True)),
    }
    queues = {name: Queue(aws) for name in cuts}
    message_ids = {name: queue.send(click("a")) for name, queue in queues.items()}
    async with NodeProcess(tmp_path) as node:
        for name, queue in queues.items():
            queue.fail(*cuts[name])
            await queue.connect(node.client, name)
            await node.client.apply(triggered_by("sqs", {"queue": queue.url}, id=name, enabled=False))
        await asyncio.gather(*(node.client.call("SetEnabled", id=name, enabled=True) for name in cuts))
        await eventually(lambda: all(hang.reached.is_set() for _, hang in cuts.values()))
        await eventually(lambda: queues["recorded"].calls("ChangeMessageVisibility"))
    async with InProcess(node.data) as relay:
        clock.advance(60)
        for name, queue in queues.items():
            aws.end_visibility_timeouts(queue.url)
            assert (await job_for(relay, message_ids[name], name)).status == "succeeded"
            await eventually(queue.is_empty)
        assert len(await relay.jobs()) == 3
    for _, hang in cuts.values():
        hang.release()
