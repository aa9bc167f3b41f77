from relay.connectors.credentials.store import Credential
from relay.connectors.subject import Subject
from relay.shared.credential_kinds import SmtpValues


class Mail(Subject):
    kinds = ("smtp",)

    async def verify(self, credential: Credential[SmtpValues]) -> str:
        from relay.connectors.mail import message, smtp

        message.addresses("sender", [credential.values.sender])
        async with smtp.signed_in(credential, self.core.network.allow_link_local) as server:
            await server.noop()
        shown = "accepts the sign-in" if credential.values.username else "answers"
        return f"The mail server {shown}. Nothing was sent."
