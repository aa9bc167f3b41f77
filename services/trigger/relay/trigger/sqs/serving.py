"""Serves `trigger.sqs` for as long as its connection stays the same, then starts afresh."""

import asyncio
from contextlib import suppress

from relay.shared.credential_kinds import SqsValues
from relay.shared.sqs import QueueError
from relay.shared.steps.types.sources import FromQueue
from relay.shared.threads import start_thread
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.sqs.consumer import Consumer
from relay.trigger.sqs.queue import Queue


async def serve_queue(core: Core, armed: Armed) -> None:
    url = armed.settings_as(FromQueue).queue
    changed = asyncio.Event()
    core.credentials.on_change.append(changed.set)
    try:
        while not core.credentials.loaded.is_set():
            waiting = "Waiting for the connectors service to hand over the connection."
            armed.report("waiting", f"{waiting} {core.credentials.why_not_loaded}")
            with suppress(TimeoutError):
                await asyncio.wait_for(core.credentials.loaded.wait(), 1)
        while True:
            connection = _connection(core, url)
            async with asyncio.TaskGroup() as tasks:
                consuming = tasks.create_task(_consume(core, armed, connection))
                while _connection(core, url) == connection:
                    changed.clear()
                    await changed.wait()
                consuming.cancel()
    finally:
        core.credentials.on_change.remove(changed.set)


def _connection(core: Core, url: str) -> SqsValues | str:
    """The verified connection to this queue, or why there is none."""
    found = [
        each
        for _, each in sorted(core.credentials.by_id.items())
        if each.kind == SqsValues.kind and each.values["queue_url"].rstrip("/") == url.strip().rstrip("/")
    ]
    if verified := next((each for each in found if each.state == "verified"), None):
        return SqsValues.model_validate(verified.values)
    if found:
        return (
            f"The SQS connection '{found[0].id}' is not verified. Run: relay credentials verify {found[0].id}"
        )
    return f"No SQS connection has the URL {url}. Add one under Settings, Credentials."


async def _consume(core: Core, armed: Armed, connection: SqsValues | str) -> None:
    if isinstance(connection, str):
        armed.report("problem", connection)
        return
    try:
        queue = await start_thread(lambda: Queue(connection))
    except QueueError as error:
        armed.report("problem", error.message)
        return
    await Consumer(armed, connection, queue, core.intake).serve()
