import pytest

from tests.connectors.fixtures import health, waits
from tests.delivery.steps import shared_node

__all__ = ["health", "waits"]


@pytest.fixture(scope="module")
async def node(tmp_path_factory, migrated_sqlite):
    async with shared_node(tmp_path_factory, migrated_sqlite) as node:
        yield node
