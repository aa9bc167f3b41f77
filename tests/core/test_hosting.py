import subprocess
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from relay.api.v1 import jobs_pb2, jobs_pb2_grpc
from relay.shared import rpc
from tests.harness import eventually


async def health_of(address, name=""):
    channel = rpc.Channel(address, "no token", tls=None)
    answer = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    await channel.close()
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


async def test_every_service_answers_health_checks_without_a_token(relay):
    config = relay.node.config
    for address in (config.grpc, config.trigger_address, config.executor_address, config.connectors_address):
        assert await health_of(address) == "SERVING"


async def test_a_service_whose_background_loop_has_died_fails_its_health_checks(sqlite_relay):
    async def broken():
        raise RuntimeError

    async def failing():
        return await health_of(sqlite_relay.node.config.executor_address, "liveness") == "NOT_SERVING"

    assert not await failing()
    sqlite_relay.node.services["executor"].host.loops.start("broken", broken())
    await eventually(failing)


async def test_the_services_behind_the_gateway_refuse_even_an_admin_token(sqlite_relay):
    channel = rpc.Channel(sqlite_relay.node.config.executor_address, sqlite_relay.token, tls=None)
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        await jobs_pb2_grpc.JobServiceStub(channel).ListJobs(jobs_pb2.ListJobsRequest())
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    await channel.close()


def test_a_node_loads_nothing_for_what_it_may_never_do():
    script = """
import sys
from relay.cli.hosting.lean import import_without_extras
import_without_extras()
import relay.cli.hosting.process, relay.connectors.service, relay.executor.service
import relay.gateway.service, relay.trigger.service
print(*sys.modules)
import rich.console
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    heavy = {"alembic", "asyncssh", "boto3", "psycopg", "pygments", "regex", "rich"}
    heavy.add("sqlalchemy.dialects.postgresql")
    assert "relay.executor.tables" in loaded and not heavy & loaded
