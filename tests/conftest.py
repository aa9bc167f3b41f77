import os
import shutil
from contextlib import ExitStack

import pytest
import structlog
import uvloop
from hypothesis import HealthCheck, settings

from relay.cli.hosting.collector import keep_what_is_loaded
from relay.shared import clock, data_folder
from relay.shared.database.schema import migrate
from relay.shared.database.sqlite import sqlite_engine
from tests.harness.in_process import InProcess
from tests.harness.postgres import Postgres, find_postgres
from tests.harness.volumes import Exfat, Local, OpenSsh, Samba, Sshfs, Unavailable

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in [name for name in os.environ if name.startswith("RELAY_")]:
    del os.environ[name]
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
structlog.configure(
    [structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)]
)


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


def pytest_collection_finish():
    keep_what_is_loaded()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI installs every program, so no test may be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _time_goes_back_to_now(monkeypatch):
    monkeypatch.setattr(clock, "_offset", 0.0)
    monkeypatch.setattr("relay.shared.ids._last_microsecond", 0)


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """Runs the test on both databases. Empty means SQLite."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else ""


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("template") / data_folder.DATABASE
    engine = sqlite_engine(file)
    migrate(engine)
    engine.dispose()
    return file


@pytest.fixture
def data(tmp_path_factory, migrated_sqlite):
    """A data folder, apart from the test's own tmp_path."""
    folder = tmp_path_factory.mktemp("data")
    shutil.copy(migrated_sqlite, folder)
    return folder


@pytest.fixture
async def relay(data, database_url):
    """A whole node, on each database in turn."""
    async with InProcess(data, database_url) as node:
        yield node


@pytest.fixture
async def sqlite_relay(data):
    """A whole node, for what does not depend on the database."""
    async with InProcess(data) as node:
        yield node


@pytest.fixture
def bring_up():
    """Starts a volume or a server for this test alone: `bring_up(OpenSsh(deny=["posix-rename"]))`."""
    with ExitStack() as stack:

        def enter(volume):
            try:
                return stack.enter_context(volume)
            except Unavailable as error:
                pytest.skip(str(error))

        yield enter


@pytest.fixture
def exfat(bring_up):
    return bring_up(Exfat())


@pytest.fixture
def samba(bring_up):
    return bring_up(Samba())


@pytest.fixture
def sshfs(bring_up):
    return bring_up(Sshfs())


@pytest.fixture
def openssh(bring_up):
    return bring_up(OpenSsh())


@pytest.fixture(params=["samba", "sshfs"])
def share(request):
    """Runs the test on each kind of network share."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["local", "exfat", "samba", "sshfs"])
def volume(request, tmp_path_factory):
    """Runs the test on each kind of volume."""
    if request.param == "local":
        return Local(tmp_path_factory.mktemp("volume"))
    return request.getfixturevalue(request.param)
