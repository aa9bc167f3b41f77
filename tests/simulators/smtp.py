"""A real SMTP server on loopback, with TLS from a private authority, sign-in and scripted trouble.

with SmtpServer() as smtp:
    smtp.data_replies = ["451 Try later", DROP]   # then it accepts
    ...
    assert smtp.messages[0]["Subject"] == "Rejected"
"""

import asyncio
import email
import email.policy
import socket
import ssl
import threading

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

USERNAME = "relay"
PASSWORD = "simulated-smtp-password"
SENDER = "relay@facility.example"

# Both keep the message and never say so.
DROP = "drop"
HANG = "hang"


class SmtpServer:
    """`security` is `starttls`, `tls` or `none`."""

    def __init__(self, *, security="starttls", port=0):
        self.security = security
        self.authority = trustme.CA()
        self.messages, self.recipients, self.passwords_seen = [], [], []
        self.data_replies = []  # used up in order
        self.recipient_replies = {}  # address -> reply
        self.hanging = threading.Event()
        with socket.create_server(("127.0.0.1", port)) as probe:
            self.port = probe.getsockname()[1]
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert("127.0.0.1").configure_cert(context)
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="mail.facility.example",
            ready_timeout=60,
            # Base64 makes the largest attachments that Relay sends a third larger.
            data_size_limit=40 << 20,
            ssl_context=context if security == "tls" else None,
            tls_context=context if security == "starttls" else None,
            authenticator=self._authenticate,
            auth_require_tls=security == "starttls",
        )

    @property
    def credential(self):
        """The fields of a Relay credential of kind `smtp`."""
        address = {"host": "127.0.0.1", "port": self.port, "security": self.security}
        trust = {"ca_certificate": self.authority.cert_pem.bytes().decode()}
        return {**address, **trust, "username": USERNAME, "password": PASSWORD, "sender": SENDER}

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.passwords_seen.append(given.password.decode())
        right = (given.login.decode(), given.password.decode()) == (USERNAME, PASSWORD)
        return AuthResult(success=right, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.recipient_replies:
            return self.recipient_replies[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        reply = self.data_replies.pop(0) if self.data_replies else "250 Queued"
        if reply in (DROP, HANG) or reply.startswith("2"):
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            self.recipients.append(envelope.rcpt_tos)
        if reply == DROP:
            server.transport.abort()
        if reply == HANG:
            self.hanging.set()
            await asyncio.Event().wait()
        return reply
