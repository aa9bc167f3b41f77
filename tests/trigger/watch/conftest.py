import pytest

from tests.trigger.watch.bench import Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watch(folder):
    return lambda **settings: Bench(folder, **settings)
