"""The gateway as `relay serve` runs it, in front of services that come and go."""

import json
import ssl
from contextlib import AsyncExitStack

import httpx
import trustme

from relay.cli.hosting.node import one_service
from relay.gateway import forwarding
from relay.shared.config import Config
from relay.trigger import intake
from tests.gateway.visitors import api_path
from tests.harness import eventually
from tests.harness.ports import free_port
from tests.harness.processes import ADMIN_TOKEN
from tests.hooks.hooked import hooked


async def test_callers_are_told_which_service_is_away_and_all_works_over_tls_once_it_is_there(
    postgres_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(forwarding, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(intake, "_REFRESH_SECONDS", 0.2)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    addresses = {name: f"127.0.0.1:{free_port()}" for name in ("trigger", "executor", "connectors")}
    common = {
        "data": tmp_path,
        "database_url": postgres_url,
        "admin_token": ADMIN_TOKEN,
        "service_token": "service-token-for-tests-only",
        "secret_keys": "encryption-key-for-tests-only-0123456789",
        "tls_certificate": tmp_path / "tls.pem",
        "tls_authority": tmp_path / "authority.pem",
        "http": "127.0.0.1:0",
        "grace_seconds": 0,
        **{f"{name}_address": address for name, address in addresses.items()},
    }

    def serving(name, **changes):
        return one_service(Config(**common | changes, grpc=addresses.get(name, "127.0.0.1:0")), name)

    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(serving("gateway"))
        trust = ssl.create_default_context(cafile=tmp_path / "authority.pem")
        https = httpx.AsyncClient(
            base_url=gateway.config.editor_url, verify=trust, trust_env=False, timeout=60
        )
        await stack.enter_async_context(https)

        def call(name, **fields):
            return https.post(api_path(name), json=fields, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})

        async def until(send, status, cause=""):
            async def answered():
                answer = await send()
                return answer if answer.status_code == status and cause in answer.text else None

            return await eventually(answered)

        def webhook():
            return https.post("/hooks/flow", headers={"Idempotency-Key": "one"})

        refused = await until(webhook, 503, "trigger service cannot be reached")
        assert (refused.headers["retry-after"], "127.0.0.1" in refused.text) == ("5", False)
        async with serving("trigger", service_token="another"):
            await until(webhook, 503, "the same RELAY_SERVICE_TOKEN")
        await stack.enter_async_context(serving("trigger"))
        await until(webhook, 503, "executor service cannot be reached")
        await until(lambda: call("ListJobs"), 503, "executor service cannot be reached")

        for name in ("connectors", "executor"):
            await stack.enter_async_context(serving(name))
        await until(lambda: call("Apply", source=json.dumps(hooked())), 200)
        job_id = (await until(webhook, 202)).json()["run_id"]
        await until(lambda: call("GetJob", id=job_id), 200, '"status":"succeeded"')
