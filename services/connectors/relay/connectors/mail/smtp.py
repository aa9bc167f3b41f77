"""One conversation with a mail server, with its failures sorted."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import aiosmtplib

from relay.connectors.credentials.store import Credential
from relay.connectors.failures import MaybeApplied, NotApplied, Refused, SendFailed, silent_if
from relay.connectors.mail.message import Letter
from relay.connectors.network.client import tls_context
from relay.connectors.network.sockets import open_socket
from relay.shared.credential_kinds import SmtpValues
from relay.shared.errors import ErrorKind

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_COMMAND_SECONDS = 60
# RFC 5321 gives a server ten minutes to accept a message.
_DATA_SECONDS = 600


@asynccontextmanager
async def signed_in(
    credential: Credential[SmtpValues], allow_link_local: bool
) -> AsyncIterator[aiosmtplib.SMTP]:
    values = credential.values
    context = await asyncio.to_thread(tls_context, values.ca_certificate)
    port = values.port or _PORTS[values.security]
    server = aiosmtplib.SMTP(
        hostname=values.host,
        username=values.username or None,
        password=values.password or None,
        local_hostname=socket.gethostname(),
        timeout=_COMMAND_SECONDS,
        use_tls=values.security == "tls",
        start_tls=values.security == "starttls",
        tls_context=context,
    )
    try:
        await server.connect(sock=await open_socket(values.host, port, allow_link_local, _COMMAND_SECONDS))
        yield server
        with suppress(aiosmtplib.SMTPException, OSError):
            await server.quit(timeout=1)
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _sorted(error, credential.id) from None
    finally:
        server.close()


async def hand_over(server: aiosmtplib.SMTP, letter: Letter, stopped: Callable[[], object]) -> None:
    """It goes to all its recipients or to none, so that another try cannot reach anyone twice."""
    await server.mail(letter.sender)
    for recipient in letter.recipients:
        await server.rcpt(recipient)
    if stopped():
        raise NotApplied(ErrorKind.TRANSPORT, "The step was stopped before the message left.")
    try:
        await server.data(letter.content, timeout=_DATA_SECONDS)
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPDataError) and 400 <= error.code < 600:
            raise
        raise MaybeApplied(
            ErrorKind.TRANSPORT,
            "The mail server did not say whether it took the message.",
            health=silent_if(isinstance(error, TimeoutError)),
        ) from None


def _sorted(error: Exception, credential_id: str) -> SendFailed:
    """For failures in which the server has not taken the message."""
    fix = f"Check credential '{credential_id}'."
    if isinstance(error, aiosmtplib.SMTPResponseException):
        said = f"{error.code} {' '.join(error.message.split())}".rstrip(".")
        whom = f" for {error.recipient}" if isinstance(error, aiosmtplib.SMTPRecipientRefused) else ""
        message = f"The mail server answered{whom}: {said}. Nothing was sent."
        if 400 <= error.code < 500:
            return NotApplied(ErrorKind.UNAVAILABLE, message)
        if isinstance(error, aiosmtplib.SMTPAuthenticationError) or error.code == 530:
            return Refused(ErrorKind.AUTHENTICATION, f"{message} {fix}")
        return Refused(ErrorKind.INVALID_REQUEST if error.code >= 500 else ErrorKind.BAD_RESPONSE, message)
    cause = error.__cause__ or error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Refused(
            ErrorKind.TRANSPORT,
            f"The mail server's certificate cannot be trusted: {cause.verify_message.rstrip('.')}. "
            f"For a private authority, set ca_certificate in credential '{credential_id}'.",
        )
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return Refused(ErrorKind.TRANSPORT, f"No TLS connection could be agreed with the mail server. {fix}")
    if isinstance(error, OSError):
        return NotApplied(
            ErrorKind.TRANSPORT,
            "The mail server could not be reached, or hung up.",
            health=silent_if(isinstance(error, TimeoutError)),
        )
    return Refused(ErrorKind.CONFIGURATION, f"{str(error).rstrip('.')}. {fix}")
