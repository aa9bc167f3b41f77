import asyncio

from relay.shared.batching import Batcher


async def test_calls_travel_together_and_a_batch_that_hangs_holds_up_no_other():
    batches, thaw = [], asyncio.Event()

    async def send(items):
        batches.append(items)
        if "frozen" in items:
            await thaw.wait()
        return [item.upper() for item in items]

    batcher = Batcher(send)
    stuck = asyncio.ensure_future(batcher("frozen"))
    while not batches:
        await asyncio.sleep(0)
    assert await asyncio.gather(batcher("a"), batcher("b")) == ["A", "B"]
    thaw.set()
    assert (await stuck, batches) == ("FROZEN", [["frozen"], ["a", "b"]])
