"""A busy machine makes a node slow, and never makes one of its own services count as away."""

import asyncio

from relay.connectors.credentials.store import CredentialStore
from relay.executor.workflows import checking
from tests.harness import workflow


async def test_a_workflow_is_applied_though_connectors_is_slow_to_answer(sqlite_relay, monkeypatch):
    await sqlite_relay.credential("tool", "secret", secret="a-secret-for-a-tool")
    refresh = CredentialStore.refresh

    async def slowly(store):
        await asyncio.sleep(0.1)
        await refresh(store)

    monkeypatch.setattr(checking, "_CONNECTORS_SECONDS", 0.01)
    monkeypatch.setattr(CredentialStore, "refresh", slowly)
    run = {"type": "shell.run", "with": {"command": ["true"], "secrets": {"KEY": "tool"}}}
    assert (await sqlite_relay.apply(workflow({"run": run}))).result == "created"
