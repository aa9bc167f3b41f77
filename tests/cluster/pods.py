"""A pod as a local process with a loopback address of its own, looked after as a kubelet would."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.cluster.manifests import container_of, image_command
from tests.harness import eventually
from tests.harness.processes import clean_environment


class Pod:
    def __init__(self, name, service, template, address, variables, log, pace):
        self.name, self.service, self.template, self.address = name, service, template, address
        self.variables, self.log = variables, log
        self.ready = False
        self.terminating = False
        self.process = None
        # Restarts that no test asked for: the process ended by itself, or a probe gave it up.
        self.failures = []
        self._container = container_of(template)
        self._pace = pace
        self._killed = False
        self._keeper = asyncio.create_task(self._keep_running())

    def output(self):
        return self.log.read_text(errors="replace")

    async def until_ready(self):
        def ready():
            if self._keeper.done():
                self._keeper.result()
            assert len(self.failures) < 10, self.output()[-4000:]
            return self.ready

        await eventually(ready, 600, what=self.output)

    async def kill(self):
        """As the kernel does when memory runs out. The process is started again at the same address."""
        process, self._killed, self.ready = self.process, True, False
        process.kill()
        await process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    async def delete(self, gracefully=True):
        """Returns the exit code, which is that of SIGKILL if it outlasted its grace period."""
        self.terminating = True
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        if self.process is None:
            return None
        try:
            if gracefully:
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        self._stop(), self.template["spec"]["terminationGracePeriodSeconds"]
                    )
        finally:
            with suppress(ProcessLookupError):
                self.process.kill()
        return await self.process.wait()

    async def _stop(self):
        if hook := self._container.get("lifecycle", {}).get("preStop"):
            await asyncio.sleep(hook["sleep"]["seconds"] * self._pace)
        with suppress(ProcessLookupError):
            self.process.terminate()
        await self.process.wait()

    async def _keep_running(self):
        program, *arguments = *image_command(), *self._container["args"]
        while True:
            with self.log.open("ab") as log:
                self.process = await asyncio.create_subprocess_exec(
                    Path(sys.executable).with_name(program),
                    *arguments,
                    env=clean_environment() | self.variables,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            self._killed = False
            probing = asyncio.create_task(self._probe())
            try:
                code = await self.process.wait()
            finally:
                probing.cancel()
            self.ready = False
            if not self._killed:
                self.failures.append(f"{self.name} ended with code {code}")
                await asyncio.sleep(1)

    async def _probe(self):
        if await self._until("startupProbe", passing=True):
            async with asyncio.TaskGroup() as probes:
                readiness = probes.create_task(self._follow_readiness())
                await self._until("livenessProbe", passing=False)
                readiness.cancel()
        self.failures.append(f"{self.name} failed its probes")
        await self.kill()

    async def _follow_readiness(self):
        while True:
            if await self._until("readinessProbe", passing=True):
                self.ready = True
                await self._until("readinessProbe", passing=False)
                self.ready = False

    async def _until(self, name, passing):
        """False once the probe has failed too often in a row or, with `passing`, True when it passes."""
        probe, failures = self._container[name], 0
        while failures < probe["failureThreshold"]:
            if not await self._passes(probe):
                failures += 1
            elif passing:
                return True
            else:
                failures = 0
            # Liveness keeps its own time, so that a slow machine is not taken for a broken pod.
            await asyncio.sleep(probe["periodSeconds"] * (1 if name == "livenessProbe" else self._pace))
        return False

    async def _passes(self, probe):
        target = f"{self.address}:{probe['grpc']['port']}"
        request = health_pb2.HealthCheckRequest(service=probe["grpc"].get("service", ""))
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        async with grpc.aio.insecure_channel(target, options) as channel:
            try:
                answer = await health_pb2_grpc.HealthStub(channel).Check(
                    request, timeout=probe["timeoutSeconds"]
                )
            except grpc.aio.AioRpcError:
                return False
        return answer.status == answer.SERVING
