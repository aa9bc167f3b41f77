"""Outside services that are down, failing, rate-limiting, slow or silent."""

import socket

from tests.harness import eventually
from tests.harness.volumes import OpenSsh
from tests.sickness.scene import WAITING, Server, action, in_turn
from tests.sickness.sickness import Sickness
from tests.simulators.server import Hang, Reply

# The longest window, so that no job gives up however far the test moves the clock.
PATIENT = {"retry_window": "1h"}


class SickService(Sickness):
    """Each job writes to the sink, asks the sick server, and then writes to that."""

    entry = "service"
    cured_live = cured_after_restart = True
    timeout = "30s"

    async def prepare(self):
        self.server = self.scene.bring_up(Server())
        self.name = f"127.0.0.1:{self.server.port}"
        await self.scene.hook("sick", in_turn(first=self.scene.sink.post(), **self.calls()))

    def calls(self):
        ask = action("http.request", url=self.server.url, timeout=self.timeout, **PATIENT)
        return {"ask": ask, "tell": self.server.post(**PATIENT)}

    async def begin(self):
        self.fall_sick()
        self.jobs = await self.scene.post_many("sick", WAITING)

    async def confirm(self):
        await eventually(lambda: self.rule.hits)
        await self.confirm_unfinished()
        assert not any(self.server.writes[each] for each in self.jobs)

    async def cure(self):
        self.server.heal()

    async def confirm_recovery(self):
        await super().confirm_recovery()
        assert [self.server.writes[each] for each in self.jobs] == [1] * WAITING


class ServiceDown(SickService):
    """Its port is closed, so even a write may be tried again."""

    def calls(self):
        return {"tell": self.server.post(**PATIENT)}

    def fall_sick(self):
        self.server.stop()

    async def confirm(self):
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", self.server.port))
        await self.confirm_unfinished()

    async def cure(self):
        self.server.start()


class ServiceFailing(SickService):
    """It answers 503. Each step soon gives up, and has a `retry` for long outages, as the manual advises."""

    def calls(self):
        ask = action("http.request", url=self.server.url) | {"retry": {"every": "1m", "for": "6h"}}
        return {"ask": ask, "tell": self.server.post()}

    def fall_sick(self):
        self.rule = self.server.fail("*", "*", Reply(503), times=None)


class ServiceRateLimiting(SickService):
    def calls(self):
        return {"tell": self.server.post(refusal_statuses=[429], **PATIENT)}

    def fall_sick(self):
        self.rule = self.server.fail("*", "*", Reply(429, headers={"Retry-After": "90"}), times=None)


class ServiceSilent(SickService):
    """It takes each request and says nothing, until the step's `timeout` ends the attempt."""

    timeout = "1s"

    def fall_sick(self):
        self.hang = Hang()
        self.rule = self.server.fail("GET", "*", self.hang, times=None)

    async def cure(self):
        await super().cure()
        self.hang.release()


class ServiceSlow(ServiceSilent):
    """No attempt times out, so only a share of the places keeps its calls from taking them all."""

    timeout = "1h"


class FrozenSftpServer(Sickness):
    """OpenSSH, reached through a credential."""

    entry, name = "service", "playout"
    cured_live = cured_after_restart = True

    async def prepare(self):
        self.server, self.uploads = self.scene.bring_up(OpenSsh()), set()
        account = {"username": self.server.user, "private_key": self.server.key}
        address = {"host": self.server.host, "port": self.server.port, "host_key": self.server.host_key}
        await self.relay.credential(self.name, "sftp", **account, **address)
        settings = {"source": str(self.scene.clip), "to": "${job.id}.mov", "if_exists": "rename"}
        upload = action("sftp.upload", credential=self.name, **settings, **PATIENT)
        await self.scene.hook("sick", in_turn(upload=upload, tell=self.scene.sink.post()))

    async def begin(self):
        self.server.freeze()
        self.jobs = await self.scene.post_many("sick", WAITING)

    async def confirm(self):
        await self.confirm_unfinished()
        assert {each.name for each in self.server.folder.iterdir()} == self.uploads

    async def cure(self):
        self.server.thaw()

    async def confirm_recovery(self):
        await super().confirm_recovery()
        self.uploads |= {f"{each}.mov" for each in self.jobs}
        assert {each.name for each in self.server.folder.iterdir()} == self.uploads
