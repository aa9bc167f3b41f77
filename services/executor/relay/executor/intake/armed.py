"""What should be armed: the triggers of enabled workflows, and those that tests are waiting on."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from sqlalchemy import select

from relay.api.v1 import intake_pb2 as api
from relay.executor.interpreter.plan import Plan, PlannedStep
from relay.executor.node.settings_store import stored_settings
from relay.executor.tables import tests
from relay.executor.workflows.definitions import plan_of
from relay.executor.workflows.directory import Directory, Listed, Listing
from relay.shared import jsontext, rpc
from relay.shared.database import Row, Tx

LISTENING = "listening"
_states: WeakKeyDictionary[Listed, api.WorkflowState] = WeakKeyDictionary()


@dataclass(frozen=True)
class WaitingTest:
    row: Row
    # It listens where the saved trigger does, so that trigger's next event is the test's too.
    shares_source: bool


class Armed:
    """As of one revision. The snapshot is made only when it is asked for, since events do not need it."""

    def __init__(self, tx: Tx, listing: Listing) -> None:
        self.revision = listing.revision
        self.enabled = {id: (each.row, each.plan) for id, each in listing.workflows.items() if each.enabled}
        # By workflow and slug.
        self.tests: dict[tuple[str, str], WaitingTest] = {}
        self._workflows = listing.workflows
        self._settings = stored_settings(tx)
        self._drafts: list[api.ArmedTrigger] = []
        # Tests of a trigger that is just as it was saved.
        self._tests_of_saved: dict[tuple[str, str], Row] = {}
        for test in tx.execute(select(tests).where(tests.c.state == LISTENING).order_by(tests.c.id)).all():
            self._add_test(test, plan_of(tx, test.definition))

    @cached_property
    def snapshot(self) -> api.WatchTriggersResponse:
        snapshot = api.WatchTriggersResponse(settings=self._settings.to_proto(), armed=self._drafts)
        for workflow_id, listed in sorted(self._workflows.items()):
            snapshot.workflows.append(state := _state_of(listed))
            for trigger in state.triggers if listed.enabled else ():
                snapshot.armed.append(trigger)
                if test := self._tests_of_saved.get((workflow_id, trigger.slug)):
                    snapshot.armed[-1].test_id, snapshot.armed[-1].rehearsal = test.id, test.rehearse
        return snapshot

    def _add_test(self, test: Row, plan: Plan) -> None:
        place, listed = (test.workflow, test.trigger), self._workflows.get(test.workflow)
        draft = _trigger(test.workflow, plan, plan.steps[test.trigger])
        triggers = _state_of(listed).triggers if listed and listed.enabled else ()
        saved = next((each for each in triggers if each.slug == test.trigger), None)
        self.tests[place] = WaitingTest(test, saved is not None and _same_source(saved, draft))
        if saved == draft and place not in self._tests_of_saved:
            self._tests_of_saved[place] = test
        else:
            draft.test_id, draft.rehearsal, draft.test_only = test.id, test.rehearse, True
            self._drafts.append(draft)


class ArmedCache:
    def __init__(self) -> None:
        self._directory = Directory()
        self._armed: Armed | None = None

    def current(self, tx: Tx) -> Armed:
        listing, armed = self._directory.current(tx), self._armed
        if armed is None or armed.revision != listing.revision:
            armed = self._armed = Armed(tx, listing)
        return armed


def _state_of(listed: Listed) -> api.WorkflowState:
    if (state := _states.get(listed)) is None:
        row, plan = listed.row, listed.plan
        state = _states[listed] = api.WorkflowState(
            id=row.id,
            enabled=row.enabled,
            valid=bool(plan),
            triggers=[_trigger(row.id, plan, step) for step in plan.triggers] if plan else [],
            enabled_at=rpc.stamp(row.enabled_at),
        )
    return state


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
