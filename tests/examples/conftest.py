import shutil
from contextlib import ExitStack

import pytest
from starlette.responses import PlainTextResponse

from tests.examples.facility import Facility
from tests.harness.in_process import InProcess
from tests.simulators.aws import AwsServer
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.iconik import IconikSimulator
from tests.simulators.server import LoopbackServer
from tests.simulators.sftp import SftpServer
from tests.simulators.smtp import SmtpServer


async def _channel(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await PlainTextResponse("ok")(scope, receive, send)


@pytest.fixture(scope="module")
async def shared_facility(tmp_path_factory, migrated_sqlite):
    data = tmp_path_factory.mktemp("data")
    shutil.copy(migrated_sqlite, data)
    servers = {
        "catdv": CatdvSimulator(),
        "iconik": IconikSimulator(),
        "aws": AwsServer(),
        "smtp": SmtpServer(),
        "sftp": SftpServer(tmp_path_factory.mktemp("sftp")),
        "chat": LoopbackServer(_channel),
    }
    with ExitStack() as stack:
        for server in servers.values():
            stack.enter_context(server)
        async with InProcess(data) as relay:
            facility = Facility(relay, tmp_path_factory.mktemp("stock"), **servers)
            await facility.connect()
            yield facility


@pytest.fixture
async def facility(shared_facility, tmp_path):
    relay = shared_facility.relay
    await shared_facility.move_to(tmp_path / "media")
    yield shared_facility
    for each in (await relay.call("ListWorkflows")).workflows:
        if each.enabled:
            await relay.call("SetEnabled", id=each.id, enabled=False)
