from relay.connectors.credentials.store import Credential
from relay.connectors.subject import Subject
from relay.connectors.transfer.remote_copies import RemoteCopies
from relay.shared.credential_kinds import SftpValues
from relay.shared.threads import load


class Sftp(Subject):
    kinds = ("sftp",)
    scheme = "sftp"

    async def verify(self, credential: Credential[SftpValues]) -> str:
        await load("asyncssh")
        from relay.connectors.sftp.session import Session

        with Session(self.core, credential) as session:
            async with session.about("the home folder") as client:
                home = await client.realpath(".")
        return f"The server shows the pinned key and accepts the sign-in. Paths start at {home!s}."

    async def remote_copies(self, credential_id: str) -> RemoteCopies:
        await load("asyncssh")
        from relay.connectors.sftp.copies import SftpCopies
        from relay.connectors.sftp.session import Session

        return SftpCopies(Session(self.core, await self.core.credentials.get(credential_id, SftpValues)))
