import asyncio

import pytest

from relay.connectors.recovery import Recovery
from relay.connectors.remote_step import RemoteStep
from relay.connectors.transfer.reading import CHUNK
from relay.connectors.transfer.receiving import Remote, receive
from relay.shared.errors import StepFailed
from relay.shared.steps.run import StepContext
from tests.delivery.steps import names

CONTENT = bytes(CHUNK) + b"the rest"


class Replica:
    """One run of a download step, which stands still after its first chunk."""

    def __init__(self, core, to):
        same = {"job_id": "job", "workflow": "flow", "slug": "it", "visit": 1, "round": 0, "claim": 1}
        step = RemoteStep(**same, context=StepContext(), ledger=core.ledger, report=print, core=core)
        self.frozen, self.thawed = asyncio.Event(), asyncio.Event()
        remote = Remote("s3://bucket/a.mov", "a.mov", len(CONTENT))
        self.task = asyncio.create_task(receive(step, Recovery(step), remote, to, "fail", self._fetch))

    async def _fetch(self, sink):
        await sink.write(CONTENT[:CHUNK])
        self.frozen.set()
        await self.thawed.wait()
        await sink.write(CONTENT[CHUNK:])


@pytest.mark.parametrize("on_waking", ["stops", "goes on"])
async def test_a_replica_that_wakes_leaves_its_successors_download_alone(sqlite_relay, tmp_path, on_waking):
    core, out = sqlite_relay.node.services["connectors"].core, tmp_path / "out"
    former = Replica(core, f"{out}/")
    await former.frozen.wait()
    successor = Replica(core, f"{out}/")
    await successor.frozen.wait()
    (partial,) = names(out)
    (former.task.cancel if on_waking == "stops" else former.thawed.set)()
    with pytest.raises((asyncio.CancelledError, StepFailed)):
        await former.task
    assert names(out) == [partial]
    successor.thawed.set()
    await successor.task
    assert (names(out), (out / "a.mov").read_bytes()) == (["a.mov"], CONTENT)
