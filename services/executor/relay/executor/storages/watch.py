import asyncio
from collections.abc import Awaitable, Callable

from relay.executor.storages.state import state_of
from relay.shared import clock
from relay.shared.node_settings import NodeSettings

_EVERY_SECONDS = 5


async def watch_storages(
    settings: Callable[[], NodeSettings], announce: Callable[[str, str], Awaitable[object]]
) -> None:
    """Announces each storage's problem, or a blank, at the start and whenever it comes, goes or fills."""
    known: dict[str, tuple[bool, bool]] = {}
    while True:
        storages = settings().storages
        for storage, state in zip(storages, await asyncio.gather(*map(state_of, storages)), strict=True):
            # Not the problem's text, which changes with every byte of free space.
            condition = (state.present, bool(state.problem))
            if known.get(storage.name) != condition:
                await announce(storage.name, state.problem)
                known[storage.name] = condition
        for name in known.keys() - {storage.name for storage in storages}:
            await announce(name, "")
            del known[name]
        await clock.sleep(_EVERY_SECONDS)
