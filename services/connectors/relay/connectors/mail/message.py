"""Builds the message. Whatever a value holds, it cannot add a header or a recipient to it."""

import mimetypes
import os
import re
from dataclasses import dataclass
from email import policy, utils
from email.errors import MessageError
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.sources import open_source
from relay.shared.jsontext import printable
from relay.shared.steps.types.delivery import SendEmail

# A message is held in memory, and few servers take more.
LARGEST_ATTACHMENTS = 25 << 20
_POLICY = policy.SMTP.clone(cte_type="7bit")


@dataclass(frozen=True)
class Letter:
    message_id: str
    sender: str
    recipients: list[str]
    content: bytes


def compose(settings: SendEmail, default_sender: str, key: str) -> Letter:
    """Reads the attachments, so it blocks."""
    senders = addresses("sender", [settings.sender or default_sender])
    if len(senders) != 1:
        raise StepFailed(ErrorKind.CONFIGURATION, "Give one sender, in the step or in its credential.")
    people = {name: addresses(name, getattr(settings, name)) for name in ("to", "cc", "bcc", "reply_to")}
    recipients = list(dict.fromkeys(each.addr_spec for name in ("to", "cc", "bcc") for each in people[name]))
    if not recipients:
        raise StepFailed(ErrorKind.CONFIGURATION, "to: the message has no recipient.")
    message = EmailMessage(_POLICY)
    headers = {"From": senders, "To": people["to"], "Cc": people["cc"], "Reply-To": people["reply_to"]}
    for header, listed in headers.items():
        if listed:
            message[header] = listed
    subject = _one_line(settings.subject)
    if "=?" in subject:
        # The library would decode what looks like an encoded word, line breaks included.
        message.set_raw("Subject", Header(subject, "utf-8", header_name="Subject").encode())
    else:
        message["Subject"] = subject
    message["Date"] = utils.formatdate(usegmt=True)
    message["Message-ID"] = message_id = f"<{key}@{senders[0].domain}>"
    # Keeps out-of-office replies away.
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(printable(settings.text))
    _attach(message, list(settings.attachments))
    return Letter(message_id, senders[0].addr_spec, recipients, message.as_bytes())


def addresses(setting: str, texts: list[str]) -> list[Address]:
    found = []
    for text in texts:
        # Outlook puts semicolons between addresses.
        for entry in filter(None, map(str.strip, re.findall(r'(?:"[^"]*"|[^,;\r\n])+', text))):
            if (address := _address(entry)) is None:
                message = f"{setting}: '{printable(entry)[:100]}' is not an e-mail address."
                raise StepFailed(ErrorKind.CONFIGURATION, message)
            found.append(address)
    return found


def _address(entry: str) -> Address | None:
    name, spelled = utils.parseaddr(entry)
    mailbox, _, domain = spelled.rpartition("@")
    if not (mailbox and domain and entry.endswith((spelled, f"<{spelled}>"))) or "=?" in entry:
        return None
    try:
        return Address(_one_line(name), addr_spec=f"{mailbox}@{domain.encode('idna').decode()}")
    except (ValueError, IndexError, MessageError):
        return None


def _attach(message: EmailMessage, paths: list[str]) -> None:
    room = LARGEST_ATTACHMENTS
    for path in paths:
        with open_source(path) as file:
            if (room := room - os.fstat(file.fileno()).st_size) < 0:
                raise StepFailed(
                    ErrorKind.INVALID_REQUEST,
                    f"The attachments are over {LARGEST_ATTACHMENTS >> 20} MiB. Send a link from s3.presign.",
                )
            content = file.read()
        kind, packed = mimetypes.guess_type(path)
        if not kind or packed or kind.startswith(("message/", "multipart/")):
            kind = "application/octet-stream"
        main, _, sub = kind.partition("/")
        name = _one_line(os.path.basename(path)).replace("=?", "=_")
        message.add_attachment(content, maintype=main, subtype=sub, filename=name)


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())
