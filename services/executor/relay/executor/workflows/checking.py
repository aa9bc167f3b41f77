"""Checks workflow files against this node as it is now."""

import asyncio

import grpc

from relay.api.v1 import credentials_pb2, workflows_pb2
from relay.executor.media.programs import programs_known_missing
from relay.executor.parts import Parts
from relay.executor.records.store import all_collections
from relay.executor.workflows.directory import Directory
from relay.executor.workflows.saved_checks import SavedChecks
from relay.shared import jsontext
from relay.shared.errors import Unavailable
from relay.shared.jsontext import printable
from relay.shared.workflow.check import Checked, CredentialFacts, NodeFacts, Problem, check
from relay.shared.workflow.checks.credentials import holders_of

_CONNECTORS_SECONDS = 3
# There connectors cannot be away, only slow, as on a machine that is starting everything at once.
_SAME_PROCESS_SECONDS = 30
_PROBLEMS_NAMED = 3


class Checker:
    def __init__(self, parts: Parts, separate: bool) -> None:
        self.saved = SavedChecks()
        self._parts = parts
        self._separate = separate
        self._directory = Directory()

    async def facts(self) -> NodeFacts:
        return (await self._facts())[0]

    async def check(self, source: str) -> Checked:
        return await asyncio.to_thread(check, source, await self.facts())

    async def check_fully(self, source: str) -> Checked:
        """For a file that may be about to run: no check is skipped."""
        facts = await self.facts()
        checked = await asyncio.to_thread(check, source, facts)
        if facts.credentials is None and checked.skipped:
            raise Unavailable("The connectors service cannot be reached, so credentials cannot be checked.")
        return checked

    async def check_saved(self, sources: dict[str, tuple[str, str]]) -> dict[str, Checked]:
        """Takes each workflow's digest and source by its id."""
        return await self.saved.of(sources, *await self._facts())

    async def _facts(self) -> tuple[NodeFacts, str]:
        """With the revision of the workflows among them."""
        credentials = await self._credentials()
        settings = self._parts.configuration.settings
        listing, collections = await self._parts.database.read(
            lambda tx: (self._directory.current(tx), all_collections(tx))
        )
        enabled = {id: each for id, each in listing.workflows.items() if each.enabled}
        facts = NodeFacts(
            credentials=credentials,
            workflows={id: each.plan.workflow for id, each in listing.workflows.items() if each.plan},
            enabled=enabled.keys(),
            holders=holders_of((id, each.holdings) for id, each in enabled.items()),
            collections={
                name: {field: each.type for field, each in fields.items()}
                for name, fields in collections.items()
            },
            settings=settings,
            missing_programs=await programs_known_missing(settings),
        )
        return facts, listing.revision

    async def _credentials(self) -> dict[str, CredentialFacts] | None:
        """Asked afresh, since the cache may not have heard of one that was set a moment ago."""
        timeout = _CONNECTORS_SECONDS if self._separate else _SAME_PROCESS_SECONDS
        try:
            answer = await self._parts.credential_service.ListCredentials(
                credentials_pb2.ListCredentialsRequest(), timeout=timeout, wait_for_ready=True
            )
        except grpc.aio.AioRpcError:
            return None
        return {
            each.id: CredentialFacts(each.kind, each.state, jsontext.loads(each.values_json) or {})
            for each in answer.credentials
        }


def problem_messages(problems: list[Problem]) -> list[workflows_pb2.Problem]:
    return [
        workflows_pb2.Problem(
            blocking=each.blocking,
            line=each.line,
            **{name: printable(getattr(each, name)) for name in ("message", "step", "setting", "fix")},
        )
        for each in problems
    ]


def name_blocking(problems: list[Problem]) -> str:
    blocking = [str(each) for each in problems if each.blocking]
    more = len(blocking) - _PROBLEMS_NAMED
    return " ".join(blocking[:_PROBLEMS_NAMED]) + (f" And {more} more." if more > 0 else "")
