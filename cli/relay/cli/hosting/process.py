"""Running a node as a process: logs, the event loop and signals."""

import asyncio
import resource
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import structlog
import uvloop

from relay.cli.hosting.collector import keep_what_is_loaded
from relay.cli.hosting.node import Node
from relay.shared.config import Config
from relay.shared.errors import NotNow
from relay.shared.logs import set_up_logs

log = structlog.get_logger()
# The most that every macOS allows.
_OPEN_FILES = 10_240


def run_until_stopped(
    config: Config,
    hosting: AbstractAsyncContextManager[Node],
    on_started: Callable[[Node], Awaitable[None]],
    supervised: bool = False,
) -> None:
    """SIGTERM or Ctrl-C drains the node. A second one ends it at once, which loses nothing accepted.

    A supervised node also drains, and fails, when it is broken: its service manager starts it afresh.
    """

    async def run() -> None:
        loop = asyncio.get_running_loop()
        stopping = asyncio.Event()
        signals = (signal.SIGTERM, signal.SIGINT)

        def stop() -> None:
            stopping.set()
            for number in signals:
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)

        for number in signals:
            loop.add_signal_handler(number, stop)
        async with hosting as node:
            keep_what_is_loaded()
            starting = asyncio.ensure_future(on_started(node))
            causes = [stopping, node.health.broken] if supervised else [stopping]
            endings = [asyncio.ensure_future(cause.wait()) for cause in causes]
            await asyncio.wait([starting, *endings], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                starting.result()
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            starting.cancel()
            log.info("Relay is stopping")
        if not stopping.is_set():
            raise NotNow(f"{node.health.why_broken()} Relay has stopped, to be started again.")

    set_up_logs(config)
    _allow_more_open_files()
    uvloop.run(run())


def _allow_more_open_files() -> None:
    """Service managers start a process with as few as 256, which a burst of webhooks would use up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
