from relay.connectors.credentials.store import Credential
from relay.connectors.failures import Refused
from relay.connectors.subject import Subject
from relay.shared.aws import aws_client
from relay.shared.credential_kinds import SqsValues
from relay.shared.errors import ErrorKind
from relay.shared.threads import start_thread


class Sqs(Subject):
    kinds = ("sqs",)

    async def verify(self, credential: Credential[SqsValues]) -> str:
        waiting = await start_thread(lambda: _messages_waiting(credential.values))
        return f"The queue is there. Messages waiting: about {waiting}."


def _messages_waiting(connection: SqsValues) -> str:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    count = "ApproximateNumberOfMessages"
    # The messages are Relay's own, since boto's can quote a signed request.
    try:
        client = aws_client(connection, "sqs", read_timeout=15)
        answer = client.get_queue_attributes(QueueUrl=connection.queue_url, AttributeNames=[count])
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if "NonExistentQueue" in code or "QueueDoesNotExist" in code:
            raise Refused(
                ErrorKind.NOT_FOUND, "The queue does not exist. Check its URL and region."
            ) from None
        advice = "Check the keys, and that they are allowed sqs:GetQueueAttributes."
        raise Refused(ErrorKind.PERMISSION, f"SQS refused the call ({code}). {advice}") from None
    except NoCredentialsError:
        raise Refused(ErrorKind.AUTHENTICATION, "It has no keys, and this machine has no AWS role.") from None
    except (BotoCoreError, ValueError) as error:
        raise Refused(ErrorKind.TRANSPORT, f"SQS cannot be reached ({type(error).__name__}).") from None
    if count not in answer.get("Attributes", {}):
        raise Refused(ErrorKind.BAD_RESPONSE, "The answer is not from SQS. Check the endpoint.")
    return str(answer["Attributes"][count])
