from relay.connectors.credentials.store import Credential
from relay.connectors.failures import Refused
from relay.connectors.subject import Subject
from relay.shared.aws import aws_client
from relay.shared.credential_kinds import SqsValues
from relay.shared.errors import ErrorKind
from relay.shared.sqs import QueueError, call_sqs
from relay.shared.threads import start_thread


class Sqs(Subject):
    kinds = ("sqs",)

    async def verify(self, credential: Credential[SqsValues]) -> str:
        waiting = await start_thread(lambda: _messages_waiting(credential.values))
        return f"The queue is there. Messages waiting: about {waiting}."


def _messages_waiting(connection: SqsValues) -> str:
    count = "ApproximateNumberOfMessages"
    try:
        answer = call_sqs(
            lambda: aws_client(connection, "sqs", read_timeout=15).get_queue_attributes(
                QueueUrl=connection.queue_url, AttributeNames=[count]
            ),
            "GetQueueAttributes",
        )
    except QueueError as error:
        raise Refused(error.kind, error.message) from None
    if count not in answer.get("Attributes", {}):
        raise Refused(ErrorKind.BAD_RESPONSE, "The answer is not from SQS. Check the endpoint.")
    return str(answer["Attributes"][count])
