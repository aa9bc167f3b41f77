import pytest

from tests.connectors.fixtures import health, waits
from tests.delivery.steps import begin, shared_node, step
from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import add_samples

__all__ = ["health", "waits"]
CONNECTIONS = {"iconik": "iconik"}


class Runner:
    """Runs workflows that are connected to the simulator."""

    def __init__(self, node):
        self.node = node

    async def connect(self, iconik, **values):
        await self.node.credential(
            "iconik", "iconik", **iconik.credential | {"requests_per_second": 1e4} | values
        )
        return self

    async def begin(self, steps, payload=None, file=None, **more):
        return await begin(self.node, steps, payload, file, connections=CONNECTIONS, **more)

    async def steps(self, steps, payload=None, file=None, **more):
        return await self.node.finished(await self.begin(steps, payload, file, **more))

    async def __call__(self, action, /, **settings):
        return await self.steps({"it": step(f"iconik.{action}", **settings)})


@pytest.fixture(scope="module")
async def node(tmp_path_factory, migrated_sqlite):
    async with shared_node(tmp_path_factory, migrated_sqlite) as node:
        yield node


@pytest.fixture(scope="module")
def simulator():
    with IconikSimulator() as simulator:
        yield simulator


@pytest.fixture
def iconik(simulator):
    simulator.reset()
    add_samples(simulator)
    return simulator


@pytest.fixture
async def run(node, iconik):
    return await Runner(node).connect(iconik)
