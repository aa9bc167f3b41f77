"""Wrong passwords in bulk, with and without a proxy in front."""

import asyncio
import threading
from collections import Counter

import grpc
import pytest
from sqlalchemy import func, select

from relay.api.v1 import access_pb2, access_pb2_grpc
from relay.gateway.access import attempts, passwords, tables
from relay.gateway.access.proxies import Proxies
from relay.shared import clock
from relay.shared.errors import NotNow
from tests.gateway.visitors import PASSWORD, Browser, api_path, audit_log
from tests.harness import eventually
from tests.harness.in_process import InProcess


async def add_ana(relay):
    await relay.call("SaveUser", name="ana", role="ROLE_VIEWER", password=PASSWORD)


def sign_in(relay, name, password="a wrong guess", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return relay.http.post(api_path("SignIn"), json={"name": name, "password": password}, headers=headers)


async def statuses(calls):
    return Counter(each.status_code for each in await asyncio.gather(*calls))


async def test_after_fifty_wrong_passwords_at_an_address_that_may_be_shared_others_still_sign_in(relay):
    await add_ana(relay)
    assert await statuses(sign_in(relay, f"guess {n}") for n in range(60)) == {401: 60}
    async with Browser(relay.url) as browser:
        assert (await browser.sign_in("ana", "a slip of the finger")).status_code == 401
        assert (await browser.sign_in("ana")).status_code == 200
    # Each name now has fewer tries, be it anyone's or not.
    for name in ("ana", "nobody"):
        assert await statuses(sign_in(relay, name) for _ in range(5)) == {401: 2, 429: 3}
    clock.advance(301)
    assert await statuses(sign_in(relay, "ana") for _ in range(6)) == {401: 5, 429: 1}


async def test_behind_a_trusted_proxy_only_the_guessers_own_address_is_closed(data):
    async with InProcess(data, trusted_proxies="127.0.0.1, 10.0.0.0/8") as relay:
        await add_ana(relay)
        guesses = (
            sign_in(relay, f"guess {n}", x_forwarded_for=f"192.0.2.{n}, 203.0.113.9, 10.1.2.3")
            for n in range(55)
        )
        assert await statuses(guesses) == {401: 50, 429: 5}
        assert (await sign_in(relay, "ana", PASSWORD, x_forwarded_for="203.0.113.9")).status_code == 429
        answer = await sign_in(
            relay, "ana", PASSWORD, x_forwarded_for="203.0.113.10", x_forwarded_proto="https"
        )
        assert answer.status_code == 200 and "Secure" in answer.headers["set-cookie"]

        door, request = access_pb2_grpc.AccessServiceStub(relay.channel), access_pb2.SignInRequest
        with pytest.raises(grpc.aio.AioRpcError, match="Too many wrong passwords"):
            await door.SignIn(request(name="ana"), metadata=(("x-forwarded-for", "203.0.113.9"),))
        await door.SignIn(
            request(name="ana", password=PASSWORD), metadata=(("x-forwarded-for", "2001:db8::7"),)
        )
        seen = [each["subject"] for each in await audit_log(relay) if each["action"] == "SignIn"]
        assert seen == ["address=203.0.113.10", "address=2001:db8::7"]


@pytest.mark.parametrize("trusted", ["", "10.0.0.1"])
async def test_forwarded_headers_from_anyone_else_are_ignored(data, trusted):
    async with InProcess(data, trusted_proxies=trusted) as relay:
        await add_ana(relay)
        answer = await sign_in(
            relay, "ana", PASSWORD, x_forwarded_for="203.0.113.9", x_forwarded_proto="https"
        )
        assert "Secure" not in answer.headers["set-cookie"]
        await relay.call("SignIn", name="ana", password=PASSWORD)
        assert [each["subject"] for each in (await audit_log(relay))[-2:]] == ["address=127.0.0.1"] * 2


@pytest.mark.parametrize(
    ("peer", "forwarded", "source"),
    [
        ("10.0.0.1", ["192.0.2.1", "192.0.2.2:4711"], ("192.0.2.2", True)),
        ("[::ffff:10.0.0.1]:4711", ["[2001:db8::1]:4711, 10.9.9.9"], ("2001:db8::1", True)),
        ("10.0.0.1", [], ("10.0.0.1", False)),
        ("10.0.0.1", ["192.0.2.1, unknown"], ("10.0.0.1", False)),
        ("10.0.0.1", ["10.0.0.2"], ("10.0.0.2", False)),
        ("192.0.2.7", ["192.0.2.1"], ("192.0.2.7", True)),
        ("", ["192.0.2.1"], ("", False)),
    ],
)
def test_the_callers_address_is_the_last_that_is_no_trusted_proxys(peer, forwarded, source):
    assert Proxies("10.0.0.0/8").source(peer, forwarded) == source


async def test_a_node_does_not_start_with_a_proxy_that_is_no_address(data):
    with pytest.raises(NotNow, match=r"RELAY_TRUSTED_PROXIES.*proxy\.example"):
        async with InProcess(data, trusted_proxies="127.0.0.1,proxy.example"):
            pass


async def test_a_flood_of_made_up_names_takes_few_hashes_and_rows_and_they_close_like_real_ones(
    sqlite_relay, monkeypatch
):
    await add_ana(relay := sqlite_relay)
    monkeypatch.setattr(attempts, "_MOST_ROWS", 10)
    hashed, go_on, really = [], threading.Event(), passwords._matches

    def matches(password, stored):
        hashed.append(password)
        return go_on.wait(60) and really(password, stored)

    monkeypatch.setattr(passwords, "_matches", matches)
    counted = relay.node.services["gateway"]._api.access._attempts
    flood = asyncio.ensure_future(statuses(sign_in(relay, f"guess {n}") for n in range(80)))
    await eventually(lambda: len(counted._overflow) == 70)
    honest = asyncio.ensure_future(sign_in(relay, "ana", PASSWORD))
    assert (await relay.http.get("/readyz")).status_code == 200
    go_on.set()
    assert ((await honest).status_code, await flood) == (200, {401: 80})
    assert len(hashed) <= 5
    assert await statuses(sign_in(relay, "nobody") for _ in range(7)) == {401: 5, 429: 2}
    rows = select(func.count()).select_from(tables.attempts)
    assert await relay.database.read(lambda tx: tx.scalar(rows)) == 10


async def test_sign_ins_beyond_those_that_may_wait_are_refused(sqlite_relay, monkeypatch):
    monkeypatch.setattr(attempts, "MOST_WAITING", 3)
    counted = sqlite_relay.node.services["gateway"]._api.access._attempts
    async with counted._turn:
        waiting = asyncio.ensure_future(statuses(sign_in(sqlite_relay, name) for name in "abc"))
        await eventually(lambda: counted._waiting == 3)
        assert "3 sign-ins are waiting" in (await sign_in(sqlite_relay, "d")).json()["message"]
    assert await waiting == {401: 3}
