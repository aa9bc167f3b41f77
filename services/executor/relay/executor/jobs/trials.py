"""Tests, rehearsals and replays of drafts."""

from sqlalchemy import func, insert, select, update

from relay.api.v1 import jobs_pb2 as api
from relay.executor.intake.armed import LISTENING
from relay.executor.interpreter.plan import Plan, PlannedStep
from relay.executor.interpreter.state import Entry, Json
from relay.executor.jobs.admission import REHEARSAL, TEST, NewJob
from relay.executor.jobs.control import job_row
from relay.executor.jobs.inputs import ByHand, Input, past_input, trigger_like
from relay.executor.parts import Parts
from relay.executor.tables import tests
from relay.executor.workflows.checking import Checker, name_blocking
from relay.executor.workflows.definitions import store_definition
from relay.executor.workflows.store import source_at
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Row, Tx
from relay.shared.errors import ROUTABLE_KINDS, Invalid, NotFound, NotNow
from relay.shared.files.private import PrivateFiles
from relay.shared.ids import new_id
from relay.shared.steps.declare import Role
from relay.shared.workflow.check import Checked

_LISTEN_SECONDS = 600
_NO_EVENTS = ("trigger.manual", "trigger.block", "trigger.start")
# What only arming a trigger needs.
_ARMING_SETTINGS = ("credential", "queue", "path")


class Trials:
    def __init__(self, parts: Parts, checker: Checker) -> None:
        self._parts = parts
        self._database = parts.database
        self._checker = checker

    async def start(self, request: api.StartTestRequest, caller: str) -> api.Test:
        source, past = await self._database.read(lambda tx: self._source_and_past(tx, request))
        checked = await self._checker.check_fully(source)
        plan = _plan(checked, listens=not (past or request.immediate))
        trigger = _trigger(plan, request.trigger, past)
        forced = _forced(plan, request)
        given: Input | None = None
        if past:
            given = past_input(past)
            given.given["replay"] = True
        elif request.immediate or trigger.type.name in _NO_EVENTS:
            private = PrivateFiles.of(self._parts.config)
            given = (await ByHand.read(request.payload_json, request.file, caller, private)).as_input(trigger)
        test_id, job_id, workflow = new_id(), new_id(), plan.workflow.id

        def start(tx: Tx) -> api.Test:
            definition = store_definition(tx, source, checked.document)
            if given:
                job = NewJob(workflow, definition, trigger.slug, given.values, id=job_id)
                job.mode, job.given = (
                    REHEARSAL if request.rehearse else TEST,
                    given.given | {"forced": forced},
                )
                self._parts.admission.create(tx, job)
            else:
                earlier = (tests.c.workflow == workflow) & (tests.c.state == LISTENING)
                tx.execute(update(tests).where(earlier).values(state="cancelled"))
            row = {"id": test_id, "workflow": workflow, "trigger": trigger.slug, "definition": definition}
            row |= {"forced": jsontext.dumps(forced), "state": "started" if given else LISTENING}
            more = {"rehearse": request.rehearse, "expires_at": clock.now() + _LISTEN_SECONDS}
            tx.execute(insert(tests), row | more | {"job_id": job_id if given else None})
            return _described(_test_row(tx, test_id))

        return await (self._database.write(start) if given else self._parts.configuration.change(start))

    async def get(self, test_id: str) -> api.Test:
        return _described(await self._database.read(lambda tx: _test_row(tx, test_id)))

    async def cancel(self, test_id: str) -> None:
        def cancel(tx: Tx) -> None:
            listening = (tests.c.id == _test_row(tx, test_id).id) & (tests.c.state == LISTENING)
            tx.execute(update(tests).where(listening).values(state="cancelled"))

        await self._parts.configuration.change(cancel)

    async def expire(self) -> None:
        """Disarms the triggers of tests that no event came for."""
        over = (tests.c.state == LISTENING) & (tests.c.expires_at <= clock.now())
        if await self._database.read(lambda tx: tx.scalar(select(func.count()).where(over))):
            expired = update(tests).where(over).values(state="expired")
            await self._parts.configuration.change(lambda tx: tx.execute(expired).close())

    def _source_and_past(self, tx: Tx, request: api.StartTestRequest) -> tuple[str, Entry | None]:
        job = job_row(tx, request.replay_job_id) if request.replay_job_id else None
        workflow = request.workflow or (job.workflow if job else "")
        if not (request.source or workflow):
            raise Invalid("Give a draft, or the id of a saved workflow.")
        return request.source or source_at(tx, workflow), self._parts.history.trigger(
            tx, job.id
        ) if job else None


def _plan(checked: Checked, listens: bool) -> Plan:
    problems = [each for each in checked.problems if each.blocking]
    if checked.workflow and not listens:
        triggers = {slug for slug, step in checked.workflow.steps.items() if step.type.startswith("trigger.")}
        problems = [
            each for each in problems if each.step not in triggers or each.setting not in _ARMING_SETTINGS
        ]
    if problems or checked.workflow is None:
        raise NotNow(f"The draft cannot run. {name_blocking(problems)}")
    return Plan(checked.workflow)


def _trigger(plan: Plan, slug: str, past: Entry | None) -> PlannedStep:
    if not slug:
        return trigger_like(plan, past) if past else plan.triggers[0]
    if slug not in plan.steps or plan.steps[slug].type.role is not Role.TRIGGER:
        raise Invalid(f"The draft has no trigger {slug}.")
    return plan.steps[slug]


def _forced(plan: Plan, request: api.StartTestRequest) -> Json:
    if request.forced and not request.rehearse:
        raise Invalid("Only a rehearsal can give a step its result.")
    forced = {}
    for each in request.forced:
        step = plan.steps.get(each.step)
        if step is None or step.type.role is Role.TRIGGER:
            raise Invalid(f"The draft has no step {each.step} that can be given a result.")
        outcomes = [
            *step.type.outcomes,
            *(step.step.with_["cases"] if step.type.name == "flow.switch" else ()),
        ]
        if each.outcome and each.outcome not in outcomes:
            raise Invalid(
                f"The step {each.step} has no outcome {each.outcome}. It has: {', '.join(outcomes)}."
            )
        if each.error_kind and each.error_kind not in ROUTABLE_KINDS:
            raise Invalid(
                f"There is no error kind {each.error_kind}. Choose from: {', '.join(ROUTABLE_KINDS)}."
            )
        outputs = jsontext.parse(each.outputs_json or "{}", f"The result for {each.step}")
        if not isinstance(outputs, dict):
            raise Invalid(f"The result for {each.step} must be a JSON object.")
        forced[each.step] = {"outcome": each.outcome, "error_kind": each.error_kind, "outputs": outputs}
    return forced


def _test_row(tx: Tx, test_id: str) -> Row:
    if row := tx.execute(select(tests).where(tests.c.id == jsontext.printable(test_id))).first():
        return row
    raise NotFound(f"There is no test {test_id}.")


def _described(row: Row) -> api.Test:
    state = "expired" if row.state == LISTENING and row.expires_at <= clock.now() else row.state
    return api.Test(id=row.id, state=state, job_id=row.job_id, expires_at=rpc.stamp(row.expires_at))
