"""What an action that runs in the executor is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from relay.api.v1 import actions_pb2_grpc
from relay.executor.files.asides import Asides
from relay.executor.files.scratch import ScratchFolders
from relay.executor.outages.commands import CommandsOnShares
from relay.shared.config import Config
from relay.shared.credential_cache import CredentialCache
from relay.shared.database import Database
from relay.shared.files.private import PrivateFiles
from relay.shared.steps.perform import Actions
from relay.shared.steps.run import StepRun


@dataclass(kw_only=True)
class LocalStep(StepRun):
    config: Config
    database: Database
    connectors: actions_pb2_grpc.ActionServiceStub
    asides: Asides
    scratch_folders: ScratchFolders
    commands_on_shares: CommandsOnShares
    credentials: CredentialCache
    # The job's values, as expressions see them: trigger, item, steps, vars and the rest.
    scope: Callable[[], dict[str, object]]
    # Holds paths that no path setting names, those read and those written, to the rules for all others.
    guard: Callable[[list[str], list[str]], Awaitable[None]]
    # Commits all that the step has reported, or raises Superseded if the job is no longer this executor's
    # or has been cancelled. Await it just before a rename or a delete.
    confirm_owner: Callable[[], Awaitable[None]]

    def private_files(self) -> PrivateFiles:
        return PrivateFiles.of(self.config)

    async def produces(self, path: str, size: int, modified_ns: int) -> None:
        """Also confirms the owner."""
        await super().produces(path, size, modified_ns)
        await self.confirm_owner()


actions: Actions[LocalStep] = Actions("relay.executor")
runs = actions.runs
