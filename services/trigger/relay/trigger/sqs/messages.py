"""What one SQS message means: the job to record for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from relay.api.v1 import intake_pb2
from relay.shared import clock, jsontext
from relay.shared.credential_kinds import SqsValues
from relay.shared.errors import Invalid
from relay.trigger.outside_secrets import can_carry_a_secret, without_auth_token

# Time for the deletion to be tried. If this replica dies meanwhile, the job then runs all the same.
HOLD_SECONDS = 15
_SELECTION = ("asset_ids", "collection_ids", "saved_search_ids")


@dataclass(frozen=True)
class Message:
    id: str
    receipt: str
    body: str
    attributes: dict[str, str]
    sent_at: float
    receive_count: int

    @classmethod
    def from_sqs(cls, raw: Mapping[str, Any]) -> Self:
        given, system = raw.get("MessageAttributes", {}), raw.get("Attributes", {})
        return cls(
            id=raw["MessageId"],
            receipt=raw["ReceiptHandle"],
            body=raw.get("Body", ""),
            attributes={name: each["StringValue"] for name, each in given.items() if "StringValue" in each},
            sent_at=int(system.get("SentTimestamp", 0)) / 1000,
            receive_count=int(system.get("ApproximateReceiveCount", 1)),
        )


def event_for(message: Message, connection: SqsValues) -> intake_pb2.Event:
    event = intake_pb2.Event(
        key=f"sqs:{jsontext.digest(connection.queue_url, message.id)}", hold_seconds=HOLD_SECONDS
    )
    payload = None
    try:
        payload = without_auth_token(jsontext.parse(message.body.removeprefix("\ufeff"), "The message"))
        if connection.format == "iconik":
            _judge_click(event, payload, connection)
    except Invalid as error:
        # Text that is not JSON is not kept: a live token could be anywhere in it.
        event.failure_reason, event.failure_message = "malformed_message", jsontext.printable(str(error))
    action = payload.get("action_id") if isinstance(payload, dict) else None
    queue = {
        "payload": payload,
        "headers": {
            name: value for name, value in message.attributes.items() if not can_carry_a_secret(name, value)
        },
        "job_type": message.attributes.get("job_type") or connection.job_types.get(str(action), ""),
        "message_id": message.id,
        "sent_at": clock.iso(message.sent_at),
        "receive_count": message.receive_count,
        "name": connection.queue_url.rstrip("/").rpartition("/")[2],
    }
    event.values_json = jsontext.dumps({"queue": queue, "payload": payload})
    return event


def _judge_click(event: intake_pb2.Event, click: Any, connection: SqsValues) -> None:
    if not isinstance(click, dict):
        raise Invalid("The message is not a JSON object, as Iconik's are.")
    for name in ("system_domain_id", "action_id"):
        if not (isinstance(click.get(name), str) and click[name].strip()):
            raise Invalid(f"The message has no {name}, so it is not an Iconik click.")
    if click["system_domain_id"].strip().lower() != connection.system_id.lower():
        event.failure_reason = "wrong_tenant"
        event.failure_message = "The message is from another Iconik system than the connection's system_id."
    elif connection.duplicate_window:
        lists = (ids if isinstance(ids := click.get(name) or [], list) else [ids] for name in _SELECTION)
        selection = [sorted({jsontext.dumps(each) for each in ids}) for ids in lists]
        event.duplicate_key = f"sqs:{jsontext.digest(connection.queue_url, click['action_id'], selection)}"
        event.duplicate_seconds = connection.duplicate_window
