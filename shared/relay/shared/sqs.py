"""SQS's failures in Relay's own words, since boto's can quote a signed request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from relay.shared.errors import ErrorKind

T = TypeVar("T")
_DENIED = ("AccessDenied", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidSecurity")


@dataclass
class QueueError(Exception):
    kind: ErrorKind
    message: str

    @property
    def may_pass(self) -> bool:
        return self.kind in (ErrorKind.UNAVAILABLE, ErrorKind.TRANSPORT)


def call_sqs(call: Callable[[], T], action: str) -> T:
    """`action` is the permission that the call needs. This blocks."""
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        return call()
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if "NonExistentQueue" in code or "QueueDoesNotExist" in code:
            message = "The queue does not exist. Check the connection's URL and region."
            raise QueueError(ErrorKind.NOT_FOUND, message) from None
        if code.startswith(_DENIED) or status in (401, 403):
            advice = f"Check the connection's keys, and that they are allowed sqs:{action}."
            raise QueueError(ErrorKind.PERMISSION, f"AWS refused the call ({code}). {advice}") from None
        kind = ErrorKind.UNAVAILABLE if status >= 500 or "Throttl" in code else ErrorKind.INVALID_REQUEST
        raise QueueError(kind, f"SQS answered {action} with {code or status}.") from None
    except NoCredentialsError:
        message = "The connection has no keys, and this machine has no AWS role."
        raise QueueError(ErrorKind.AUTHENTICATION, message) from None
    except (BotoCoreError, ValueError) as error:
        raise QueueError(ErrorKind.TRANSPORT, f"SQS cannot be reached ({type(error).__name__}).") from None
