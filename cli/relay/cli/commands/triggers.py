"""Commands that show what triggers are doing."""

from typing import Annotated

import typer

from relay.cli.client import call, connect
from relay.cli.options import AsJson, Data, OneWorkflow, TriggerSlug, WorkflowId, command_group
from relay.cli.output import Columns, Row, local_time, show_rows
from relay.shared.errors import NotFound

app = command_group()


def _doing(state: Row) -> str:
    parts = [state["message"], state["url"], "(for a test only)" * state["test_only"]]
    # A schedule's own message has its next run.
    if state["next_run_at"] and state["type"] != "trigger.schedule":
        parts.append(f"Next look: {local_time('next_run_at')(state)}.")
    return " ".join(filter(None, parts))


@app.command()
def triggers(workflow: OneWorkflow = "", data: Data = None, as_json: AsJson = False) -> None:
    """Show whether each trigger is armed, and if not, why."""
    columns: Columns = {
        "workflow": "workflow",
        "trigger": "slug",
        "type": "type",
        "state": "state",
        "": _doing,
    }
    rows = call(data, "triggers.ListTriggerStates", workflow=workflow)["triggers"]
    show_rows(rows, columns, as_json, "No trigger is armed.")


@app.command()
def requests(id: WorkflowId, trigger: TriggerSlug = "", data: Data = None, as_json: AsJson = False) -> None:
    """List a webhook's latest requests, refused ones included."""
    from relay.shared.workflow.check import check

    with connect(data) as node:
        if not trigger:
            workflow = check(node.call("workflows.GetWorkflow", id=id)["source"]).workflow
            steps = workflow.steps.items() if workflow else ()
            trigger = next((slug for slug, step in steps if step.type == "trigger.webhook"), "")
        if not trigger:
            raise NotFound(f"{id} has no trigger.webhook.")
        rows = node.call("hooks.ListWebhookRequests", workflow=id, trigger=trigger)["requests"]
    columns: Columns = {"at": local_time("at"), **{key: key for key in ("method", "path", "status", "cause")}}
    show_rows(rows, {**columns, "job": "job_id"}, as_json, "No request has come yet.")


@app.command()
def held(
    workflow: Annotated[str, typer.Argument(metavar="[ID]", help="Default: every workflow.")] = "",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List the files that are settling or held back in watch folders."""
    with connect(data) as node:
        states = node.call("triggers.ListTriggerStates", workflow=workflow)["triggers"]
        watchers = [state for state in states if state["type"] == "trigger.watch_folder"]
        replies = [
            node.call("sources.ListHeldFiles", workflow=each["workflow"], trigger=each["slug"])
            for each in watchers
        ]
    rows = [row for reply in replies for row in reply["files"]]
    show_rows(rows, {"workflow": "workflow", "path": "path", "why": "message"}, as_json, "No file is held.")
    if not as_json and (more := sum(reply["total"] for reply in replies) - len(rows)):
        typer.echo(f"And {more:,} more.")
