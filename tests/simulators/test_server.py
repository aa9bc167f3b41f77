import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from tests.simulators.server import CutBody, Drop, Hang, LoopbackServer, Reply


async def echo(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


@pytest.fixture
def server():
    with LoopbackServer(echo) as server:
        yield server


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, verify=False, trust_env=False, timeout=30) as client:
        yield client


def test_a_rule_skips_then_applies_as_often_as_asked(server, client):
    server.fail("GET", "/a/*", Reply(503), skip=1, times=2)
    assert [client.get("/a/1").status_code for _ in range(4)] == [200, 503, 503, 200]
    assert [request.reached_app for request in server.received("GET")] == [True, False, False, True]


@pytest.mark.parametrize(("fault", "applied"), [(Drop(), False), (Drop(after=True), True), (CutBody(), True)])
def test_a_lost_answer_is_logged_with_whether_the_app_ran(server, client, fault, applied):
    server.fail("PUT", "*", fault)
    with pytest.raises(httpx.RemoteProtocolError):
        client.put("/", content=b"hello")
    assert [(request.body, request.reached_app) for request in server.requests] == [(b"hello", applied)]


def test_a_stopped_server_refuses_and_returns_on_the_same_port(server, client):
    server.fail("GET", "*", Hang())
    with pytest.raises(httpx.ReadTimeout):
        client.get("/", timeout=httpx.Timeout(30, read=0.2))
    server.stop()
    with pytest.raises(httpx.ConnectError):
        client.get("/")
    server.start()
    assert client.put("/", content=b"back").text == "back"
