"""What an action that runs in connectors is given."""

import asyncio
from dataclasses import dataclass, field

from relay.connectors.backoff import Backoff
from relay.connectors.credentials.store import Credential, CredentialMissing, V
from relay.connectors.subject import Core
from relay.shared.database import Tx, lock
from relay.shared.files.private import PrivateFiles
from relay.shared.ledger import SendKey
from relay.shared.steps.perform import Actions
from relay.shared.steps.run import StepRun

_HEAD_START_SECONDS = 0.1


@dataclass(kw_only=True)
class RemoteStep(StepRun):
    core: Core
    backoff: Backoff = field(init=False)

    def __post_init__(self) -> None:
        self.backoff = Backoff(self)

    def private_files(self) -> PrivateFiles:
        return PrivateFiles.of(self.core.host.config)

    async def credential(self, credential_id: str, kind: type[V]) -> Credential[V]:
        """As it is now. Raises CredentialMissing or CredentialWrongKind, which fail the step."""
        credential = await self.core.credentials.get(credential_id, kind)
        self.backoff.revisions.add(credential.revision)
        return credential

    async def connection(self, kind: type[V]) -> Credential[V]:
        """The credential that the workflow's `connections` name for this system."""
        if not (credential_id := self.context.connections.get(kind.kind)):
            raise CredentialMissing(f"The workflow names no credential under connections.{kind.kind}.")
        return await self.credential(credential_id, kind)

    async def next_turn(self) -> int:
        """A number above that of every earlier run of the step, for its hidden file names to carry.

        The claim will not do: it stays the same when the executor turns from a frozen replica to another.
        """
        key = SendKey(self.job_id, self.visit, "turn")

        def take(tx: Tx) -> int:
            lock(tx, f"turn:{self.key}")
            turn: int = (self.ledger.stored(tx, key) or 0) + 1
            self.ledger.store(tx, key, turn)
            return turn

        return await self.core.host.database.write_patiently(take)

    async def produces(self, path: str, size: int, modified_ns: int) -> None:
        await super().produces(path, size, modified_ns)
        # The stream carries no acknowledgement, so the report is given a head start on the rename.
        await asyncio.sleep(_HEAD_START_SECONDS)


actions: Actions[RemoteStep] = Actions("relay.connectors")
runs = actions.runs
