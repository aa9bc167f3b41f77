"""CredentialService. Secret values go in, and come out only to the other services."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from relay.api.v1 import credentials_pb2 as pb
from relay.api.v1 import credentials_pb2_grpc
from relay.connectors.credentials.store import Credential, Entry
from relay.connectors.failures import SendFailed
from relay.connectors.subject import Core
from relay.shared import jsontext, rpc
from relay.shared.credential_kinds import KINDS
from relay.shared.errors import NotFound, StepFailed, StepWaits

_VERIFY_SECONDS = 45


class CredentialServicer(credentials_pb2_grpc.CredentialServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._store = core.credentials

    async def ListCredentialKinds(
        self, request: pb.ListCredentialKindsRequest, context: rpc.Context
    ) -> pb.ListCredentialKindsResponse:
        return pb.ListCredentialKindsResponse(
            kinds=[
                pb.CredentialKind(
                    kind=kind, title=model.title, schema_json=jsontext.dumps(model.form_schema())
                )
                for kind, model in KINDS.items()
            ]
        )

    async def ListCredentials(
        self, request: pb.ListCredentialsRequest, context: rpc.Context
    ) -> pb.ListCredentialsResponse:
        await self._store.refresh()
        return pb.ListCredentialsResponse(credentials=map(_listed, self._store.entries.values()))

    async def SetCredential(
        self, request: pb.SetCredentialRequest, context: rpc.Context
    ) -> pb.SetCredentialResponse:
        entry = await self._store.set(
            request.id, request.kind, request.name, request.values_json, request.keep_old_seconds
        )
        return pb.SetCredentialResponse(credential=_listed(entry))

    async def VerifyCredential(
        self, request: pb.VerifyCredentialRequest, context: rpc.Context
    ) -> pb.VerifyCredentialResponse:
        entry = await self._existing(request.id)
        if entry.values is not None:
            credential = Credential(request.id, entry.values, entry.row.revision)
            await self._store.record_verdict(credential, *await self._try(credential))
        return pb.VerifyCredentialResponse(credential=_listed(await self._existing(request.id)))

    async def DeleteCredential(
        self, request: pb.DeleteCredentialRequest, context: rpc.Context
    ) -> pb.DeleteCredentialResponse:
        await self._store.delete(request.id)
        return pb.DeleteCredentialResponse()

    async def RotateKey(self, request: pb.RotateKeyRequest, context: rpc.Context) -> pb.RotateKeyResponse:
        return pb.RotateKeyResponse(credentials=await self._store.rotate_key())

    async def WatchSecrets(
        self, request: pb.WatchSecretsRequest, context: rpc.Context
    ) -> AsyncIterator[pb.WatchSecretsResponse]:
        await self._store.refresh()
        while True:
            changed = self._store.changed
            yield pb.WatchSecretsResponse(
                credentials=[
                    pb.OpenCredential(
                        id=entry.row.id,
                        kind=entry.row.kind,
                        state=entry.row.state,
                        values_json=jsontext.dumps(entry.values.model_dump()),
                        secrets=map(jsontext.printable, entry.values.secrets()),
                    )
                    for entry in self._store.entries.values()
                    if entry.values is not None
                ]
            )
            await changed.wait()

    async def _existing(self, credential_id: str) -> Entry:
        if entry := await self._store.find(credential_id):
            return entry
        raise NotFound(f"There is no credential '{credential_id}'.")

    async def _try(self, credential: Credential[Any]) -> tuple[bool, str]:
        kind = credential.values.kind
        subject = next((each for each in self._core.subjects if kind in each.kinds), None)
        if subject is None:
            return True, "It is stored and can be opened. There is no server to try it against."
        try:
            async with asyncio.timeout(_VERIFY_SECONDS):
                return True, await subject.verify(credential)
        except (SendFailed, StepFailed, StepWaits) as failure:
            return False, failure.message
        except TimeoutError:
            return False, f"No answer came within {_VERIFY_SECONDS} seconds."


def _listed(entry: Entry) -> pb.Credential:
    row = entry.row
    return pb.Credential(
        id=row.id,
        kind=row.kind,
        name=row.name,
        values_json=jsontext.dumps(entry.values.listed() if entry.values else {}),
        state="failed" if entry.problem else row.state,
        state_message=entry.problem or row.state_message,
        updated_at=rpc.stamp(row.updated_at),
        verified_at=rpc.stamp(row.verified_at),
    )
