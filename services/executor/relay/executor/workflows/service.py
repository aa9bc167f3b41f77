import asyncio
import re
from dataclasses import asdict

from relay.api.v1 import workflows_pb2 as api
from relay.api.v1 import workflows_pb2_grpc
from relay.executor.parts import Parts
from relay.executor.workflows import gallery, store
from relay.executor.workflows.checking import Checker, name_blocking, problem_messages
from relay.executor.workflows.definitions import workflow_row
from relay.shared import jsontext, rpc
from relay.shared.database import Row, Tx
from relay.shared.errors import AlreadyExists, Invalid, NotNow
from relay.shared.rpc import Context
from relay.shared.workflow import edit
from relay.shared.workflow.available import available_data
from relay.shared.workflow.check import Checked
from relay.shared.workflow.collection_file import check_collection
from relay.shared.workflow.load import LoadError, decode
from relay.shared.workflow.model import ID_PATTERN


class WorkflowServicer(workflows_pb2_grpc.WorkflowServiceServicer):
    def __init__(self, parts: Parts, checker: Checker) -> None:
        self._database = parts.database
        self._change = parts.configuration.change
        self._checker = checker
        self._collections = parts.collections
        self._store = store.WorkflowStore(parts.slots)
        # A check is true only until the next change, so changes take turns.
        self._changing = asyncio.Lock()

    async def ListWorkflows(
        self, request: api.ListWorkflowsRequest, context: Context
    ) -> api.ListWorkflowsResponse:
        return api.ListWorkflowsResponse(workflows=await self._describe(None))

    async def GetWorkflow(self, request: api.GetWorkflowRequest, context: Context) -> api.GetWorkflowResponse:
        source, workflow = await self._source(request.id, request.version), await self._workflow(request.id)
        if not request.version:
            source = await asyncio.to_thread(edit.with_enabled, source, workflow.enabled)
        return api.GetWorkflowResponse(workflow=workflow, source=source)

    async def CheckWorkflow(
        self, request: api.CheckWorkflowRequest, context: Context
    ) -> api.CheckWorkflowResponse:
        checked = await self._checker.check(request.source)
        return api.CheckWorkflowResponse(problems=problem_messages(checked.problems))

    async def SaveWorkflow(
        self, request: api.SaveWorkflowRequest, context: Context
    ) -> api.SaveWorkflowResponse:
        source, base, author = _within_limit(request.source), request.base_version, rpc.caller(context)
        async with self._changing:
            checked = await self._checker.check_fully(source)
            workflow_id = request.id or checked.id or ""
            if not re.fullmatch(ID_PATTERN, workflow_id):
                raise Invalid("The workflow needs an id of up to 100 letters, digits, - and _.")
            if checked.id not in (None, workflow_id):
                raise Invalid(
                    f"The id must stay {workflow_id}. To make {checked.id}, duplicate the workflow."
                )

            def save(tx: Tx) -> tuple[str, str, int] | None:
                row = workflow_row(tx, workflow_id)
                if row is None or row.version == base:
                    self._store.add_version(tx, workflow_id, source, checked, author)
                    return None
                before = store.source_at(tx, workflow_id, base) if 0 < base < row.version else ""
                return before, store.source_at(tx, workflow_id), row.version

            conflict = await self._change(save, workflow_id)
        answer = api.SaveWorkflowResponse(saved=conflict is None, workflow=await self._workflow(workflow_id))
        if conflict:
            before, after, newest = conflict
            answer.difference = await _difference(before, after, base, newest)
        return answer

    async def Apply(self, request: api.ApplyRequest, context: Context) -> api.ApplyResponse:
        source, author = request.source, rpc.caller(context)
        if declared := await asyncio.to_thread(check_collection, source):
            collection, problems = declared
            if collection is None:
                return api.ApplyResponse(
                    kind="collection", result="refused", problems=problem_messages(problems)
                )
            result = await self._collections.save(collection)
            return api.ApplyResponse(kind="collection", id=collection.collection, result=result)
        async with self._changing:
            checked = await self._checker.check_fully(source)
            answer = api.ApplyResponse(
                kind="workflow", id=checked.id or "", problems=problem_messages(checked.problems)
            )
            if not (checked.valid and (workflow := checked.workflow)):
                answer.result = "refused"
                return answer
            row, saved = await self._database.read(lambda tx: _row_and_source(tx, workflow.id))
            same = row is not None and await asyncio.to_thread(_same_but_for_enabled, saved, source)

            def apply(tx: Tx) -> tuple[str, int]:
                now = workflow_row(tx, workflow.id)
                if unchanged := bool(
                    same and row and now and now.version == now.valid_version == row.version
                ):
                    version = store.existing(tx, workflow.id).version
                else:
                    version = self._store.add_version(tx, workflow.id, source, checked, author)
                switched = self._store.set_enabled(tx, workflow.id, workflow.enabled)
                return (
                    "created" if now is None else "updated" if switched or not unchanged else "unchanged",
                    version,
                )

            answer.result, answer.version = await self._change(apply, workflow.id)
        answer.enabled = workflow.enabled
        return answer

    async def ImportWorkflow(
        self, request: api.ImportWorkflowRequest, context: Context
    ) -> api.ImportWorkflowResponse:
        source = _within_limit(request.source)
        async with self._changing:
            checked = await self._checker.check_fully(source)
            workflow_id = checked.id or "imported"
            repair = not checked.valid or bool(
                await self._database.read(lambda tx: workflow_row(tx, workflow_id))
            )
            if repair:
                new_id = await self._database.read(lambda tx: store.free_id(tx, workflow_id, "repair"))
                workflow_id, source = new_id, await asyncio.to_thread(edit.repair_draft, source, new_id)
            await self._create(workflow_id, source, rpc.caller(context))
        return api.ImportWorkflowResponse(workflow=await self._workflow(workflow_id), repair_draft=repair)

    async def SetEnabled(self, request: api.SetEnabledRequest, context: Context) -> api.SetEnabledResponse:
        async with self._changing:
            if request.enabled:
                await self._enable(request.id)
            else:
                await self._change(lambda tx: self._store.set_enabled(tx, request.id, False), request.id)
        return api.SetEnabledResponse(workflow=await self._workflow(request.id))

    async def DeleteWorkflow(
        self, request: api.DeleteWorkflowRequest, context: Context
    ) -> api.DeleteWorkflowResponse:
        await self._change(lambda tx: self._store.delete(tx, request.id), request.id)
        self._checker.saved.forget(request.id)
        return api.DeleteWorkflowResponse()

    async def DuplicateWorkflow(
        self, request: api.DuplicateWorkflowRequest, context: Context
    ) -> api.DuplicateWorkflowResponse:
        async with self._changing:
            source = await self._source(request.id)
            new_id = request.new_id or await self._database.read(
                lambda tx: store.free_id(tx, request.id, "copy")
            )
            await self._create(
                new_id, await asyncio.to_thread(edit.duplicate_workflow, source, new_id), rpc.caller(context)
            )
        return api.DuplicateWorkflowResponse(workflow=await self._workflow(new_id))

    async def ListVersions(
        self, request: api.ListVersionsRequest, context: Context
    ) -> api.ListVersionsResponse:
        rows = await self._database.read(lambda tx: store.versions_of(tx, request.id))
        return api.ListVersionsResponse(
            versions=[
                api.Version(
                    version=row.version, author=row.author, saved_at=rpc.stamp(row.saved_at), valid=row.valid
                )
                for row in rows
            ]
        )

    async def CompareVersions(
        self, request: api.CompareVersionsRequest, context: Context
    ) -> api.CompareVersionsResponse:
        numbers = (request.from_version, request.to_version)
        before, after = [await self._source(request.id, number) for number in numbers]
        return api.CompareVersionsResponse(difference=await _difference(before, after, *numbers))

    async def RestoreVersion(
        self, request: api.RestoreVersionRequest, context: Context
    ) -> api.RestoreVersionResponse:
        author = rpc.caller(context)
        async with self._changing:
            source = await self._source(request.id, request.version)
            checked = await self._checker.check_fully(source)
            await self._change(
                lambda tx: self._store.add_version(tx, request.id, source, checked, author), request.id
            )
        return api.RestoreVersionResponse(workflow=await self._workflow(request.id))

    async def EditDraft(self, request: api.EditDraftRequest, context: Context) -> api.EditDraftResponse:
        if not (which := request.WhichOneof("edit")):
            raise Invalid("Give either rename_to or duplicate_as.")
        change = edit.rename_step if which == "rename_to" else edit.duplicate_step
        source = await asyncio.to_thread(change, request.source, request.step, getattr(request, which))
        return api.EditDraftResponse(source=source)

    async def ListAvailableData(
        self, request: api.ListAvailableDataRequest, context: Context
    ) -> api.ListAvailableDataResponse:
        values = await asyncio.to_thread(
            available_data, request.source, request.step, await self._checker.facts()
        )
        return api.ListAvailableDataResponse(values=[api.AvailableValue(**asdict(each)) for each in values])

    async def ListStepTypes(
        self, request: api.ListStepTypesRequest, context: Context
    ) -> api.ListStepTypesResponse:
        return await asyncio.to_thread(gallery.step_types)

    async def ListExamples(
        self, request: api.ListExamplesRequest, context: Context
    ) -> api.ListExamplesResponse:
        return await asyncio.to_thread(gallery.examples)

    async def _enable(self, workflow_id: str) -> None:
        """Checks again: credentials, blocks and other workflows may have come or gone since the save."""
        row, source = await self._database.read(
            lambda tx: _row_and_source(tx, store.existing(tx, workflow_id).id)
        )
        checked = await self._checker.check_fully(source)
        if not checked.valid:
            raise NotNow(f"The workflow {workflow_id} cannot be enabled. {name_blocking(checked.problems)}")

        def enable(tx: Tx) -> None:
            if row is None or store.existing(tx, workflow_id).version != row.version:
                raise NotNow(
                    f"The workflow {workflow_id} was saved again just now. Look at it, then enable it."
                )
            self._store.run_newest(tx, workflow_id, source, checked)
            self._store.set_enabled(tx, workflow_id, True)

        await self._change(enable, workflow_id)

    async def _create(self, workflow_id: str, source: str, author: str) -> None:
        checked = await self._checker.check_fully(source)

        def create(tx: Tx) -> None:
            if workflow_row(tx, workflow_id):
                raise AlreadyExists(f"There is a workflow {workflow_id} already.")
            self._store.add_version(tx, workflow_id, source, checked, author)

        await self._change(create, workflow_id)

    async def _source(self, workflow_id: str, version: int = 0) -> str:
        return await self._database.read(lambda tx: store.source_at(tx, workflow_id, version))

    async def _workflow(self, workflow_id: str) -> api.Workflow:
        return (await self._describe(workflow_id))[0]

    async def _describe(self, workflow_id: str | None) -> list[api.Workflow]:
        rows = await self._database.read(lambda tx: store.with_newest_source(tx, workflow_id))
        checked = await self._checker.check_saved(
            {row.id: (row.digest, jsontext.loads(row.source)) for row in rows}
        )
        return [_described(row, checked[row.id]) for row in rows]


def _described(row: Row, checked: Checked) -> api.Workflow:
    types = [step.type for step in checked.workflow.steps.values()] if checked.workflow else []
    return api.Workflow(
        id=row.id,
        name=jsontext.printable((checked.workflow and checked.workflow.name) or ""),
        enabled=row.enabled,
        version=row.version,
        valid_version=row.valid_version,
        updated_at=rpc.stamp(row.updated_at),
        trigger_types=[jsontext.printable(each) for each in types if each.startswith("trigger.")],
        problems=problem_messages(checked.problems),
    )


def _row_and_source(tx: Tx, workflow_id: str) -> tuple[Row | None, str]:
    row = workflow_row(tx, workflow_id)
    return row, store.source_at(tx, workflow_id) if row else ""


def _same_but_for_enabled(first: str, second: str) -> bool:
    return not edit.difference(edit.with_enabled(first, True), edit.with_enabled(second, True), "", "")


def _within_limit(source: str) -> str:
    """A draft may have any problem but its size."""
    try:
        decode(source)
    except LoadError as error:
        raise Invalid(error.message) from None
    return source


async def _difference(before: str, after: str, old: int, new: int) -> str:
    labels = (f"version {number}" if number else "newest" for number in (old, new))
    return await asyncio.to_thread(edit.difference, before, after, *labels)
