"""Every kind of credential: stored, verified, renamed, deleted, and sealed under a new key."""

import json
from contextlib import ExitStack

import grpc
import pytest

from relay.shared import data_folder
from relay.shared.credential_kinds import KINDS
from tests.connectors.web import call, ending, http
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.simulators.aws import AwsServer
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.iconik import IconikSimulator
from tests.simulators.server import Reply
from tests.simulators.sftp import SftpServer
from tests.simulators.smtp import SmtpServer

TOKEN = "bearer-token-Zq81"


async def verify(node, credential_id):
    return (await node.call("VerifyCredential", id=credential_id)).credential


async def listed(node):
    return {each.id: each for each in (await node.call("ListCredentials")).credentials}


async def test_every_kind_is_verified_harmlessly_and_keeps_its_secret(node, server, tmp_path):
    with ExitStack() as stack:
        servers = (CatdvSimulator(), IconikSimulator(), AwsServer(), SftpServer(tmp_path), SmtpServer())
        catdv, iconik, aws, sftp, smtp = map(stack.enter_context, servers)
        queue = {"queue_url": aws.add_queue(), "format": "json"}
        # The values, the secret one, and a change that Verify must notice.
        kinds = {
            "http": ({"origin": server.url, "token": TOKEN}, "token", {"verify_path": "/locked"}),
            "catdv": (catdv.credential(), "password", {"password": "not-the-password"}),
            "iconik": (iconik.credential, "auth_token", {"auth_token": "not-the-token"}),
            "aws": (aws.credential, "secret_access_key", {"endpoint": f"{server.url}/locked"}),
            "sqs": (aws.credential | queue, "secret_access_key", {"queue_url": queue["queue_url"] + "x"}),
            "sftp": (sftp.credential, "password", {"password": "not-the-password"}),
            "smtp": (smtp.credential, "password", {"password": "not-the-password"}),
            "chat": ({"url": f"{server.url}/services/T0/B0/chat-hook-key-0123456789"}, "url", None),
            "webhook_secret": ({"secret": "webhook-secret-Zq81"}, "secret", None),
            "secret": ({"secret": "plain-secret-Zq81"}, "secret", None),
        }
        assert kinds.keys() == KINDS.keys()
        server.fail("*", "/locked*", Reply(403), times=None)
        server.fail("POST", "/services/*", Reply(400, "no_text"), times=None)
        for kind, (values, secret, spoilt) in kinds.items():
            saved = (await node.credential(kind, kind, **values)).credential
            assert (saved.state, secret in json.loads(saved.values_json)) == ("unverified", False)
            verdict = await verify(node, kind)
            assert verdict.state == "verified", verdict
            if spoilt:
                assert (await node.credential(kind, "", **spoilt)).credential.state == "unverified"
                assert (await verify(node, kind)).state == "failed", kind
        assert (catdv.writes, catdv.seats_in_use, iconik.applied()) == ([], 0, [])
        assert (sftp.names(), smtp.messages) == ([], [])
    shown = "".join(each.values_json + each.state_message for each in (await listed(node)).values()).encode()
    stored = b"".join(file.read_bytes() for file in node.data.glob("relay.db*") if "shm" not in file.name)
    assert not [
        kind for kind, (values, secret, _) in kinds.items() if values[secret].encode() in shown + stored
    ]


async def test_the_gateway_offers_no_call_that_returns_secrets(node):
    watch = node.channel.unary_stream("/relay.api.v1.CredentialService/WatchSecrets")
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        await watch(b"").read()
    assert refusal.value.code() in (grpc.StatusCode.UNIMPLEMENTED, grpc.StatusCode.PERMISSION_DENIED)


BAD = {
    "not a kind": ("ftp", {}),
    "has no 'pasword'": ("catdv", {"url": "http://127.0.0.1", "username": "a", "pasword": "typed-Zq81"}),
    "starts with http": ("catdv", {"url": "catdv.example:8080", "username": "a", "password": "typed-Zq81"}),
    "seats": ("catdv", {"url": "http://127.0.0.1", "username": "a", "password": "typed-Zq81", "seats": 0}),
    "name or password": ("http", {"origin": "http://a:typed-Zq81@127.0.0.1", "auth": "none"}),
    "one line": ("http", {"origin": "http://127.0.0.1", "token": "typed-Zq81\nmore"}),
    "needs client_id": ("oauth2", {"origin": "http://127.0.0.1", "token_url": "http://127.0.0.1"}),
}


async def test_bad_values_are_refused_by_cause_and_not_quoted(node):
    for cause, (kind, values) in BAD.items():
        with pytest.raises(grpc.aio.AioRpcError, match=cause) as refusal:
            await node.credential("bad", kind, **values)
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "typed-Zq81" not in refusal.value.details()
    assert "bad" not in await listed(node)


async def test_a_renamed_credential_keeps_its_id_its_secret_and_its_verdict(node, server):
    await node.credential("tracker", "http", origin=server.url, token=TOKEN)
    await verify(node, "tracker")
    renamed = (await node.call("SetCredential", id="tracker", name="The old tracker")).credential
    assert (renamed.name, renamed.state) == ("The old tracker", "verified")
    await call(node, server.url, credential="tracker")
    assert server.requests[-1].headers["authorization"] == f"Bearer {TOKEN}"


async def test_a_job_uses_a_credential_as_it_is_when_the_step_runs(node, server):
    await node.credential("tracker", "http", origin=server.url, token=TOKEN)
    ask = {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "call"}}
    await node.apply(workflow({"ask": ask, "call": http(server.url, credential="tracker")}))
    job = await node.waiting(await node.start())
    await node.credential("tracker", "", token="rotated-token-Zq81")
    [question] = await node.attention()
    await node.call("DecideApproval", id=question.id, approved=True)
    await node.finished(job.id)
    assert [each.headers["authorization"] for each in server.requests] == ["Bearer rotated-token-Zq81"]


async def test_a_workflow_names_its_deleted_credential_and_cannot_be_enabled(node, server):
    await node.credential("gone", "http", origin=server.url, token=TOKEN)
    await node.apply(workflow({"call": http(server.url, credential="gone")}, id="orphan", enabled=False))
    await node.call("DeleteCredential", id="gone")

    async def problems():
        return (await node.call("GetWorkflow", id="orphan")).workflow.problems

    [problem] = await eventually(problems)
    assert (problem.blocking, problem.step, "'gone'" in problem.message) == (True, "call", True)
    with pytest.raises(grpc.aio.AioRpcError, match="gone"):
        await node.call("SetEnabled", id="orphan", enabled=True)
    with pytest.raises(grpc.aio.AioRpcError, match="no credential"):
        await node.call("DeleteCredential", id="gone")
    await node.credential("gone", "http", origin=server.url, token=TOKEN)
    assert (await node.call("SetEnabled", id="orphan", enabled=True)).workflow.enabled


async def test_after_a_rotation_the_new_key_alone_opens_the_credentials(relay, server):
    await relay.credential("tracker", "http", origin=server.url, token=TOKEN)
    keys = relay.data / data_folder.KEYS
    [old] = keys.read_text().split()
    assert (await relay.call("RotateKey")).credentials == 1
    new, kept = keys.read_text().split()
    assert (kept, keys.stat().st_mode & 0o777) == (old, 0o600)
    keys.write_text(new)
    await relay.restart()
    assert ending(await call(relay, server.url, credential="tracker")) == "succeeded"
    assert server.requests[0].headers["authorization"] == f"Bearer {TOKEN}"


async def test_a_credential_under_a_missing_key_says_so_and_opens_when_the_key_is_back(data, server):
    old, new = "o" * 32, "n" * 32
    async with InProcess(data, secret_keys=old) as relay:
        await relay.credential("tracker", "http", origin=server.url, token=TOKEN)
    async with InProcess(data, secret_keys=new) as relay:
        assert "key that the node does not have" in (await listed(relay))["tracker"].state_message
        with pytest.raises(grpc.aio.AioRpcError, match="tracker"):
            await relay.call("RotateKey")
    async with InProcess(data, secret_keys=f"{new},{old}") as relay:
        assert (await verify(relay, "tracker")).state == "verified"
