"""Takes one queue's messages. Each is deleted after its job is on disk and before that job starts."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from relay.api.v1 import intake_pb2
from relay.shared import clock, rpc
from relay.shared.credential_kinds import SqsValues
from relay.shared.sqs import QueueError
from relay.shared.threads import start_thread
from relay.trigger.arming.armed import Armed
from relay.trigger.intake import Intake
from relay.trigger.offering import REFUSALS, why_not_taken
from relay.trigger.sqs.messages import Message, event_for
from relay.trigger.sqs.queue import LONG_POLL_SECONDS, Queue

log = structlog.get_logger()
_EXTEND_EVERY = 60
# Every receive counts towards a dead-letter queue's limit, so a message is held through a short outage.
_OUTAGE_PATIENCE = 600
_LONGEST_PAUSE = 30
_FAILURES_BEFORE_PROBLEM = 4


class Consumer:
    def __init__(self, armed: Armed, connection: SqsValues, queue: Queue, intake: Intake) -> None:
        self._armed = armed
        self._connection = connection
        self._queue = queue
        self._intake = intake.stub
        self._delete_problem = ""

    async def serve(self) -> None:
        setbacks, has_listened = 0, False
        most = 1 if self._armed.test_only else 10
        while True:
            # A first call that does not wait shows at once whether the queue can be read.
            wait = LONG_POLL_SECONDS if has_listened else 0
            try:
                messages = await self._receive(most, wait)
            except QueueError as error:
                may_pass = error.may_pass and setbacks + 1 < _FAILURES_BEFORE_PROBLEM
                self._armed.report("waiting" if may_pass else "problem", error.message)
            else:
                refusal = next(filter(None, await asyncio.gather(*map(self._take, messages))), None)
                if not refusal:
                    setbacks, has_listened = 0, True
                    self._armed.report(
                        "armed", f"Listening to {self._connection.queue_url}.{self._delete_problem}"
                    )
                    continue
                self._armed.report("waiting", f"{refusal} Messages are left in the queue meanwhile.")
            await clock.sleep(min(2**setbacks, _LONGEST_PAUSE))
            setbacks, has_listened = min(setbacks + 1, 10), False

    async def _receive(self, most: int, wait_seconds: int) -> list[Message]:
        def give_back(ended: asyncio.Future[list[Message]]) -> None:
            if not ended.exception():
                start_thread(partial(self._queue.give_back, ended.result()))

        receiving = start_thread(partial(self._queue.receive, most, wait_seconds))
        try:
            return await asyncio.shield(receiving)
        except asyncio.CancelledError:
            # A long poll cannot be broken off, and may yet bring messages.
            receiving.add_done_callback(give_back)
            raise

    async def _take(self, message: Message) -> str | None:
        """Returns why the message went back to the queue, if it did."""
        keeper = asyncio.create_task(self._keep_hidden(message))
        # Once a job may be on disk its message is seen to, even if the trigger is disarmed: a test ends so.
        taking = asyncio.create_task(self._record_and_delete(message, keeper))
        try:
            return await asyncio.shield(taking)
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(taking, 3)
            raise
        finally:
            keeper.cancel()

    async def _record_and_delete(self, message: Message, keeper: asyncio.Task[None]) -> str | None:
        result = await self._record(message)
        if isinstance(result, str) or result.admission in REFUSALS:
            keeper.cancel()
            await start_thread(lambda: self._queue.give_back([message]))
            return result if isinstance(result, str) else REFUSALS[result.admission]
        try:
            await start_thread(lambda: self._queue.delete(message))
            self._delete_problem = ""
        except QueueError as error:
            log.warning("A message may come again; it will start no second job", cause=error.message)
            self._delete_problem = f" The latest message could not be deleted. {error.message}"
        with suppress(*rpc.AWAY):
            await self._intake.ReleaseJobs(intake_pb2.ReleaseJobsRequest(job_ids=[result.job_id]))
        return None

    async def _record(self, message: Message) -> intake_pb2.EventResult | str:
        """The executor's answer, or why there is none."""
        event, give_up_at = event_for(message, self._connection), clock.monotonic() + _OUTAGE_PATIENCE
        while True:
            try:
                return await self._armed.offer(event)
            except rpc.AWAY as error:
                cause = why_not_taken(error)
            self._armed.report("waiting", f"{cause} The messages in hand are kept hidden.")
            await clock.sleep(1)
            if clock.monotonic() >= give_up_at:
                return cause

    async def _keep_hidden(self, message: Message) -> None:
        # Nearly every message is gone sooner. Until then the queue's own timeout holds.
        pause = 0.5
        while True:
            await clock.sleep(pause)
            try:
                await start_thread(lambda: self._queue.hide(message, 2 * _EXTEND_EVERY))
                pause = _EXTEND_EVERY
            except QueueError as error:
                pause = 5 if error.may_pass else _EXTEND_EVERY
