"""Proxies, private authorities, and the addresses that are refused."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from relay.connectors.failures import Refused
from relay.connectors.network import addresses
from relay.connectors.network.client import Network, tls_context
from tests.connectors.fixtures import network_of
from tests.connectors.web import call, ending
from tests.harness import eventually


@pytest.fixture
def proxy_variables(node, monkeypatch):
    """Sets them, and has the node read them as it does at its start."""

    def use(**variables):
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(network_of(node), "proxies", Network().proxies)

    return use


@asynccontextmanager
async def proxy_to(server):
    """A proxy that leads to this one server, whatever it is asked for. Yields its address and its log."""
    asked, relaying = [], set()

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        relaying.add(writer)
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head.decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
        relaying.discard(writer)

    listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", asked
    listener.close()
    for writer in list(relaying):
        writer.close()
    await eventually(lambda: not relaying)


async def test_a_request_goes_through_the_proxy_unless_its_host_is_exempt(
    node, server, other_server, proxy_variables
):
    async with proxy_to(server) as (proxy, asked):
        proxy_variables(HTTP_PROXY=f"http://me:pw@{proxy}", NO_PROXY=f"127.0.0.1:{other_server.port}")
        assert ending(await call(node, f"{server.url}/a", "POST", json=1)) == "succeeded"
        assert ending(await call(node, other_server.url)) == "succeeded"
    [head] = asked
    assert head.startswith(f"POST {server.url}/a ")
    assert "Proxy-Authorization: Basic bWU6cHc=" in head
    assert (len(server.requests), len(other_server.requests)) == (1, 1)


async def test_https_is_tunnelled_and_a_credential_can_bring_its_own_authority(
    node, tls_server, waits, proxy_variables
):
    await node.credential(
        "private", "http", origin=tls_server.url, auth="none", ca_certificate=tls_server.authority
    )
    async with proxy_to(tls_server) as (proxy, asked):
        proxy_variables(https_proxy=proxy)
        assert ending(await call(node, tls_server.url, "POST", credential="private")) == "succeeded"
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{tls_server.port} ")
    assert ending(await call(node, tls_server.url)) == "transport"


async def test_a_proxy_that_is_down_means_that_the_write_never_left(
    node, server, other_server, waits, proxy_variables
):
    other_server.stop()
    proxy_variables(ALL_PROXY=other_server.url)
    step = await call(node, server.url, "POST")
    assert (ending(step), len(step.attempts), server.requests) == ("transport", 6, [])


async def test_ssl_cert_file_names_an_authority_for_the_whole_node(node, tls_server, tmp_path, monkeypatch):
    (tmp_path / "authority.pem").write_text(tls_server.authority)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    tls_context.cache_clear()
    try:
        assert ending(await call(node, tls_server.url)) == "succeeded"
    finally:
        tls_context.cache_clear()


# These tests stop at the check of the address. None of them connects.
@pytest.mark.parametrize(
    "host", ["169.254.0.9", "169.254.9", "2851995657", "0xa9fe0009", "fe80::9", "::ffff:169.254.0.9"]
)
async def test_a_link_local_address_is_refused_in_any_spelling_unless_allowed(host):
    with pytest.raises(Refused, match="allow_link_local"):
        await addresses.resolve(host, 80, allow_link_local=False)
    assert await addresses.resolve(host, 80, allow_link_local=True) in (["169.254.0.9"], ["fe80::9"])


async def test_a_name_is_checked_by_the_addresses_that_it_has(monkeypatch):
    async def look_up(host, port):
        return {"near.test": ["127.0.0.1"], "mixed.test": ["127.0.0.1", "169.254.0.9"]}[host]

    monkeypatch.setattr(addresses, "look_up", look_up)
    assert await addresses.resolve("near.test", 80, allow_link_local=False) == ["127.0.0.1"]
    with pytest.raises(Refused):
        await addresses.resolve("mixed.test", 80, allow_link_local=False)


async def test_the_nodes_setting_reaches_the_check(node, server, other_server, monkeypatch):
    checked = []
    monkeypatch.setattr(addresses, "refuse_link_local", checked.append)
    await call(node, server.url)
    assert checked == ["127.0.0.1"]
    await node.settings(allow_link_local=True)
    await call(node, other_server.url)
    await node.settings(allow_link_local=False)
    assert (checked, len(other_server.requests)) == (["127.0.0.1"], 1)
