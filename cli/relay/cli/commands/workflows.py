"""Commands for the workflows that a node keeps, and their versions."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from relay.cli.client import call, connect
from relay.cli.inputs import read_source, source_files
from relay.cli.options import AsJson, Data, WorkflowId, command_group
from relay.cli.output import Columns, Row, count, harmless, local_time, problem_line, say, say_json, show_rows
from relay.shared.errors import Invalid, NotFound, Unavailable

app = command_group()


@app.command()
def apply(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Workflow or collection files, or folders.")
    ],
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Create or update workflows and collections from files.

    A file with a blocking problem changes nothing, and the exit status is then 2.
    """
    from relay.cli.applying import apply_files, describe_applied

    if not (found := source_files(files)):
        raise Invalid(f"There is no .yaml, .yml or .json file in {files[0]}.")
    with connect(data) as node:
        results = apply_files(node, found)
    if as_json:
        say_json(results)
    else:
        say("\n".join(line for applied in results for line in describe_applied(applied)))
    if any(applied["result"] == "refused" for applied in results):
        raise typer.Exit(2)


def _problems(workflow: Row) -> str:
    errors = sum(problem["blocking"] for problem in workflow["problems"])
    first = next((problem["message"] for problem in workflow["problems"] if problem["blocking"]), "")
    warnings = len(workflow["problems"]) - errors
    return f"{count(errors, 'error')}: {first}" if errors else count(warnings, "warning") if warnings else ""


def _version(workflow: Row) -> str:
    newest, valid = workflow["version"], workflow["valid_version"]
    return str(newest) if newest == valid else f"{valid or 'none'} (draft {newest})"


@app.command()
def workflows(data: Data = None, as_json: AsJson = False) -> None:
    """List the workflows."""
    columns: Columns = {
        "id": "id",
        "name": "name",
        "enabled": "enabled",
        "version": _version,
        "triggers": lambda row: [name.removeprefix("trigger.") for name in row["trigger_types"]],
        "problems": _problems,
    }
    rows = call(data, "workflows.ListWorkflows")["workflows"]
    show_rows(rows, columns, as_json, "There are no workflows. Add one with relay apply FILE.")


@app.command()
def enable(id: WorkflowId, data: Data = None) -> None:
    """Arm a workflow's triggers."""
    with connect(data) as node:
        # Counted first: once it is enabled, the files that are there begin to go.
        existing = []
        with suppress(Unavailable, NotFound):
            existing = node.call("sources.CountExisting", workflow=id)["sentences"]
        workflow = node.call("workflows.SetEnabled", id=id, enabled=True)["workflow"]
    say(
        "\n".join(
            [f"{id} is enabled.", *existing, *(problem_line(id, each) for each in workflow["problems"])]
        )
    )


@app.command()
def disable(id: WorkflowId, data: Data = None) -> None:
    """Disarm a workflow's triggers. Its jobs go on."""
    call(data, "workflows.SetEnabled", id=id, enabled=False)
    say(f"{id} is disabled.")


def _print_file(text: str) -> None:
    """Byte for byte, unless a terminal would act on what it holds."""
    sys.stdout.buffer.write((harmless(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text).encode())


@app.command()
def export(
    id: WorkflowId,
    version: Annotated[
        int, typer.Option(min=0, metavar="N", help="Default: the newest.", show_default=False)
    ] = 0,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Print a workflow's file."""
    source = call(data, "workflows.GetWorkflow", id=id, version=version)["source"]
    if as_json:
        from relay.shared.workflow.check import check

        checked = check(source)
        if checked.document is None:
            raise Invalid(f"This draft cannot be given as JSON: {checked.problems[0]}")
        say_json(checked.document)
    else:
        _print_file(source)


def _say_saved(sentence: str, workflow: Row, as_json: bool) -> None:
    if as_json:
        say_json(workflow)
    else:
        say("\n".join([sentence, *(problem_line(workflow["id"], each) for each in workflow["problems"])]))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A workflow file.")],
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Add a workflow from a file, never overwriting one.

    If the file has problems or its id is taken, it becomes a draft under a new id.
    """
    imported = call(data, "workflows.ImportWorkflow", source=read_source(file))
    kind = "the repair draft " if imported["repair_draft"] else ""
    workflow = imported["workflow"] | {"repair_draft": imported["repair_draft"]}
    _say_saved(f"Imported as {kind}{workflow['id']}.", workflow, as_json)


@app.command()
def duplicate(
    id: WorkflowId,
    new_id: Annotated[str, typer.Argument(metavar="[NEW_ID]", help="Default: a free one.")] = "",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Copy a workflow. The copy starts disabled."""
    workflow = call(data, "workflows.DuplicateWorkflow", id=id, new_id=new_id)["workflow"]
    _say_saved(f"Copied {id} to {workflow['id']}, which is disabled.", workflow, as_json)


@app.command()
def delete(id: WorkflowId, data: Data = None) -> None:
    """Delete a workflow. Its jobs stay in history."""
    call(data, "workflows.DeleteWorkflow", id=id)
    say(f"Deleted {id}.")


@app.command()
def versions(id: WorkflowId, data: Data = None, as_json: AsJson = False) -> None:
    """List a workflow's versions, newest first."""
    columns: Columns = {
        "version": "version",
        "saved": local_time("saved_at"),
        "by": "author",
        "valid": "valid",
    }
    show_rows(
        call(data, "workflows.ListVersions", id=id)["versions"], columns, as_json, "It has no versions."
    )


@app.command()
def diff(
    id: WorkflowId,
    old: Annotated[
        int | None, typer.Argument(min=1, metavar="[FROM]", help="Default: the one before TO.")
    ] = None,
    new: Annotated[int | None, typer.Argument(min=1, metavar="[TO]", help="Default: the newest.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Compare two versions of a workflow."""
    with connect(data) as node:
        new = new or node.call("workflows.GetWorkflow", id=id)["workflow"]["version"]
        assert new
        old = old or max(new - 1, 1)
        compared = node.call("workflows.CompareVersions", id=id, from_version=old, to_version=new)
    if as_json:
        say_json(compared)
    else:
        _print_file(compared["difference"] or f"Versions {old} and {new} are the same.\n")


@app.command()
def revert(
    id: WorkflowId,
    version: Annotated[int, typer.Argument(min=1, metavar="VERSION", help="The version to bring back.")],
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Save an earlier version of a workflow as its newest."""
    workflow = call(data, "workflows.RestoreVersion", id=id, version=version)["workflow"]
    _say_saved(f"Version {version} of {id} is restored as version {workflow['version']}.", workflow, as_json)


@app.command()
def examples(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The example to print.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List the example workflows, or print one."""
    rows = [each for each in call(data, "workflows.ListExamples")["examples"] if id in (None, each["id"])]
    if id and not rows:
        raise NotFound(f"There is no example {id}. relay examples lists them.")
    if id and not as_json:
        _print_file(rows[0]["source"])
    else:
        show_rows(rows, {"id": "id", "name": "name"}, as_json, "This node has no examples.")
