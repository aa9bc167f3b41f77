"""The link that creates an administrator never goes to a log."""

import asyncio
import subprocess

from tests.harness import Cluster, NodeProcess, eventually
from tests.harness.processes import ADMIN_TOKEN, RELAY, clean_environment

ADVICE = "relay users set NAME --role admin"


async def test_a_system_service_logs_the_command_and_not_the_link(tmp_path):
    async with NodeProcess(tmp_path, arguments=["--supervised"]) as node:
        assert ADVICE in node.output() and "/setup#" not in node.output()


async def test_a_cluster_gets_its_first_administrator_from_the_command_line(tmp_path, postgres_url):
    async with Cluster(tmp_path, postgres_url) as cluster:
        await eventually(lambda: ADVICE in cluster.output())
        assert "/setup#" not in cluster.output()
        reach = {"RELAY_ADDRESS": cluster.gateway[0].variables["RELAY_GRPC"], "RELAY_TOKEN": ADMIN_TOKEN}
        command = [RELAY, "users", "set", "ana", "--role", "admin"]
        options = {"input": b"a long enough password\n", "env": clean_environment() | reach, "check": True}
        await asyncio.to_thread(subprocess.run, command, **options)
        assert not (await cluster.client.call("GetSession")).needs_setup
