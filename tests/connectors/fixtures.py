"""One node for a whole module of tests, and recovery that moves the clock in place of waiting."""

import shutil

import pytest

from relay.connectors.backoff import Backoff
from relay.connectors.calls import Stream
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
    """The clock as recovery sees it. Each wait, be it a sleep or a park, is noted and is over at once."""

    monotonic, now, iso = map(staticmethod, (clock.monotonic, clock.now, clock.iso))

    def __init__(self):
        self.seconds = []
        self.parks = 0
        self.meanwhile = lambda: None

    async def sleep(self, seconds):
        if seconds <= 0:
            return
        self.seconds.append(seconds)
        self.meanwhile()
        clock.advance(seconds)


@pytest.fixture
def health(monkeypatch):
    """The states of the `service` reports that connectors sends."""
    states, report = [], Stream.report

    def note(self, call_id, news):
        if news["kind"] == "service":
            states.append(news["state"])
        report(self, call_id, news)

    monkeypatch.setattr(Stream, "report", note)
    return states


async def parked(node, job_id, attempts=1, slug="it"):
    """The job, once it has left the executor to wait out the back-off after that many attempts."""
    return await node.until(
        job_id, lambda job: job.reason == "backoff" and len(job.step[slug].attempts) >= attempts
    )


@pytest.fixture
def waits(monkeypatch):
    skipped, park = SkippedWaits(), Backoff._park

    async def skip_park(self, reason, message, seconds, *more):
        parked = await park(self, reason, message, seconds, *more)
        if reason == "backoff":
            skipped.parks += 1
            await skipped.sleep(seconds)
        return parked

    monkeypatch.setattr(Backoff, "_park", skip_park)
    monkeypatch.setattr("relay.connectors.backoff.clock", skipped)
    monkeypatch.setattr("relay.connectors.recovery.clock", skipped)
    return skipped
