"""The SQS calls that a consumer makes. All of them block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from relay.shared.aws import aws_client
from relay.shared.credential_kinds import SqsValues
from relay.trigger.sqs.messages import Message

T = TypeVar("T")
LONG_POLL_SECONDS = 20
_DENIED = ("AccessDenied", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidSecurity")


@dataclass
class QueueError(Exception):
    """In Relay's words, since boto's can quote a signed request."""

    message: str
    may_pass: bool = False


class Queue:
    def __init__(self, connection: SqsValues) -> None:
        self._url = connection.queue_url
        self._patient = _translated(
            lambda: aws_client(connection, "sqs", read_timeout=LONG_POLL_SECONDS + 10), "ReceiveMessage"
        )
        self._prompt = aws_client(connection, "sqs", read_timeout=5)

    def receive(self, most: int, wait_seconds: int) -> list[Message]:
        answer = _translated(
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
        _translated(
            lambda: self._prompt.delete_message(QueueUrl=self._url, ReceiptHandle=message.receipt),
            "DeleteMessage",
        )

    def hide(self, message: Message, seconds: int) -> None:
        """Counted from now. Zero gives the message back."""
        _translated(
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


def _translated(call: Callable[[], T], action: str) -> T:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        return call()
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if "NonExistentQueue" in code or "QueueDoesNotExist" in code:
            raise QueueError("The queue does not exist. Check the connection's URL and region.") from error
        if code.startswith(_DENIED) or status in (401, 403):
            advice = f"Check the connection's keys, and that they are allowed sqs:{action}."
            raise QueueError(f"AWS refused the call ({code}). {advice}") from error
        may_pass = status >= 500 or "Throttl" in code
        raise QueueError(f"SQS answered {action} with {code or status}.", may_pass) from error
    except NoCredentialsError as error:
        raise QueueError("The connection has no keys, and this machine has no AWS role.") from error
    except BotoCoreError as error:
        raise QueueError(f"SQS cannot be reached ({type(error).__name__}).", may_pass=True) from error
