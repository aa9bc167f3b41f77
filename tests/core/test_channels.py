import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from relay.shared import rpc
from tests.harness.ports import free_port


async def test_a_new_channel_connects_at_once_to_a_port_that_an_earlier_one_found_closed():
    address, request = f"127.0.0.1:{free_port()}", health_pb2.HealthCheckRequest()
    earlier, later = (rpc.Channel(address, "", tls=None) for _ in range(2))
    with pytest.raises(grpc.aio.AioRpcError):
        await health_pb2_grpc.HealthStub(earlier).Check(request)
    server = rpc.new_server([], replicated=False)
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    rpc.listen(server, address, tls=None)
    await server.start()
    try:
        answer = await health_pb2_grpc.HealthStub(later).Check(request)
        assert answer.status == answer.SERVING
    finally:
        await earlier.close()
        await later.close()
        await server.stop(0)
