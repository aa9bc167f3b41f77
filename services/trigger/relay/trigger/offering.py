"""Offers for the sources that have nowhere to put an event back."""

from relay.api.v1 import intake_pb2
from relay.shared import clock, rpc
from relay.trigger.arming.armed import Armed

REFUSALS = {
    intake_pb2.ADMISSION_QUEUE_FULL: "Relay's queue is full.",
    intake_pb2.ADMISSION_NOT_ARMED: "The workflow is not enabled.",
}


def why_not_taken(error: Exception) -> str:
    """For an offer that raised."""
    return "The executor cannot be reached." if rpc.is_outage(error) else rpc.report(error)


async def offer_patiently(armed: Armed, event: intake_pb2.Event) -> intake_pb2.EventResult:
    """Offers the event, which must have a key, every second until it is taken."""
    while True:
        try:
            result = await armed.offer(event)
        except rpc.AWAY as error:
            cause = why_not_taken(error)
        else:
            if result.admission not in REFUSALS:
                return result
            cause = REFUSALS[result.admission]
        armed.report("waiting", f"{cause} An event is waiting, and is offered again every second.")
        await clock.sleep(1)
