import asyncio
import inspect
import time


async def eventually(condition, seconds=60, what=None):
    """Returns the condition's first truthy value. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"never happened: {what() if what else condition}"
        await asyncio.sleep(pause)
        pause = min(pause * 1.6, 0.25)
