"""Steps get values as they are, though a password is part of them. People and disks never do."""

import json
import sqlite3

import pytest

from relay.api.v1 import actions_pb2
from relay.executor.jobs.known_secrets import KnownSecrets
from relay.shared import clock, data_folder
from relay.shared.hiding import HIDDEN
from tests.connectors.web import http, log
from tests.delivery.steps import chain, step
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.processes import Cluster
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import Reply
from tests.simulators.smtp import SmtpServer

WORD = "dailies"
PATH = f"/Volumes/{WORD}/A001.mov"
SHOWN = PATH.replace(WORD, HIDDEN)
GIVEN = "${trigger.payload.path}"
CATCH = {"next": {"error": "use"}}


@pytest.fixture(scope="module")
async def process(tmp_path_factory):
    """A process of its own, since a process never stops hiding a secret that it has met."""
    async with NodeProcess(tmp_path_factory.mktemp("node"), RELAY_LOG_LEVEL="debug") as process:
        await process.client.credential("nas", "secret", secret=WORD)
        fields = [{"name": "path", "type": "text"}, {"name": "note", "type": "text"}]
        await process.client.call("SaveCollection", collection={"name": "clips", "fields": fields})
        yield process


def stored(process):
    database = sqlite3.connect(f"file:{process.data / data_folder.DATABASE}?mode=ro", uri=True)
    try:
        return "\n".join(database.iterdump())
    finally:
        database.close()


async def all_that_shows(process):
    relay = process.client
    jobs = [await relay.job(job.id) for job in await relay.jobs()]
    records = await relay.call("ListRecords", collection="clips")
    return "".join(map(str, [jobs, await relay.jobs(), await relay.attention(), records, process.output()]))


def failing_script():
    return step("shell.run", script='echo "No $P" >&2; exit 1', env={"P": GIVEN})


def child_ending(**end):
    steps = {"end": step("flow.end", **end)}
    return workflow(steps, id="child", trigger={"type": "trigger.start"})


START_CHILD = step("workflow.start", workflow="child", body={"path": GIVEN}, wait=True)
RETURN_PATH = "def main(context):\n    print(context['trigger'])\n    return context['trigger']['payload']"
# Each gives the steps that bring the path, and the expression that reads it.
SOURCES = {
    "a command": lambda url: (step("shell.run", command=["printf", GIVEN]), "steps.get.stdout"),
    "a command's JSON": lambda url: (
        step("shell.run", command=["printf", '["%s"]', GIVEN]),
        "steps.get.json[0]",
    ),
    "a command's errors": lambda url: (failing_script() | CATCH, "error.shell.stderr"),
    "an error's message": lambda url: (failing_script() | CATCH, "error.message"),
    "a script": lambda url: (step("script.python", code=RETURN_PATH), "steps.get.path"),
    "a log line": lambda url: (log(GIVEN), "steps.get.message"),
    "a server": lambda url: (http(f"{url}/found"), "steps.get.json.path"),
    "a server's answer to a write": lambda url: (http(f"{url}/found", "POST"), "steps.get.body"),
    "a server's refusal": lambda url: (http(f"{url}/refused", "POST") | CATCH, "error.http.body"),
    "a record": lambda url: (
        step("record.create", collection="clips", values={"path": GIVEN}),
        "steps.get.values.path",
    ),
    "a child job": lambda url: (START_CHILD, "steps.get.outputs.path"),
    "a child job's failure": lambda url: (START_CHILD | CATCH, "error.message"),
}


@pytest.mark.parametrize("source", SOURCES)
async def test_a_later_step_gets_the_true_path_and_nobody_sees_it(process, server, tmp_path, source):
    relay = process.client
    server.fail("*", "/found", Reply(200, {"path": PATH}))
    server.fail("*", "/refused", Reply(400, f"No {PATH}"))
    ending = {"status": "failed", "message": GIVEN} if "failure" in source else {"outputs": {"path": GIVEN}}
    await relay.apply(child_ending(**ending))
    get, value = SOURCES[source](server.url)
    steps = {
        "get": {"next": "use"} | get,
        # The job parks here, so the value is read back from the database.
        "use": step("flow.approval", question=f"Use ${{{value}}}?") | {"next": {"approved": "write"}},
        "write": step("file.write", to=tmp_path / "got", text=f"${{{value}}}"),
    }
    await relay.apply(workflow(steps))
    job_id = await relay.start(payload={"path": PATH})
    [question] = await eventually(relay.attention)
    while_parked = stored(process) + await all_that_shows(process)
    await relay.call("DecideApproval", id=question.id, approved=True)
    assert (await relay.finished(job_id)).step["write"].status == "succeeded"
    assert PATH in (tmp_path / "got").read_text()
    assert SHOWN in question.message
    assert WORD not in while_parked + stored(process) + await all_that_shows(process)


async def test_a_job_that_is_resumed_after_a_kill_still_has_its_true_error(process, tmp_path):
    relay = process.client
    steps = {
        "get": failing_script() | CATCH,
        "use": step("shell.run", command=["test", "-e", f"{tmp_path}/ready"]) | {"next": "write"},
        "write": step("file.write", to=tmp_path / "got", text="${error.shell.stderr}"),
    }
    job = await relay.run(steps, {"path": PATH})
    assert job.status == "failed" and WORD not in stored(process)
    await process.restart()
    (tmp_path / "ready").touch()
    await relay.call("ResumeJobs", ids=[job.id])
    await relay.until(job.id, lambda job: job.status == "warning")
    assert (tmp_path / "got").read_text() == f"No {PATH}\n"


async def test_a_record_saved_as_it_was_shown_keeps_its_true_value(process, tmp_path):
    relay = process.client

    def save(**values):
        return relay.call(
            "SaveRecord", collection="clips", record={"id": "a", "values_json": json.dumps(values)}
        )

    shown = json.loads((await save(path=PATH)).record.values_json)
    assert shown == {"path": SHOWN, "note": None}
    await save(**shown | {"note": "graded"})
    with pytest.raises(Exception, match="stands for a secret"):
        await save(path=f"{SHOWN}.bak")
    steps = chain(
        find=step("record.get", collection="clips", where={"path": GIVEN, "note": "graded"}),
        write=step("file.write", to=tmp_path / "got", text="${steps.find.values.path}"),
    )
    await relay.run(steps, {"path": PATH})
    assert (tmp_path / "got").read_text() == PATH


async def test_a_mail_that_quotes_an_error_does_not_carry_the_password(process):
    with SmtpServer() as smtp:
        await process.client.credential("mail", "smtp", **smtp.credential)
        quoting = {"subject": "${error.message}", "text": "${error.shell.stderr}"}
        mail = step("email.send", credential="mail", to="qc@post.example", **quoting)
        await process.client.run({"get": failing_script() | CATCH, "use": mail}, {"path": PATH})
    [message] = smtp.messages
    assert SHOWN in message["Subject"] and SHOWN in message.get_body().get_content()


async def test_a_presigned_link_is_delivered_whole_though_a_password_is_part_of_it(process, server):
    relay, keys = process.client, {"access_key_id": "studio-admin", "secret_access_key": "studio-admin"}
    await relay.credential("store", "aws", region="eu-west-1", endpoint=server.url, **keys)
    await relay.credential("room", "chat", url=f"{server.url}/room", service="slack")
    server.fail("POST", "/room", Reply(200, "ok"))
    text = f"{GIVEN} is at ${{steps.link.url}} now"
    with SmtpServer() as smtp:
        await relay.credential("mail", "smtp", **smtp.credential)
        steps = chain(
            link=step("s3.presign", credential="store", bucket="${trigger.payload.bucket}", key="A001.mov"),
            mail=step("email.send", credential="mail", to="qc@post.example", subject="Ready", text=text),
            post=step("chat.post", credential="room", text=text),
        )
        await relay.run(steps, {"path": PATH, "bucket": WORD})
    for sent in (smtp.messages[0].get_body().get_content(), server.requests[-1].body.decode()):
        assert f"{SHOWN} is at {server.url}/{WORD}/A001.mov?" in sent
        assert "X-Amz-Credential=studio-admin%2F" in sent


async def test_a_parent_reads_its_childs_latest_failure(process, tmp_path):
    script = 'if [ -e "$TRIED" ]; then echo "disk full"; else : > "$TRIED"; echo "$CLIP"; fi >&2; exit 1'
    child = {"try": step("shell.run", script=script, env={"TRIED": str(tmp_path / "tried"), "CLIP": GIVEN})}
    await process.client.apply(workflow(child, id="child", trigger={"type": "trigger.start"}))
    call = step("workflow.start", workflow="child", body={"path": GIVEN}, wait=True)
    job = await process.client.run({"call": call}, {"path": PATH})
    assert SHOWN in job.message
    await process.client.call("ResumeJobs", ids=[job.id])
    assert "disk full" in (await process.client.finished(job.id)).message


async def test_an_executor_that_starts_alone_hides_old_passwords_and_tokens_that_it_never_met(
    postgres_url, tmp_path, server, other_server
):
    token, changed, kept = "access-5f3a9c1e", "first-password", "second-password"
    other_server.fail("*", "*", Reply(200, {"access_token": token}))
    server.fail("GET", "/me", Reply(200, {"token": token, "password": changed}))
    async with Cluster(tmp_path, postgres_url) as cluster:
        relay = cluster.client
        issuer = {"token_url": other_server.url, "client_id": "relay", "client_secret": changed}
        await relay.credential("site", "http", origin=server.url, **issuer)
        await relay.credential("tool", "secret", secret=kept)
        steps = chain(
            me=http(f"{server.url}/me", credential="site"),
            echo=http(f"{server.url}/echo", "POST", json="${steps.me.json}"),
            tool=step("shell.run", command=["true"], secrets={"KEY": "tool"}),
            end=step("flow.end", outputs="${steps.me.json}"),
        )
        job = await relay.run(steps)
        assert server.received("POST")[0].json() == {"token": token, "password": changed}
        with SmtpServer() as smtp:
            # A connectors that never had the token must still keep it out of a mail.
            await cluster.connectors[0].restart()
            await eventually(cluster._connected)
            await relay.credential("mail", "smtp", **smtp.credential)
            mail = step("email.send", credential="mail", to="qc@post.example", subject=GIVEN)
            await relay.run({"mail": mail}, {"path": token}, id="mail")
        assert smtp.messages[0]["Subject"] == HIDDEN
        await relay.apply(workflow({"say": log(GIVEN)}, id="say"))
        await relay.call("DeleteCredential", id="site")
        await cluster.connectors[0].kill()
        await cluster.executor[0].restart()

        job = await relay.finished(job.id)
        later = await relay.finished(await relay.start("say", {"path": kept}))
        assert job.outputs == {"token": HIDDEN, "password": HIDDEN}
        assert later.step["say"].outputs == {"message": HIDDEN}
        shown = f"{job}{later}{await relay.jobs()}{cluster.output()}"
        assert [secret for secret in (token, changed, kept) if secret in shown] == []


async def test_an_executor_of_the_last_release_gets_results_with_their_secrets_hidden(
    node, server, monkeypatch, tmp_path
):
    await node.credential("key", "secret", secret="only-for-old-executors")
    server.fail("*", "*", Reply(200, "only-for-old-executors"))
    remote = node.node.services["executor"].parts.remote_actions
    run = remote.run

    def as_it_called(call: actions_pb2.ActionCall, *rest):
        call.ClearField("hides_secrets")
        return run(call, *rest)

    monkeypatch.setattr(remote, "run", as_it_called)
    await node.run(
        chain(get=http(server.url), write=step("file.write", to=tmp_path / "got", text="${steps.get.body}"))
    )
    assert (tmp_path / "got").read_text() == HIDDEN


async def test_an_old_password_is_forgotten_once_no_job_can_hold_it(sqlite_relay):
    relay = sqlite_relay

    async def change_to(secret):
        await relay.credential("key", "secret", secret=secret)

        async def stored_list():
            known = await relay.database.read(KnownSecrets(relay.node.services["executor"].host.keys).load)
            return list(known["credentials"]) if secret in known["credentials"] else None

        return await eventually(stored_list)

    await change_to("password-one")
    assert await change_to("password-two") == ["password-one", "password-two"]
    clock.advance(2 * 86400)
    await relay.run({"say": log()})
    assert await change_to("password-three") == ["password-two", "password-three"]
    clock.advance(2 * 86400)
    assert await change_to("password-four") == ["password-two", "password-three", "password-four"]


async def test_a_clip_from_a_catdv_trigger_arrives_as_it_is(process, tmp_path):
    with CatdvSimulator() as catdv:
        catdv.library.add_clip({"name": PATH, "status": "Ready"}, clip_id=9001)
        await process.client.credential("house", "catdv", **catdv.credential())
        search = {"type": "trigger.catdv_query", "with": {"where": [{"field": "status", "value": "Ready"}]}}
        steps = {"write": step("file.write", to=tmp_path / "got", text="${trigger.clip.name}")}
        await process.client.apply(workflow(steps, "clips", search, connections={"catdv": "house"}))
        await eventually((tmp_path / "got").exists)
        await process.client.call("SetEnabled", id="clips", enabled=False)
    assert (tmp_path / "got").read_text() == PATH
    assert WORD not in stored(process) + await all_that_shows(process)
