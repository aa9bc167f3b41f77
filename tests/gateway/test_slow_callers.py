"""Callers who send too much, too slowly or nothing, on every listener."""

import asyncio
import json
import resource
import socket
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc
import httpx
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from relay.gateway.web import connection, editor, listener
from relay.shared import listening, rpc
from tests.gateway.test_http import OPEN_WEBHOOK
from tests.gateway.visitors import api_path
from tests.harness import eventually
from tests.harness.in_process import InProcess
from tests.harness.processes import NodeProcess

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: relay\r\n"
CHUNKED = b"POST /hooks/flow HTTP/1.1\r\nHost: relay\r\nTransfer-Encoding: chunked\r\n\r\n"
HALF_A_BODY = b"POST /hooks/flow HTTP/1.1\r\nHost: relay\r\nContent-Length: 9\r\n\r\n{"
HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


class Doors:
    """A node with every listener on, and raw connections to them."""

    def __init__(self, relay, trust, stack):
        self.relay, self.trust, self._stack = relay, trust, stack
        config = relay.node.config
        self.http, self.hooks, self.metrics = config.http, config.hooks, config.metrics
        self.grpc = [config.grpc, config.trigger_address, config.executor_address, config.connectors_address]

    async def send(self, address, data=b"", handshake=True, **options):
        tls = self.trust if handshake and address in (self.http, self.hooks) else None
        reader, writer = await asyncio.open_connection(*address.split(":"), ssl=tls, **options)
        self._stack.callback(lambda: writer.transport.abort())
        writer.write(data)
        return reader, writer

    async def answer_to(self, address, data=b"", handshake=True):
        return await until_closed((await self.send(address, data, handshake))[0])

    def open_connections(self):
        return sum(len(each._connections) for each in self.relay.node.services["gateway"]._listeners)

    async def request(self, method, address, path):
        scheme = "https" if self.trust and address != self.metrics else "http"
        async with httpx.AsyncClient(verify=self.trust or False, trust_env=False, timeout=60) as http:
            return await http.request(method, f"{scheme}://{address}{path}")


async def until_closed(reader):
    heard = b""
    async with asyncio.timeout(60):
        with suppress(OSError):
            while more := await reader.read(1 << 16):
                heard += more
    return heard


@pytest.fixture(params=["plain", "tls"])
def doors(request, data, tmp_path):
    @asynccontextmanager
    async def opened():
        async with InProcess(data) as relay:
            await relay.apply(OPEN_WEBHOOK)
        settings, trust = {"hooks": "127.0.0.1:0", "metrics": "127.0.0.1:0"}, None
        if request.param == "tls":
            authority, trust = trustme.CA(), ssl.create_default_context()
            authority.configure_trust(trust)
            settings["tls_certificate"] = pem = tmp_path / "tls.pem"
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        async with InProcess(data, **settings) as relay, AsyncExitStack() as stack:
            yield Doors(relay, trust, stack)

    return opened


def headers_of_size(size):
    start = HEALTH + b"Connection: close\r\nCookie: "
    return start + b"c" * (size - len(start) - 4) + b"\r\n\r\n"


async def test_headers_are_taken_up_to_64_kib_and_nothing_that_never_ends_is_kept(doors):
    async with doors() as node:
        for address in (node.http, node.hooks, node.metrics):
            assert (await node.answer_to(address, headers_of_size(65536))).startswith(b"HTTP/1.1 200")
            refusal = await node.answer_to(address, headers_of_size(65537))
            assert refusal.startswith(b"HTTP/1.1 431") and b"larger than 64 KiB" in refusal
        for start, filling in [
            (b"GET /", b"a"),
            (b"", b"\r\n"),
            (HEALTH, b"a: b\r\n"),
            (HEALTH + b"\r\n" + HEALTH + b"Second: ", b"a"),
            (CHUNKED + b"2;", b"a"),
            (CHUNKED + b"2\r\n{}\r\n0\r\n", b"Trailer: a\r\n"),
            (b"", HEALTH + b"\r\n"),
        ]:
            _, writer = await node.send(node.hooks, start)
            with pytest.raises((OSError, RuntimeError)):
                for _ in range(1024):
                    writer.write(filling * (65536 // len(filling)))
                    await writer.drain()
                    await asyncio.sleep(0)
        assert not (await node.request("GET", node.http, "/healthz")).is_error


async def test_a_large_body_in_small_chunks_and_32_requests_at_once_are_within_the_limits(doors):
    async with doors() as node:
        body = b"1\r\n \r\n" * 50_000 + b"2\r\n{}\r\n0\r\nTrailer: a\r\n\r\n"
        last = HEALTH + b"Connection: close\r\n\r\n"
        assert (await node.answer_to(node.hooks, CHUNKED + body + last)).startswith(b"HTTP/1.1 202")
        assert (await node.answer_to(node.hooks, (HEALTH + b"\r\n") * 31 + last)).count(b"200 OK") == 32


async def test_an_offer_of_another_protocol_never_costs_a_webhook_its_body(doors, data):
    head = b"POST /hooks/flow HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 7\r\n\r\n"
    async with doors() as node:
        reader, writer = await node.send(node.hooks)
        for pieces in ([head + b'{"a":1}'], [head[:9], head[9:], b'{"a":1}']):
            for piece in pieces:
                writer.write(piece)
                await node.request("GET", node.metrics, "/healthz")
            assert (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 202")
        # Where the offer cannot be taken out, the request is refused.
        refusal = await node.answer_to(node.hooks, b"\r\n" + head + b'{"a":1}')
        assert refusal.startswith(b"HTTP/1.1 400")
    async with InProcess(data) as relay:
        jobs = [(await relay.call("GetJob", id=each.id)).job for each in await relay.jobs()]
        assert [json.loads(job.trigger_json)["payload"] for job in jobs] == [{"a": 1}] * 2


async def test_a_caller_who_stalls_anywhere_is_hung_up_on_and_one_who_rests_between_requests_is_not(
    doors, monkeypatch
):
    async with doors() as node:
        resting, again = await node.send(node.http, HEALTH + b"\r\n")
        await resting.readuntil(b"}")
        monkeypatch.setattr(listening, "HEADER_SECONDS", 1)
        monkeypatch.setattr(connection, "SILENCE_SECONDS", 1)

        async def trickle():
            reader, writer = await node.send(node.hooks, HEALTH + b"Slow: ")
            closed = asyncio.ensure_future(until_closed(reader))
            while not closed.done() and not writer.is_closing():
                writer.write(b"a")
                await asyncio.wait([closed], timeout=0.1)
            await closed

        everywhere = (node.http, node.hooks, node.metrics)
        silent, halves, second, body, unwanted, _ = await asyncio.gather(
            asyncio.gather(*(node.answer_to(each, handshake=False) for each in everywhere)),
            asyncio.gather(*(node.answer_to(each, HEALTH) for each in everywhere)),
            node.answer_to(node.http, HEALTH + b"\r\n" + HEALTH),
            node.answer_to(node.hooks, HALF_A_BODY),
            node.answer_to(node.metrics, HALF_A_BODY),
            trickle(),
        )
        assert silent == [b""] * 3
        assert all(
            b" 408 " in each and b"headers did not arrive within" in each for each in [*halves, second]
        )
        assert body.startswith(b"HTTP/1.1 408") and b"No more of the body came" in body
        assert unwanted.startswith(b"HTTP/1.1 404") and unwanted.count(b"HTTP/1.1") == 1
        again.write(HEALTH + b"\r\n")
        assert b"200 OK" in await resting.readuntil(b"}")


async def test_a_caller_who_never_reads_its_answers_is_hung_up_on(doors, monkeypatch, tmp_path):
    (tmp_path / "bundle").mkdir()
    (tmp_path / "bundle/index.html").write_bytes(b"x" * (16 << 20))
    monkeypatch.setattr(editor, "BUNDLE", tmp_path / "bundle")
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 1)
    async with doors() as node:
        for requests in (1, 3):
            await node.send(node.http, b"GET / HTTP/1.1\r\nHost: relay\r\n\r\n" * requests)
        await eventually(lambda: node.open_connections() == 2)
        await eventually(lambda: node.open_connections() == 0)


async def test_idle_callers_at_the_cap_make_room_for_webhooks_and_health_checks(doors, monkeypatch):
    monkeypatch.setattr(listening, "MOST_CONNECTIONS", 12)
    monkeypatch.setattr(listening, "HEADER_SECONDS", 600)
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 600)
    monkeypatch.setattr(listener, "_LEAST_STAY_SECONDS", 0.5)
    async with doors() as node:
        idle = []
        for address in (node.hooks, node.metrics):
            for data in (HEALTH, HALF_A_BODY, HEALTH + b"\r\n") * 2:
                idle.append((await node.send(address, data))[0])
            idle += [(await node.send(address, handshake=False))[0] for _ in range(18)]
        webhook, health = await asyncio.gather(
            node.request("POST", node.hooks, "/hooks/flow"), node.request("GET", node.metrics, "/readyz")
        )
        assert (webhook.status_code, health.status_code) == (202, 200)
        assert 11 <= node.open_connections() <= 12
        # Each listener had 24 idle callers and an honest one. uvloop itself ends a handshake after a minute.
        closed = [asyncio.ensure_future(until_closed(reader)) for reader in idle]
        await eventually(lambda: sum(each.done() for each in closed) >= 2 * 13, 30)
        for each in closed:
            each.cancel()


def test_a_process_with_few_file_descriptors_has_a_lower_cap(monkeypatch):
    for open_files, cap in ((1024, 102), (10_240, 1000), (resource.RLIM_INFINITY, 1000)):
        monkeypatch.setattr(resource, "getrlimit", lambda kind, most=open_files: (most, most))
        assert listening.connection_cap() == cap


async def test_grpc_ports_have_a_cap_and_drop_callers_who_never_begin(doors, monkeypatch):
    monkeypatch.setattr(listening, "MOST_CONNECTIONS", 8)
    monkeypatch.setattr(listening, "HEADER_SECONDS", 2)
    async with doors() as node:
        callers = [[(await node.send(address))[0] for _ in range(20)] for address in node.grpc]
        for address, readers in zip(node.grpc, callers, strict=True):
            heard = await asyncio.gather(*map(until_closed, readers))
            if address != node.grpc[0] or not node.trust:
                # A caller who is let in hears the server's settings.
                assert 1 <= sum(map(bool, heard)) <= 8
        assert (await node.request("POST", node.hooks, "/hooks/flow")).status_code == 202


async def test_grpc_ports_close_idle_connections_and_calls_whose_request_never_comes(data, monkeypatch):
    monkeypatch.setattr(listening, "HEADER_SECONDS", 1)
    monkeypatch.setattr(rpc, "IDLE_SECONDS", 1)

    async def stall(address, path):
        async with grpc.aio.insecure_channel(address) as channel:
            call = channel.stream_unary(path)()
            outcome = (await call.code()).name, await call.details()
            check = health_pb2_grpc.HealthStub(channel).Check
            with pytest.raises(grpc.aio.AioRpcError):
                await check(health_pb2.HealthCheckRequest(), metadata=(("padding", "a" * 100_000),))
            await check(health_pb2.HealthCheckRequest(), wait_for_ready=True)
            await eventually(lambda: channel.get_state() == grpc.ChannelConnectivity.IDLE)
            return outcome

    async with InProcess(data) as relay:
        door, executor = relay.node.config.grpc, relay.node.config.executor_address
        health, jobs, sign_in = (
            "/grpc.health.v1.Health/Check",
            api_path("ListJobs")[4:],
            api_path("SignIn")[4:],
        )
        calls = [(door, health), (executor, health), (door, sign_in), (door, jobs), (executor, jobs)]
        outcomes = await asyncio.gather(*(stall(*each) for each in calls))
        assert outcomes[:3] == [("INVALID_ARGUMENT", "The request did not arrive within 1 seconds.")] * 3
        assert [code for code, _ in outcomes[3:]] == ["UNAUTHENTICATED"] * 2
        # Relay's own idle connections were closed too, and come back.
        await relay.call("ListJobs")


async def test_sigterm_does_not_wait_for_callers_who_have_stalled(tmp_path):
    async with NodeProcess(tmp_path, RELAY_GRACE_SECONDS="600") as node, AsyncExitStack() as stack:
        await node.client.apply(OPEN_WEBHOOK)
        for setting, data in [
            *(("HTTP", each) for each in (b"", HEALTH, HALF_A_BODY, CHUNKED)),
            *(("GRPC", each) for each in (b"", HTTP2_OPENING)),
        ]:
            host, port = node.variables[f"RELAY_{setting}"].split(":")
            stack.enter_context(socket.create_connection((host, int(port)))).sendall(data)
        assert (await node.client.http.post("/hooks/flow")).status_code == 202
        assert await asyncio.wait_for(node.terminate(), 60) == 0
        assert "Traceback" not in node.output()
