import pytest

from tests.trigger.watch.bench import Bench


@pytest.fixture
def watch(folder):
    return lambda **settings: Bench(folder, **settings)
