import pytest

from relay.shared import clock
from tests.connectors.fixtures import _time_goes_back_to_now, health, node, waits
from tests.connectors.web import answer_ok, secure_server
from tests.simulators.server import LoopbackServer

__all__ = ["_time_goes_back_to_now", "health", "node", "waits"]


@pytest.fixture
def server():
    with LoopbackServer(answer_ok, clock=clock) as server:
        yield server


@pytest.fixture
def other_server():
    with LoopbackServer(answer_ok, clock=clock) as server:
        yield server


@pytest.fixture
def tls_server(tmp_path):
    with secure_server(tmp_path) as server:
        yield server
