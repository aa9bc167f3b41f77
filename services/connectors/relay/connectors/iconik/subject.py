from collections.abc import Sequence

import grpc

from relay.api.v1 import iconik_pb2, iconik_pb2_grpc
from relay.api.v1.actions_pb2 import JobNote
from relay.api.v1.attention_pb2 import AttentionEntry
from relay.connectors.credentials.store import Credential
from relay.connectors.iconik.api import Api, Call
from relay.connectors.iconik.copies import IconikCopies
from relay.connectors.iconik.reports import Reports
from relay.connectors.iconik.service import IconikServicer, name_of
from relay.connectors.recovery import Recovery
from relay.connectors.subject import Core, Subject
from relay.connectors.transfer.remote_copies import RemoteCopies
from relay.shared.credential_kinds import IconikValues
from relay.shared.errors import ErrorKind, StepFailed


class Iconik(Subject):
    kinds = ("iconik",)
    scheme = "iconik"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.reports = Reports(core)

    def register(self, server: grpc.aio.Server) -> list[str]:
        iconik_pb2_grpc.add_IconikServiceServicer_to_server(IconikServicer(self.core), server)
        return [iconik_pb2.DESCRIPTOR.services_by_name["IconikService"].full_name]

    async def start(self) -> None:
        self.core.host.loops.keep("iconik reports", self.reports.serve)

    async def verify(self, credential: Credential[IconikValues]) -> str:
        call = Call("GET", "users/v1/users/current", "API at this address")
        user = await Api(self.core, credential, Recovery()).once(call)
        if not user.get("id"):
            raise StepFailed(ErrorKind.BAD_RESPONSE, "The answer is not Iconik's. Check the address.")
        return f"Iconik accepts the token, which acts as {name_of(user) or user['id']}."

    async def remote_copies(self, credential_id: str) -> RemoteCopies:
        return IconikCopies(self.core, await self.core.credentials.get(credential_id, IconikValues))

    async def note(self, note: JobNote) -> None:
        await self.reports.note(note)

    async def concerns(self) -> list[AttentionEntry]:
        return await self.reports.concerns()

    async def forget(self, job_ids: Sequence[str]) -> None:
        await self.reports.forget(job_ids)
