from contextlib import ExitStack

import pytest

from relay.shared import clock
from tests.catdv.house import House, leaks, text_in
from tests.connectors.fixtures import _time_goes_back_to_now, health, node, waits
from tests.simulators.catdv import CatdvSimulator

__all__ = ["_time_goes_back_to_now", "health", "node", "waits"]


@pytest.fixture(scope="module")
def _ports():
    """Held to the module's end, since its node remembers which addresses have answered as CatDV."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def catdv(_ports):
    simulator = _ports.enter_context(CatdvSimulator(seats=5, clock=clock))
    yield simulator
    simulator.stop()


@pytest.fixture
async def house(node, catdv, capfd):
    """Every test that uses it also shows that no seat is left, and that nothing of CatDV's has leaked."""
    house = await House(node, catdv).connect()
    yield house
    if unfinished := await node.jobs(statuses=["queued", "running", "waiting"]):
        await node.call("CancelJobs", ids=[job.id for job in unfinished])
    await house.all_signed_out(seconds=20)
    latest = [await node.job(job.id) for job in (await node.call("ListJobs", page_size=2)).jobs]
    shown = [latest, await node.attention(), await node.call("ListCredentials")]
    assert not leaks(catdv, str(shown), text_in(node.data.iterdir()), *capfd.readouterr())
