"""Running a node as a process: logs, the event loop and signals."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import uvloop

from relay.cli.hosting.node import Node
from relay.shared.config import Config
from relay.shared.logs import set_up_logs


def run_until_stopped(
    config: Config, hosting: AbstractAsyncContextManager[Node], on_started: Callable[[Node], Awaitable[None]]
) -> None:
    """SIGTERM or Ctrl-C drains the node. A second one ends it at once, which loses nothing accepted."""

    async def run() -> None:
        loop = asyncio.get_running_loop()
        stopping: asyncio.Future[None] = loop.create_future()
        signals = (signal.SIGTERM, signal.SIGINT)

        def stop() -> None:
            stopping.set_result(None)
            for number in signals:
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)

        for number in signals:
            loop.add_signal_handler(number, stop)
        async with hosting as node:
            # What has been loaded stays, so the collector need not keep walking it.
            gc.freeze()
            gc.set_threshold(20_000)
            starting = asyncio.ensure_future(on_started(node))
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                starting.result()
                await stopping
            starting.cancel()

    set_up_logs(config)
    uvloop.run(run())
