"""Relay as real processes, to be killed, frozen and restarted."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from relay.shared import rpc
from tests.harness.client import Client
from tests.harness.ports import free_port
from tests.harness.waiting import eventually

RELAY = str(Path(sys.executable).with_name("relay"))
ADMIN_TOKEN = "admin-token-for-tests-only-0123456789"
SHARED_VARIABLES = {
    "RELAY_ADMIN_TOKEN": ADMIN_TOKEN,
    "RELAY_LEASE_SECONDS": "4",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("RELAY_")}


class Process:
    def __init__(self, arguments, variables, log):
        self.arguments, self.variables, self.log = arguments, variables, log
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def launch(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                [RELAY, *self.arguments],
                env=clean_environment() | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    async def start(self):
        self.launch()
        await self.healthy()

    async def healthy(self):
        async def serving():
            assert self.popen.poll() is None, self.output()
            channel = rpc.Channel(self.variables["RELAY_GRPC"], "", tls=None)
            try:
                answer = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            except grpc.aio.AioRpcError:
                return False
            finally:
                await channel.close()
            return answer.status == answer.SERVING

        await eventually(serving, 120, what=self.output)

    async def kill(self):
        await self._end(signal.SIGKILL)

    async def terminate(self):
        return await self._end(signal.SIGTERM)

    async def restart(self):
        """With SIGKILL."""
        await self.kill()
        await self.start()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    async def _end(self, number):
        if self.popen:
            self.popen.send_signal(number)
            return await asyncio.to_thread(self.popen.wait)
        return None


class NodeProcess(Process):
    """`relay up` on ports that stay the same across restarts. Use `async with`; `.client` drives it."""

    def __init__(self, folder, database_url="", arguments=(), **variables):
        self.data = folder / "data"
        own = {
            "RELAY_DATA": str(self.data),
            "RELAY_DATABASE_URL": database_url,
            "RELAY_HTTP": f"127.0.0.1:{free_port()}",
            "RELAY_GRPC": f"127.0.0.1:{free_port()}",
        }
        super().__init__(["up", *arguments], SHARED_VARIABLES | own | variables, folder / "relay.log")
        self.client = Client(own["RELAY_GRPC"], f"http://{own['RELAY_HTTP']}", ADMIN_TOKEN)

    async def start(self):
        before = self.output().count("Relay is ready") if self.log.exists() else 0
        self.launch()

        def ready():
            assert self.popen.poll() is None, self.output()
            return self.output().count("Relay is ready") > before

        await eventually(ready, 120, what=self.output)

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.kill()
            raise
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        await self.kill()


class Cluster:
    """A `relay serve` per replica, on PostgreSQL: `Cluster(folder, url, executor=2).executor[0].kill()`."""

    def __init__(self, folder, database_url, gateway=1, trigger=1, executor=1, connectors=1, **variables):
        counts = {"gateway": gateway, "trigger": trigger, "executor": executor, "connectors": connectors}
        addresses = {name: [f"127.0.0.1:{free_port()}" for _ in range(n)] for name, n in counts.items()}
        common = SHARED_VARIABLES | {
            "RELAY_DATA": str(folder / "data"),
            "RELAY_DATABASE_URL": database_url,
            "RELAY_SERVICE_TOKEN": "service-token-for-tests-only",
            "RELAY_SECRET_KEYS": "encryption-key-for-tests-only-0123456789",
            **{f"RELAY_{name.upper()}_ADDRESS": "ipv4:" + ",".join(each) for name, each in addresses.items()},
        }
        self.processes = []
        for name, each in addresses.items():
            replicas = [
                Process(
                    ["serve", name],
                    common | {"RELAY_GRPC": address, "RELAY_HTTP": f"127.0.0.1:{free_port()}"} | variables,
                    folder / f"{name}{index}.log",
                )
                for index, address in enumerate(each)
            ]
            setattr(self, name, replicas)
            self.processes += replicas
        self.urls = [f"http://{each.variables['RELAY_HTTP']}" for each in self.gateway]
        self.client = Client(common["RELAY_GATEWAY_ADDRESS"], self.urls[0], ADMIN_TOKEN)

    def output(self):
        return "".join(process.output() for process in self.processes)

    async def __aenter__(self):
        try:
            for process in self.processes:
                process.launch()
            for process in self.processes:
                await process.healthy()
            await eventually(self._connected)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        for process in self.processes:
            await process.kill()

    async def _connected(self):
        try:
            for name in ("ListWorkflows", "ListCredentials", "ListTriggerStates"):
                await self.client.call(name)
        except grpc.aio.AioRpcError:
            return False
        return True
