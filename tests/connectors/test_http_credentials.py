"""How an HTTP credential proves itself, and where it may go."""

from base64 import b64encode
from urllib.parse import parse_qs

import pytest

from relay.shared import clock
from tests.connectors.web import call, ending
from tests.simulators.server import Drop, Reply

SECRET = "http-secret-Zq81"
PAIR = b64encode(f"relay:{SECRET}".encode()).decode()
METHODS = {
    "bearer": ({"token": f" {SECRET}\n"}, "authorization", f"Bearer {SECRET}"),
    "basic": ({"username": "relay", "password": SECRET}, "authorization", f"Basic {PAIR}"),
    "header": ({"header": "X-Api-Key", "value": SECRET}, "x-api-key", SECRET),
}


@pytest.mark.parametrize("method", METHODS)
async def test_a_credential_follows_a_redirect_only_within_its_origin(node, server, other_server, method):
    values, header, expected = METHODS[method]
    await node.credential(method, "http", origin=server.url, **values)
    server.fail("GET", "/a", Reply(302, headers={"location": "/b"}))
    server.fail("GET", "/b", Reply(302, headers={"location": other_server.url}))
    other_server.fail("GET", "*", Reply(302, headers={"location": f"{server.url}/c"}))
    step = await call(node, f"{server.url}/a", credential=method, headers={"X-Own-Key": "typed"})
    assert ending(step) == "succeeded"
    assert [each.headers.get(header) for each in server.requests] == [expected, expected, None]
    assert not {header, "x-own-key"} & set(other_server.requests[0].headers)


async def test_a_credential_is_not_sent_to_another_origin(node, server, other_server):
    await node.credential("own", "http", origin=server.url, token=SECRET)
    step = await call(node, "${trigger.payload}", credential="own", payload=other_server.url)
    assert (ending(step), other_server.requests) == ("configuration", [])
    assert f"'own' was made for {server.url}" in step.error.message


@pytest.fixture
async def issuer(node, server, other_server):
    """Issues tokens for `server` to the credential 'oauth'."""
    client = {"client_id": "relay", "client_secret": SECRET, "scope": "read write", "client_auth": "basic"}
    await node.credential("oauth", "oauth2", origin=server.url, token_url=other_server.url, **client)
    return other_server


def issues(issuer, *tokens):
    for token in tokens:
        issuer.fail("POST", "*", Reply(200, {"access_token": token, "expires_in": 3600}))


def tokens_seen(server):
    return [each.headers["authorization"].removeprefix("Bearer ") for each in server.requests]


async def test_an_access_token_is_kept_until_it_runs_out(node, server, issuer):
    issues(issuer, "token-one", "token-two")
    for seconds in (0, 1800, 1800):
        clock.advance(seconds)
        await call(node, server.url, credential="oauth")
    assert tokens_seen(server) == ["token-one", "token-one", "token-two"]
    asked = issuer.requests[0]
    assert asked.headers["authorization"] == f"Basic {PAIR}"
    assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["read write"]}


async def test_the_client_secret_can_go_in_the_form(node, server, issuer):
    await node.credential("oauth", "", client_auth="body")
    issues(issuer, "token-one")
    await call(node, server.url, credential="oauth")
    assert parse_qs(issuer.requests[0].body.decode())["client_secret"] == [SECRET]
    assert "authorization" not in issuer.requests[0].headers


async def test_a_withdrawn_token_is_renewed_once(node, server, issuer, waits):
    issues(issuer, "token-one", "token-two")
    await call(node, server.url, credential="oauth")
    server.fail("*", "*", Reply(401), times=None)
    assert ending(await call(node, server.url, "POST", credential="oauth")) == "authentication"
    assert tokens_seen(server) == ["token-one", "token-one", "token-two"]


async def test_trouble_at_the_issuer_does_not_put_the_write_in_doubt(node, server, issuer, waits):
    issuer.fail("*", "*", Drop())
    issues(issuer, "token-one")
    assert ending(await call(node, server.url, "POST", credential="oauth")) == "succeeded"
    assert (len(issuer.requests), len(server.requests)) == (2, 1)


async def test_a_refused_client_fails_at_once_and_sends_nothing(node, server, issuer):
    issuer.fail("*", "*", Reply(400, {"error": "invalid_client"}))
    step = await call(node, server.url, "POST", credential="oauth")
    assert (ending(step), len(issuer.requests), server.requests) == ("authentication", 1, [])
    assert "'oauth' got no access token" in step.error.message


async def test_an_echoed_access_token_is_hidden(node, server, issuer):
    issues(issuer, "token-echoed")
    server.fail("*", "*", Reply(200, {"you": "token-echoed"}))
    assert (await call(node, server.url, credential="oauth")).outputs["json"] == {"you": "[hidden]"}
