"""The SQS calls that a consumer makes. All of them block."""

from collections.abc import Sequence

from relay.shared.aws import aws_client
from relay.shared.credential_kinds import SqsValues
from relay.shared.sqs import QueueError, call_sqs
from relay.trigger.sqs.messages import Message

LONG_POLL_SECONDS = 20
# Ten messages are in hand at once, and each may be deleted while its time is being extended.
_MOST_CALLS = 20


class Queue:
    def __init__(self, connection: SqsValues) -> None:
        self._url = connection.queue_url
        self._patient = call_sqs(
            lambda: aws_client(connection, "sqs", read_timeout=LONG_POLL_SECONDS + 10), "ReceiveMessage"
        )
        self._prompt = aws_client(connection, "sqs", read_timeout=5, max_pool_connections=_MOST_CALLS)

    def receive(self, most: int, wait_seconds: int) -> list[Message]:
        answer = call_sqs(
            lambda: self._patient.receive_message(
                QueueUrl=self._url,
                MaxNumberOfMessages=most,
                WaitTimeSeconds=wait_seconds,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ),
            "ReceiveMessage",
        )
        return [Message.from_sqs(each) for each in answer.get("Messages", [])]

    def delete(self, message: Message) -> None:
        call_sqs(
            lambda: self._prompt.delete_message(QueueUrl=self._url, ReceiptHandle=message.receipt),
            "DeleteMessage",
        )

    def hide(self, message: Message, seconds: int) -> None:
        """Counted from now. Zero gives the message back."""
        call_sqs(
            lambda: self._prompt.change_message_visibility(
                QueueUrl=self._url, ReceiptHandle=message.receipt, VisibilityTimeout=seconds
            ),
            "ChangeMessageVisibility",
        )

    def give_back(self, messages: Sequence[Message]) -> None:
        for message in messages:
            try:
                self.hide(message, 0)
            except QueueError:
                continue  # It comes back by itself when its visibility runs out.
