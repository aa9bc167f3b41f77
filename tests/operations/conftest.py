import asyncio
from types import SimpleNamespace

import pytest
from starlette.responses import JSONResponse
from structlog.testing import capture_logs

from relay.cli.main import run
from tests.simulators.server import LoopbackServer


@pytest.fixture
def command(capsys):
    """Runs a `relay` command in a thread, so that a node in this process can answer it."""

    async def command(*arguments):
        capsys.readouterr()
        # Or a line that the node logs meanwhile would land in the command's output.
        with capture_logs():
            status = await asyncio.to_thread(run, list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return command


@pytest.fixture
def sink():
    with LoopbackServer(JSONResponse({})) as server:
        yield server


@pytest.fixture
def new_url(postgres):
    url = postgres.new_database(migrated=False)
    yield url
    postgres.drop(url)
