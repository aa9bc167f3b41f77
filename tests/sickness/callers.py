"""Callers that are broken, that guess passwords, or that come when the queue is full."""

import asyncio
from contextlib import suppress

import httpx

from tests.core.steps import until_exists
from tests.gateway.visitors import Browser
from tests.harness import eventually
from tests.harness.ports import free_port
from tests.sickness.scene import WAITING, WORKING, in_turn
from tests.sickness.sickness import Sickness, rises


class BrokenCallers(Sickness):
    """On every listener. Each comes back as soon as the node has hung up on it."""

    listeners = ("RELAY_HTTP", "RELAY_HOOKS", "RELAY_METRICS")

    async def open(self):
        more = {name: f"127.0.0.1:{free_port()}" for name in ("RELAY_HOOKS", "RELAY_METRICS")}
        await self.scene.open(**more)

    async def begin(self):
        self.connected, self.refused = dict.fromkeys(self.listeners, 0), dict.fromkeys(self.listeners, 0)
        for listener in self.listeners * self.count:
            self.scene.in_background(self._keep_calling(listener))

    async def _keep_calling(self, listener):
        host, port = self.scene.node.variables[listener].split(":")
        while True:
            with suppress(ConnectionError):
                reader, writer = await asyncio.open_connection(host, port)
                self.connected[listener] += 1
                try:
                    await self.misbehave(reader, writer)
                finally:
                    writer.transport.abort()
                    self.connected[listener] -= 1
                    self.refused[listener] += 1
            await asyncio.sleep(0.1)


class EndlessHeaders(BrokenCallers):
    count = 4

    async def misbehave(self, reader, writer):
        writer.write(b"POST /hooks/healthy HTTP/1.1\r\nHost: relay\r\nX-Notes: ")
        while not (writer.is_closing() or reader.at_eof()):
            writer.write(b"n" * 65536)
            await writer.drain()
            await asyncio.sleep(0)

    async def confirm(self):
        for listener in self.listeners:
            await rises(lambda listener=listener: self.refused[listener])


class AbsentHeaders(BrokenCallers):
    count = 100
    listeners = (*BrokenCallers.listeners, "RELAY_GRPC")

    async def misbehave(self, reader, writer):
        await reader.read()

    async def confirm(self):
        """The node has hung up on some, and as many are there again."""
        await eventually(lambda: all(self.refused.values()), what=lambda: self.refused)
        await eventually(lambda: min(self.connected.values()) > self.count / 2, what=lambda: self.connected)


class WrongPasswords(Sickness):
    """From one browser behind the proxy through which everybody comes."""

    async def open(self):
        await self.scene.open(RELAY_TRUSTED_PROXIES="127.0.0.1")

    async def begin(self):
        self.browser = await self.scene.stack.enter_async_context(Browser(self.relay.url))
        self.browser.headers["X-Forwarded-For"] = "192.0.2.66"
        for number in range(50):
            assert (await self.browser.sign_in(f"guess{number}", "not a password")).status_code == 401

    async def confirm(self):
        assert (await self.browser.sign_in("ana")).status_code == 429


class FullQueue(Sickness):
    """No new job can get in, so the one that does not need the queue is one that was running already."""

    cured_after_restart = True

    async def begin(self):
        scene = self.scene
        self.gate, self.own_gate = scene.folder / "gate", scene.folder / "own-gate"
        for id, gate in (("sick", self.gate), ("running", self.own_gate)):
            await scene.hook(id, in_turn(work=until_exists(gate), tell=scene.sink.post()))
            scene.stack.callback(gate.touch)
        self.running, self.jobs = await scene.post("running"), await scene.post_many("sick", WORKING)
        for each in (self.running, *self.jobs):
            await self.relay.until(each, lambda job: "work" in job.step)
        await self.relay.settings(queue_limit=WAITING)
        self.refused, self.pressing = 0, True
        self.callers = [scene.in_background(self._keep_posting()) for _ in range(4)]

    async def _keep_posting(self):
        while self.pressing:
            # The node is away during its restart.
            with suppress(httpx.TransportError):
                answer = await self.relay.http.post("/hooks/sick", json={})
                assert answer.status_code in (202, 429, 503), answer.text
                self.refused += answer.status_code == 429
                if answer.is_success:
                    self.jobs.append(answer.json()["run_id"])
            await asyncio.sleep(0.02)

    async def confirm(self):
        await rises(lambda: self.refused)

    async def other_job_ends(self):
        self.own_gate.touch()
        assert (await self.relay.finished(self.running)).status == "succeeded"

    async def cure(self):
        self.pressing = False
        await asyncio.gather(*self.callers)
        self.gate.touch()
