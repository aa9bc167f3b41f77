import pytest

from tests.limits.bench import Bench
from tests.limits.capped import CappedNode

pytest.register_assert_rewrite("tests.limits.cases")


@pytest.fixture(scope="package")
async def _running():
    nodes = []
    yield nodes
    for node in nodes:
        await node.__aexit__()


@pytest.fixture
async def node(_running, tmp_path_factory):
    """One for all the cases, and a new one after a case has had it killed."""
    if not _running or _running[-1].popen.poll() is not None:
        _running.append(await CappedNode(tmp_path_factory.mktemp("node")).__aenter__())
    return _running[-1]


@pytest.fixture
def bench(node, tmp_path):
    with Bench(node, tmp_path) as bench:
        yield bench
