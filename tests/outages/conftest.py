import pytest

from tests.connectors.web import answer_ok
from tests.simulators.server import LoopbackServer


@pytest.fixture
def server():
    with LoopbackServer(answer_ok) as running:
        yield running
