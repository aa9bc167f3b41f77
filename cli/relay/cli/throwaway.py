"""A node that lasts for one command, on free ports and with no trigger armed."""

import asyncio
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import uvloop

from relay.cli.client import Client
from relay.cli.configuring import read_config
from relay.cli.hosting.node import whole_node
from relay.executor.files.scratch import ScratchFolders
from relay.shared.config import Config
from relay.shared.files.removal import clear_scratch
from relay.shared.jsontext import printable
from relay.shared.logs import set_up_logs

_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(("http", "grpc"), "127.0.0.1:0"),
    **dict.fromkeys(("hooks", "metrics", "public_url", "hooks_url"), ""),
    **dict.fromkeys(("tls_certificate", "tls_key", "tls_authority")),
    "arm_triggers": False,
    "run_earlier_jobs": False,
    "grace_seconds": 0,
    "log_level": "error",
    "log_format": "text",
}


@contextmanager
def throwaway_node(data: Path | None) -> Iterator[Client]:
    """On the data of a stopped node, or else on an empty folder that goes with it."""
    with ExitStack() as stack:
        config = read_config(data=data).model_copy(update=_PRIVATE)
        if data is None:
            folder = stack.enter_context(_data_folder())
            config = config.model_copy(update={"data": folder, "scratch": None, "database_url": ""})
        set_up_logs(config)
        # Like Ctrl-C, so that the job is cancelled and tidies up before its node goes.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        running = stack.enter_context(_in_a_thread(config))
        client = Client(running.grpc, running.admin_token)
        stack.callback(client.close)
        yield client


@contextmanager
def _data_folder() -> Iterator[Path]:
    """It goes afterwards, but for footage that a job moved into its scratch folder and left there."""
    # Many systems empty /tmp when they start.
    lasting = "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None
    folder = tempfile.mkdtemp(prefix="relay-run-", dir=lasting)
    try:
        yield Path(folder)
    finally:
        scratch = ScratchFolders(os.path.join(folder, "scratch"))
        kept = {path for job_id in scratch.marked_jobs() for path in scratch.moved_in(job_id)}
        clear_scratch(folder, lambda path, status: path in kept)
        for path in sorted(kept):
            advice = "was moved into the scratch folder, and may be the only copy. Move it to a safe place."
            print(printable(f"{path} {advice}"), file=sys.stderr)


@contextmanager
def _in_a_thread(config: Config) -> Iterator[Config]:
    """The main thread stays free for the same blocking client that every command uses."""
    started: Future[Config] = Future()
    finished: Future[None] = Future()

    async def host() -> None:
        try:
            async with whole_node(config) as node:
                await node.ready()
                started.set_result(node.config)
                await asyncio.wrap_future(finished)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=lambda: uvloop.run(host()), name="node", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        finished.set_result(None)
        thread.join()
