"""People and programs that call a node, other than with its admin token."""

import json
from contextlib import asynccontextmanager

import grpc
import httpx
from google.protobuf import json_format

from tests.harness.client import Client, methods

PASSWORD = "correct horse battery"


def api_path(rpc_name):
    return f"/api/{methods()[rpc_name].containing_service.full_name}/{rpc_name}"


class Browser(httpx.AsyncClient):
    """Keeps cookies, and says where its page came from."""

    def __init__(self, url):
        super().__init__(base_url=url, headers={"Origin": url}, timeout=60, trust_env=False, verify=False)

    async def call(self, rpc_name, /, **fields):
        return await self.post(api_path(rpc_name), json=fields)

    async def sign_in(self, name, password=PASSWORD):
        return await self.call("SignIn", name=name, password=password)

    async def who(self):
        return (await self.call("GetSession")).json().get("user", {}).get("name")


@asynccontextmanager
async def signed_in(relay, name, role):
    await relay.call("SaveUser", name=name, role=role, password=PASSWORD)
    async with Browser(relay.url) as browser:
        (await browser.sign_in(name)).raise_for_status()
        yield browser


@asynccontextmanager
async def program(relay, token):
    client = Client(relay.grpc_address, relay.url, token)
    try:
        yield client
    finally:
        await client.close()


async def over_http(relay, rpc_name, token=None, /, **fields):
    token = relay.token if token is None else token
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return await relay.http.post(api_path(rpc_name), json=fields, headers=headers)


async def code_of(call):
    """Connect's name for how a call ended, whichever door it took."""
    try:
        answer = await call
    except grpc.aio.AioRpcError as error:
        return error.code().name.lower()
    return answer.json()["code"] if isinstance(answer, httpx.Response) and answer.is_error else "ok"


async def audit_log(relay):
    """Oldest first."""
    entries = (await relay.call("ListAudit", page_size=1000)).entries
    return [json.loads(json_format.MessageToJson(entry)) for entry in reversed(entries)]
