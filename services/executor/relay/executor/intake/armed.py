"""What should be armed: the triggers of enabled workflows, and those that tests are waiting on."""

from dataclasses import dataclass

from sqlalchemy import select

from relay.api.v1 import intake_pb2 as api
from relay.executor.interpreter.plan import Plan, PlannedStep
from relay.executor.node.settings_store import Configuration, stored_settings
from relay.executor.tables import tests, workflows
from relay.executor.workflows.definitions import plan_of
from relay.shared import jsontext, rpc
from relay.shared.database import Row, Tx

LISTENING = "listening"


@dataclass(frozen=True)
class WaitingTest:
    row: Row
    # It listens where the saved trigger does, so that trigger's next event is the test's too.
    shares_source: bool


@dataclass(frozen=True)
class Armed:
    revision: str
    enabled: dict[str, tuple[Row, Plan]]
    # By workflow and slug.
    tests: dict[tuple[str, str], WaitingTest]
    snapshot: api.WatchTriggersResponse


class ArmedCache:
    def __init__(self) -> None:
        self._armed: Armed | None = None

    def current(self, tx: Tx) -> Armed:
        revision, armed = Configuration.revision(tx), self._armed
        if armed is None or armed.revision != revision:
            armed = self._armed = _read(tx, revision)
        return armed


def _read(tx: Tx, revision: str) -> Armed:
    snapshot = api.WatchTriggersResponse(settings=stored_settings(tx).to_proto())
    enabled: dict[str, tuple[Row, Plan]] = {}
    triggers: dict[tuple[str, str], api.ArmedTrigger] = {}
    for row in tx.execute(select(workflows).order_by(workflows.c.id)).all():
        plan = plan_of(tx, row.definition) if row.definition else None
        own = [_trigger(row.id, plan, step) for step in plan.triggers] if plan else []
        snapshot.workflows.add(
            id=row.id,
            enabled=row.enabled,
            valid=bool(plan),
            triggers=own,
            enabled_at=rpc.stamp(row.enabled_at),
        )
        if plan and row.enabled:
            enabled[row.id] = (row, plan)
            triggers |= {(row.id, each.slug): each for each in own}
    waiting = {}
    for test in tx.execute(select(tests).where(tests.c.state == LISTENING).order_by(tests.c.id)).all():
        plan, place = plan_of(tx, test.definition), (test.workflow, test.trigger)
        draft, saved = _trigger(test.workflow, plan, plan.steps[test.trigger]), triggers.get(place)
        waiting[place] = WaitingTest(test, saved is not None and _same_source(saved, draft))
        if saved and saved == draft:
            saved.test_id, saved.rehearsal = test.id, test.rehearse
        else:
            draft.test_id, draft.rehearsal, draft.test_only = test.id, test.rehearse, True
            snapshot.armed.append(draft)
    snapshot.armed.extend(triggers.values())
    return Armed(revision, enabled, waiting, snapshot)


def _trigger(workflow_id: str, plan: Plan, step: PlannedStep) -> api.ArmedTrigger:
    return api.ArmedTrigger(
        workflow=workflow_id,
        slug=step.slug,
        type=step.type.name,
        settings_json=jsontext.dumps(dict(sorted(step.settings.render({}).items()))),
        connections={str(system): name for system, name in plan.workflow.connections.items()},
    )


def _same_source(saved: api.ArmedTrigger, draft: api.ArmedTrigger) -> bool:
    """Two watchers of one folder see the same file, and whichever is first must give it to the test."""
    if saved.type != draft.type:
        return False
    if saved.type == "trigger.watch_folder":
        first, second = (jsontext.loads(each.settings_json)["path"] for each in (saved, draft))
        return bool(first == second)
    return saved.settings_json == draft.settings_json
