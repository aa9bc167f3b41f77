"""One name, issuer or answer that is slow takes nothing that calls to other servers need."""

import asyncio
import gzip
import json
import socket
import threading

import pytest

from relay.connectors import calls
from relay.connectors.failures import NotApplied
from relay.connectors.http.subject import Http
from relay.connectors.network import addresses
from relay.shared import jsontext
from relay.shared.credential_kinds import HttpValues
from relay.shared.encryption import Keyring
from tests.connectors.web import call, ending, http
from tests.delivery.steps import chain, step
from tests.harness import eventually
from tests.simulators.server import Hang, Reply
from tests.simulators.sftp import SftpServer
from tests.simulators.smtp import SmtpServer


@pytest.fixture
def names(monkeypatch):
    """No name server is asked. Names under .silent get no answer, and those under .test are loopback."""
    asked, over, real = [], threading.Event(), socket.getaddrinfo

    def getaddrinfo(host, *more, **options):
        if str(host).endswith(".silent"):
            asked.append(host)
            over.wait()
            raise socket.gaierror(socket.EAI_AGAIN, "from the test")
        return real("127.0.0.1" if str(host).endswith(".test") else host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield asked
    over.set()


async def test_names_that_get_no_answer_hold_up_no_other(node, server, names, tmp_path):
    stuck = [asyncio.create_task(addresses.resolve(f"n{n % 40}.silent", 80, False)) for n in range(400)]
    await eventually(lambda: len(names) == 40)
    with SmtpServer(security="none") as mail, SftpServer(tmp_path / "server") as sftp:
        await node.credential("mail", "smtp", **mail.credential | {"host": "mail.test"})
        await node.credential("sftp", "sftp", **sftp.credential | {"host": "sftp.test"})
        (sftp.root / "a.mov").write_bytes(b"picture")
        steps = chain(
            web=http(f"http://web.test:{server.port}/"),
            fetch=step("sftp.download", credential="sftp", remote_path="a.mov", to=tmp_path / "a.mov"),
            tell=step("email.send", credential="mail", to="qc@post.example", subject="Here"),
        )
        job = await node.run(steps)
    assert (job.status, len(names)) == ("succeeded", 40), job.message
    for task in stuck:
        task.cancel()


async def test_look_ups_under_way_have_a_limit(names):
    most = addresses.MOST_LOOK_UPS
    await eventually(lambda: not addresses._look_ups)
    tasks = [asyncio.create_task(addresses.resolve(f"n{n}.silent", 80, False)) for n in range(4 * most)]
    for refusal in await asyncio.gather(*tasks[most:], return_exceptions=True):
        assert isinstance(refusal, NotApplied) and f"{most} names" in refusal.message
    await eventually(lambda: len(names) == most)
    assert all(task.cancel() for task in tasks[:most])


async def test_steps_share_one_request_to_a_slow_issuer_and_its_failure(node, server, other_server):
    other_server.fail("*", "*", hang := Hang())
    values = {"token_url": other_server.url, "client_id": "relay", "client_secret": "issuer-secret"}
    await node.credential("slow", "http", origin=server.url, **values)
    core = node.node.services["connectors"].core

    credential = await core.credentials.get("slow", HttpValues)
    asking = asyncio.gather(
        *(core.subject(Http).authorizer.proof(credential) for _ in range(5)), return_exceptions=True
    )
    await eventually(hang.reached.is_set)
    hang.release()
    assert all(isinstance(each, Exception) for each in await asking)
    assert len(other_server.requests) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_large_answer_is_parsed_sealed_and_encoded_off_the_event_loop(
    node, server, monkeypatch, method
):
    value = [{"id": number, "tags": ["é"]} for number in range(40_000)]
    body = gzip.compress(json.dumps(value).encode())
    server.fail("*", "*", Reply(200, body, {"content-type": "application/json", "content-encoding": "gzip"}))
    done = []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(*given):
            made = real(*given)
            if max(len(each) for each in (*given, made, "") if isinstance(each, str | bytes)) > 1 << 20:
                done.append((name, threading.current_thread() is threading.main_thread()))
            return made

        monkeypatch.setattr(owner, name, watched)

    for owner, name in ((jsontext, "parse"), (Keyring, "seal"), (calls, "encode_result")):
        watch(owner, name)
    answered = await call(node, server.url, method)
    assert (ending(answered), answered.outputs["json"]) == ("succeeded", value)
    expected = {"parse", "encode_result"} | ({"seal"} if method == "POST" else set())
    assert set(done) == {(name, False) for name in expected}


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "utf-16-le", "shift_jis"])
async def test_a_long_text_is_decoded_whole(node, server, charset):
    text = "a映像" * 70_000
    server.fail(
        "*", "*", Reply(200, text.encode(charset), {"content-type": f"text/plain; charset={charset}"})
    )
    assert (await call(node, server.url)).outputs["body"] == text
