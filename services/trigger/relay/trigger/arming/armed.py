"""One trigger, as the code that serves it sees it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import structlog
from sqlalchemy import select

from relay.api.v1 import attention_pb2, intake_pb2
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Tx
from relay.shared.errors import Unavailable
from relay.shared.presence import Presence
from relay.shared.steps.declare import S
from relay.trigger.arming.tables import leases
from relay.trigger.intake import Intake

log = structlog.get_logger()
State = Literal["armed", "waiting", "problem"]


def name_of(trigger: intake_pb2.ArmedTrigger) -> str:
    return f"{trigger.workflow}/{trigger.slug}{'/test' if trigger.test_only else ''}"


def fingerprint_of(trigger: intake_pb2.ArmedTrigger) -> str:
    """Changes when the trigger must be armed afresh."""
    test = trigger.test_id if trigger.test_only else ""
    return _digest(trigger.type, trigger.settings_json, tuple(sorted(trigger.connections.items())), test)


@lru_cache(maxsize=10_000)
def _digest(*facts: object) -> str:
    return jsontext.digest(facts)


def findings_source(name: str) -> str:
    return f"trigger-findings:{name}"


@dataclass(frozen=True)
class Status:
    state: State
    message: str = ""
    next_run_at: float | None = None
    missed: int = 0


class Armed:
    def __init__(
        self,
        trigger: intake_pb2.ArmedTrigger,
        intake: Intake,
        presence: Presence,
        on_report: Callable[[], object],
    ) -> None:
        self.trigger = trigger
        self.name = name_of(trigger)
        self.workflow = trigger.workflow
        self.slug = trigger.slug
        self.test_only = trigger.test_only
        # Its event is only copied, so it must not be remembered as dealt with.
        self.rehearsal_only = trigger.test_only and trigger.rehearsal
        self.settings: dict[str, Any] = jsontext.loads(trigger.settings_json) or {}
        # The folder that it watches, if any. While that is down with its storage, one entry stands for both.
        self.folder = ""
        # The same for the credential of the service that it polls.
        self.credential = ""
        # None until its first report.
        self.status: Status | None = None
        self.since = clock.now()
        self._intake = intake
        self._presence = presence
        self._on_report = on_report

    @property
    def enabled_at(self) -> float | None:
        """When its workflow was last switched on."""
        workflow = self._intake.workflows.get(self.workflow)
        return rpc.moment_of(workflow.enabled_at) if workflow and workflow.HasField("enabled_at") else None

    def settings_as(self, model: type[S]) -> S:
        """Leaves out settings that only a newer release knows. Typos were refused when it was saved."""
        return model.model_validate(self.settings, extra="ignore")

    def report(
        self, state: State, message: str = "", *, next_run_at: float | None = None, missed: int = 0
    ) -> None:
        """Cheap to repeat. A problem reaches the attention list and the news, and leaves when it is armed."""
        status = Status(state, jsontext.printable(message), next_run_at, missed)
        if status != self.status:
            if self.status is None or self.status.state != state:
                self.since = clock.now()
                if state == "problem":
                    log.warning("A trigger is down", workflow=self.workflow, trigger=self.slug, cause=message)
            self.status = status
            self._on_report()

    async def offer(self, event: intake_pb2.Event) -> intake_pb2.EventResult:
        """Fills in which trigger it is. Raises Unavailable or AioRpcError, after which it may be repeated."""
        if not self._presence.fresh:
            raise Unavailable("This replica's lease has run out, so another may be serving the trigger.")
        event.workflow, event.trigger, event.test_only = self.workflow, self.slug, self.test_only
        return await self._intake.offer(event)

    async def set_attention(self, entries: Sequence[attention_pb2.AttentionEntry]) -> None:
        """Makes these all that it has on the attention list. They leave when it is disarmed for good."""
        request = intake_pb2.SetAttentionRequest(source=findings_source(self.name), entries=entries)
        await self._intake.stub.SetAttention(request)

    def is_held(self, tx: Tx) -> bool:
        """Whether this replica still serves it. If so, none can take over until the transaction ends."""
        owner = select(leases.c.owner).where(leases.c.name == self.name).with_for_update(read=True)
        return tx.execute(owner).scalar() == self._presence.id


# Serves a trigger until it is cancelled. If it raises, that is reported and it is run again.
Runner = Callable[[Armed], Awaitable[None]]
