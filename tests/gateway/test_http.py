"""The HTTP listeners: the API's JSON form, the editor's pages, a listener for webhooks alone, and TLS."""

import asyncio
import json
import socket
import ssl

import grpc
import httpx
import pytest
import trustme

from relay.api.v1 import jobs_pb2, jobs_pb2_grpc
from relay.cli import client
from relay.gateway.web import editor
from relay.shared.errors import NotNow, Unauthenticated
from tests.gateway.visitors import api_path, over_http
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.harness.ports import free_port

OPEN_WEBHOOK = workflow(
    {"say": {"type": "log", "with": {"message": "hello"}}},
    trigger={"type": "trigger.webhook", "with": {"auth": "none"}},
)


async def test_a_job_is_started_and_read_back_in_json_with_all_its_digits(sqlite_relay):
    await sqlite_relay.apply(workflow({"say": {"type": "log", "with": {"message": "hello"}}}))
    payload = '{"id":9007199254740993123}'
    started = await over_http(sqlite_relay, "StartJob", workflow="flow", payload_json=payload)
    await sqlite_relay.finished(job_id := started.json()["jobId"])
    job = (await over_http(sqlite_relay, "GetJob", id=job_id)).json()["job"]
    assert job["status"] == "succeeded"
    assert payload in job["triggerJson"]


async def test_bad_calls_get_connects_error_shape_and_a_cause(sqlite_relay):
    headers = {
        "Authorization": f"Bearer {sqlite_relay.token}",
        "Content-Type": "application/json; charset=utf-8",
    }
    for body, status, code, cause in [
        (b'{"id": "absent"}', 404, "not_found", "absent"),
        (b'\xef\xbb\xbf{"id": "absent"}', 404, "not_found", "absent"),
        (b'{"id": ', 400, "invalid_argument", "line 1, column 8"),
        (b"[]", 400, "invalid_argument", "JSON object"),
        (b'{"idd": "x"}', 400, "invalid_argument", "idd"),
        (b'{"id": 7}', 400, "invalid_argument", "GetJob"),
        (b'{"id": "\\ud800"}', 400, "invalid_argument", "GetJob"),
        (b'{"\\ud800": 1}', 400, "invalid_argument", "GetJob"),
        (b"[" * 5000, 400, "invalid_argument", "nested deeper"),
    ]:
        answer = await sqlite_relay.http.post(api_path("GetJob"), content=body, headers=headers)
        assert (answer.status_code, answer.json()["code"]) == (status, code), body[:20]
        assert cause in answer.json()["message"]
    assert (await sqlite_relay.http.get(api_path("ListJobs"), headers=headers)).status_code == 405
    assert (await sqlite_relay.http.post("/api/Nothing/Here", headers=headers)).status_code == 404
    flood = await over_http(sqlite_relay, "SignIn", "", name="x" * 20_000)
    assert flood.json() == {"code": "resource_exhausted", "message": "The request is larger than 16 KiB."}


async def test_the_editors_pages_fall_back_to_its_index_under_a_strict_policy(
    sqlite_relay, tmp_path, monkeypatch
):
    bundle = tmp_path / "bundle"
    (bundle / "assets").mkdir(parents=True)
    (bundle / "index.html").write_text("<title>The editor</title>")
    (bundle / "assets/app-1a2b.js").write_text("export {};" * 1000)
    (tmp_path / "private.txt").write_text("not for browsers")
    monkeypatch.setattr(editor, "BUNDLE", bundle)

    for path in ("/", "/setup", "/jobs/123", "/%2e%2e/private.txt", "/%00"):
        page = await sqlite_relay.http.get(path)
        assert (page.text, page.headers["cache-control"]) == ("<title>The editor</title>", "no-store")
    policy = dict(each.split(" ", 1) for each in page.headers["content-security-policy"].split("; "))
    assert (policy["script-src"], policy["frame-ancestors"]) == ("'self'", "'none'")

    script = await sqlite_relay.http.get("/assets/app-1a2b.js")
    assert script.text == "export {};" * 1000
    assert script.num_bytes_downloaded < 1000
    assert "immutable" in script.headers["cache-control"] and "javascript" in script.headers["content-type"]
    assert (await sqlite_relay.http.get("/assets/app-gone.js")).status_code == 404
    for guess in ("/health", "/health/ready", "/metrics"):
        answer = await sqlite_relay.http.get(guess)
        assert (answer.status_code, "/healthz" in answer.text) == (404, True)

    monkeypatch.setattr(editor, "BUNDLE", tmp_path / "never built")
    assert "Node.js" in (await sqlite_relay.http.get("/")).text


async def test_the_hooks_listener_takes_webhooks_and_shows_neither_editor_nor_api(data):
    async with InProcess(data, hooks="127.0.0.1:0") as relay:
        await relay.apply(OPEN_WEBHOOK)
        lan = f"http://{relay.node.config.hooks}"
        assert (await relay.call("GetWebhookAddress", workflow="flow")).url == f"{lan}/hooks/flow"
        assert (await relay.http.post(f"{lan}/hooks/flow")).status_code == 202
        assert (await relay.http.get(f"{lan}/healthz")).status_code == 200
        assert (await relay.http.get(f"{lan}/")).status_code == 404
        token = {"Authorization": f"Bearer {relay.token}"}
        assert (await relay.http.post(lan + api_path("ListJobs"), json={}, headers=token)).status_code == 404


async def test_a_port_in_use_is_one_sentence_and_leaves_no_other_port_held(data):
    free = f"127.0.0.1:{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(NotNow, match=f"on {address}: the port is in use. Choose another with --hooks"):
            await InProcess(data, http=free, hooks=address).__aenter__()
    with pytest.raises(NotNow, match="HOST:PORT"):
        await InProcess(data, http="8787").__aenter__()
    async with InProcess(data, http=free) as relay:
        assert (await relay.http.get("/healthz")).status_code == 200


async def test_tls_covers_both_http_listeners_and_grpc(data, tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    files = {"tls_certificate": tmp_path / "certificate.pem", "tls_key": tmp_path / "key.pem"}
    issued.cert_chain_pems[0].write_to_path(files["tls_certificate"])
    with pytest.raises(NotNow, match=r"cannot read .*key\.pem"):
        await InProcess(data, **files).__aenter__()
    authority.private_key_pem.write_to_path(files["tls_key"])
    with pytest.raises(NotNow, match="not a PEM certificate and its"):
        await InProcess(data, **files).__aenter__()
    issued.private_key_pem.write_to_path(files["tls_key"])

    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    async with (
        InProcess(data, hooks="127.0.0.1:0", **files) as relay,
        httpx.AsyncClient(verify=trust, trust_env=False) as https,
    ):
        config = relay.node.config
        for address in (config.http, config.hooks):
            assert (await https.get(f"https://{address}/healthz")).status_code == 200
            with pytest.raises(httpx.TransportError):
                await https.get(f"http://{address}/healthz")
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
        async with grpc.aio.secure_channel(
            config.grpc, credentials, [("grpc.enable_http_proxy", 0)]
        ) as channel:
            token = [("authorization", f"Bearer {relay.token}")]
            assert not (
                await jobs_pb2_grpc.JobServiceStub(channel).ListJobs(
                    jobs_pb2.ListJobsRequest(), metadata=token
                )
            ).jobs


async def test_a_stopping_gateway_answers_the_request_under_way_and_takes_no_other(data):
    relay = await InProcess(data, grace_seconds=20).__aenter__()
    await relay.apply(OPEN_WEBHOOK)
    host, port = relay.node.config.http.split(":")
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(b"POST /hooks/flow HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
    stopping = asyncio.create_task(relay.__aexit__())

    async def refuses_connections():
        try:
            (await asyncio.open_connection(host, port))[1].close()
        except ConnectionError:
            return True

    await eventually(refuses_connections)
    writer.write(b"{}")
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    await stopping
    assert head.startswith(b"HTTP/1.1 202")
    async with InProcess(data) as relay:
        assert (await relay.finished(json.loads(body)["run_id"])).status == "succeeded"


async def test_commands_on_the_nodes_machine_work_with_a_certificate_for_its_public_name(data, tmp_path):
    trustme.CA().issue_cert("relay.example").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "tls.pem"
    )
    async with InProcess(data, tls_certificate=tmp_path / "tls.pem"):
        assert (await asyncio.to_thread(client.call, data, "jobs.ListJobs"))["jobs"] == []
        with pytest.raises(Unauthenticated), client.connect(data, "a wrong token") as stranger:
            await asyncio.to_thread(stranger.call, "jobs.ListJobs")


@pytest.mark.parametrize(("path", "status"), [("/hooks/any", 408), (api_path("SignIn"), 400)])
async def test_a_body_that_never_comes_is_not_waited_for(sqlite_relay, monkeypatch, path, status):
    for door in ("hooks", "connect"):
        monkeypatch.setattr(f"relay.gateway.web.{door}.BODY_SECONDS", 0.05)
    reader, writer = await asyncio.open_connection(*sqlite_relay.url.removeprefix("http://").split(":"))
    headers = "Host: relay\r\nContent-Type: application/json\r\nContent-Length: 2\r\nConnection: close"
    writer.write(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
    answer = (await asyncio.wait_for(reader.read(), 60)).decode()
    writer.close()
    assert answer.startswith(f"HTTP/1.1 {status}") and "did not arrive within" in answer
