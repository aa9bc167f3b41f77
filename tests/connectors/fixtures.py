"""One node for a whole module of tests, and recovery that moves the clock in place of waiting."""

import shutil

import pytest

from relay.shared import clock
from tests.harness.in_process import InProcess


@pytest.fixture(scope="module", autouse=True)
def _time_goes_back_to_now():
    """Only between modules: a node that is running must not see its clock go back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "_offset", 0.0)
        patch.setattr("relay.shared.ids._last_microsecond", 0)
        yield


@pytest.fixture(scope="module")
async def node(_time_goes_back_to_now, tmp_path_factory, migrated_sqlite):
    folder = tmp_path_factory.mktemp("data")
    shutil.copy(migrated_sqlite, folder)
    async with InProcess(folder) as node:
        network_of(node).proxies = {}
        yield node


def network_of(node):
    return node.node.services["connectors"].core.network


class SkippedWaits:
    """The clock as recovery sees it. Each wait is noted, and is over at once."""

    monotonic = staticmethod(clock.monotonic)

    def __init__(self):
        self.seconds = []
        self.meanwhile = lambda: None

    async def sleep(self, seconds):
        self.seconds.append(seconds)
        self.meanwhile()
        clock.advance(seconds)


@pytest.fixture
def waits(monkeypatch):
    skipped = SkippedWaits()
    monkeypatch.setattr("relay.connectors.recovery.clock", skipped)
    return skipped
