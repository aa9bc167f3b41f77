"""Checks workflow files against this node as it is now."""

import asyncio
from dataclasses import dataclass, field

import grpc
from sqlalchemy import select

from relay.api.v1 import credentials_pb2, workflows_pb2
from relay.executor.media.programs import missing_programs
from relay.executor.parts import Parts
from relay.executor.records.store import all_collections
from relay.executor.tables import workflows
from relay.executor.workflows.definitions import plan_of
from relay.shared import jsontext
from relay.shared.database import Tx
from relay.shared.errors import Unavailable
from relay.shared.jsontext import printable
from relay.shared.workflow.check import Checked, CredentialFacts, NodeFacts, Problem, check

_CONNECTORS_SECONDS = 3
# There connectors cannot be away, only slow, as on a machine that is starting everything at once.
_SAME_PROCESS_SECONDS = 30
_PROBLEMS_NAMED = 3


@dataclass
class _Known:
    facts: NodeFacts
    by_digest: dict[str, Checked] = field(default_factory=dict)


class Checker:
    def __init__(self, parts: Parts, separate: bool) -> None:
        self._parts = parts
        self._separate = separate
        self._known = _Known(NodeFacts())

    async def facts(self) -> NodeFacts:
        credentials = await self._credentials()
        settings = self._parts.configuration.settings

        def read(tx: Tx) -> NodeFacts:
            rows = tx.execute(select(workflows).where(workflows.c.definition.is_not(None))).all()
            return NodeFacts(
                credentials=credentials,
                workflows={row.id: plan_of(tx, row.definition).workflow for row in rows},
                enabled={row.id for row in rows if row.enabled},
                collections={
                    name: {field: each.type for field, each in fields.items()}
                    for name, fields in all_collections(tx).items()
                },
                settings=settings,
                missing_programs=missing_programs(settings),
            )

        return await self._parts.database.read(read)

    async def check(self, source: str) -> Checked:
        return await asyncio.to_thread(check, source, await self.facts())

    async def check_fully(self, source: str) -> Checked:
        """For a file that may be about to run: no check is skipped."""
        facts = await self.facts()
        checked = await asyncio.to_thread(check, source, facts)
        if facts.credentials is None and checked.skipped:
            raise Unavailable("The connectors service cannot be reached, so credentials cannot be checked.")
        return checked

    async def check_saved(self, sources: dict[str, str]) -> dict[str, Checked]:
        """By digest. Lists are asked for often, so results are kept until something on the node changes."""
        facts = await self.facts()
        if facts != self._known.facts:
            self._known = _Known(facts)
        known = self._known.by_digest
        for digest in sources.keys() - known.keys():
            known[digest] = await asyncio.to_thread(check, sources[digest], facts)
        return {digest: known[digest] for digest in sources}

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
